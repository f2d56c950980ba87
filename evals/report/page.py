"""Gathers what the report shows, and writes the page."""

import base64
import hashlib
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2

from grpo_env import __version__
from grpo_env.auditing.history import history_checks
from grpo_env.auditing.result import Check
from grpo_env.evals.analysis import Behaviour
from grpo_env.evals.report import charts
from grpo_env.evals.report.charts import Chart, Series
from grpo_env.evals.report.sampling import Group, GroupSample
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.summary import Curve, Summariser, Summary
from grpo_env.evals.traces import Trace, stored_traces
from grpo_env.runs.atomic import atomically
from grpo_env.runs.folder import Run
from grpo_env.terminal import track

BROWSER_BYTES = 1_500_000
MOST_POINTS = 200
_FOLDER = Path(__file__).parent
TITLES = {"r1_words": "R1 word list", "self_correction": "Self-correction", "format": "Think/answer format"}


@dataclass(frozen=True)
class Section:
    """One run, or one set of traces."""

    name: str
    about: str
    summary: Summary
    logged: dict[str, Curve]
    groups: list[Group]
    total_groups: int
    hacking: Sequence[Check] = ()


def summariser_for(run: Run, behaviours: Sequence[Behaviour], label_column: str | None = None) -> Summariser:
    manifest = run.description()
    return Summariser(behaviours, manifest.instructions, manifest.verifiers, label_column)


def run_section(run: Run, behaviours: Sequence[Behaviour], most_bytes: int = BROWSER_BYTES) -> Section:
    manifest = run.description()
    first = next(stored_traces(run), None)
    known = {behaviour.name for behaviour in behaviours}
    unloaded = [Behaviour(name, bool) for name in (first.annotation.behaviours if first else ()) if name not in known]
    summariser = summariser_for(run, [*behaviours, *unloaded])
    about = f"{manifest.model or 'A model'} on {manifest.environment}"
    made = section(run.path.resolve().name, about, stored_traces(run), summariser, _logged(run), most_bytes)
    return replace(made, hacking=history_checks(run))


def section(
    name: str, about: str, traces: Iterable[Trace], summariser: Summariser, logged: dict[str, Curve], most_bytes: int
) -> Section:
    sample = GroupSample()
    for trace in track(traces, f"reading {name}"):
        summariser.add(trace)
        sample.add(trace)
    groups = sample.groups(most_bytes)
    return Section(name, about, summariser.summary(), logged, groups, sample.total)


def write_report(sections: Sequence[Section], path: Path) -> None:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["titled"] = _title
    script = (_FOLDER / "browser.js").read_text("utf-8")
    html = pages.get_template("page.html").render(
        sections=sections,
        training_charts=list(filter(None, _training_charts(sections))),
        behaviour_charts=list(filter(None, _behaviour_charts(sections))),
        groups=[group | {"run": each.name} for each in sections for group in each.groups],
        layout=charts,
        style=(_FOLDER / "style.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    with atomically(path) as partial:
        partial.write_text(html, "utf-8", errors="replace")


def _title(name: str) -> str:
    return TITLES.get(name, name.replace("_", " ").capitalize())


def _logged(run: Run) -> dict[str, Curve]:
    """The curves that come from metrics.jsonl. In a long run, neighbouring steps are averaged."""
    points: dict[str, list[tuple[int, float]]] = {}
    for metrics in run.read_metrics():
        for name, value in metrics.items():
            if value is not None and (
                name in ("reward/mean", "kl", "grad_norm", "teaching_share") or name.startswith("verifier/")
            ):
                points.setdefault(name, []).append((metrics["step"], value))
    curves: dict[str, Curve] = {}
    for name, values in points.items():
        width = -(-len(values) // MOST_POINTS)
        windows = (values[start : start + width] for start in range(0, len(values), width))
        curves[name] = [(window[-1][0], Estimate(*[statistics.fmean(v for _, v in window)] * 3)) for window in windows]
    return curves


def _training_charts(sections: Sequence[Section]) -> Iterator[Chart | None]:
    def logged(name: str) -> list[Series]:
        return [
            Series(each.name if len(sections) > 1 else "", at, each.logged.get(name, []))
            for at, each in enumerate(sections)
        ]

    yield charts.lay_out("Accuracy", _measured(sections, "accuracy"), is_share=True)
    verifiers: list[Any] = sorted({name for each in sections for name in each.logged if name.startswith("verifier/")})
    if len(sections) == 1:
        names = ["reward/mean", *verifiers] if len(verifiers) > 1 else verifiers
        labels = [name.removeprefix("verifier/").replace("reward/mean", "total") for name in names]
        yield charts.lay_out(
            "Reward, by verifier", [Series(labels[at], at, sections[0].logged[n]) for at, n in enumerate(names)]
        )
    else:
        yield charts.lay_out("Reward", logged("reward/mean"))
        yield from (
            charts.lay_out(f"Score from {name.removeprefix('verifier/')}", logged(name))
            for name in verifiers
            if len(verifiers) > 1
        )
    yield charts.lay_out(f"Length, in {sections[0].summary.unit}", _measured(sections, "length"))
    yield charts.lay_out("Groups that teach", logged("teaching_share"), is_share=True)
    yield charts.lay_out("KL to the reference", logged("kl"))
    yield charts.lay_out("Gradient norm", logged("grad_norm"))


def _behaviour_charts(sections: Sequence[Section]) -> Iterator[Chart | None]:
    """Only for behaviours that were seen at all."""
    for name in dict.fromkeys(name for each in sections for name, count in each.summary.seen.items() if count):
        yield charts.lay_out(f"{_title(name)}, share of traces", _measured(sections, f"{name}/share"), is_share=True)
        yield charts.lay_out(
            f"{_title(name)}, in 1,000 {sections[0].summary.unit}", _measured(sections, f"{name}/rate")
        )


def _measured(sections: Sequence[Section], measure: str) -> list[Series]:
    """Both splits of one run. Of several runs, each one's held-out curve where it has one."""
    if len(sections) == 1:
        return [
            Series(split, at, curves.get(measure, []))
            for at, (split, curves) in enumerate(sections[0].summary.curves.items())
        ]
    return [
        Series(each.name, at, next(iter(each.summary.curves.values()), {}).get(measure, []))
        for at, each in enumerate(sections)
    ]
