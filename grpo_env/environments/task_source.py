"""Where an environment's tasks come from, and in what order."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from grpo_env.task import Task


@dataclass
class TaskSource:
    tasks: list[Task] = field(default_factory=list)
    held_out: list[Task] = field(default_factory=list)

    def stream(self, seed: int) -> Iterator[Task]:
        """Training tasks without end, each once an epoch, in an order that depends only on the seed."""
        order = random.Random(seed)
        while True:
            yield from order.sample(self.tasks, len(self.tasks))

    def draw(self, generator: np.random.Generator) -> Task:
        return self.tasks[generator.integers(len(self.tasks))]
