"""Streams traces from a run, a file, or a folder of the files that TRL and verl write."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from grpo_env.data.columns import ColumnNames, to_completion, to_task
from grpo_env.data.row import Row
from grpo_env.data.sources import read_rows
from grpo_env.errors import InputError
from grpo_env.runs.folder import Run
from grpo_env.runs.records import Annotation, RolloutRecord, Turn
from grpo_env.runs.scoring import as_number
from grpo_env.task import Task

_TRACE_FILES = ("*.jsonl", "*.parquet", "*.jsonl.gz")


@dataclass(frozen=True)
class Trace:
    """One episode to measure, from a run or from anywhere else. What its source does not say is None."""

    task: Task
    completion: str
    earlier_turns: Sequence[Turn] = ()
    tries: Sequence[bool] = ()
    step: int | None = None
    split: str = ""
    group: object = None
    tokens: int | None = None
    cut_off: bool | None = None
    correct: bool | None = None
    extracted: str | None = None
    reason: str = ""
    is_error: bool = False
    reward: float | None = None
    advantage: float | None = None
    annotation: Annotation = field(default_factory=Annotation)
    row: Mapping[str, Any] = field(default_factory=dict)  # the source's own columns

    @classmethod
    def of(cls, record: RolloutRecord, row: Mapping[str, Any]) -> "Trace":
        reward = record.reward
        return cls(
            record.task,
            record.completion,
            record.earlier_turns,
            record.tries,
            step=record.step,
            split=record.split,
            group=row.get("group"),
            tokens=record.tokens,
            cut_off=record.cut_off,
            correct=reward.correct,
            extracted=next((part.extracted for part in reward.parts.values() if part.extracted), None),
            reason=reward.reason,
            is_error=reward.status == "error",
            reward=reward.score,
            advantage=record.advantage,
            annotation=record.annotation,
            row=row,
        )

    @property
    def problem(self) -> str:
        """What identifies the problem across steps."""
        return self.task.text or self.task.id

    @property
    def replies(self) -> list[str]:
        return [*(turn.action for turn in self.earlier_turns), self.completion]


def is_run(source: str | Path) -> bool:
    return Path(source, "run.json").is_file()


def stored_traces(run: Run) -> Iterator[Trace]:
    """A run's rollouts, annotated as they were when it trained."""
    return (Trace.of(record, row.values) for row, record in run.records())


def foreign_traces(source: str, names: ColumnNames) -> Iterator[Trace]:
    rows = (row for file in _files(source) for row in read_rows(file, names))
    for number, row in enumerate(rows, 1):
        task, completion = to_task(row, number, names), to_completion(row, names)
        if completion is None:
            raise InputError(f"{row.where}: the completion is null. Fill it in or remove the row.")
        correct = next((known for name in ("correct", "acc") if (known := as_number(task.get(name))) is not None), None)
        yield Trace(
            task,
            completion,
            [Turn(*turn) for turn in _listed(task, "earlier_turns")],
            _listed(task, "tries"),
            step=_whole(row, task, "step"),
            split=str(task.get("split", "")),
            group=task.get("group"),
            tokens=_whole(row, task, "tokens"),
            cut_off=cut_off if isinstance(cut_off := task.get("cut_off"), bool) else None,
            correct=None if correct is None else correct >= 1,
            reason=str(task.get("reason", "")),
            is_error=task.get("status") == "error",
            reward=as_number(task.get("reward")),
            advantage=as_number(task.get("advantage")),
            row=row.values,
        )


def _listed(task: Task, column: str) -> list[Any]:
    return value if isinstance(value := task.get(column), list) else []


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
