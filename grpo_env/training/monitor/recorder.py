"""Gathers what the processes did in a step, and writes it down."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from grpo_env.environments.environment import Environment
from grpo_env.errors import RunError
from grpo_env.evals.analysis import Analyst
from grpo_env.evals.traces import Trace
from grpo_env.registry.host import PluginHost
from grpo_env.runs.folder import Run
from grpo_env.runs.records import Annotation, Intervention, RolloutRecord, Split
from grpo_env.terminal import notice, warn
from grpo_env.training.config import GRPOConfig
from grpo_env.training.monitor.display import Display
from grpo_env.training.monitor.metrics import Metrics, summarise, to_record, why_nothing_teaches
from grpo_env.training.monitor.sinks import Sink, open_sinks
from grpo_env.training.monitor.timing import Stopwatch
from grpo_env.training.rollouts.rollout import Group
from grpo_env.training.world import World

IDLE_STEPS_BEFORE_WARNING = 5


class Recorder:
    def __init__(self, run: Run, env: Environment, config: GRPOConfig, world: World) -> None:
        self._run, self._env, self._config, self._world = run, env, config, world
        self.analyst = Analyst(env.host or PluginHost())
        self._display = Display(config.steps)
        self._sinks: list[Sink] = []
        self._has_learned = any(metrics.get("teaching_share") for metrics in run.read_metrics())
        self.stopwatch = Stopwatch()
        self._noted: set[str] = set()

    @contextlib.contextmanager
    def open(self, first_step: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._world.is_writer:
                self._sinks = open_sinks(self._run, self._config, first_step)
                for sink in self._sinks:
                    stack.callback(sink.close)
                stack.enter_context(self._display)
            self._pass_on_notes()
            yield
            self._noted.clear()
            self._pass_on_notes()

    def doing(self, activity: str) -> None:
        self._display.doing(activity)

    def rollouts(self, groups: Sequence[Group], step: int, split: Split) -> Metrics:
        """Keep the rollouts of all processes, and return their metrics."""
        own = [[to_record(r, self._env.owner(r.episode.task).name, step, split) for r in group] for group in groups]
        gathered = [group for theirs in self._world.gather(self._annotated(own)) for group in theirs]
        records = [record for group in gathered for record in group]
        if self._world.is_writer:
            with self._writing():
                self._run.write_rollouts(step, split, gathered)
        metrics = summarise(gathered, is_mixture=len(self._env.members()) > 1) | self.analyst.metrics(records)
        if split == "eval":
            return {f"eval/{name}": value for name, value in metrics.items() if name != "teaching_share"}
        self._has_learned = self._has_learned or bool(metrics["teaching_share"])
        if not self._has_learned and step in (IDLE_STEPS_BEFORE_WARNING, self._config.steps) and self._world.is_writer:
            warn(f"no group has taught anything up to step {step}: {why_nothing_teaches(metrics, records[0])}.")
        return metrics

    def intervention(self, records: Sequence[Intervention]) -> None:
        gathered = [record for theirs in self._world.gather(records) for record in theirs]
        if self._world.is_writer:
            with self._writing():
                self._run.write_intervention(gathered)

    def metrics(self, metrics: Metrics, is_late: bool = False) -> None:
        """Late metrics join the line that their step already has."""
        if not self._world.is_writer:
            return
        finite = {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}
        line = {name: finite.get(name) for name in metrics}
        with self._writing():
            if is_late:
                self._run.amend_metrics(metrics["step"], line)
            else:
                self._run.append_metrics(line)
        self._display.show(metrics)
        self._pass_on_notes()
        for sink in self._sinks:
            sink.log(metrics["step"], finite)

    def _pass_on_notes(self) -> None:
        """Each of the verifiers' notes when it first appears, and all at the end with their final counts."""
        for note in (note for member in self._env.members() if member.rubric for note in member.rubric.notes()):
            if (kind := re.sub(r"[\d,]+", "", note)) not in self._noted and self._world.is_writer:
                self._noted.add(kind)
                notice(note)

    def _annotated(self, groups: Sequence[Sequence[RolloutRecord]]) -> list[list[RolloutRecord]]:
        """With their behaviours. Each environment's own verifier decides its revisions."""
        annotations: dict[str, Iterator[Annotation]] = {}
        for member in self._env.members():
            traces = [Trace.of(record, {}) for group in groups for record in group if record.environment == member.name]
            score = member.rubric.correctness.score if member.rubric else None
            annotations[member.name] = iter(self.analyst.annotate(traces, score))
        return [[replace(r, annotation=next(annotations[r.environment])) for r in group] for group in groups]

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write in {self._run.path}: {error.strerror}. Free some space.") from error
