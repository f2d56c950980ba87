"""What `evaluate` returns."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from grpo_env.errors import RunError
from grpo_env.evals.report.section import Section
from grpo_env.evals.statistics.comparison import Arm, Entrant, paired
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.intervention import effect_as_text
from grpo_env.evals.statistics.pass_rates import spread_as_text
from grpo_env.evals.statistics.rows import CurveRow, FindingRow, PairedRow, Rows, curve_rows, finding_rows, paired_rows
from grpo_env.evals.statistics.text import as_text, by_step
from grpo_env.rewards.metric_means import as_lines
from grpo_env.runs.folder import Run
from grpo_env.runs.pass_rates import TaskResult, read_pass_rates


@dataclass(frozen=True, repr=False)
class Difference:
    """Two evaluations, compared on the tasks that they share."""

    accuracy: Estimate | None  # the one's less the other's, with its paired interval. None under 20 tasks
    tasks: Rows[PairedRow]
    verdict: str

    def __repr__(self) -> str:
        return self.verdict


class EvalResult:
    """It prints as `eval` does. Of several checkpoints, `curves` and `rollouts` cover all, and the rest is the last's.

    result.accuracy, result.interval, result.pass_at["pass@4"].value
    pandas.DataFrame(result.tasks)
    """

    def __init__(self, run: Run, section: Section) -> None:
        self.run, self._section = run, section
        accuracy = section.summary.accuracy[1]
        self.accuracy: float | None = accuracy.value if accuracy else None
        self.interval: tuple[float, float] | None = (accuracy.low, accuracy.high) if accuracy else None
        self.pass_at: dict[str, Estimate] = section.summary.pass_rates
        self.findings: Rows[FindingRow] = finding_rows(section.summary)
        self.curves: Rows[CurveRow] = curve_rows(section.summary)
        further = {name: EvalResult(run.benchmark(name), each) for name, each in section.benchmarks.items()}
        has_own = section.held_out_name and section.summary.traces
        self.benchmarks: dict[str, EvalResult] = ({section.held_out_name: self} if has_own else {}) | further

    @functools.cached_property
    def tasks(self) -> Rows[TaskResult]:
        return Rows(read_pass_rates(self.run))

    @functools.cached_property
    def rollouts(self) -> Rows[dict[str, Any]]:
        """As the run's files hold them."""
        return Rows(self.run.load_rollouts())

    def compare(self, other: "EvalResult") -> Difference:
        """This evaluation against another, task by task."""
        ours, theirs = (Arm([Entrant(each.name, None, each.ends)]) for each in (self._section, other._section))
        pair = paired(ours, theirs)
        return Difference(pair.difference, paired_rows(pair, self._section.tasks), pair.verdict)

    def __iter__(self) -> Iterator[TaskResult]:
        return iter(self.tasks)

    def __repr__(self) -> str:
        section, lines = self._section, []
        for benchmark in section.coverage:
            lines += [str(benchmark), *as_lines(benchmark.verdict_metrics)]
        lines += section.caveats
        for name, each in self.benchmarks.items() if section.benchmarks else [("", self)]:
            lines += ["", f"{name}:"] if name else []
            lines += _statistics(each._section)
        return "\n".join(lines)


class FlawedEvaluation(RunError):
    """Episodes failed, tasks could not be scored, or many replies were cut off. `result` is what was measured."""

    def __init__(self, message: str, result: EvalResult) -> None:
        super().__init__(message)
        self.result = result


def _statistics(section: Section) -> Iterator[str]:
    yield from by_step(section.summary)
    yield from as_text(section.summary)
    if section.effect:
        yield from effect_as_text(section.effect)
    if section.spread:
        yield from spread_as_text(section.spread)
