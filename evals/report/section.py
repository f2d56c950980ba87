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
from grpo_env.evals.analysis import Behaviour
from grpo_env.evals.metrics import Metrics, summarise
from grpo_env.evals.report.charts import Point
from grpo_env.evals.report.sampling import GroupSample, Sample
from grpo_env.evals.statistics.coverage import Coverage, coverage_of
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.findings import Ends, steps_label
from grpo_env.evals.statistics.intervention import Effect, effect
from grpo_env.evals.statistics.pass_rates import Spread, spread
from grpo_env.evals.statistics.summary import Summariser, Summary
from grpo_env.runs.folder import Run
from grpo_env.runs.manifest import Manifest, is_under_this_reward
from grpo_env.runs.rollout import Rollout
from grpo_env.terminal import track

MOST_POINTS = 200
_LOGGED = re.compile(r"reward/(mean|std)|entropy|kl|grad_norm|teaching_share|verifier/.+|eval/[^/]+/accuracy")


@dataclass(frozen=True)
class Section:
    name: str
    summary: Summary
    ends: Ends
    sample: Sample
    # What only a run has:
    about: str = "Traces"
    settings: Mapping[str, Any] | None = None
    logged: Mapping[str, list[Point]] = field(default_factory=dict)
    hacking: Sequence[Check] = ()
    effect: Effect | None = None
    spread: Spread | None = None
    benchmarks: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # accuracy, first and last
    caveats: Sequence[str] = ()  # what a reader must know of how it was trained or measured
    coverage: Sequence[Coverage] = ()  # of its last evaluation
    reward_changed_at: int | None = None
    rendered_prompt: str | None = None


def section(name: str, traces: Iterable[Rollout], summariser: Summariser, room: float = 1.0) -> Section:
    """`room` is its share of the page's bytes."""
    sample = GroupSample(room)
    for trace in track(traces, f"reading {name}"):
        summariser.add(trace)
        sample.add(trace)
    return Section(name, summariser.summary(), summariser.ends(), sample.finish())


def summariser_for(run: Run, behaviours: Sequence[Behaviour], label_column: str | None = None) -> Summariser:
    """It also counts the behaviours of plugins that the run had and that are not loaded now."""
    manifest, known = run.description(), {behaviour.name for behaviour in behaviours}
    stored = [name for trace in itertools.islice(run.read_rollouts(), 1) for name in trace.annotation.behaviours]
    unloaded = [Behaviour(name, bool) for name in stored if name not in known]
    return Summariser(
        [*behaviours, *unloaded], manifest.instructions, manifest.verifiers, label_column, manifest.reward_changed_at
    )


def run_section(
    run: Run, behaviours: Sequence[Behaviour], traces: Iterable[Rollout] | None = None, room: float = 1.0
) -> Section:
    """Without `traces`, the run's rollouts are taken as they were annotated in training."""
    if traces is None:
        reader = RunReader(run, behaviours, room)
        reader.read_new_rollouts()
        return reader.section()
    of_traces = section(run.path.resolve().name, traces, summariser_for(run, behaviours), room)
    return _with_run(of_traces, run, history_checks(run))


class RunReader:
    """Keeps what the report needs of a run's rollouts, so that each file is read once however often it is asked."""

    def __init__(self, run: Run, behaviours: Sequence[Behaviour], room: float = 1.0) -> None:
        self._run = run
        self._changed_at = run.description().reward_changed_at
        self._summariser = summariser_for(run, behaviours)
        self._sample = GroupSample(room)
        self._history = History()
        self._read: set[Path] = set()

    def read_new_rollouts(self) -> None:
        new = [file for file in self._run.rollout_files() if file[2] not in self._read]
        for step, split, path in track(new, f"reading {self._run.path.name}", len(new)):
            self._read.add(path)
            for group in self._run.groups_in(path):
                for rollout in group:
                    self._summariser.add(rollout)
                    self._sample.add(rollout)
                if is_under_this_reward(step, split, self._changed_at):
                    self._history.add(group)

    def section(self) -> Section:
        name, summariser = self._run.path.resolve().name, self._summariser
        of_traces = Section(name, summariser.summary(), summariser.ends(), self._sample.finish())
        return _with_run(of_traces, self._run, self._history.checks())


def _with_run(of_traces: Section, run: Run, hacking: Sequence[Check]) -> Section:
    manifest, cuts = run.description(), run.read_intervention()
    settings = run.read_config() | {"tasks": manifest.tasks_hash[:8]}
    if not manifest.reruns_from_config:
        settings |= {"rubric": manifest.rewards}
    settings = recorded("", settings)  # an older run may have stored a secret
    logged = _logged(run)
    evaluations = [row for row in run.read_metrics() if "time/eval" in row]
    comparable = [row for row in evaluations if row["step"] >= (manifest.reward_changed_at or 0)]
    names = [name for name in logged if re.fullmatch("eval/[^/]+/accuracy", name)]
    accuracies = {name: [row[name] for row in comparable if row.get(name) is not None] for name in names}
    return replace(
        of_traces,
        about=f"{manifest.model or 'A model'} on {manifest.environment}",
        settings=settings,
        logged=logged,
        hacking=hacking,
        effect=effect(cuts) if cuts else None,
        spread=spread(run),
        benchmarks={name.split("/")[1]: (course[0], course[-1]) for name, course in accuracies.items() if course},
        caveats=list(_caveats(manifest)),
        coverage=coverage_of(evaluations[-1], manifest.environment) if evaluations else (),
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
