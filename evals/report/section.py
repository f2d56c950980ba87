"""Gathers what the report shows of one run, or of one set of traces."""

import itertools
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from grpo_env.auditing.history import history_checks
from grpo_env.auditing.result import Check
from grpo_env.evals.analysis import Behaviour
from grpo_env.evals.report.charts import Point
from grpo_env.evals.report.sampling import GroupSample, Sample
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.findings import Ends, steps_label
from grpo_env.evals.statistics.intervention import Effect, effect
from grpo_env.evals.statistics.pass_rates import Spread, spread
from grpo_env.evals.statistics.summary import Summariser, Summary
from grpo_env.evals.traces import Trace, stored_traces
from grpo_env.runs.folder import Run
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


def section(name: str, traces: Iterable[Trace], summariser: Summariser, room: float = 1.0) -> Section:
    """`room` is its share of the page's bytes."""
    sample = GroupSample(room)
    for trace in track(traces, f"reading {name}"):
        summariser.add(trace)
        sample.add(trace)
    return Section(name, summariser.summary(), summariser.ends(), sample.finish())


def summariser_for(run: Run, behaviours: Sequence[Behaviour], label_column: str | None = None) -> Summariser:
    """It also counts the behaviours of plugins that the run had and that are not loaded now."""
    manifest, known = run.description(), {behaviour.name for behaviour in behaviours}
    stored = [name for trace in itertools.islice(stored_traces(run), 1) for name in trace.annotation.behaviours]
    unloaded = [Behaviour(name, bool) for name in stored if name not in known]
    return Summariser([*behaviours, *unloaded], manifest.instructions, manifest.verifiers, label_column)


def run_section(
    run: Run, behaviours: Sequence[Behaviour], traces: Iterable[Trace] | None = None, room: float = 1.0
) -> Section:
    """Without `traces`, the run's rollouts are taken as they were annotated in training."""
    manifest, cuts = run.description(), run.read_intervention()
    traces = stored_traces(run) if traces is None else traces
    settings = run.read_config() | {"tasks": manifest.tasks_hash[:8]}
    if not manifest.reruns_from_config:
        settings |= {"rubric": manifest.rewards}
    logged = _logged(run)
    return replace(
        section(run.path.resolve().name, traces, summariser_for(run, behaviours), room),
        about=f"{manifest.model or 'A model'} on {manifest.environment}",
        settings=settings,
        logged=logged,
        hacking=history_checks(run),
        effect=effect(cuts) if cuts else None,
        spread=spread(run),
        benchmarks={
            name.split("/")[1]: (points[0].estimate.value, points[-1].estimate.value)
            for name, points in logged.items()
            if name.startswith("eval/")
        },
    )


def _logged(run: Run) -> dict[str, list[Point]]:
    """The curves that come from metrics.jsonl. In a long run, neighbouring steps are averaged."""
    values: dict[str, list[tuple[int, float]]] = {}
    for metrics in run.read_metrics():
        for name, value in metrics.items():
            if value is not None and _LOGGED.fullmatch(name):
                values.setdefault(name, []).append((metrics["step"], value))
    curves: dict[str, list[Point]] = {name: [] for name in values}
    for name, course in values.items():
        width = -(-len(course) // MOST_POINTS)
        for start in range(0, len(course), width):
            steps, window = zip(*course[start : start + width], strict=True)
            mean = statistics.fmean(window)
            curves[name].append(Point(steps[-1], Estimate(mean, mean, mean), steps_label(steps[0], steps[-1])))
    return curves
