"""Whether harder problems get longer thinking."""

import math
import re
from dataclasses import dataclass

import numpy as np

from grpo_env.evals.statistics import estimates
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.findings import Ends, direction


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
        basis = "the level column"
        bins = {name: [t["level"] == levels[name] for t in (before, after)] for name in ordered}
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
