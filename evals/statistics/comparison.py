"""Which of several runs did better, and whether that is beyond chance. Runs that differ only in seed are pooled."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np

from grpo_env.evals.statistics import detector_error, estimates
from grpo_env.evals.statistics.estimates import Estimate, points
from grpo_env.evals.statistics.findings import FEWEST_PROBLEMS, Ends, Finding
from grpo_env.evals.statistics.table import Table

_IGNORED_SETTINGS = ("seed", "matmul", "log_to", "checkpoint_every", "keep_checkpoints", "audit", "workers")


@dataclass(frozen=True)
class Entrant:
    name: str
    settings: Mapping[str, Any] | None  # None for traces that are no run
    ends: Ends
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Arm:
    """The runs of one set of settings."""

    runs: list[Entrant]

    @property
    def name(self) -> str:
        return " + ".join(run.name for run in self.runs)

    def share(self, measure: str, side: str = "after") -> Estimate | None:
        """Of the traces that are correct, or that show a behaviour."""
        table = Table.joined([getattr(run.ends, side) for run in self.runs])
        if measure == "correct":
            return estimates.share_estimate(estimates.mean(table, table[measure]))
        findings = (found for run in self.runs for found in run.findings if found.behaviour == measure)
        return detector_error.share(table, measure, next((found.detector for found in findings), None))


@dataclass(frozen=True)
class Paired:
    """Two arms, on the tasks that both were measured on at their last step."""

    first: str
    second: str
    pass_rates: dict[int, tuple[float, float]]  # of each, by problem
    difference: Estimate | None  # the first's accuracy less the second's. None if they share too few tasks
    verdict: str


@dataclass(frozen=True)
class Comparison:
    arms: list[Arm]
    pairs: list[Paired]  # the best arm, with each of the others
    verdicts: list[str]
    differences: dict[str, list[Any]]  # each setting that differs, and its value in each arm


def compare(entrants: Sequence[Entrant]) -> Comparison:
    arms: list[Arm] = []
    for entrant in entrants:
        if twin := next((arm for arm in arms if _is_another_seed(entrant, arm)), None):
            twin.runs.append(entrant)
        else:
            arms.append(Arm([entrant]))
    scored = [(accuracy.value, arm) for arm in arms if (accuracy := arm.share("correct"))]
    ranked = [arm for _, arm in sorted(scored, key=lambda pair: -pair[0])]
    pairs = [paired(ranked[0], other) for other in ranked[1:]]
    verdicts = [pair.verdict for pair in pairs]
    verdicts += [f"{arm.name} has no accuracy to compare." for arm in arms if not arm.share("correct")]
    verdicts += [f"{arm.name} differ only in seed, and are pooled." for arm in arms if len(arm.runs) > 1]
    settings = [_settings(arm.runs[0]) for arm in arms]
    values = {key: [each.get(key) for each in settings] for key in sorted(set().union(*settings))}
    is_known = all(entrant.settings for entrant in entrants)
    differences = {key: row for key, row in values.items() if is_known and any(each != row[0] for each in row)}
    return Comparison(arms, pairs, verdicts, differences)


def _settings(entrant: Entrant) -> dict[str, Any]:
    return {key: value for key, value in (entrant.settings or {}).items() if key not in _IGNORED_SETTINGS}


def _is_another_seed(entrant: Entrant, arm: Arm) -> bool:
    seeds = [(run.settings or {}).get("seed") for run in (entrant, *arm.runs)]
    return None not in seeds and seeds[0] not in seeds[1:] and _settings(entrant) == _settings(arm.runs[0])


def paired(first: Arm, second: Arm) -> Paired:
    judged = [
        [run.ends.after.where(~np.isnan(run.ends.after["correct"])) for run in arm.runs] for arm in (first, second)
    ]
    judged = [[_renumbered(table, like=judged[0][0]) for table in side] for side in judged]
    problems = [set(table["problem"].tolist()) for side in judged for table in side]
    shared, in_all = set.intersection(*problems), len(set.union(*problems))
    ours, theirs = ([table.where(np.isin(table["problem"], list(shared))) for table in side] for side in judged)
    own_rates, their_rates = _pass_rates(ours), _pass_rates(theirs)
    rates = {problem: (rate, their_rates[problem]) for problem, rate in own_rates.items()}
    both, gap = f"{first.name} and {second.name}", None
    if len(shared) < min(in_all, FEWEST_PROBLEMS):
        words = (
            f"{both} were measured on different tasks ({len(shared):,} of {in_all:,} in common), so their accuracies "
            "cannot be ranked."
        )
    elif len(shared) < FEWEST_PROBLEMS:
        words = f"{both} have only {len(shared)} tasks, which is too few to rank them."
    else:
        gap = _gap(theirs, ours)
        words = _ranking(first.name, second.name, gap, list(rates.values()))
        if len(shared) < in_all:
            words += f" Their tasks differ, so this is on the {len(shared):,} of {in_all:,} that they have in common."
        if len(ours) == len(theirs) == 1:
            words += " With one seed each, only the luck of the tasks is counted."
    return Paired(first.name, second.name, rates, gap, words)


def _renumbered(table: Table, like: Table) -> Table:
    """A task's id may be its row's number, so a question that each table asks only once is the same problem."""

    def asked_once(own: Table) -> dict[float, float]:
        pairs = set(zip(own["question"].tolist(), own["problem"].tolist(), strict=True))
        times = Counter(question for question, _ in pairs)
        return {question: problem for question, problem in pairs if times[question] == 1}

    theirs = asked_once(like)
    same = {problem: theirs[question] for question, problem in asked_once(table).items() if question in theirs}
    return Table(table.columns | {"problem": np.array([same.get(each, each) for each in table["problem"].tolist()])})


def _ranking(first: str, second: str, gap: Estimate, rates: Sequence[tuple[float, float]]) -> str:
    better, worse = sum(one > other for one, other in rates), sum(one < other for one, other in rates)
    if gap.value < 0:
        first, second, gap, better, worse = second, first, Estimate(-gap.value, -gap.high, -gap.low), worse, better
    verb = "is not clearly ahead of" if gap.is_within_chance else "did better than"
    return (
        f"{first} {verb} {second}: {points(gap)}. Task by task, it is better on {better:,}, worse on {worse:,} and "
        f"level on {len(rates) - better - worse:,}."
    )


def _pass_rates(tables: Sequence[Table]) -> dict[int, float]:
    table = Table.joined(tables)
    problems, which = np.unique(table["problem"], return_inverse=True)
    rates = np.bincount(which, table["correct"]) / np.bincount(which)
    return dict(zip(map(int, problems), rates.tolist(), strict=True))


def _gap(lower: Sequence[Table], higher: Sequence[Table]) -> Estimate:
    """The interval from resampling tasks, widened by the spread between seeds where there are several."""
    pooled = (Table.joined(tables) for tables in (lower, higher))
    low, high = (estimates.mean(table, table["correct"]) for table in pooled)
    gap = estimates.difference(low, high, 0.95)
    seeds = [[estimates.mean(table, table["correct"]).value for table in side] for side in (lower, higher)]
    if not (freedom := sum(len(side) - 1 for side in seeds)):
        return gap
    variance = sum(statistics.variance(side) * (len(side) - 1) for side in seeds if len(side) > 1) / freedom
    margin = _t_critical_95(freedom) * math.sqrt(variance * sum(1 / len(side) for side in seeds))
    below, above = (math.hypot(bound - gap.value, margin) for bound in (gap.low, gap.high))
    return Estimate(gap.value, max(-1.0, gap.value - below), min(1.0, gap.value + above))


def _t_critical_95(freedom: int) -> float:
    def outside(t: float) -> Any:
        return mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t * t), regularized=True) - 0.05

    return float(mpmath.findroot(outside, (1.9, 13), solver="bisect", tol=1e-9, verify=False))
