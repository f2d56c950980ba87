"""The environment: it puts a task to the model, and answers each of the model's turns."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from grpo_env import portal
from grpo_env.awaiting import each
from grpo_env.data.shown import with_options, with_system_message
from grpo_env.data.tasks import TaskData, load_tasks
from grpo_env.environments import turns
from grpo_env.environments.attempt import Attempt
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.environments.gym_interface import AnyText, StepResult, step_result
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.environments.task_source import TaskSource
from grpo_env.environments.template import Template
from grpo_env.environments.tools.schemas import Schema, as_schema, with_description
from grpo_env.errors import InputError
from grpo_env.registry.hooks import Definition
from grpo_env.registry.host import PluginHost
from grpo_env.rewards.criterion import CriterionLike
from grpo_env.rewards.rubric import Rubric
from grpo_env.rewards.task_checks import adopter
from grpo_env.rewards.verdict import Reward
from grpo_env.task import Message, Task, prompt_text


@dataclass(frozen=True)
class Resolved:
    """What `make` worked out around an environment. One that was made by hand has these defaults."""

    settings: EnvironmentSettings | None = None  # those that would make it again, if a recipe can say that
    host: PluginHost | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # all that were given, the trainer's plugins' too
    benchmarks: Mapping[str, "Environment"] = field(default_factory=dict)  # evaluated too, and never trained on
    held_out_name: str = ""  # where its own held-out tasks are one benchmark among several

    def plugins(self) -> PluginHost:
        return self.host or PluginHost()


class Environment(gymnasium.Env[str, str]):
    """Tasks, a prompt template and a rubric. It starts an episode, responds to each turn, and ends it.

    By default the first reply gets the rubric's reward. For several turns, override `respond`:

        class AreYouSure(Environment):
            async def respond(self, episode):
                return "Are you sure?" if len(episode.actions) == 1 else await super().respond(episode)

    Each of the three may also be a plain `def`, which may block. A subclass that gives its own rewards needs no rubric.
    """

    resolved = Resolved()
    demonstrations: Sequence[Mapping[str, Any]] = ()  # for a warm start, as in a `TaskSet`
    own_tools: Sequence[str | Definition] = ()  # which `make` gives it, beside any that the user names
    grades_unfinished = False  # an episode that runs out of turns or context is scored as it stands, and not as 0
    most_episodes_at_once: int | None = None  # for evaluating and scoring, where each holds much
    observation_space = action_space = AnyText()
    _stepping: tuple[Episode, Reward | None] | None = None  # what `reset` started, and its error if that failed

    def __init__(
        self,
        tasks: TaskData,
        rubric: Rubric | Sequence[CriterionLike] | CriterionLike | None = None,
        *,
        held_out: TaskData = (),
        template: Template | str = "plain",
        name: str = "custom",
    ) -> None:
        self.name, self.template = name, Template.of(template)
        self.rubric: Rubric | None = rubric if rubric is None or isinstance(rubric, Rubric) else Rubric(rubric)
        adopt = adopter(self.rubric)
        self.task_source = TaskSource(load_tasks(tasks, adopt=adopt), load_tasks(held_out, adopt=adopt))
        if not self.tasks and not self.held_out:
            raise InputError(f"the environment {name!r} has no tasks. Give it at least one.")
        if rubric is None and self.is_single_turn:
            raise InputError(f"the environment {name!r} gives no rewards. Give it a rubric, or override `respond`.")

    # An episode

    async def start_episode(self, episode: Episode) -> None:
        """Set up what the episode needs, before the model's first reply. Keep it in `episode.state_of(self)`."""

    async def respond(self, episode: Episode) -> Outcome:
        """Answer the episode's last action: with a reward, which ends it, or with what the model sees next."""
        if self.rubric is None:
            raise InputError(f"the environment {self.name!r} has no rubric to score with. Give it one.")
        [reward] = await self.rubric.rewards([episode.submission], are_whole_groups=False)
        return reward

    async def end_episode(self, episode: Episode) -> None:
        """Release what the episode held. It is called once however the episode went, even if its start raised."""

    async def score_unfinished(self, episode: Episode) -> Reward | None:
        """The reward of an episode that ran out of turns or context, where such are scored. None if it has none."""
        if self.rubric is None:
            return None
        [reward] = await self.rubric.rewards([episode.submission], are_whole_groups=False)
        return reward

    def advance(self, episodes: Sequence[Episode]) -> Sequence[Outcome]:
        """Override this in place of `respond`, to get all the episodes that wait at one moment in one blocking call."""
        return portal.run(each, functools.partial(turns.respond, self), episodes)

    @property
    def overrides_advance(self) -> bool:
        return type(self).advance is not Environment.advance

    @property
    def is_single_turn(self) -> bool:
        """Whether the rubric's verdict on the first reply is all that there is to an episode."""
        return type(self).respond is Environment.respond and not self.overrides_advance

    # What the model is shown

    def messages(self, task: Task) -> list[Message]:
        """The prompt, as the model sees it."""
        prompt = self.rubric.correctness_for(task).methods.present(task) if self.rubric else task.prompt
        return self.template.messages(with_system_message(with_options(prompt, task), task))

    def template_for(self, task: Task) -> Template:
        """The template whose prefill and stop strings apply to this task."""
        return self.template

    def tools_for(self, task: Task) -> list[Schema]:
        """The tools that the model is shown. Here, those that the task's `tools` column describes."""
        cell = task.get("tools")
        return list(filter(None, map(as_schema, cell))) if isinstance(cell, list) else []

    # Its tasks

    def read_tasks(self, source: str) -> TaskData:
        """What `--data` or `--eval-data` names. Override it to read a format of your own."""
        return source

    def attempts(self, task: Task) -> Sequence[Attempt]:
        """What the audit plays in place of replies, where an episode is paid for what it does."""
        return ()

    @property
    def tasks(self) -> list[Task]:
        return self.task_source.tasks

    @tasks.setter
    def tasks(self, tasks: list[Task]) -> None:
        self.task_source.tasks = tasks

    @property
    def held_out(self) -> list[Task]:
        return self.task_source.held_out

    @held_out.setter
    def held_out(self, tasks: list[Task]) -> None:
        self.task_source.held_out = tasks

    def stream(self, seed: int) -> Iterator[Task]:
        """Training tasks without end, in an order that depends only on the seed."""
        return self.task_source.stream(seed)

    def members(self) -> Sequence["Environment"]:
        """The environments that own the tasks: this one, unless it is a mixture."""
        return [self]

    def layers_for(self, task: Task) -> Sequence["Environment"]:
        """All that take part in the task's episodes, from the outermost wrapper inwards."""
        return [self]

    def owner(self, task: Task) -> "Environment":
        return self

    # For blocking code: scoring many replies, and Gymnasium's way of playing one episode at a time

    def score(self, completions: Sequence[str], tasks: Sequence[Task]) -> list[Reward]:
        """Score whole replies with the rubric, in parallel."""
        if self.rubric is None:
            return [Reward(None, "the environment gives its own rewards, turn by turn", status="skipped")] * len(tasks)
        return self.rubric.score(completions, tasks)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start on a random training task, or on `options["task"]`: a task or its id."""
        super().reset(seed=seed)
        self._end_stepping()
        wanted = (options or {}).get("task")
        task = self.task_source.draw(self.np_random) if wanted is None else self.task_source.find(wanted)
        episode = Episode(task, prompt=self.messages(task))
        self._stepping = episode, None  # so that `close` ends it even if its start is interrupted
        self._stepping = episode, portal.run(turns.start, self, episode)
        shown = with_description(episode.prompt, self.tools_for(task))
        return prompt_text(shown) + self.template_for(task).prefill, {"task_id": task.id}

    def step(self, action: str) -> StepResult:
        """Reply to the observation. The reward is NaN, never 0, when `info["status"]` is not `scored`."""
        if self._stepping is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step(), and again after an episode ends.")
        episode, failure = self._stepping
        episode.actions.append(self.template_for(episode.task).prefill + action)
        outcome = failure or portal.run(turns.answer, self, episode)
        if isinstance(outcome, Reward):
            self._end_stepping()
        else:
            episode.observations.append(outcome)
        return step_result(episode, outcome)

    @property
    def task(self) -> Task | None:
        """The task of the episode that `reset` started."""
        return self._stepping[0].task if self._stepping else None

    def close(self) -> None:
        self._end_stepping()
        if self.rubric:
            self.rubric.close()

    def _end_stepping(self) -> None:
        stepping, self._stepping = self._stepping, None
        if stepping:
            portal.run(turns.end, stepping[0])


def rubrics_of(env: Environment) -> list[Rubric]:
    return [member.rubric for member in env.members() if member.rubric]


def with_benchmarks(env: Environment) -> list[Environment]:
    return [env, *env.resolved.benchmarks.values()]
