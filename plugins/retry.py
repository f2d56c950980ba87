"""Gives the model further tries at a task that it got wrong."""

import dataclasses

from grpo_env import Environment, Episode, InputError, Outcome, Reward, Wrapper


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
            return self._discounted(outcome, episode)
        rubric = self.owner(episode.task).rubric
        verdict = rubric and outcome.parts.get(rubric.correctness.name)
        return f"{(verdict and verdict.feedback) or 'That is not correct.'} Try again."

    async def score_unfinished(self, episode: Episode) -> Reward | None:
        reward = await super().score_unfinished(episode)
        return reward and self._discounted(reward, episode)

    def _discounted(self, reward: Reward, episode: Episode) -> Reward:
        if reward.score is None or reward.score <= 0 or (retries := len(episode.tries) - 1) < 1:
            return reward
        why = f"{reward.score:g} × retry.discount {self.discount:g} for each retry"
        reason = f"{reward.reason}; {why}" if reward.reason else why
        return dataclasses.replace(reward, score=reward.score * self.discount**retries, reason=reason)
