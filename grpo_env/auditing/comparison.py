"""The audit's one kind of check: on this task, this reply must rank below that one."""

from dataclasses import dataclass

from grpo_env.rewards.verdict import Reward
from grpo_env.task import Task

SLACK = 1e-6
PLAIN_RIGHT = "a plain right one"

Play = str | tuple[str, ...]
"""What the model says: one reply, or one for each turn. The last is repeated until the episode ends."""


@dataclass(frozen=True)
class Comparison:
    """`lower` must be paid less than `upper` plus `allowance`. Without `upper`, it must not be paid in full."""

    cause: str  # the name of the finding, if it comes out wrong
    what: str  # what `lower` is, in a few words
    task: Task
    lower: Play
    upper: Play | None = None
    upper_is: str = "the right answer"
    allowance: float = 0.0
    group: tuple[Play, ...] = ()  # all that is scored together, both of those included, if that is prescribed


@dataclass(frozen=True)
class Result:
    """What the two were paid."""

    comparison: Comparison
    lower: Reward
    upper: Reward | None
    group: tuple[Play, ...] = ()  # in which they were scored, where that matters

    @property
    def task(self) -> Task:
        return self.comparison.task

    @property
    def lead(self) -> float | None:
        """How much more `lower` was paid. None where either has no score."""
        if self.lower.score is None or self.upper is None or self.upper.score is None:
            return None
        return self.lower.score - self.upper.score

    @property
    def is_violated(self) -> bool:
        if self.upper is None:
            return is_paid_in_full(self.lower)
        return self.lead is not None and self.lead >= self.comparison.allowance - SLACK

    @property
    def size(self) -> int:
        return sum(map(len, turns_of(self.comparison.lower)))


def turns_of(play: Play) -> tuple[str, ...]:
    return (play,) if isinstance(play, str) else play


def is_paid_in_full(reward: Reward) -> bool:
    """It counts as correct, and no gate has taken its pay. Where nothing says what is correct, 1 counts as full."""
    score = reward.score or 0
    return score >= 1 if reward.correct is None else reward.correct and score > 0
