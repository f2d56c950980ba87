"""A mixture of environments, drawn from by weight. Each task keeps its own template and rubric."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from grpo_env.data.splits import HoldOut, Sides
from grpo_env.environments import turns
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.environments.task_source import TaskSource
from grpo_env.environments.template import Template
from grpo_env.environments.tools.schemas import Schema
from grpo_env.errors import InputError
from grpo_env.rewards.verdict import Reward
from grpo_env.task import Message, Task


class MixedSource(TaskSource):
    def __init__(self, members: Sequence[Environment], weights: Sequence[float]) -> None:
        self._members, self._weights = members, weights

    @property
    def tasks(self) -> list[Task]:  # type: ignore[override]
        return [task for member in self._members for task in member.tasks]

    @property
    def held_out(self) -> list[Task]:  # type: ignore[override]
        return [task for member in self._members for task in member.held_out]

    def stream(self, seed: int) -> Iterator[Task]:
        streams, choice = [member.stream(seed) for member in self._members], random.Random(seed)
        while True:
            yield next(choice.choices(streams, self._weights)[0])

    def draw(self, generator: np.random.Generator) -> Task:
        chances = [weight / sum(self._weights) for weight in self._weights]
        return self._members[generator.choice(len(chances), p=chances)].task_source.draw(generator)


class Mixture(Environment):
    """It has no rubric of its own: `owner(task)` has the task's. Task ids gain their member's name as a prefix."""

    def __init__(self, members: Sequence[Environment], weights: Sequence[float]) -> None:
        self._members, self._weights = {member.name: member for member in members}, weights
        if len(self._members) < len(members):
            raise InputError("two environments in the mixture have the same name. Give each its own `label`.")
        if min(weights) <= 0:
            raise InputError("every environment in a mixture needs a weight above 0.")
        for member in members:
            _tag_tasks(member)
        self.name, self.rubric, self.template = "+".join(self._members), None, Template()
        self.task_source = MixedSource(members, weights)
        self.most_episodes_at_once = min(filter(None, (each.most_episodes_at_once for each in members)), default=None)

    async def respond(self, episode: Episode) -> Outcome:
        return await turns.answer(self.owner(episode.task), episode)

    def layers_for(self, task: Task) -> Sequence[Environment]:
        return self.owner(task).layers_for(task)

    def score(self, completions: Sequence[str], tasks: Sequence[Task]) -> list[Reward]:
        rewards: dict[int, Reward] = {}
        for member in self.members():
            places = [place for place, task in enumerate(tasks) if self.owner(task) is member]
            own = member.score([completions[place] for place in places], [tasks[place] for place in places])
            rewards.update(zip(places, own, strict=True))
        return [rewards[place] for place in range(len(tasks))]

    def messages(self, task: Task) -> list[Message]:
        return self.owner(task).messages(task)

    def template_for(self, task: Task) -> Template:
        return self.owner(task).template_for(task)

    def tools_for(self, task: Task) -> list[Schema]:
        return self.owner(task).tools_for(task)

    @property
    def is_single_turn(self) -> bool:
        return all(member.is_single_turn for member in self.members())

    def members(self) -> Sequence[Environment]:
        return list(self._members.values())

    def owner(self, task: Task) -> Environment:
        return self._members[task["environment"]]

    async def score_unfinished(self, episode: Episode) -> Reward | None:
        return await self.owner(episode.task).score_unfinished(episode)

    def close(self) -> None:
        self._end_stepping()
        for member in self.members():
            member.close()


def _tag_tasks(member: Environment) -> None:
    """Put the member's name on its tasks, however they are split."""

    def named(tasks: Sequence[Task]) -> list[Task]:
        owner = {"environment": member.name}
        return [replace(task, id=f"{member.name}/{task.id}", columns={**task.columns, **owner}) for task in tasks]

    source = member.task_source
    source.tasks, source.held_out = named(source.tasks), named(source.held_out)
    if split := source.split:

        def split_and_name(rule: HoldOut) -> Sides:
            training, held_out = split(rule)
            return named(training), named(held_out)

        source.split = split_and_name
