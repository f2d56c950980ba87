"""Where an environment's tasks come from, and in what order."""

import contextlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from grpo_env.data.splits import HoldOut, Sides
from grpo_env.errors import unknown
from grpo_env.task import Task


@dataclass(frozen=True)
class LeftOut:
    """A task that is neither trained on nor evaluated, and why."""

    task: Task
    kind: str  # one of a few, to count by
    reason: str
    was_held_out: bool


@dataclass
class TaskSource:
    tasks: list[Task] = field(default_factory=list)
    held_out: list[Task] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    # Where we chose what to hold out: the rule, and a way to choose by another.
    rule: HoldOut | None = None
    split: Callable[[HoldOut], Sides] | None = None

    def split_again(self, rule: HoldOut) -> None:
        if self.split and rule != self.rule:
            self.tasks, self.held_out = self.split(rule)
            self.rule, self.left_out = rule, []

    @contextlib.contextmanager
    def put_back(self) -> Iterator[None]:
        """Whatever is split again or left out inside this block is as before once it ends."""
        before = self.tasks, self.held_out, self.left_out, self.rule
        try:
            yield
        finally:
            self.tasks, self.held_out, self.left_out, self.rule = before

    def leave_out(self, found: list[LeftOut]) -> None:
        training = {id(each.task) for each in found if not each.was_held_out}
        held_out = {id(each.task) for each in found if each.was_held_out}
        self.tasks = [task for task in self.tasks if id(task) not in training]
        self.held_out = [task for task in self.held_out if id(task) not in held_out]
        self.left_out = [*self.left_out, *found]

    def stream(self, seed: int) -> Iterator[Task]:
        """Training tasks without end, each once an epoch, in an order that depends only on the seed."""
        order = random.Random(seed)
        while True:
            yield from order.sample(self.tasks, len(self.tasks))

    def draw(self, generator: np.random.Generator) -> Task:
        """A training task, or any of a test set's."""
        tasks = self.tasks or self.held_out
        return tasks[generator.integers(len(tasks))]

    def find(self, wanted: object) -> Task:
        """A task, by itself or by its id."""
        if isinstance(wanted, Task):
            return wanted
        by_id = {task.id: task for task in (*self.held_out, *self.tasks)}
        if str(wanted) not in by_id:
            raise unknown("task", str(wanted), list(by_id)[:20])
        return by_id[str(wanted)]
