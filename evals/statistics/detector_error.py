"""Shares and rates of a behaviour that allow for how often its detector is wrong.

Of the sentences that a detector marks, a share `precision` are real, and those are a share `recall` of all that are
real. So a true count is the marked count times c = precision / recall. If the errors are independent, the share of
traces that truly hold no such sentence is the mean of (1 − c) ** marked.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.detectors.known_error import KnownError
from grpo_env.evals.statistics import estimates
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.table import Table

LARGEST_FACTOR_OF_A_SHARE = 2  # beyond it, (1 − c) ** marked grows without bound


@dataclass(frozen=True)
class Measured(Estimate):
    """`value` is as counted, so it agrees with the rows. The interval holds both it and `corrected`."""

    corrected: float | None = None  # None where the detector's error is not known


def share(table: Table, behaviour: str, error: KnownError | None) -> Measured | None:
    counts = table.count(behaviour)
    counts = counts[~np.isnan(counts)]

    def corrected(factor: float) -> float:
        without = (1 - min(factor, LARGEST_FACTOR_OF_A_SHARE)) ** counts
        return float(np.clip(1 - without.mean(), 0, 1))

    counted = estimates.share_estimate(estimates.share(table, behaviour))
    return _allowing_for_error(counted, error, corrected, most=1) if counted else None


def rate(table: Table, behaviour: Behaviour, unit: str) -> Measured | None:
    """For each 1,000 tokens or words."""
    counted = None if behaviour.whole else estimates.rate(table, behaviour.name, unit).estimate()
    if not counted:
        return None
    return _allowing_for_error(counted, behaviour.known_error, lambda factor: factor * counted.value, most=math.inf)


def _allowing_for_error(
    counted: Estimate, error: KnownError | None, corrected: Callable[[float], float], most: float
) -> Measured:
    """The luck of the problems and the doubt about c are independent, so their margins add as squares."""
    if not error:
        return Measured(counted.value, counted.low, counted.high)
    value = corrected(error.factor)
    bounds = [value, corrected(error.factor_low), corrected(error.factor_high)]
    low = value - math.hypot(counted.value - counted.low, value - min(bounds))
    high = value + math.hypot(counted.high - counted.value, max(bounds) - value)
    return Measured(counted.value, max(0.0, min(low, counted.low)), min(most, max(high, counted.high)), value)
