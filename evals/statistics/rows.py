"""Results as flat rows, which print as a table, and which pandas and a spreadsheet take."""

import dataclasses
import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from grpo_env.evals.statistics.comparison import Paired
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.findings import Finding
from grpo_env.evals.statistics.summary import Summary
from grpo_env.evals.statistics.tasks import TaskHistory
from grpo_env.terminal import one_line

T = TypeVar("T")

ROWS_SHOWN, COLUMNS_SHOWN, CHARACTERS_SHOWN = 12, 10, 40


class Rows(list[T]):
    """A list of dataclasses or of dicts, of which the first few are shown. `pandas.DataFrame(rows)` holds them all."""

    def __repr__(self) -> str:
        table = self._shown()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
        return "\n".join([*lines, self._size()])

    def _repr_html_(self) -> str:
        rows = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in self._shown())
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table><p>{self._size()}</p>'

    def _shown(self) -> list[list[str]]:
        rows = list(map(as_cells, self[:ROWS_SHOWN]))
        names = list(rows[0])[:COLUMNS_SHOWN] if rows else []
        return [list(map(_short, names)), *([_short(row.get(name)) for name in names] for row in rows)]

    def _size(self) -> str:
        return f"[{len(self):,} rows of {len(as_cells(self[0])) if self else 0} columns]"


def as_cells(row: Any) -> Mapping[str, Any]:
    return row if isinstance(row, Mapping) else dataclasses.asdict(row)


def _short(cell: object) -> str:
    if cell is None:
        return "–"
    return f"{cell:.3g}" if isinstance(cell, float) else one_line(str(cell), CHARACTERS_SHOWN)


def columns(name: str, estimate: Estimate | None) -> dict[str, Any]:
    """An estimate as three columns: NAME, NAME_low and NAME_high."""
    values = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


@dataclass(frozen=True)
class FindingRow:
    """One behaviour. A share is of traces, and a rate is for each 1,000 of `unit`. Intervals are at 95%."""

    behaviour: str
    outcome: str
    start_share: float | None
    start_share_low: float | None
    start_share_high: float | None
    share: float | None  # at the last step
    share_low: float | None
    share_high: float | None
    corrected_share: float | None  # for the detector's known error
    start_rate: float | None
    start_rate_low: float | None
    start_rate_high: float | None
    rate: float | None
    rate_low: float | None
    rate_high: float | None
    corrected_rate: float | None
    unit: str
    precision: float | None  # of its detector
    recall: float | None
    note: str


@dataclass(frozen=True)
class CurveRow:
    """One point. `measure` is accuracy, length, BEHAVIOUR/share or BEHAVIOUR/rate."""

    split: str
    measure: str
    step: int
    value: float
    low: float
    high: float
    steps: str  # those that are pooled in it


@dataclass(frozen=True)
class PairedRow:
    """One task, and how often each of two models passed it."""

    id: str
    prompt: str
    pass_rate: float
    other_pass_rate: float
    difference: float


def finding_rows(summary: Summary) -> Rows[FindingRow]:
    return Rows(_finding_row(finding, summary.unit) for finding in summary.findings)


def _finding_row(found: Finding, unit: str) -> FindingRow:
    start_rate, rate = found.rates
    return FindingRow(
        found.behaviour,
        found.outcome,
        **columns("start_share", found.before),
        **columns("share", found.after),
        corrected_share=found.after.corrected if found.after else None,
        **columns("start_rate", start_rate),
        **columns("rate", rate),
        corrected_rate=rate.corrected if rate else None,
        unit=unit,
        precision=found.detector.precision if found.detector else None,
        recall=found.detector.recall if found.detector else None,
        note=found.note,
    )


def curve_rows(summary: Summary) -> Rows[CurveRow]:
    def points(split: str, measure: str, curve: Iterable[tuple[int, Estimate]]) -> Iterator[CurveRow]:
        for step, each in curve:
            yield CurveRow(split, measure, step, each.value, each.low, each.high, summary.step_labels[split][step])

    return Rows(
        point
        for split, curves in summary.curves.items()
        for measure, curve in curves.items()
        for point in points(split, measure, curve)
    )


def paired_rows(pair: Paired, tasks: Mapping[int, TaskHistory]) -> Rows[PairedRow]:
    """The largest differences come first."""
    rows = (
        PairedRow(tasks[problem].id, tasks[problem].prompt, own, other, own - other)
        for problem, (own, other) in pair.pass_rates.items()
    )
    return Rows(sorted(rows, key=lambda row: (-abs(row.difference), -row.difference, len(row.id), row.id)))
