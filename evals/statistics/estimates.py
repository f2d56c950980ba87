"""Estimates with intervals. Problems are resampled, not traces, since the traces of one problem are alike."""

import math
from dataclasses import dataclass

import numpy as np

from grpo_env.evals.statistics.table import Numbers, Table

RESAMPLES = 1000
MOST_CLUSTERS = 2000
FEWEST_GROUPS = 10
FEWEST_CASES = 5


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def is_within_chance(self) -> bool:
        """Of a difference: its interval holds 0."""
        return self.low <= 0 <= self.high


def percent(estimate: Estimate | None) -> str:
    return "–" if estimate is None else f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def points(change: Estimate) -> str:
    """A difference of two shares, and whether to believe it."""
    verdict = "within chance" if change.is_within_chance else "beyond chance"
    return f"{100 * change.value:+.1f} points ({100 * change.low:+.1f} to {100 * change.high:+.1f}), {verdict}"


@dataclass(frozen=True)
class Ratio:
    """sum(top) / sum(bottom) over traces, leaving out those where either is not known."""

    problem: Numbers
    top: Numbers
    bottom: Numbers

    @classmethod
    def of(cls, problem: Numbers, top: Numbers, bottom: Numbers | None = None) -> "Ratio":
        bottom = np.ones_like(top) if bottom is None else bottom
        known = ~np.isnan(top) & ~np.isnan(bottom)
        return cls(problem[known], top[known], bottom[known])

    @property
    def value(self) -> float:
        return float(self.top.sum() / self.bottom.sum()) if self.bottom.sum() else math.nan

    def estimate(self) -> Estimate | None:
        """With a 95% interval."""
        if math.isnan(self.value):
            return None
        return Estimate(self.value, *_interval(_resample(self)[0], 0.95))


def mean(table: Table, values: Numbers) -> Ratio:
    return Ratio.of(table["problem"], values)


def share(table: Table, behaviour: str) -> Ratio:
    return mean(table, np.sign(table.count(behaviour)))


def rate(table: Table, behaviour: str, unit: str) -> Ratio:
    return Ratio.of(table["problem"], 1000 * table.count(behaviour), table[unit])


def share_estimate(ratio: Ratio) -> Estimate | None:
    """Resampling says too little where few problems show a thing, or few lack it, so there it is Wilson's interval."""
    count = len(np.unique(ratio.problem))
    rarer = min(len(np.unique(ratio.problem[side])) for side in (ratio.top > 0, ratio.top < ratio.bottom))
    if math.isnan(ratio.value) or (rarer >= FEWEST_CASES and count >= FEWEST_GROUPS):
        return ratio.estimate()
    share, spread = ratio.value, 1.96**2 / count
    middle, room = share + spread / 2, math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return Estimate(share, max(0.0, (middle - room) / (1 + spread)), min(1.0, (middle + room) / (1 + spread)))


def difference(before: Ratio, after: Ratio, confidence: float) -> Estimate:
    """after − before. A problem that both have is drawn for both at once, which pairs them."""
    first, second = _resample(before, after)
    return Estimate(after.value - before.value, *_interval(second - first, confidence))


def _resample(*ratios: Ratio) -> list[Numbers]:
    problems = np.unique(np.concatenate([ratio.problem for ratio in ratios]))
    clusters = min(len(problems), MOST_CLUSTERS)  # beyond that, problems are pooled by their hash
    draws = np.random.default_rng(0).integers(clusters, size=(RESAMPLES, clusters))
    results = []
    for ratio in ratios:
        cluster = np.searchsorted(problems, ratio.problem) % clusters
        top, bottom = (np.bincount(cluster, values, clusters)[draws].sum(1) for values in (ratio.top, ratio.bottom))
        results.append(top / np.where(bottom > 0, bottom, np.nan))
    return results


def _interval(resampled: Numbers, confidence: float) -> tuple[float, float]:
    low, high = np.nanquantile(resampled, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


@dataclass(frozen=True)
class Association:
    groups: int
    accuracy_with: float
    accuracy_without: float
    difference: Estimate


def association(table: Table, behaviour: str) -> Association | None:
    """Accuracy with and without a behaviour, only among rollouts of one prompt at one step that show both."""
    table = table.where(~np.isnan(table["correct"]) & ~np.isnan(table.count(behaviour)))
    keys, group = np.unique(np.stack([table["problem"], np.nan_to_num(table["step"])], 1), axis=0, return_inverse=True)
    has, group = np.sign(table.count(behaviour)), group.ravel()
    sizes = [np.bincount(group, side, len(keys)) for side in (has, 1 - has)]
    mixed = (sizes[0] > 0) & (sizes[1] > 0)
    if len(np.unique(keys[mixed, 0])) < FEWEST_GROUPS:
        return None
    with_, without = (
        np.bincount(group, side * table["correct"])[mixed] / size[mixed]
        for side, size in zip((has, 1 - has), sizes, strict=True)
    )
    gap = Ratio.of(keys[mixed, 0], with_ - without).estimate()
    return Association(int(mixed.sum()), float(with_.mean()), float(without.mean()), gap) if gap else None


def pass_at_k(samples: int, right: int, k: int) -> float:
    """The chance that k of the samples, drawn without replacement, include a right one. It is unbiased."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def pass_rates(table: Table) -> dict[str, Ratio]:
    """pass@1, pass@k for powers of two up to the fewest samples of any problem, and majority vote."""
    table = table.where(~np.isnan(table["correct"]))
    if not len(table):
        return {}
    order = np.argsort(table["problem"], kind="stable")
    problems, starts = np.unique(table["problem"][order], return_index=True)
    groups = np.split(order, starts[1:])
    fewest = min(map(len, groups))
    ks = sorted({1, fewest, *(2**power for power in range(fewest.bit_length()))})
    values = {f"pass@{k}": [pass_at_k(len(g), int(table["correct"][g].sum()), k) for g in groups] for k in ks}
    if fewest > 2 and not np.isnan(table["answer"]).all():
        values["majority vote"] = [_majority(table["correct"][group], table["answer"][group]) for group in groups]
    return {name: Ratio.of(problems, np.array(each)) for name, each in values.items()}


def _majority(correct: Numbers, answers: Numbers) -> float:
    """Right answers vote together, and wrong ones by their text. A tie is shared; no answer is no vote."""
    wrong = np.unique(answers[(correct == 0) & ~np.isnan(answers)], return_counts=True)[1]
    right = correct.sum()
    if not right or right < wrong.max(initial=0):
        return 0.0
    ties = (wrong == right).sum()
    return float(1 / (1 + ties))
