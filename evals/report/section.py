"""Gathers what the report shows of one run, or of one set of traces."""

import itertools
import math
import re
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from grpo_env.auditing.history import History, history_checks
from grpo_env.auditing.result import Check
from grpo_env.credentials import recorded
from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.detectors.known_error import known_errors
from grpo_env.evals.metrics import Metrics, summarise
from grpo_env.evals.report.charts import Point
from grpo_env.evals.report.sampling import GroupSample, Sample
from grpo_env.evals.statistics.coverage import Coverage, coverage_of
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.findings import Ends, steps_label
from grpo_env.evals.statistics.intervention import Effect, effect
from grpo_env.evals.statistics.pass_rates import Spread, spread
from grpo_env.evals.statistics.summary import Summariser, Summary
from grpo_env.evals.statistics.tasks import TaskHistories, TaskHistory
from grpo_env.evals.traces import TraceReader
from grpo_env.runs.folder import Run
from grpo_env.runs.manifest import Manifest, is_under_this_reward
from grpo_env.runs.reading import is_run
from grpo_env.runs.rollout import Group, Rollout
from grpo_env.terminal import track

MOST_POINTS = 200
ROOM_FOR_BENCHMARKS = 0.5  # for all of a run's further benchmarks, as a share of its own room
_LOGGED = re.compile(r"reward/(mean|std)|entropy|kl|grad_norm|teaching_share|verifier/.+")


@dataclass(frozen=True)
class Section:
    name: str
    summary: Summary
    ends: Ends
    sample: Sample
    tasks: Mapping[int, TaskHistory]  # by problem
    # What only a run has:
    about: str = "Traces"
    settings: Mapping[str, Any] | None = None
    logged: Mapping[str, list[Point]] = field(default_factory=dict)
    hacking: Sequence[Check] = ()
    effect: Effect | None = None
    spread: Spread | None = None
    held_out_name: str = ""  # of its own tasks, beside its further benchmarks
    benchmarks: Mapping[str, "Section"] = field(default_factory=dict)
    caveats: Sequence[str] = ()  # what a reader must know of how it was trained or measured
    coverage: Sequence[Coverage] = ()  # of its last evaluation
    reward_changed_at: int | None = None
    rendered_prompt: str | None = None

    def renamed(self, name: str) -> "Section":
        benchmarks = {key: replace(each, name=f"{name}/{key}") for key, each in self.benchmarks.items()}
        return replace(self, name=name, benchmarks=benchmarks)


class _Gatherer:
    """Takes traces one at a time. `room` is their share of the page's bytes."""

    def __init__(self, summariser: Summariser, room: float) -> None:
        self._summariser, self._sample, self._tasks = summariser, GroupSample(room), TaskHistories()

    def add(self, trace: Rollout) -> None:
        self._summariser.add(trace)
        self._sample.add(trace)
        if self._summariser.counts(trace):
            self._tasks.add(trace)

    def section(self, name: str, effect: Effect | None = None) -> Section:
        summary, ends = self._summariser.summary(effect), self._summariser.ends()
        return Section(name, summary, ends, self._sample.finish(), self._tasks.by_problem, effect=effect)


def analysed_section(source: str, reader: TraceReader, room: float = 1.0) -> Section:
    """Of a run or of files of traces, which the reader annotates anew."""

    def gathered(traces: Iterable[Rollout], summariser: Summariser, room: float) -> _Gatherer:
        gatherer = _Gatherer(summariser, room)
        for trace in track(traces, f"reading {source}"):
            gatherer.add(trace)
        return gatherer

    if not is_run(source):
        return gathered(reader.read(source), Summariser(reader.behaviours), room).section(Path(source).name)
    run = Run(source)
    own = gathered(reader.read(source), summariser_for(run, reader.behaviours), room)
    further = {
        each.path.name: gathered(reader.read_benchmark(each), summariser_for(each, reader.behaviours), _room(run, room))
        for each in run.benchmarks()
    }
    return _of_run(run, own, further, history_checks(run))


def recorded_section(run: Run, behaviours: Sequence[Behaviour]) -> Section:
    """Of a run whose rollouts are taken as they were annotated when they were written."""
    reader = RunReader(run, behaviours)
    reader.read_new_rollouts()
    return reader.section()


def summariser_for(run: Run, behaviours: Sequence[Behaviour], label_column: str | None = None) -> Summariser:
    """It also counts the behaviours of plugins that the run had and that are not loaded now."""
    manifest, known = run.description(), {behaviour.name for behaviour in behaviours} | known_errors().keys()
    stored = [name for trace in itertools.islice(run.read_rollouts(), 1) for name in trace.annotation.behaviours]
    unloaded = [Behaviour(name) for name in stored if name not in known]
    return Summariser(
        [*behaviours, *unloaded], manifest.instructions, manifest.verifiers, label_column, manifest.reward_changed_at
    )


