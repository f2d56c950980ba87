"""A summary in words, for the terminal."""

from collections.abc import Iterator

import numpy as np

from grpo_env.evals.analysis import REVISIONS
from grpo_env.evals.statistics.estimates import Estimate, percent, points
from grpo_env.evals.statistics.findings import Finding
from grpo_env.evals.statistics.summary import Summary


def as_text(summary: Summary) -> Iterator[str]:
    yield f"{summary.traces:,} {'trace' if summary.traces == 1 else 'traces'}. {summary.basis}"
    if summary.accuracy[1]:
        change = f": {points(summary.accuracy_change)}" if summary.accuracy_change else ""
        left_out = f", without {summary.without_verdict:,} that have no verdict" if summary.without_verdict else ""
        yield f"  {'accuracy':<17}{_before_and_after(*summary.accuracy)}{change}{left_out}"
    yield from (_finding(found, summary.unit) for found in summary.findings)
    yield (
        "revisions: "
        + ", ".join(f"{summary.revisions.get(name, 0):,} {name}" for name in REVISIONS)
        + ", as the text states them"
    )
    for name, estimate in summary.pass_rates.items() if len(summary.pass_rates) > 1 else ():
        change = f": {points(summary.pass_rate_changes[name])}" if name in summary.pass_rate_changes else ""
        yield f"{name} {_before_and_after(summary.pass_rates_at_start.get(name), estimate)}{change}"
    for name, link in summary.associations.items():
        yield (
            f"association: accuracy is {link.accuracy_with:.1%} with {name} and {link.accuracy_without:.1%} "
            f"without, in {link.groups} groups"
        )
    if summary.difficulty:
        yield f"{summary.difficulty.finding} (By {summary.difficulty.basis}.)"
    for label, row in sorted(summary.by_label.items(), key=lambda item: -np.nan_to_num(item[1].get("reflection", 0))):
        shares = "not measured"
        if not np.isnan(row.get("reflection", np.nan)):
            shares = f"reflection {row['reflection']:>4.0%} ({row['reflection/rate']:.1f} in 1,000)  "
            shares += f"self-correction {row['self_correction']:>4.0%}"
        yield f"  {label[:32]!r:<35}{row['traces']:>6} traces {row[summary.unit]:>6.0f} {summary.unit}  {shares}"


def by_step(summary: Summary) -> Iterator[str]:
    """The main held-out curves as a table, where there are several steps."""
    curves = summary.curves.get("held-out", {})
    measures = {"accuracy": "accuracy", "reflection": "reflection/share", "self_correction": "self_correction/share"}
    columns = [dict(curves.get(measure, ())) for measure in measures.values()]
    if len(steps := summary.step_labels.get("held-out", ())) > 1:
        yield f"{'step':>7}  " + "".join(f"{name:<27}" for name in measures) + summary.unit
        for step in steps:
            shares = "".join(f"{percent(column.get(step)):<27}" for column in columns)
            yield f"{step:>7,}  {shares}{dict(curves['length'])[step].value:,.0f}"


def _before_and_after(before: Estimate | None, after: Estimate | None) -> str:
    return (f"{before.value:.1%} -> " if before else "") + percent(after)


def _finding(found: Finding, unit: str) -> str:
    name = f"{found.behaviour:<16} "
    if found.outcome == "not measured":
        return f"  {name}not measured. {found.note}".rstrip()
    has_outcome = found.before or found.outcome != "too little data"
    outcome = f"{found.outcome}: " if has_outcome else ""
    rate = found.rates[1]
    figures = _before_and_after(found.before, found.after)
    if rate:
        figures += f", {rate.value:.2f} in 1,000 {unit}"
        figures += f" ({rate.low:.2f} to {rate.high:.2f})" if rate.value else ""
    notes = " ".join(filter(None, [allowance(found), found.note]))
    return f"  {name}{outcome}{figures}. {notes}".rstrip()


def allowance(found: Finding) -> str:
    """What the figures at the end come to, once the detector's known error is allowed for."""
    share, rate, error = found.after, found.rates[1], found.detector
    if not (error and share and rate and share.value):
        return ""
    return (
        f"Corrected for the detector's precision of {error.precision:.2f} and recall of {error.recall:.2f}: "
        f"{share.corrected:.1%}, and {rate.corrected:.2f} in 1,000."
    )
