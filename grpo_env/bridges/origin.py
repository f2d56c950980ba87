"""What a bridge was given. It pickles as that description, and makes the environment again in each process."""

import dataclasses
import hashlib
import json
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium

from grpo_env.data.columns import ColumnNames, to_task
from grpo_env.data.row import Row
from grpo_env.environments.build import build, read_arguments
from grpo_env.environments.environment import Environment
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.environments.task_set import TaskSet
from grpo_env.errors import InputError
from grpo_env.evals.analysis import Analyst
from grpo_env.evals.recorder import Annotating
from grpo_env.registry.host import PluginHost
from grpo_env.registry.plugin_files import loaded_files
from grpo_env.rewards.criterion import Criterion, name_and_weight
from grpo_env.rewards.rubric import Rubric
from grpo_env.rewards.task_checks import adopter
from grpo_env.runs.appending import Appender
from grpo_env.runs.rollout import Rollout, Split
from grpo_env.task import Task

_TASKS_COME_LATER = TaskSet([Task("", "The trainer brings its own tasks.")], (), held_out=())
_making = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Made:
    """What one process works with."""

    env: Environment
    analyst: Analyst
    appender: Appender | None
    names: ColumnNames

    def task_of(self, values: Mapping[str, Any]) -> Task:
        """A trainer's row, read as one of a file would be. Without an id, equal rows get equal ones."""
        task = to_task(Row(dict(values), "a row of the trainer's"), 0, self.names, has_completion=False)
        if task.id == "0":
            spelled = json.dumps(values, default=lambda value: type(value).__name__)
            task = dataclasses.replace(task, id=hashlib.sha256(spelled.encode()).hexdigest()[:12])
        return adopt(task) if (adopt := adopter(self.env.rubric)) else task

    def analysed(self, rollouts: Sequence[Rollout], step: int, split: Split) -> list[Rollout]:
        """With their behaviours marked, as a run records them."""
        placed = [each.as_recorded(step, split, self.env.owner(each.task).name) for each in rollouts]
        return Annotating([placed], self.env, self.analyst).groups()[0]


class Origin:
    def __init__(
        self, trainer: str, source: Any, settings: Mapping[str, Any], out: str | Path | None, only_scores: bool
    ) -> None:
        """With `only_scores`, the source may also be a rubric or its verifiers, and no tasks are read."""
        self._trainer, self._out = trainer, Path(out).absolute() if out else None
        self._by_process: dict[int, Made] = {}
        made = source if isinstance(source, Environment) and not settings else None
        if made and made.resolved.settings:
            source, settings = None, dict(made.resolved.settings)
        elif only_scores and (criteria := _as_criteria(made.rubric if made else source, settings)):
            source, settings, made = None, {**criteria, **settings}, None
        given, self._base = read_arguments(source, **settings)
        self._settings = _with_whole_paths(given)
        self._has_no_tasks = only_scores and self._base is None
        # Now, so that a mistake shows at once. No worker starts before the first reply is scored.
        self._by_process[os.getpid()] = self._make(made)

    def here(self) -> Made:
        with _making:
            if os.getpid() not in self._by_process:
                self._by_process[os.getpid()] = self._make()
            return self._by_process[os.getpid()]

    def rubric(self) -> Rubric:
        env = self.here().env
        if env.rubric is None or any("workspace" in each.inputs for each in env.rubric.verifiers.values()):
            raise InputError(
                f"{env.name} has no one rubric that can score a reply on its own. Name its verifiers instead, or have "
                "its episodes played, through grpo_env.to_trl_environment or `grpo-env host`."
            )
        return env.rubric

    def close(self) -> None:
        if made := self._by_process.get(os.getpid()):
            made.env.close()

    def _make(self, env: Environment | None = None) -> Made:
        if env is None and self._has_no_tasks:
            env = build(self._settings, _TASKS_COME_LATER)
            env.resolved = dataclasses.replace(env.resolved, settings=self._settings)
        elif env is None:
            env = build(self._settings, self._base)
        names = ColumnNames(self._settings.prompt_column, self._settings.answer_column)
        appender = Appender(self._out, env, self._trainer) if self._out else None
        return Made(env, Analyst(env.resolved.plugins()), appender, names)

    def __getstate__(self) -> tuple[object, ...]:
        """cloudpickle carries lambdas, and the functions of a script or a notebook."""
        try:
            return loaded_files(), cloudpickle.dumps(vars(self) | {"_by_process": {}})
        except TypeError as error:
            raise TypeError(f"{error}. Give the bridge the arguments of `make`, and not what it made") from None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        files, pickled = state
        for file in files:
            file.load()
        vars(self).update(cloudpickle.loads(pickled))


def _as_criteria(source: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a source stands for, if it is a rubric or verifiers. A name of both kinds is a verifier's."""
    if isinstance(source, Rubric):
        sandboxes = (each.options.get("sandbox") for each in source.verifiers.values())
        return {"verifier": source.resolved_criteria(), "sandbox": next(filter(None, sandboxes), None)}
    if source is None or isinstance(source, Path | gymnasium.Env) or settings.keys() & {"verifier", "reward_fn"}:
        return {}
    if isinstance(source, str):
        host = PluginHost(EnvironmentSettings(plugin=settings.get("plugin", [])).plugin)
        name, _ = name_and_weight(source)
        if name in host.names("environment") and name not in host.names("verifier"):
            return {}
    return {"verifier": [source] if isinstance(source, str | Criterion) or callable(source) else list(source)}


def _with_whole_paths(settings: EnvironmentSettings) -> EnvironmentSettings:
    """Another process may start in another folder."""

    def whole(path: Any) -> Any:
        return str(Path(path).absolute()) if isinstance(path, str | Path) and Path(path).exists() else path

    return settings.replace(plugin=list(map(whole, settings.plugin)), data=whole(settings.data))
