"""Streams annotated traces from a run, a file, or a folder of the files that TRL and verl write."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grpo_env.data.columns import ColumnNames, to_completion, to_task
from grpo_env.data.row import Row
from grpo_env.data.sources import read_rows
from grpo_env.errors import InputError
from grpo_env.evals.analysis import Analyst
from grpo_env.rubric import Rubric
from grpo_env.runs import Run
from grpo_env.scoring import as_number, batched
from grpo_env.task import Task

_TRACE_FILES = ("*.jsonl", "*.parquet", "*.jsonl.gz")


@dataclass(frozen=True)
class Trace:
    row: dict[str, Any]  # the input's columns, and the annotation
    task: Task
    completion: str
    step: int | None
    split: str
    correct: bool | None
    extracted: str | None
    reason: str
    tokens: int | None

    @property
    def problem(self) -> str:
        """What identifies the problem across steps."""
        return self.task.text or self.task.id


def is_run(source: str | Path) -> bool:
    return Path(source, "run.json").is_file()


def stored_traces(run: Run) -> Iterator[Trace]:
    """A run's rollouts, annotated as they were when it trained."""
    for row, task in run.read_rollouts():
        record = row.values
        parts = list(record["parts"].values())
        extracted = next((part["extracted"] for part in parts if "extracted" in part), None)
        outcome = record["correct"], extracted, record["reason"], record["tokens"]
        yield Trace(record, task, record["completion"], record["step"], record["split"], *outcome)


def analyse(source: str, analyst: Analyst, rubric: Rubric | None, names: ColumnNames) -> Iterator[Trace]:
    """Run the detectors. A run keeps its own verdicts and revisions unless a rubric is given."""
    traces = stored_traces(Run(source)) if is_run(source) else _foreign_traces(source, names)
    for batch in batched(traces, lambda trace: len(trace.completion)):
        records = [trace.row | {"completion": trace.completion} for trace in batch]
        score = rubric.correctness.score if rubric else None
        annotations = analyst.annotate(records, [trace.task for trace in batch], score)
        checkable = [at for at, trace in enumerate(batch) if rubric and not rubric.correctness.check_task(trace.task)]
        verdicts = dict(
            zip(
                checkable,
                score([(batch[at].completion, batch[at].task) for at in checkable]) if score else (),
                strict=True,
            )
        )
        for at, (trace, annotation) in enumerate(zip(batch, annotations, strict=True)):
            trace = dataclasses.replace(trace, row=trace.row | annotation)
            if (verdict := verdicts.get(at)) and verdict.status == "scored":
                trace = dataclasses.replace(
                    trace, correct=verdict.passed, extracted=verdict.extracted, reason=verdict.reason
                )
            yield trace


def _foreign_traces(source: str, names: ColumnNames) -> Iterator[Trace]:
    rows = (row for file in _files(source) for row in read_rows(file, names))
    for number, row in enumerate(rows, 1):
        task, completion = to_task(row, number, names), to_completion(row, names)
        if completion is None:
            raise InputError(f"{row.where}: the completion is null. Fill it in or remove the row.")
        correct = next((known for name in ("correct", "acc") if (known := as_number(task.get(name))) is not None), None)
        outcome = None if correct is None else correct >= 1, None, str(task.get("reason", ""))
        yield Trace(
            row.values,
            task,
            completion,
            _whole(row, task, "step"),
            str(task.get("split", "")),
            *outcome,
            _whole(row, task, "tokens"),
        )


def _whole(row: Row, task: Task, column: str) -> int | None:
    if (value := task.get(column, "")) == "" or (column == "tokens" and isinstance(value, list)):
        return len(value) or None
    if (number := as_number(value)) is None or number < 0 or not number.is_integer():
        raise InputError(f"{row.where}: {column} is {value!r}. It must be a whole number.")
    return int(number)


def _files(source: str) -> list[Path | str]:
    if not (folder := Path(source)).is_dir():
        return [source]
    folder = folder / "completions" if (folder / "completions").is_dir() else folder  # TRL's output_dir
    if not (files := [file for pattern in _TRACE_FILES for file in folder.glob(pattern)]):
        raise InputError(f"{source} is not a run, and holds no JSONL or Parquet files. Give a run or a file of traces.")
    return [*sorted(files, key=lambda file: (list(map(int, re.findall(r"\d+", file.name))), file.name))]
