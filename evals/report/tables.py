"""The report's tables as flat rows, in full. Each row says which run and benchmark it is of."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from grpo_env.evals.report import contents
from grpo_env.evals.report.section import Section
from grpo_env.evals.statistics.comparison import Comparison
from grpo_env.evals.statistics.rows import as_cells, columns, curve_rows, finding_rows
from grpo_env.evals.statistics.summary import Summary

_COMPARED = {"accuracy": "correct", "reflection": "reflection", "self_correction": "self_correction"}
NamedRows = Iterator[tuple[str, Mapping[str, Any]]]  # each with the name of its table


def tables(sections: Sequence[Section]) -> dict[str, list[Mapping[str, Any]]]:
    found = defaultdict[str, list[Mapping[str, Any]]](list)
    for run in sections:
        for benchmark, section in [(run.held_out_name, run), *run.benchmarks.items()]:
            for table, row in (*_of_summary(section.summary), *_of_tasks(section), *_of_run(section)):
                found[table].append({"run": run.name, "benchmark": benchmark, **row})
    for benchmark, comparison in contents.comparisons(sections).items():
        for table, row in _of_comparison(comparison, sections):
            found[table].append({"benchmark": benchmark or sections[0].held_out_name, **row})
    return found


def _of_summary(summary: Summary) -> NamedRows:
    measures = {"accuracy": (*summary.accuracy, summary.accuracy_change)}
    for name, end in summary.pass_rates.items():
        measures[name] = summary.pass_rates_at_start.get(name), end, summary.pass_rate_changes.get(name)
    measures["thinking_words"] = (*summary.thinking_words, None)
    for name, (start, last, change) in measures.items():
        figures = columns("start", start) | columns("end", last) | columns("change", change)
        yield "accuracy", {"measure": name, **figures, "basis": summary.basis}
    yield from (("findings", as_cells(row)) for row in finding_rows(summary))
    yield from (("curves", as_cells(row)) for row in curve_rows(summary))
    yield from (("revisions", {"revision": name, "traces": count}) for name, count in summary.revisions.items())
    for name, link in summary.associations.items():
        accuracies = {"accuracy_with": link.accuracy_with, "accuracy_without": link.accuracy_without}
        yield (
            "associations",
            {"behaviour": name, **accuracies, **columns("difference", link.difference), "groups": link.groups},
        )
    for name, problems, start, last in summary.difficulty.rows if summary.difficulty else ():
        lengths = columns("start_words", start) | columns("end_words", last)
        yield "thinking-by-difficulty", {"difficulty": name, "problems": problems, **lengths}


def _of_tasks(section: Section) -> NamedRows:
    for task in section.tasks.values():
        which, rates = {"id": task.id, "held_out": task.is_held_out}, list(task.pass_rates.values())
        ends = {"first_pass_rate": rates[0], "last_pass_rate": rates[-1]}
        yield "tasks", {**which, "status": task.status, **ends, "prompt": task.prompt}
        for step, (right, judged) in sorted(task.verdicts.items()):
            yield "tasks-by-step", {**which, "step": step, "pass_rate": right / judged, "replies": judged}
    if section.spread:
        yield from (
            ("pass-rate-spread", {"passed": band, "tasks": count}) for band, count in section.spread.tasks.items()
        )
        yield from (("doubtful-gold-answers", each._asdict()) for each in section.spread.suspects)
    yield from (("failures", {"reason": reason, "rollouts": count}) for reason, count in section.sample.failures)


def _of_run(section: Section) -> NamedRows:
    for name, points in section.logged.items():
        for step, mean, steps in points:
            yield "training-curves", {"measure": name, "step": step, "value": mean.value, "steps": steps}
    for each in section.coverage:
        counts = dataclasses.asdict(each)
        where = {"benchmark": counts.pop("name")}
        for name, value in counts.pop("verdict_metrics").items():
            yield "verifier-metrics", {**where, "metric": name, "mean": value}
        yield "coverage", where | counts
    if effect := section.effect:
        early = {f"already right at {where}": share for where, share in effect.already_right.items()}
        for name, share in {
            **effect.shares,
            "gain": effect.gain,
            "gain over all": effect.gain_overall,
            **early,
        }.items():
            yield "intervention", {"measure": name, **columns("share", share), "reflecting_traces": effect.reflecting}


def _of_comparison(comparison: Comparison, sections: Sequence[Section]) -> NamedRows:
    for arm in comparison.arms:
        for name, measure in _COMPARED.items():
            shares = columns("start", arm.share(measure, "before")) | columns("end", arm.share(measure))
            yield "runs-compared", {"run": arm.name, "measure": name, **shares}
    for pair in comparison.pairs:
        names = {"run": pair.first, "other_run": pair.second}
        figures = {"tasks": len(pair.pass_rates), **columns("difference", pair.difference)}
        yield "paired-differences", {**names, **figures, "verdict": pair.verdict}
        yield from (("paired-tasks", {**names, **as_cells(row)}) for row in contents.task_by_task(pair, sections))
    for setting, values in comparison.differences.items():
        for arm, value in zip(comparison.arms, values, strict=True):
            yield "settings-that-differ", {"run": arm.name, "setting": setting, "value": value}
