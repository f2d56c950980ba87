"""The one reader of rollouts: from a run, a file, or a folder of the files that TRL and verl write."""

import itertools
import math
import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from grpo_env.data.cells import structured
from grpo_env.data.columns import ColumnNames, as_messages_cell, normalised, to_completion, to_task
from grpo_env.data.messages import read_messages, turns_in
from grpo_env.data.row import Row
from grpo_env.data.sources import announced, given_traces, read_rows
from grpo_env.environments.episode import Episode
from grpo_env.errors import InputError
from grpo_env.limits import MAX_REPLY_CHARACTERS
from grpo_env.replies import find_thinking
from grpo_env.rewards.verdict import Reward, Status, Verdict
from grpo_env.runs.folder import Run
from grpo_env.runs.rollout import Group, Rollout, grouped
from grpo_env.task import Task

T = TypeVar("T")
Traces = str | Iterable[Mapping[str, Any] | str]
"""The name of a run, a file or a folder; or rows, or bare completions."""

BATCH_ROWS = 1024
_TRACE_FILES = ("*.jsonl", "*.parquet", "*.jsonl.gz", "*.jsonl.zst")
VERDICT_COLUMNS = ("correct", "is_correct", "acc", "accuracy", "accuracy_reward", "passed", "score", "reward")
_PER_COMPLETION_COLUMNS = (*VERDICT_COLUMNS, "advantage", "cut_off", "finish_reason")


def is_run(source: Traces | Path) -> bool:
    return isinstance(source, str | Path) and Path(source, "run.json").is_file()


def read_rollouts(source: Traces, names: ColumnNames) -> Iterator[Rollout]:
    """Stream the rollouts of a run, of files of traces, or of rows in memory.

    A run's rollouts keep the annotations made in training. In a file's, a field that no column gives is None.
    """
    if not isinstance(source, str):
        return _from_rows(given_traces(source, names), names)
    if is_run(source):
        return Run(source).read_rollouts()
    return _from_rows(announced(rows_of(source, names), source, names), names)


def rows_of(source: str, names: ColumnNames) -> Iterator[Row]:
    return (row for file in _files(source) for row in read_rows(file, names))


def read_groups(source: str, names: ColumnNames) -> Iterator[Group]:
    """The replies to each problem at each step. verl shuffles a step's rows, so one step is held at a time."""
    for _, of_step in itertools.groupby(read_rollouts(source, names), lambda one: (one.step, one.split)):
        yield from grouped(of_step, lambda one: one.problem)


def tasks_of(rollouts: Iterable[Rollout], most: int | None = None) -> list[Task]:
    """Each problem once. One without a prompt, as verl's may be, is named by its id."""
    tasks: dict[str, Task] = {}
    for rollout in rollouts:
        if len(tasks) == most:
            break
        task = rollout.task
        tasks.setdefault(rollout.problem, task if task.text.strip() else replace(task, prompt=f"Task {task.id}"))
    return list(tasks.values())


def _from_rows(rows: Iterator[Row], names: ColumnNames) -> Iterator[Rollout]:
    """Only a column that holds nothing but 0 and 1 says which traces are right, so all rows are first put aside."""
    non_binary: set[str] = set()
    with tempfile.TemporaryFile() as aside:
        count = 0
        for row in rows:
            pickle.dump(row, aside)
            count += 1
            non_binary |= _non_binary_columns(row)
        aside.seek(0)
        columns = [name for name in VERDICT_COLUMNS if name not in non_binary]
        for number in range(1, count + 1):
            yield from rollouts_in_row(pickle.load(aside), number, names, columns)


def _non_binary_columns(row: Row) -> set[str]:
    found = set()
    for column, cell in row.values.items():
        if (name := _singular(column)) in VERDICT_COLUMNS:
            cell = structured(cell, row.is_text)
            scores = map(as_number, cell if isinstance(cell, list) else str(cell).strip("[]").split(","))
            if set(scores) - {0, 1, None}:
                found.add(name)
    return found


def rollouts_in_row(
    row: Row, number: int, names: ColumnNames, verdict_columns: Sequence[str] = VERDICT_COLUMNS
) -> list[Rollout]:
    singles = _one_for_each_completion(row, names)
    return [_rollout(single, to_task(single, number, names), names, verdict_columns) for single in singles]


def _one_for_each_completion(row: Row, names: ColumnNames) -> list[Row]:
    """A row may hold a list of samples of one prompt, with their scores in lists beside it."""
    column = names.require(row, "completion")
    if not isinstance(samples := row.values[column], list) or not samples or read_messages(samples):
        return [row]
    lists = {
        name: cell
        for name, cell in row.values.items()
        if isinstance(cell, list) and len(cell) == len(samples) and (name == column or _is_per_completion(name))
    }
    return [
        replace(row, values=row.values | {name: cell[at] for name, cell in lists.items()}) for at in range(len(samples))
    ]


def _is_per_completion(column: str) -> bool:
    return _singular(column) in _PER_COMPLETION_COLUMNS


