"""Which tasks are played: in training, and in an evaluation."""

import itertools
import random
from collections.abc import Container

from grpo_env.environments.environment import Environment
from grpo_env.task import Task


class TaskOrder:
    """A place in the environment's stream. `drawn` is all that a resume needs to find it again."""

    def __init__(self, env: Environment, seed: int, drawn: int) -> None:
        self._stream, self.drawn = itertools.islice(env.stream(seed), drawn, None), drawn

    def take(self, count: int, set_aside: Container[str]) -> list[Task]:
        tasks = []
        for task in self._stream:
            self.drawn += 1
            if task.id not in set_aside:
                tasks.append(task)
            if len(tasks) == count:
                break
        return tasks


def evaluation_tasks(env: Environment, most: int) -> list[Task]:
    """A fixed draw from each member's held-out tasks: the same for every seed, so that runs compare."""
    draws = [random.Random(0).sample(member.held_out, min(most, len(member.held_out))) for member in env.members()]
    return [task for draw in draws for task in draw]
