"""Loads tasks, and sets some aside for evaluation."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from grpo_env.data.columns import ColumnNames, to_task
from grpo_env.data.row import Row
from grpo_env.data.sources import Adopt, announced, folder_of, read_rows
from grpo_env.errors import InputError
from grpo_env.stored import Stored
from grpo_env.task import Prompt, Task
from grpo_env.terminal import warn

TaskData = str | Path | Iterable[Task | Prompt | Mapping[str, Any]]

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = 500
FEWEST_TO_SPLIT = 4


def load_tasks(source: TaskData, names: ColumnNames | None = None, adopt: Adopt | None = None) -> list[Task]:
    """Tasks from a file, a Hub id, or a list of tasks, rows or prompts. Their ids come out unique.

    `adopt` lets a verifier that knows the rows' schema find their true prompt.
    """
    names = names or ColumnNames()
    tasks: dict[str, Task] = {}
    items: Iterable[Task | Row | Prompt | Mapping[str, Any]]
    if is_read := isinstance(source, str | Path):
        folder, items = (
            folder_of(source),
            announced(read_rows(source, names), source, names, adopt, has_completion=False),
        )
    else:
        folder, items = None, source
    for number, item in enumerate(items, 1):
        task = item if isinstance(item, Task) else _task(item, number, names, adopt, folder)
        if not task.id or task.id in tasks:
            task = dataclasses.replace(task, id=f"{task.id}#{number}" if task.id else str(number))
        tasks[task.id] = task
    if is_read and len(tasks) > 1 and len(set(map(problem_key, tasks.values()))) == 1:
        warn(f"all {len(tasks):,} prompts of {source} are the same. --prompt-column names another column")
    return list(tasks.values())


def _task(
    item: Row | Prompt | Mapping[str, Any], number: int, names: ColumnNames, adopt: Adopt | None, folder: Path | None
) -> Task:
    if not isinstance(item, Row):
        item = Row(dict(item) if isinstance(item, Mapping) else {"prompt": item}, f"item {number}")
    task = as_read = dataclasses.replace(to_task(item, number, names, has_completion=False), folder=folder)
    if adopt:
        task = dataclasses.replace(adopt(task), prompt=as_read.prompt) if names.prompt else adopt(task)
    if not task.text.strip():
        column = names.require(item, "prompt")
        raise InputError(f"{item.where}: the prompt ({column!r}) is empty. Fill it in or remove the row.")
    return task if task.folder == folder else dataclasses.replace(task, folder=folder)


def problem_key(task: Task) -> str:
    """Equal for two tasks that ask the same thing, whatever their spacing."""
    return " ".join(task.text.split())


def hold_out(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """Split into training and held-out tasks by a hash of the prompt, so that duplicates land on one side."""
    problems = sorted(
        {problem_key(task) for task in tasks}, key=lambda key: hashlib.sha256(ascii(key).encode()).digest()
    )
    count = min(max(1, round(len(problems) * HELD_OUT_SHARE)), MOST_HELD_OUT) if len(problems) >= FEWEST_TO_SPLIT else 0
    held = set(problems[:count])
    return [t for t in tasks if problem_key(t) not in held], [t for t in tasks if problem_key(t) in held]


def _plain(value: object) -> object:
    return value.load() if isinstance(value, Stored) else str(value)


def fingerprint(tasks: Iterable[Task]) -> str:
    digest = hashlib.sha256()
    for task in tasks:
        digest.update(
            json.dumps([task.id, task.prompt, task.answer, task.columns], sort_keys=True, default=_plain).encode()
        )
    return digest.hexdigest()