class RunReader:
    """Keeps what the report needs of a run's rollouts, so that each file is read once however often it is asked."""

    def __init__(self, run: Run, behaviours: Sequence[Behaviour], is_quiet: bool = False) -> None:
        self._run, self._is_quiet = run, is_quiet
        self._changed_at = run.description().reward_changed_at
        self._own = _Gatherer(summariser_for(run, behaviours), 1.0)
        self._further = {
            each.path.name: _Gatherer(summariser_for(each, behaviours), _room(run, 1.0)) for each in run.benchmarks()
        }
        self._history = History()
        self._read: set[Path] = set()

    def read_new_rollouts(self) -> None:
        for step, split, group in self._new_groups(self._run):
            for rollout in group:
                self._own.add(rollout)
            if is_under_this_reward(step, split, self._changed_at):
                self._history.add(group)
        for name, gatherer in self._further.items():
            for _, _, group in self._new_groups(self._run.benchmark(name)):
                for rollout in group:
                    gatherer.add(rollout)

    def section(self) -> Section:
        return _of_run(self._run, self._own, self._further, self._history.checks())

    def _new_groups(self, run: Run) -> Iterator[tuple[int, str, Group]]:
        new = [file for file in run.rollout_files() if file[2] not in self._read]
        for step, split, path in new if self._is_quiet else track(new, f"reading {run.path.name}", len(new)):
            self._read.add(path)
            yield from ((step, split, group) for group in run.groups_in(path))


def _room(run: Run, room: float) -> float:
    return room * ROOM_FOR_BENCHMARKS / len(run.benchmarks())


def _of_run(run: Run, own: _Gatherer, further: Mapping[str, _Gatherer], hacking: Sequence[Check]) -> Section:
    name, manifest = run.path.resolve().name, run.description()
    settings = run.read_config() | {"tasks": manifest.tasks_hash[:8]}
    if not manifest.reruns_from_config:
        settings |= {"rubric": manifest.rewards}
    settings = recorded("", settings)  # an older run may have stored a secret
    evaluations = [row for row in run.read_metrics() if "time/eval" in row]
    coverage = coverage_of(evaluations[-1], manifest.environment) if evaluations else ()
    model = manifest.model or "A model"
    benchmarks = {
        benchmark: replace(
            gatherer.section(f"{name}/{benchmark}"),
            about=f"{model} on {benchmark}",
            settings=settings,
            spread=spread(run.benchmark(benchmark)),
            reward_changed_at=manifest.reward_changed_at,
        )
        for benchmark, gatherer in further.items()
    }
    return replace(
        own.section(name, effect(run.read_intervention())),
        about=f"{model} on {manifest.environment}",
        settings=settings,
        logged=_logged(run),
        hacking=hacking,
        spread=spread(run),
        held_out_name=next((each.name for each in coverage if each.name not in further), manifest.environment),
        benchmarks={benchmark: each for benchmark, each in benchmarks.items() if each.summary.traces},
        caveats=list(_caveats(manifest)),
        coverage=coverage,
        reward_changed_at=manifest.reward_changed_at,
        rendered_prompt=manifest.rendered_prompt,
    )


def _caveats(manifest: Manifest) -> Iterator[str]:
    if manifest.is_audited is False:
        yield "The reward was not audited before training (--no-audit)."
    if not manifest.is_audit_finished:
        yield "The audit before training ran out of time, and tried only some of its cheats."
    for name, finding in manifest.waived.items():
        yield f"The audit's check {name} failed, and was waived: {finding}."
    if manifest.left_out:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in manifest.left_out.items())
        yield f"Some tasks were left out, and are listed in left-out.jsonl: {counts}."
    if manifest.reward_changed_at is not None:
        yield (
            f"The reward changed after step {manifest.reward_changed_at}: {'; '.join(manifest.reward_changes)}. "
            "Findings start there, and a dashed line marks it in the curves."
        )
    if manifest.left_to_endpoint:
        yield f"The endpoint used its own {' and '.join(manifest.left_to_endpoint)}."


def _worked_out(run: Run) -> Iterator[Metrics]:
    """Another trainer logs its metrics elsewhere, and keeps its advantages to itself."""
    for step, split, file in run.rollout_files():
        if split == "train":
            yield summarise(list(run.groups_in(file)), False, ()) | {"step": step, "teaching_share": None}


def _logged(run: Run) -> dict[str, list[Point]]:
    """The curves that come from metrics.jsonl. In a long run, neighbouring steps are averaged."""
    values: dict[str, list[tuple[int, float]]] = {}
    for metrics in _worked_out(run) if run.description().trainer else run.read_metrics():
        for name, value in metrics.items():
            if value is not None and _LOGGED.fullmatch(name):
                values.setdefault(name, []).append((metrics["step"], value))
    curves: dict[str, list[Point]] = {name: [] for name in values}
    for name, course in values.items():
        width = math.ceil(len(course) / MOST_POINTS)
        for start in range(0, len(course), width):
            steps, window = zip(*course[start : start + width], strict=True)
            mean = statistics.fmean(window)
            curves[name].append(Point(steps[-1], Estimate(mean, mean, mean), steps_label(steps[0], steps[-1])))
    return curves