def _singular(column: str) -> str:
    """`Is Correct` and `Rewards` become `is_correct` and `reward`."""
    return normalised(column).removesuffix("s")


def _rollout(row: Row, task: Task, names: ColumnNames, verdict_columns: Sequence[str]) -> Rollout:
    episode = _episode(row, task, names)
    if len(episode.actions[-1]) > MAX_REPLY_CHARACTERS:
        raise InputError(f"{row.where}: the reply is longer than the limit of {MAX_REPLY_CHARACTERS:,} characters.")
    scores = {name: as_number(task.get(name, task.get(f"{name}s"))) for name in (*VERDICT_COLUMNS, "advantage")}
    gold = names.find(row, "answer")
    scored_by = next((name for name in verdict_columns if scores[name] is not None and name != gold), "")
    cut_off = task.get("cut_off")
    if finish := task.get("finish_reason", task.get("finish_reasons")):
        cut_off = finish == "length"
    score = scores["score"] if scores["reward"] is None else scores["reward"]
    parts = _parts_in_trl(row)
    if score is None and parts:
        score = math.fsum(part.score or 0 for part in parts.values())
    status: Status
    if task.get("status") == "error":
        status = "error"
    elif score is None:
        status = "skipped"
    else:
        status = "scored"
    correct = scores[scored_by] == 1 if scored_by else None
    return Rollout(
        episode,
        Reward(score, str(task.get("reason", "")), correct, status, parts),
        tokens=_whole_number(row, task, "tokens"),
        cut_off=cut_off if isinstance(cut_off, bool) else None,
        advantage=scores["advantage"],
        step=_whole_number(row, task, names.find(row, "step") or "step"),
        split=str(task.get("split", "")),
        group=task.get("group"),
        row=row,
        scored_by=scored_by,
    )


def _parts_in_trl(row: Row) -> dict[str, Verdict]:
    """TRL writes a column for each reward function just after the completion, and neither their sum nor weights."""
    columns = list(row.values)
    if columns[:3] != ["step", "prompt", "completion"] or columns[-1] != "advantage":
        return {}
    rewards = itertools.takewhile(lambda name: isinstance(row.values[name], float | None), columns[3:-1])
    verdicts = {name: Verdict.of(row.values[name]) for name in rewards}
    return {name: verdict for name, verdict in verdicts.items() if verdict.score is not None}


def _episode(row: Row, task: Task, names: ColumnNames) -> Episode:
    """In a list of messages, only the assistant's are the model's own."""
    turns = turns_in(read_messages(as_messages_cell(row, row.values[names.require(row, "completion")])) or ())
    if not turns:
        completion = to_completion(row, names)
        if completion is None:
            raise InputError(f"{row.where}: the completion is null. Fill it in or remove the row.")
        turns = [*_listed(task, "earlier_turns"), (completion, [])]
    actions = [action for action, _ in turns]
    thinking = row.values.get(names.find(row, "thinking") or "")
    if isinstance(thinking, str) and thinking and not (thinking in actions[-1] and find_thinking(actions[-1])):
        actions[-1] = f"<think>{thinking}</think>{actions[-1]}"
    return Episode(task, actions, [seen for _, seen in turns[:-1]], _listed(task, "tries"))


def _listed(task: Task, column: str) -> list[Any]:
    return value if isinstance(value := task.get(column), list) else []


def _whole_number(row: Row, task: Task, column: str) -> int | None:
    value = task.get(column, "")
    if value == "" or str(value).lower() == "nan":
        return None
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.000", value.strip()):
        raise InputError(f"{row.where}: {column} is {value!r}, which may be in thousands. Write it without the point.")
    if column == "tokens" and isinstance(value, list):
        return len(value) or None
    if (number := as_number(value)) is None or number < 0 or not number.is_integer():
        raise InputError(f"{row.where}: {column} is {value!r}. It must be a whole number.")
    return int(number)


def _files(source: str) -> list[Path | str]:
    if not (folder := Path(source)).is_dir():
        return [source]
    folder = folder / "completions" if (folder / "completions").is_dir() else folder  # TRL's output_dir
    if not (files := [file for pattern in _TRACE_FILES for file in folder.glob(pattern)]):
        if any(folder.glob("*.csv")) or any(folder.rglob("*.arrow")):
            return [source]
        raise InputError(f"{source} is not a run, and holds no JSONL or Parquet files. Give a run or a file of traces.")
    return [*sorted(files, key=lambda file: (list(map(int, re.findall(r"\d+", file.name))), file.name))]


def as_number(value: object) -> float | None:
    text = str(value).strip().lower()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return None
    return None if math.isnan(number) else number


def batched(items: Iterable[T], size: Callable[[T], int], most: int) -> Iterator[list[T]]:
    """Batches of at most `BATCH_ROWS` items and about `most` characters, so that memory stays flat."""
    batch: list[T] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += size(item)
        if len(batch) == BATCH_ROWS or characters > most:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
