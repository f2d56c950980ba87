"""A mixture of environments, drawn from by weight. Each task keeps its own template and rubric."""

import dataclasses
import random
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from grpo_env.environments.base import Environment, Episode
from grpo_env.errors import InputError
from grpo_env.rubric import Reward
from grpo_env.task import Message, Task

T = TypeVar("T")


class Mixture(Environment):
    """Task ids gain their member's name as a prefix. `rubric` and `template` are the first member's."""

    def __init__(self, members: Sequence[Environment], weights: Sequence[float]) -> None:
        self._members, self._weights = {member.name: member for member in members}, weights
        if len(self._members) < len(members):
            raise InputError("two environments in the mixture have the same name. Give each its own `label`.")
        if min(weights) <= 0:
            raise InputError("every environment in a mixture needs a weight above 0.")
        for member in members:
            member.tasks, member.held_out = _claim(member, member.tasks), _claim(member, member.held_out)
        super().__init__(
            members[0].tasks, members[0].rubric, template=members[0].template, name="+".join(self._members)
        )
        self._gather()

    def members(self) -> Sequence[Environment]:
        return list(self._members.values())

    def owner(self, task: Task) -> Environment:
        return self._members[task["environment"]]

    def messages(self, task: Task) -> list[Message]:
        return self.owner(task).messages(task)

    def advance(self, episodes: Sequence[Episode]) -> Sequence[Reward | str]:
        return self._route([e.task for e in episodes], lambda member, at: member.advance([episodes[i] for i in at]))

    def score(self, completions: Sequence[str], tasks: Sequence[Task]) -> list[Reward]:
        return self._route(tasks, lambda member, at: member.score([completions[i] for i in at], [tasks[i] for i in at]))

    def stream(self, seed: int) -> Iterator[Task]:
        streams, choice = [member.stream(seed) for member in self.members()], random.Random(seed)
        while True:
            yield next(choice.choices(streams, self._weights)[0])

    def drop_unusable(self) -> list[tuple[Task, str]]:
        dropped = [problem for member in self.members() for problem in member.drop_unusable()]
        self._gather()
        return dropped

    def close(self) -> None:
        for member in self.members():
            member.close()

    def _draw(self) -> Task:
        member = self.members()[
            self.np_random.choice(len(self._weights), p=[w / sum(self._weights) for w in self._weights])
        ]
        return member.tasks[self.np_random.integers(len(member.tasks))]

    def _gather(self) -> None:
        self.tasks = [task for member in self.members() for task in member.tasks]
        self.held_out = [task for member in self.members() for task in member.held_out]

    def _route(self, tasks: Sequence[Task], ask: Callable[[Environment, list[int]], Sequence[T]]) -> list[T]:
        answers: dict[int, T] = {}
        for member in self.members():
            if places := [place for place, task in enumerate(tasks) if self.owner(task) is member]:
                answers.update(zip(places, ask(member, places), strict=True))
        return [answers[place] for place in range(len(tasks))]


def _claim(member: Environment, tasks: Sequence[Task]) -> list[Task]:
    return [
        dataclasses.replace(task, id=f"{member.name}/{task.id}", columns={**task.columns, "environment": member.name})
        for task in tasks
    ]
