"""Gives the model further tries at a task that it got wrong."""

import dataclasses

from grpo_env import Environment, Episode, InputError, Reward, Wrapper
from grpo_env.environments.episode import Outcome


class Retry(Wrapper):
    """After a wrong answer, shows the verdict's feedback (never its reason) and allows another try.

    Each further try is worth `discount` times the one before. Otherwise a wrong first answer would cost nothing,
    and a model could learn to stage its self-corrections.
    """

    def __init__(self, inner: Environment, tries: int = 2, discount: float = 0.8) -> None:
        if tries < 1 or not 0 < discount <= 1:
            raise InputError("retry needs `tries` of 1 or more, and a `discount` above 0 and at most 1.")
        super().__init__(inner)
        self.tries, self.discount = tries, discount

    async def respond(self, episode: Episode) -> Outcome:
        outcome = await super().respond(episode)
        if not isinstance(outcome, Reward) or outcome.score is None or outcome.correct is None:
            return outcome
        episode.tries.append(outcome.correct)
        if outcome.correct or len(episode.tries) == self.tries:
            worth = self.discount ** (len(episode.tries) - 1) if outcome.score > 0 else 1.0
            return dataclasses.replace(outcome, score=outcome.score * worth)
        rubric = self.owner(episode.task).rubric
        verdict = rubric and outcome.parts.get(rubric.correctness.name)
        return f"{(verdict and verdict.feedback) or 'That is not correct.'} Try again."
