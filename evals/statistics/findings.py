"""Plain findings: what changed between the start of training and its end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.detectors.known_error import KnownError
from grpo_env.evals.statistics import detector_error, estimates
from grpo_env.evals.statistics.detector_error import Measured
from grpo_env.evals.statistics.estimates import Estimate, Ratio, difference
from grpo_env.evals.statistics.table import Table

Outcome = Literal[
    "emerged",
    "amplified",
    "rose and fell",
    "declined",
    "present from the start",
    "absent",
    "too little data",
    "not measured",
    "unreliable detector",
    "not stated",
    "found by intervention",
]
MOVED = ("emerged", "amplified", "rose and fell", "declined")

FEWEST_PROBLEMS = 20
CONFIDENCE = 0.99  # stricter than the bands, because several behaviours are tested at once
LEAST_CHANGE = 0.1  # relative
RARE = 0.02
LEAST_PEAK = 0.1  # of the traces, above both ends
MOST_POINTS = 80


@dataclass(frozen=True)
class Ends:
    """The traces at the start and at the end, and a sentence that says which they are."""

    before: Table
    after: Table
    basis: str

    @property
    def is_enough(self) -> bool:
        return min(self.before.problems(), self.after.problems()) >= FEWEST_PROBLEMS


@dataclass(frozen=True)
class Finding:
    behaviour: str
    outcome: Outcome
    before: Measured | None  # shares of traces
    after: Measured | None
    rates: tuple[Measured | None, Measured | None]  # for each 1,000 tokens or words, before and after
    rate_before: float | None  # the values of those two
    rate_after: float | None
    note: str = ""
    detector: KnownError | None = None


@dataclass(frozen=True)
class Window:
    """The traces of one step, or of neighbouring steps that are pooled."""

    first: int
    last: int
    table: Table

    @property
    def middle(self) -> int:
        return (self.first + self.last) // 2

    @property
    def label(self) -> str:
        return steps_label(self.first, self.last)


def steps_label(first: int, last: int) -> str:
    return f"step {first:,}" if first == last else f"steps {first:,}–{last:,}, pooled"


def windows(table: Table) -> list[Window]:
    """Steps are pooled where there are many. So are training steps with few problems in each."""
    if not (steps := table.steps()):
        return []
    groups = len(np.unique(np.stack([table["problem"], np.nan_to_num(table["step"])], 1), axis=0))
    points = max(min(len(steps), 2), min(len(steps), MOST_POINTS, groups // FEWEST_PROBLEMS))
    if table["held_out"].all():
        points = min(len(steps), MOST_POINTS)
    parts = np.array_split(np.array(steps), points)
    return [Window(int(part[0]), int(part[-1]), table.where(np.isin(table["step"], part))) for part in parts]


def ends(table: Table) -> Ends:
    held_out = table.where(table["held_out"] == 1)
    table = held_out if len(held_out) else table
    if len(steps := table.steps()) < 2:
        basis = "There is one step only, so no change can be measured."
        hint = "" if len(held_out) else " If a column holds the step, name it with --step-column."
        return Ends(table.where(np.zeros(len(table), bool)), table, basis + hint)
    before, after = (table.where(table["step"] == step) for step in (steps[0], steps[-1]))
    shared = np.intersect1d(before["problem"], after["problem"])
    if len(held_out) or len(shared) >= min(FEWEST_PROBLEMS, table.problems()):
        before, after = (side.where(np.isin(side["problem"], shared)) for side in (before, after))
        kind = "held-out tasks" if len(held_out) else "problems"
        return Ends(before, after, f"Step {steps[-1]} against step {steps[0]}, on the same {len(shared):,} {kind}.")
    width = math.ceil(len(steps) / 5)
    late, early = (steps_label(part[0], part[-1]).removesuffix(", pooled") for part in (steps[-width:], steps[:width]))
    basis = f"{late.capitalize()} against {early}. The problems differ, which is weaker evidence."
    return Ends(table.where(table["step"] <= steps[width - 1]), table.where(table["step"] >= steps[-width]), basis)


def direction(before: Ratio, after: Ratio, confidence: float = CONFIDENCE) -> int:
    """1 for a rise, −1 for a fall, and 0 where the change is small or within chance."""
    if math.isnan(before.value) or math.isnan(after.value):
        return 0
    change = difference(before, after, confidence)
    if abs(change.value) < LEAST_CHANGE * abs(before.value):
        return 0
    return int(change.low > 0) - int(change.high < 0)


def change_in_accuracy(sides: Ends) -> Estimate | None:
    before, after = (estimates.mean(table, table["correct"]) for table in (sides.before, sides.after))
    return difference(before, after, 0.95) if sides.is_enough and not math.isnan(before.value + after.value) else None


def find(behaviour: Behaviour, sides: Ends, courses: Sequence[Sequence[Window]], unit: str) -> Finding:
    """`courses` are the windows of each split, in which to look for a peak."""
    name, tables = behaviour.name, (sides.before, sides.after)
    before, after = (detector_error.share(table, name, behaviour.known_error) for table in tables)
    outcome: Outcome = "too little data" if after else "not measured"
    note = ""
    if after and behaviour.is_weak:
        outcome = "unreliable detector"
    elif sides.is_enough and before and after:
        trend, by_rate = _trends(behaviour, *tables, unit)
        if trend and trend != by_rate:
            trend, note = 0, "Its count in a trace moved with the length; its rate did not."
        if trend and before.value == after.value:
            note = "As many traces show it as before; what moved is how often each does."
        outcome = _outcome(before.value, after.value, trend)
        if peak := next(filter(None, (_peak(behaviour, course, unit) for course in courses)), None):
            outcome = "rose and fell"
            note = f"It peaked at {estimates.share(peak.table, name).value:.0%} ({peak.label})."
    first, last = (detector_error.rate(table, behaviour, unit) for table in tables)
    values = first.value if first else None, last.value if last else None
    return Finding(name, outcome, before, after, (first, last), *values, note=note, detector=behaviour.known_error)


def _trends(behaviour: Behaviour, before: Table, after: Table, unit: str, confidence: float = CONFIDENCE) -> list[int]:
    """The `direction` of the count per trace, and of the rate. Longer traces hold more of all, so both must move."""
    name = behaviour.name
    if behaviour.whole:
        return [direction(estimates.share(before, name), estimates.share(after, name), confidence)] * 2
    counts = (estimates.mean(table, table.count(name)) for table in (before, after))
    rates = (estimates.rate(table, name, unit) for table in (before, after))
    return [direction(first, second, confidence) for first, second in (counts, rates)]


def _peak(behaviour: Behaviour, course: Sequence[Window], unit: str) -> Window | None:
    """A stretch that stands above both ends. The highest of many is high by luck, so the test is strict."""
    if len(course) < 3 or min(window.table.problems() for window in (course[0], course[-1])) < FEWEST_PROBLEMS // 2:
        return None
    shares = np.nan_to_num([estimates.share(window.table, behaviour.name).value for window in course])
    top = 1 + int(shares[1:-1].argmax())
    if shares[top] < max(shares[0], shares[-1]) + LEAST_PEAK:
        return None
    confidence = 1 - (1 - CONFIDENCE) / (len(course) - 2)
    trends = (_trends(behaviour, end.table, course[top].table, unit, confidence) for end in (course[0], course[-1]))
    return course[top] if all(trend == [1, 1] for trend in trends) else None


def _outcome(before: float, after: float, trend: int) -> Outcome:
    if max(before, after) < RARE:
        return "absent"
    if trend > 0:
        return "emerged" if before < RARE else "amplified"
    if trend < 0:
        return "declined"
    return "present from the start" if before >= RARE else "too little data"
