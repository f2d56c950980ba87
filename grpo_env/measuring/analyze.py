"""`grpo_env.analyze`: annotates traces, and says what changed in them."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from grpo_env.data.sources import estimate_rows, given_items
from grpo_env.errors import unknown
from grpo_env.evals.judge_sample import Judged, JudgeSample
from grpo_env.evals.report.section import summariser_for
from grpo_env.evals.statistics.estimates import Estimate
from grpo_env.evals.statistics.intervention import effect, effect_as_text
from grpo_env.evals.statistics.rows import CurveRow, FindingRow, Rows, curve_rows, finding_rows
from grpo_env.evals.statistics.summary import Summariser, Summary
from grpo_env.evals.statistics.text import as_text
from grpo_env.evals.traces import TraceReader, TraceSettings
from grpo_env.measuring.results import EvalResult
from grpo_env.runs.folder import Run
from grpo_env.runs.reading import Traces, is_run
from grpo_env.terminal import track

JUDGE_SAMPLE = 50


class AnalysisSettings(TraceSettings):
    group_by: str | None = None
    """Also compare the values of this column, such as model."""
    judge_sample: int | None = Field(default=None, ge=1)
    """Traces that the judge labels, to correct the rates of reflection and self-correction by. By default 50, or none
    where it is given a --behaviour to find.
    """


class Analysis:
    """The findings. It prints as `grpo-env analyze` does, and gives a row for each behaviour.

    findings["reflection"].outcome
    pandas.DataFrame(findings), pandas.DataFrame(findings.curves), pandas.DataFrame(findings.rows)
    """

    def __init__(self, summary: Summary, remarks: Iterable[str] = ()) -> None:
        self.summary, self._remarks = summary, list(remarks)
        self.accuracy: float | None = summary.accuracy[1].value if summary.accuracy[1] else None
        self.pass_at: dict[str, Estimate] = summary.pass_rates
        self.findings: Rows[FindingRow] = finding_rows(summary)
        self.curves: Rows[CurveRow] = curve_rows(summary)
        self.rows: Rows[dict[str, Any]] = Rows()  # each trace, with what was found in it
        self.benchmarks: dict[str, Analysis] = {}  # a run's further ones
        self.judged: dict[str, Judged] = {}

    def __iter__(self) -> Iterator[FindingRow]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, behaviour: str) -> FindingRow:
        return {row.behaviour: row for row in self.findings}[behaviour]

    def __repr__(self) -> str:
        further = (f"\n{name}:\n{each}" for name, each in self.benchmarks.items())
        return "\n".join([*as_text(self.summary), *self._remarks, *further])

    def add_judged(self, sample: JudgeSample) -> None:
        self.judged = sample.judge()
        self._remarks += sample.as_text(self.judged)

    def statistics(self) -> dict[str, Any]:
        """All of them, as JSON values."""
        results = dataclasses.asdict(self.summary)
        if self.judged:
            results["judged"] = {label: dataclasses.asdict(each) for label, each in self.judged.items()}
        if self.benchmarks:
            results["benchmarks"] = {name: each.statistics() for name, each in self.benchmarks.items()}
        return dict(json.loads(json.dumps(results), parse_constant=lambda _: None))


def analyze(traces: str | Path | Run | EvalResult | Iterable[Mapping[str, Any] | str], **settings: Any) -> Analysis:
    """Find reflection, self-correction and the other behaviours, as `grpo-env analyze` does. It writes nothing.

        findings = analyze("runs/first")
        findings = analyze([{"step": 0, "prompt": "2 + 2?", "completion": "5. Wait, no, it is 4.", "answer": "4"}])
        findings = analyze(frame, behaviour="the model gives up", judge=url, judge_model="NAME")

    `traces` is a run, a file, a folder of TRL's or verl's, rows or a DataFrame. `settings` are the command's, by name.
    """
    work = Analysing(_as_traces(traces), AnalysisSettings(**settings))
    rows = Rows(work.rows())
    found = work.analysis()
    found.rows = rows
    work.finish(found)
    return found


class Analysing:
    """The steps of `analyze`, in order, for a caller that writes each row as it comes and keeps none."""

    def __init__(self, source: Traces, settings: AnalysisSettings) -> None:
        self._source, self._settings, self._reader = source, settings, TraceReader(settings)
        self._run = Run(source) if isinstance(source, str) and is_run(source) else None
        behaviours, judge = self._reader.behaviours, self._reader.judge
        self._summariser = Summariser(behaviours, label_column=settings.group_by)
        if self._run:
            self._summariser = summariser_for(self._run, behaviours, settings.group_by)
        size = settings.judge_sample or (0 if self._reader.in_words else JUDGE_SAMPLE)
        self._sample = JudgeSample(judge, size) if judge and size else None
        self._columns: Iterable[str] = ()

    def rows(self) -> Iterator[dict[str, Any]]:
        total = estimate_rows(self._source) if isinstance(self._source, str) else None
        for trace in track(self._reader.read(self._source), "analysing", total):
            self._summariser.add(trace)
            if self._sample:
                self._sample.show(trace)
            self._columns = trace.row.values
            yield {**trace.row.values, **trace.annotation.to_row()}

    def analysis(self) -> Analysis:
        cause = effect(self._run.read_intervention()) if self._run else None
        summary = self._summariser.summary(cause)
        found = Analysis(summary, [*(effect_as_text(cause) if cause else ()), *self._where_accuracy_is_from(summary)])
        for benchmark in self._run.benchmarks() if self._run else ():
            summariser = summariser_for(benchmark, self._reader.behaviours)
            for trace in track(self._reader.read_benchmark(benchmark), f"analysing {benchmark.path.name}"):
                summariser.add(trace)
            found.benchmarks[benchmark.path.name] = Analysis(summariser.summary())
        return found

    def finish(self, found: Analysis) -> None:
        """What may still fail once the findings are there."""
        if self._settings.group_by and not found.summary.by_label:
            raise unknown("column to group by", self._settings.group_by, self._columns)
        if self._sample:
            found.add_judged(self._sample)

    def _where_accuracy_is_from(self, summary: Summary) -> Iterator[str]:
        if summary.scored_by:
            columns = ", ".join(map(repr, summary.scored_by))
            yield f"A trace counts as right where the file's {columns} is 1; --verifier scores anew."
        elif not summary.accuracy[1]:
            yield "There is no accuracy: no column of 0 and 1 says which are right, nor does a gold answer."
        elif not self._run and not self._settings.verifier:
            yield "Gold answers were compared by the math verifier; --verifier names another."


def _as_traces(given: Any) -> Traces:
    if isinstance(given, EvalResult):
        given = given.run
    if isinstance(given, Run | Path | str):
        return str(given.path if isinstance(given, Run) else given)
    return given_items(given)
