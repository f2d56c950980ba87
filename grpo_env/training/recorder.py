"""Gathers what the processes did in a step, judges whether the run is healthy, and writes it all down."""

import contextlib
import math
from collections.abc import Iterator, Sequence

from grpo_env.environments.base import Environment
from grpo_env.errors import RunError
from grpo_env.evals.analysis import Analyst
from grpo_env.host import PluginHost
from grpo_env.runs import Run, Split
from grpo_env.terminal import warn
from grpo_env.training.config import GRPOConfig
from grpo_env.training.display import Display
from grpo_env.training.records import Metrics, Record, summarise, to_records, why_nothing_teaches
from grpo_env.training.rollout import Group
from grpo_env.training.sinks import Sink, open_sinks
from grpo_env.training.world import World

IDLE_STEPS_BEFORE_WARNING = 5


class Recorder:
    def __init__(self, run: Run, env: Environment, config: GRPOConfig, world: World) -> None:
        self._run, self._env, self._config, self._world = run, env, config, world
        self.analyst = Analyst(env.host or PluginHost())
        self._display = Display(config.steps)
        self._sinks: list[Sink] = []
        self._has_learned = any(metrics.get("teaching_share") for metrics in run.read_metrics())
        self._has_warned_of_errors = False

    @contextlib.contextmanager
    def open(self, first_step: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._world.is_writer:
                self._sinks = open_sinks(self._run, self._config, first_step)
                for sink in self._sinks:
                    stack.callback(sink.close)
                stack.enter_context(self._display)
            yield

    def doing(self, activity: str) -> None:
        self._display.doing(activity)

    def rollouts(self, groups: Sequence[Group], step: int, split: Split) -> Metrics:
        """Keep the rollouts and return their metrics. Stops the run if too many of them have no score."""
        own = [to_records(group, self._env, step, split) for group in groups]
        self._annotate(own, groups)
        gathered = [group for theirs in self._world.gather(own) for group in theirs]
        records = [{"group": number, **record} for number, group in enumerate(gathered) for record in group]
        if self._world.is_writer:
            with self._writing():
                self._run.write_rollouts(step, split, records)
        metrics = summarise(gathered) | self.analyst.metrics(records)
        self._check_errors(records, step)
        if split == "eval":
            return {f"eval/{name}": value for name, value in metrics.items() if name != "teaching_share"}
        self._has_learned = self._has_learned or bool(metrics["teaching_share"])
        if not self._has_learned and step in (IDLE_STEPS_BEFORE_WARNING, self._config.steps) and self._world.is_writer:
            warn(f"no group has taught anything up to step {step}: {why_nothing_teaches(metrics, records[0])}.")
        return metrics

    def metrics(self, metrics: Metrics) -> None:
        if not self._world.is_writer:
            return
        finite = {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}
        with self._writing():
            self._run.append_metrics({name: finite.get(name) for name in metrics})
        self._display.show(metrics)
        for sink in self._sinks:
            sink.log(metrics["step"], finite)

    def _annotate(self, records: Sequence[list[Record]], groups: Sequence[Group]) -> None:
        """Add the behaviours. Each environment's own verifier decides its revisions."""
        pairs = [(record, group[0].episode.task) for own, group in zip(records, groups, strict=True) for record in own]
        for member in self._env.members():
            if own := [pair for pair in pairs if self._env.owner(pair[1]) is member]:
                rows, tasks = zip(*own, strict=True)
                for row, annotation in zip(
                    rows, self.analyst.annotate(rows, tasks, member.rubric.correctness.score), strict=True
                ):
                    row.update(annotation)

    def _check_errors(self, records: Sequence[Record], step: int) -> None:
        if not (failed := [record for record in records if record["status"] == "error"]):
            return
        problem = f"{len(failed)} of {len(records)} rollouts of step {step} could not be scored"
        example = f"Task {failed[0]['task_id']}: {failed[0]['reason'].rstrip('.')}."
        if len(failed) > self._config.max_error_share * len(records):
            raise RunError(f"{problem}, more than max_error_share = {self._config.max_error_share:g}. {example}")
        if not self._has_warned_of_errors and self._world.is_writer:
            warn(f"{problem}, and are left out of the loss. {example}")
        self._has_warned_of_errors = True

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write in {self._run.path}: {error.strerror}. Free some space.") from error
