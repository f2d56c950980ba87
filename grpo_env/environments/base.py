"""The environment. Its core is `advance`, which answers many episodes at once; `reset` and `step` drive one."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from grpo_env.data.tasks import TaskSource, load_tasks
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.environments.template import Template
from grpo_env.errors import InputError, unknown
from grpo_env.host import PluginHost
from grpo_env.rubric import CriterionLike, Reward, Rubric
from grpo_env.task import Message, Task, prompt_text


@dataclass(frozen=True)
class TaskSet:
    """What an environment plugin usually returns: defaults that a recipe or flags may override.

    `tasks` and `held_out` may name a file or a Hub data set, which is read only if nothing overrides it.
    """

    tasks: TaskSource
    verifiers: Sequence[CriterionLike]
    held_out: TaskSource | None = None
    template: Template | str = "plain"


@dataclass(eq=False)
class Episode:
    """One attempt at a task. `state` is the environment's to use between turns."""

    task: Task
    actions: list[str] = field(default_factory=list)
    observations: list[str] = field(default_factory=list)
    tries: list[bool] = field(default_factory=list)
    state: Any = None


class AnyText(gymnasium.spaces.Text):
    """Any string at all: Gymnasium's own `Text` refuses spaces and `×`."""

    def __init__(self) -> None:
        super().__init__(max_length=64, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class Environment(gymnasium.Env[str, str]):
    """Tasks, a prompt template and a rubric. For several turns, subclass it and override `advance`."""

    settings: EnvironmentSettings | None = None  # what `make` built it from, if a recipe can say that
    host: PluginHost | None = None

    def __init__(
        self,
        tasks: TaskSource,
        rubric: Rubric | Sequence[CriterionLike] | CriterionLike,
        *,
        held_out: TaskSource = (),
        template: Template | str = "plain",
        name: str = "custom",
    ) -> None:
        self.name = name
        self.tasks, self.held_out = load_tasks(tasks), load_tasks(held_out)
        if not self.tasks:
            raise InputError(f"the environment {name!r} has no tasks. Give it at least one.")
        self.rubric = rubric if isinstance(rubric, Rubric) else Rubric(rubric)
        self.template = Template.of(template)
        self.observation_space, self.action_space = AnyText(), AnyText()
        self._episode: Episode | None = None

    def advance(self, episodes: Sequence[Episode]) -> Sequence[Reward | str]:
        """Answer the last action of each episode: with a reward, which ends it, or with the next observation."""
        return self.rubric.score([episode.actions[-1] for episode in episodes], [episode.task for episode in episodes])

    def score(self, completions: Sequence[str], tasks: Sequence[Task]) -> list[Reward]:
        """Score whole replies with the rubric, in parallel."""
        return self.rubric.score(completions, tasks)

    def messages(self, task: Task) -> list[Message]:
        return self.template.messages(self.rubric.correctness.present(task))

    def members(self) -> Sequence["Environment"]:
        """The environments that own the tasks: this one, unless it is a mixture."""
        return [self]

    def owner(self, task: Task) -> "Environment":
        return self

    def stream(self, seed: int) -> Iterator[Task]:
        """Training tasks without end, each once an epoch, in an order that depends only on the seed."""
        order = random.Random(seed)
        while True:
            yield from order.sample(self.tasks, len(self.tasks))

    def drop_unusable(self) -> list[tuple[Task, str]]:
        """Remove the tasks that no completion could be scored on, and return them with the reasons."""
        dropped = [(task, why) for task in (*self.tasks, *self.held_out) if (why := self.rubric.check_task(task))]
        gone = {id(task) for task, _ in dropped}
        self.tasks = [task for task in self.tasks if id(task) not in gone]
        self.held_out = [task for task in self.held_out if id(task) not in gone]
        return dropped

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start on a random training task, or on `options["task"]`: a task or its id."""
        super().reset(seed=seed)
        task = (options or {}).get("task") or self._draw()
        if not isinstance(task, Task):
            by_id = {known.id: known for known in (*self.held_out, *self.tasks)}
            if task not in by_id:
                raise unknown("task", str(task), list(by_id)[:20])
            task = by_id[task]
        self._episode, owner = Episode(task), self.owner(task)
        return prompt_text(owner.messages(task)) + owner.template.prefill, {"task_id": task.id}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Reply to the observation. The reward is NaN, never 0, when `info["status"]` is not `scored`."""
        if (episode := self._episode) is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step(), and again after an episode ends.")
        episode.actions.append(self.owner(episode.task).template.prefill + action)
        [outcome] = self.advance([episode])
        if isinstance(outcome, str):
            episode.observations.append(outcome)
            return outcome, 0.0, False, False, {"task_id": episode.task.id}
        self._episode = None
        info: dict[str, Any] = {"task_id": episode.task.id, "status": outcome.status, "reason": outcome.reason}
        info |= {"correct": bool(outcome.correct), "parts": {name: part.score for name, part in outcome.parts.items()}}
        return "", float("nan") if outcome.score is None else outcome.score, True, False, info

    def close(self) -> None:
        self.rubric.close()

    @property
    def task(self) -> Task | None:
        """The task of the episode that `reset` started."""
        return self._episode.task if self._episode else None

    def _draw(self) -> Task:
        return self.tasks[self.np_random.integers(len(self.tasks))]
