"""An episode whose turns come one call at a time, because someone else's loop plays it."""

from grpo_env.environments import turns
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.rewards.verdict import Reward
from grpo_env.rollouts.cut_off import unfinished
from grpo_env.rollouts.settings import PlaySettings
from grpo_env.task import Task


class Stepper:
    """What the episode holds is released as soon as it has its `reward`. If it never gets one, call `end`."""

    def __init__(self, env: Environment, task: Task) -> None:
        self._env, self.episode = env, Episode(task, prompt=env.messages(task))
        self.reward: Reward | None = None

    async def start(self) -> None:
        if failure := await turns.start(self._env, self.episode):
            self.episode.actions.append("")
            await self._ends_with(failure)

    async def say(self, reply: str) -> Outcome:
        if self.reward:
            return self.reward
        self.episode.actions.append(reply)
        outcome = await turns.answer(self._env, self.episode)
        if isinstance(outcome, Reward):
            return await self._ends_with(outcome)
        self.episode.observations.append(outcome)
        return outcome

    async def cut_off(self) -> Reward:
        """Ends it as our trainer ends one that has run out of turns."""
        if self.reward:
            return self.reward
        self.episode.observations.pop()
        is_graded = self._env.owner(self.episode.task).grades_unfinished
        graded = await turns.guarded(lambda: self._env.score_unfinished(self.episode)) if is_graded else None
        reason = f"cut off after turn {len(self.episode.actions)}: the episode had not ended"
        return await self._ends_with(graded or unfinished(reason, PlaySettings()))

    async def end(self) -> None:
        await turns.end(self.episode)

    async def _ends_with(self, reward: Reward) -> Reward:
        self.reward = reward
        await self.end()
        return reward
