"""A curriculum that favours the levels and tasks whose rewards have lately differed, and still revisits the rest.

grpo-env train arithmetic --plugin examples/teaching.py --curriculum teaching
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import grpo_env
from grpo_env import Task


@dataclass
class _Tally:
    groups: float = 0.0
    taught: float = 0.0

    def add(self, has_taught: bool, memory: float) -> None:
        self.groups, self.taught = memory * self.groups + 1, memory * self.taught + has_taught

    def chance(self, prior: float) -> float:
        """The prior counts as two groups."""
        return (self.taught + 2 * prior) / (self.groups + 2)


@grpo_env.curriculum
class Teaching:
    """Draws a task by how likely its group's rewards are to differ: as its level's have lately, and as its own have."""

    def __init__(self, floor: float = 0.05, memory: float = 0.9) -> None:
        self._floor, self._memory = floor, memory
        self._levels: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._tasks: defaultdict[str, _Tally] = defaultdict(_Tally)

    def observe(self, task: Task, rewards: Sequence[float]) -> None:
        if len(rewards) > 1:
            for tally in (self._levels[_level(task)], self._tasks[task.id]):
                tally.add(not math.isclose(min(rewards), max(rewards), abs_tol=1e-12), self._memory)

    def weight(self, task: Task) -> float:
        chance = self._tasks.get(task.id, _Tally()).chance(self._levels[_level(task)].chance(0.5))
        return max(self._floor, chance**2)


def _level(task: Task) -> str:
    return f"{task.get('environment')}/{task.get('level')}"
