"""The base of environments that change another."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from grpo_env.environments import turns
from grpo_env.environments.attempt import Attempt
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.environments.template import Template
from grpo_env.environments.tools.schemas import Schema
from grpo_env.rewards.verdict import Reward
from grpo_env.task import Message, Task


def _of_inner(name: str) -> Any:
    return property(lambda self: getattr(self.inner, name), lambda self, value: setattr(self.inner, name, value))


class Wrapper(Environment):
    """Leaves everything to `inner`, so a subclass overrides only what it changes: usually `respond`.

    Its `start_episode` and `end_episode` are called beside the inner environment's, and need not call them.

    class Halved(Wrapper):
        async def respond(self, episode):
            outcome = await super().respond(episode)
            is_paid = isinstance(outcome, Reward) and outcome.score
            return dataclasses.replace(outcome, score=outcome.score / 2) if is_paid else outcome
    """

    task_source = _of_inner("task_source")
    rubric = _of_inner("rubric")
    template = _of_inner("template")
    demonstrations = _of_inner("demonstrations")
    grades_unfinished = _of_inner("grades_unfinished")
    most_episodes_at_once = _of_inner("most_episodes_at_once")

    def __init__(self, inner: Environment) -> None:
        self.inner, self.name = inner, inner.name
        self.resolved = dataclasses.replace(inner.resolved, settings=None)  # those would make only the inner one

    async def respond(self, episode: Episode) -> Outcome:
        return await turns.answer(self.inner, episode)

    @property
    def is_single_turn(self) -> bool:
        return type(self).respond is Wrapper.respond and not self.overrides_advance and self.inner.is_single_turn

    def layers_for(self, task: Task) -> Sequence[Environment]:
        return [self, *self.inner.layers_for(task)]

    def score(self, completions: Sequence[str], tasks: Sequence[Task]) -> list[Reward]:
        return self.inner.score(completions, tasks)

    def messages(self, task: Task) -> list[Message]:
        return self.inner.messages(task)

    def template_for(self, task: Task) -> Template:
        return self.inner.template_for(task)

    def tools_for(self, task: Task) -> list[Schema]:
        return self.inner.tools_for(task)

    def attempts(self, task: Task) -> Sequence[Attempt]:
        return self.inner.attempts(task)

    def stream(self, seed: int) -> Iterator[Task]:
        return self.inner.stream(seed)

    def members(self) -> Sequence[Environment]:
        return [self if member is self.inner else member for member in self.inner.members()]

    def owner(self, task: Task) -> Environment:
        owner = self.inner.owner(task)
        return self if owner is self.inner else owner

    async def score_unfinished(self, episode: Episode) -> Reward | None:
        return await self.inner.score_unfinished(episode)

    def close(self) -> None:
        self._end_stepping()
        self.inner.close()


def layers(env: Environment) -> Iterator[Environment]:
    """`env`, and each environment inside it in turn."""
    yield env
    if isinstance(env, Wrapper):
        yield from layers(env.inner)
