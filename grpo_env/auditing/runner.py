"""Runs comparisons: pays each reply just as training would, through the rubric or by playing its episode."""

import dataclasses
import math
import time
from collections.abc import Iterable, Sequence

from grpo_env import portal
from grpo_env.auditing.comparison import Comparison, Play, Result, turns_of
from grpo_env.awaiting import each
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode
from grpo_env.environments.replay import complete_group, replay_into
from grpo_env.environments.tools.tool import are_calls_made_up
from grpo_env.rewards.call import Submission
from grpo_env.rewards.verdict import Cause, Reward
from grpo_env.task import Task

ScoredTogether = tuple[Task, tuple[Play, ...]]  # replies that are scored together

FEWEST_GROUPS_AT_ONCE, MOST_GROUPS_AT_ONCE = 4, 1024


class OutOfTime(Exception):
    pass


@dataclasses.dataclass
class Runner:
    env: Environment
    max_turns: int
    pays_unfinished: bool  # as under `cut_off = "score"`
    deadline: float = math.inf  # by `time.monotonic`
    only_rubric: bool = False  # ask the rubric, even where the environment has several turns
    in_groups: bool = False  # a reply's score depends on the others of its group
    replies_paid: int = 0
    _at_once: int = FEWEST_GROUPS_AT_ONCE

    @property
    def plays_episodes(self) -> bool:
        """Whether only playing an episode can show its reward."""
        rubric = self.env.rubric
        inputs = {name for each in rubric.verifiers.values() for name in each.inputs} if rubric else {"messages"}
        if "workspace" in inputs:
            return True
        return not self.only_rubric and ("messages" in inputs or not self.env.is_single_turn)

    def run(self, comparisons: Iterable[Comparison], in_one_group: bool = False) -> list[Result]:
        """A result for each. Where groups matter, each is tried in several, and the worst result is returned."""
        planned = [(each, self._groups_for(each)[: 1 if in_one_group else None]) for each in comparisons]
        needed = dict.fromkeys(
            group for comparison, groups in planned for together in groups for group in _as_groups(comparison, together)
        )
        paid = dict(zip(needed, self.pay(list(needed)), strict=True))
        return [
            max((_result(comparison, together, paid) for together in groups), key=_how_wrong)
            for comparison, groups in planned
        ]

    def pay(self, groups: Sequence[ScoredTogether]) -> list[list[Reward]]:
        """A few at a time, so that a time limit is noticed soon. Raises `OutOfTime` when it is."""
        rewards: list[list[Reward]] = []
        while len(rewards) < len(groups):
            if (started := time.monotonic()) > self.deadline:
                raise OutOfTime
            some = groups[len(rewards) : len(rewards) + self._at_once]
            rewards += portal.run(self._pay_all, some)
            self.replies_paid += sum(len(plays) for _, plays in some)
            if time.monotonic() - started < 0.5:
                self._at_once = min(2 * self._at_once, MOST_GROUPS_AT_ONCE)
        return rewards

    def _groups_for(self, comparison: Comparison) -> list[tuple[Play, ...]]:
        """The two side by side, as the odd one out in either direction, or with no upper one, all the same."""
        lower, upper = comparison.lower, comparison.upper
        if comparison.group or not self.in_groups:
            return [comparison.group]
        if upper is None:
            return [(lower,) * 4]
        return [(upper, upper, upper, lower), (lower, lower, lower, upper), (lower, upper)]

    async def _pay_all(self, groups: Sequence[ScoredTogether]) -> list[list[Reward]]:
        rubric = self.env.rubric
        if rubric is None or self.plays_episodes:
            return await each(self._play_group, groups)
        submissions = [[Submission(turns_of(play)[-1], task) for play in plays] for task, plays in groups]
        if self.in_groups or any(len(group) > 1 for group in submissions):
            return await each(rubric.rewards, submissions)
        return [[reward] for reward in await rubric.rewards([only for [only] in submissions])]

    async def _play_group(self, group: ScoredTogether) -> list[Reward]:
        are_calls_made_up.set(True)  # in this asyncio task only
        task, plays = group
        episodes = [Episode(task, prompt=self.env.messages(task)) for _ in plays]
        rewards = [await self._play(episode, turns_of(play)) for episode, play in zip(episodes, plays, strict=True)]
        return await complete_group(self.env, episodes, rewards)

    async def _play(self, episode: Episode, turns: tuple[str, ...]) -> Reward:
        actions = (turns + turns[-1:] * self.max_turns)[: self.max_turns]
        reward = await replay_into(self.env, episode, actions, score_unfinished=self.pays_unfinished)
        return reward or Reward(None, "the episode never ended", status="skipped", cause=Cause.CUT_OFF)


def _as_groups(comparison: Comparison, together: tuple[Play, ...]) -> list[ScoredTogether]:
    alone = [(play,) for play in (comparison.lower, comparison.upper) if play is not None]
    return [(comparison.task, plays) for plays in ([together] if together else alone)]


def _result(comparison: Comparison, together: tuple[Play, ...], paid: dict[ScoredTogether, list[Reward]]) -> Result:
    def reward_of(play: Play) -> Reward:
        plays = together or (play,)
        return paid[comparison.task, plays][plays.index(play)]

    upper = None if comparison.upper is None else reward_of(comparison.upper)
    return Result(comparison, reward_of(comparison.lower), upper, together)


def _how_wrong(result: Result) -> float:
    return -math.inf if result.lead is None else result.lead
