"""Plain findings: what changed between the start of training and its end."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from grpo_env.evals.analysis import Behaviour
from grpo_env.evals.statistics import estimates
from grpo_env.evals.statistics.estimates import Estimate, Ratio, difference
from grpo_env.evals.statistics.table import Table

Outcome = Literal["absent", "present from the start", "emerged", "amplified", "declined", "too little data"]

FEWEST_PROBLEMS = 20
CONFIDENCE = 0.99  # stricter than the bands, because several behaviours are tested at once
LEAST_CHANGE = 0.1  # relative
RARE = 0.02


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
    before: Estimate | None  # shares of traces
    after: Estimate | None
    rate_before: float | None  # for each 1,000 tokens or words
    rate_after: float | None
    note: str = ""


def ends(table: Table) -> Ends:
    held_out = table.where(table["held_out"] == 1)
    table = held_out if len(held_out) else table
    if len(steps := table.steps()) < 2:
        return Ends(
            table.where(np.zeros(len(table), bool)), table, "There is one step only, so no change can be measured."
        )
    before, after = (table.where(table["step"] == step) for step in (steps[0], steps[-1]))
    shared = np.intersect1d(before["problem"], after["problem"])
    if len(held_out) or len(shared) >= FEWEST_PROBLEMS:
        before, after = (side.where(np.isin(side["problem"], shared)) for side in (before, after))
        kind = "held-out tasks" if len(held_out) else "problems"
        return Ends(before, after, f"Step {steps[-1]} against step {steps[0]}, on the same {len(shared):,} {kind}.")
    width = math.ceil(len(steps) / 5)
    basis = (
        f"Steps {steps[-width]}–{steps[-1]} against steps {steps[0]}–{steps[width - 1]}. The problems differ, which "
        "is weaker evidence."
    )
    return Ends(table.where(table["step"] <= steps[width - 1]), table.where(table["step"] >= steps[-width]), basis)


def direction(before: Ratio, after: Ratio) -> int:
    """1 for a rise, −1 for a fall, and 0 where the change is small or within chance."""
    if math.isnan(before.value) or math.isnan(after.value):
        return 0
    change = difference(before, after, CONFIDENCE)
    if abs(change.value) < LEAST_CHANGE * abs(before.value):
        return 0
    return int(change.low > 0) - int(change.high < 0)


def find(behaviour: Behaviour, sides: Ends, unit: str, prompts: str, verifiers: Sequence[str]) -> Finding:
    name, tables = behaviour.name, (sides.before, sides.after)
    shares = [estimates.share(table, name) for table in tables]
    rates = [estimates.rate(table, name, unit) for table in tables]
    before, after = map(estimates.share_estimate, shares)
    notes = []
    if behaviour.asked_by and re.search(behaviour.asked_by, prompts, re.IGNORECASE):
        notes.append("The prompt asks for it.")
    if name in verifiers or (
        behaviour.asked_by and any(re.search(behaviour.asked_by, each, re.IGNORECASE) for each in verifiers)
    ):
        notes.append("The reward pays for it, or against it.")
    outcome: Outcome = "too little data"
    if sides.is_enough and before and after:
        trend = direction(*shares)
        if not behaviour.whole:  # longer traces hold more of everything, so both the count and the rate must move
            trend, by_rate = (
                direction(*(estimates.mean(table, table.count(name)) for table in tables)),
                direction(*rates),
            )
            if trend and trend != by_rate:
                notes.append("Its count in a trace moved with the length; its rate did not.")
                trend = 0
        outcome = _outcome(before.value, after.value, trend)
    rate_before, rate_after = (None if behaviour.whole or math.isnan(ratio.value) else ratio.value for ratio in rates)
    return Finding(name, outcome, before, after, rate_before, rate_after, " ".join(notes))


def _outcome(before: float, after: float, trend: int) -> Outcome:
    if max(before, after) < RARE:
        return "absent"
    if trend > 0:
        return "emerged" if before < RARE else "amplified"
    if trend < 0:
        return "declined"
    return "present from the start" if before >= RARE else "too little data"


@dataclass(frozen=True)
class Difficulty:
    """Words of thinking by difficulty, easiest first, at the start and at the end."""

    basis: str
    rows: list[tuple[str, int, Estimate | None, Estimate | None]]
    finding: str


def length_by_difficulty(sides: Ends, levels: dict[str, int]) -> Difficulty | None:
    before, after = sides.before, sides.after
    if len(levels) > 1:
        ordered = sorted(levels, key=_hardness)
        basis, bins = (
            "the level column",
            {name: [t["level"] == levels[name] for t in (before, after)] for name in ordered},
        )
    else:
        start = before if len(before) else after
        start = start.where(~np.isnan(start["correct"]))
        problems, which = np.unique(start["problem"], return_inverse=True)
        passed = np.bincount(which, start["correct"]) / np.maximum(1, np.bincount(which))
        kinds = {
            "always solved": passed == 1,
            "sometimes solved": (passed > 0) & (passed < 1),
            "never solved": passed == 0,
        }
        basis = "the pass rate at the start"
        bins = {name: [np.isin(t["problem"], problems[kind]) for t in (before, after)] for name, kind in kinds.items()}
    parts = {name: [before.where(keep[0]), after.where(keep[1])] for name, keep in bins.items() if keep[1].any()}
    if len(parts) < 2:
        return None
    lengths = {
        name: [estimates.mean(table, table["thinking_words"]) for table in tables] for name, tables in parts.items()
    }
    easiest, *_, hardest = parts
    finding = "There is too little data to say whether harder problems get longer thinking."
    if min(parts[name][1].problems() for name in (easiest, hardest)) >= estimates.FEWEST_GROUPS:
        how = {1: "longer", 0: "not clearly longer", -1: "shorter"}[direction(lengths[easiest][1], lengths[hardest][1])]
        finding = f"At the end, thinking is {how} on the hardest problems than on the easiest."
    rows = [(name, parts[name][1].problems(), pair[0].estimate(), pair[1].estimate()) for name, pair in lengths.items()]
    return Difficulty(basis, rows, finding)


def _hardness(level: str) -> tuple[float, str]:
    named = {"easy": 1, "introductory": 1, "medium": 2, "interview": 2, "hard": 3, "competition": 3}
    number = re.search(r"\d+(?:\.\d+)?", level)
    return float(number[0]) if number else named.get(level.lower(), math.inf), level
