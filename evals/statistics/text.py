"""A summary in words, for the terminal."""

from collections.abc import Iterator

import numpy as np

from grpo_env.evals.analysis import REVISIONS
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.findings import Finding
from grpo_env.evals.statistics.summary import Summary


def percent(estimate: Estimate | None) -> str:
    return "–" if estimate is None else f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def points(change: Estimate) -> str:
    """A difference of two shares, and whether to believe it."""
    verdict = "within chance" if change.is_within_chance else "beyond chance"
    return f"{100 * change.value:+.1f} points ({100 * change.low:+.1f} to {100 * change.high:+.1f}), {verdict}"


def as_text(summary: Summary) -> Iterator[str]:
    yield f"{summary.traces:,} traces. {summary.basis}"
    if summary.accuracy[1]:
        change = f": {points(summary.accuracy_change)}" if summary.accuracy_change else ""
        left_out = f", without {summary.without_verdict:,} that have no verdict" if summary.without_verdict else ""
        yield f"  {'accuracy':<17}{_before_and_after(*summary.accuracy)}{change}{left_out}"
    yield from (_finding(found, summary.unit) for found in summary.findings)
    yield "revisions: " + ", ".join(f"{summary.revisions.get(name, 0):,} {name}" for name in REVISIONS)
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


def _before_and_after(before: Estimate | None, after: Estimate | None) -> str:
    return (f"{before.value:.1%} -> " if before else "") + percent(after)


def _finding(found: Finding, unit: str) -> str:
    if found.outcome == "not measured":
        return f"  {found.behaviour:<17}not measured. {found.note}".rstrip()
    outcome = f"{found.outcome}: " if found.before else ""
    rate = "" if found.rate_after is None else f", {found.rate_after:.2f} in 1,000 {unit}"
    error = (
        f" [detector: precision {found.detector.precision:.2f}, recall {found.detector.recall:.2f}]"
        if found.detector
        else ""
    )
    shares = _before_and_after(found.before, found.after)
    return f"  {found.behaviour:<17}{outcome}{shares}{rate}{error}. {found.note}".rstrip()
