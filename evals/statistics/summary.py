"""Everything that the statistics say about one run or one set of traces."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from grpo_env.evals.analysis import REVISIONS, Behaviour
from grpo_env.evals.statistics import estimates, findings
from grpo_env.evals.statistics.estimates import Association, Estimate
from grpo_env.evals.statistics.findings import Difficulty, Finding
from grpo_env.evals.statistics.table import Table, TableBuilder
from grpo_env.evals.traces import Trace

MOST_POINTS = 80
PROMPTS_READ = 200
_DERIVED = (Behaviour("wrong_to_right", bool, whole=True, asked_by="retry"), Behaviour("cut_off", bool, whole=True))

Curve = list[tuple[int, Estimate]]


@dataclass(frozen=True)
class Summary:
    traces: int
    unit: str
    basis: str
    is_enough: bool  # to speak of a change
    accuracy: tuple[Estimate | None, Estimate | None]
    thinking_words: tuple[Estimate | None, Estimate | None]
    findings: list[Finding]
    seen: dict[str, int]  # traces with each behaviour, over all steps
    revisions: dict[str, int]
    associations: dict[str, Association]
    difficulty: Difficulty | None
    pass_rates: dict[str, Estimate]
    curves: dict[str, dict[str, Curve]]  # by split, then by measure
    by_label: dict[str, dict[str, float]]


class Summariser:
    """Takes traces one at a time, and keeps none of their text."""

    def __init__(
        self,
        behaviours: Sequence[Behaviour],
        instructions: str = "",
        verifiers: Sequence[str] = (),
        label_column: str | None = None,
    ) -> None:
        self._behaviours, self._instructions, self._verifiers = behaviours, instructions, verifiers
        self._builder = TableBuilder([behaviour.name for behaviour in behaviours], label_column)
        self._prompts: set[str] = set()

    def add(self, trace: Trace) -> None:
        self._builder.add(trace)
        if len(self._prompts) < PROMPTS_READ:
            self._prompts.add(trace.task.text[:2000])

    def summary(self) -> Summary:
        table = self._builder.build()
        sides, unit = findings.ends(table), table.unit
        measured = [b for b in (*self._behaviours, *_DERIVED) if not np.isnan(table.count(b.name)).all()]
        associations = {b.name: estimates.association(table, b.name) for b in self._behaviours if b in measured}
        splits = {"held-out": table.where(table["held_out"] == 1), "training": table.where(table["held_out"] == 0)}
        before, after = sides.before, sides.after
        return Summary(
            traces=len(table),
            unit=unit,
            basis=sides.basis,
            is_enough=sides.is_enough,
            accuracy=(_accuracy(before), _accuracy(after)),
            thinking_words=(_mean(before, "thinking_words"), _mean(after, "thinking_words")),
            findings=[findings.find(b, sides, unit, self._asked(b), self._verifiers) for b in measured],
            seen={b.name: int((table.count(b.name) > 0).sum()) for b in measured},
            revisions=dict(Counter(REVISIONS[int(code)] for code in table["revision"])),
            associations={name: found for name, found in associations.items() if found},
            difficulty=findings.length_by_difficulty(sides, self._builder.levels),
            pass_rates=estimates.pass_rates(after),
            curves={name: _curves(part, measured, unit) for name, part in splits.items() if part.steps()},
            by_label={
                label: _overview(table.where(table["label"] == code), measured, unit)
                for label, code in self._builder.labels.items()
            },
        )

    def _asked(self, behaviour: Behaviour) -> str:
        """The wording that most prompts share. One problem that happens to say "verify" asks for nothing."""
        asking = [
            prompt
            for prompt in self._prompts
            if behaviour.asked_by and re.search(behaviour.asked_by, prompt, re.IGNORECASE)
        ]
        return self._instructions + "\n" + (asking[0] if 2 * len(asking) > len(self._prompts) else "")


def _accuracy(table: Table) -> Estimate | None:
    return estimates.share_estimate(estimates.mean(table, table["correct"]))


def _mean(table: Table, column: str) -> Estimate | None:
    return estimates.mean(table, table[column]).estimate()


def _curves(table: Table, behaviours: Sequence[Behaviour], unit: str) -> dict[str, Curve]:
    """Where there are many steps, or few problems in each, neighbouring steps are pooled into one point."""
    steps = table.steps()
    groups = len(np.unique(np.stack([table["problem"], np.nan_to_num(table["step"])], 1), axis=0))
    points = max(min(len(steps), 2), min(len(steps), MOST_POINTS, groups // findings.FEWEST_PROBLEMS))
    curves: dict[str, Curve] = {}
    for window in np.array_split(np.array(steps), points):
        part = table.where(np.isin(table["step"], window))
        measures = {"accuracy": _accuracy(part), "length": _mean(part, unit)}
        for behaviour in behaviours:
            measures[f"{behaviour.name}/share"] = estimates.share_estimate(estimates.share(part, behaviour.name))
            if not behaviour.whole:
                measures[f"{behaviour.name}/rate"] = estimates.rate(part, behaviour.name, unit).estimate()
        for name, estimate in measures.items():
            if estimate:
                curves.setdefault(name, []).append((round(window.mean()), estimate))
    return curves


def _overview(table: Table, behaviours: Sequence[Behaviour], unit: str) -> dict[str, float]:
    overview = {"traces": len(table), unit: float(table[unit].mean())}
    overview |= {behaviour.name: estimates.share(table, behaviour.name).value for behaviour in behaviours}
    return overview | {"reflection/rate": estimates.rate(table, "reflection", unit).value}


def percent(estimate: Estimate | None) -> str:
    return "–" if estimate is None else f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def as_text(summary: Summary) -> Iterator[str]:
    def change(before: Estimate | None, after: Estimate | None) -> str:
        return (f"{before.value:.1%} -> " if before else "") + percent(after)

    yield f"{summary.traces:,} traces. {summary.basis}"
    if summary.accuracy[1]:
        yield f"  {'accuracy':<17}{change(*summary.accuracy)}"
    for found in summary.findings:
        rate = "" if found.rate_after is None else f", {found.rate_after:.2f} in 1,000 {summary.unit}"
        outcome = f"{found.outcome}: " if found.before else ""
        yield f"  {found.behaviour:<17}{outcome}{change(found.before, found.after)}{rate}. {found.note}".rstrip()
    yield "revisions: " + ", ".join(f"{summary.revisions.get(name, 0):,} {name}" for name in REVISIONS)
    if len(summary.pass_rates) > 1:
        yield ", ".join(f"{name} {estimate.value:.1%}" for name, estimate in summary.pass_rates.items())
    for name, link in summary.associations.items():
        yield (
            f"association: accuracy is {link.accuracy_with:.1%} with {name} and {link.accuracy_without:.1%} "
            f"without, in {link.groups} groups"
        )
    if summary.difficulty:
        yield f"{summary.difficulty.finding} (By {summary.difficulty.basis}.)"
    for label, row in sorted(summary.by_label.items(), key=lambda item: -item[1]["reflection"]):
        yield (
            f"  {label[:32]!r:<35}{row['traces']:>6} traces {row[summary.unit]:>6.0f} {summary.unit}  "
            f"reflection {row['reflection']:>4.0%} "
            f"({row['reflection/rate']:.1f} in 1,000)  self-correction {row['self_correction']:>4.0%}"
        )
