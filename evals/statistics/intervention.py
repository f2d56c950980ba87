"""What reflection causes: accuracy when a trace is cut before it and made to answer, against the whole trace's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from grpo_env.evals.statistics.detector_error import Measured
from grpo_env.evals.statistics.estimates import Estimate, Ratio, percent, points, share_estimate
from grpo_env.evals.statistics.findings import RARE, Finding
from grpo_env.runs.annotation import Intervention


@dataclass(frozen=True)
class Effect:
    traces: int
    reflecting: int
    shares: dict[str, Estimate]  # of the traces that reflect, by what is counted
    gain: Estimate | None  # in their accuracy, from all that follows the first reflection
    gain_overall: Estimate | None  # the same, spread over all the traces
    put_right: Estimate | None  # the share of all the traces that were wrong at the cut, and ended right
    already_right: dict[str, Estimate]  # of those that end right, by the share of the thinking that was kept


def effect(rows: Sequence[Intervention]) -> Effect | None:
    if not rows:
        return None
    tasks = {task: at for at, task in enumerate(dict.fromkeys(row.task_id for row in rows))}

    def mean(chosen: Sequence[Intervention], values: Sequence[float]) -> Ratio:
        return Ratio.of(np.array([tasks[row.task_id] for row in chosen], float), np.array(values, float))

    def gains(chosen: Sequence[Intervention]) -> Estimate | None:
        return mean(chosen, [row.correct - row.cuts[0].correct if row.cuts else 0 for row in chosen]).estimate()

    cut = [row for row in rows if row.cuts]
    counted = {
        "right when cut before the first reflection": [row.cuts[0].correct for row in cut],
        "right when whole": [row.correct for row in cut],
        "wrong to right": [row.correct > row.cuts[0].correct for row in cut],
        "right to wrong": [row.correct < row.cuts[0].correct for row in cut],
    }
    right = [row for row in cut if row.correct]
    early = {
        each.where: share_estimate(mean(right, [row.cuts[at].correct for row in right]))
        for at, each in enumerate(right[0].cuts if right else ())
        if at
    }
    shares = {name: share_estimate(mean(cut, values)) for name, values in counted.items()}
    return Effect(
        traces=len(rows),
        reflecting=len(cut),
        shares={name: share for name, share in shares.items() if share},
        gain=gains(cut),
        gain_overall=gains(rows),
        put_right=share_estimate(mean(rows, [bool(row.cuts) and row.correct > row.cuts[0].correct for row in rows])),
        already_right={where: share for where, share in early.items() if share},
    )


def wrong_to_right(stated: Finding, reflection: Finding, found: Effect | None) -> Finding:
    """Text shows a revision only where it states its first answer. An intervention finds the rest, so it decides."""
    if (
        found
        and (share := found.put_right)
        and share.value >= RARE
        and share.value > (stated.after.value if stated.after else 0)
    ):
        in_text = f" The text itself states such a change in {stated.after.value:.1%}." if stated.after else ""
        note = f"These were wrong when cut before their first reflection, and right when whole.{in_text}"
        after = Measured(share.value, share.low, share.high)
        return replace(stated, outcome="found by intervention", before=None, after=after, note=note)
    if found or not stated.after:
        return stated
    note = f"{stated.note} It counts only first answers that a trace states. `eval --intervene` finds the rest.".strip()
    may_be_unstated = stated.outcome == "absent" and reflection.after and reflection.after.value >= RARE
    return replace(stated, outcome="not stated" if may_be_unstated else stated.outcome, note=note)


def headline(found: Effect) -> str:
    if not found.gain or not found.gain_overall:
        return f"None of the {found.traces:,} traces reflects, so there was nothing to cut."
    if found.reflecting < 10:
        return f"Only {found.reflecting} of {found.traces:,} traces reflect, which is too few to say whether it helps."
    return (
        f"In the {found.reflecting:,} of {found.traces:,} traces that reflect, going on past the first reflection "
        f"changes accuracy by {points(found.gain)}. Over all the traces that is {100 * found.gain_overall.value:+.1f}."
    )


def effect_as_text(found: Effect) -> Iterator[str]:
    yield f"intervention: {headline(found)}"
    yield from (f"  {name}: {percent(share)}" for name, share in found.shares.items())
    for where, share in found.already_right.items():
        yield f"  of those that end right, already right at {where}: {percent(share)}"
