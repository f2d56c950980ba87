"""Loads tasks."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from grpo_env.data.columns import ColumnNames, to_task
from grpo_env.data.row import Row
from grpo_env.data.shown import refuse_media
from grpo_env.data.sources import Adopt, announced, folder_of, given_items, read_rows
from grpo_env.errors import InputError
from grpo_env.stored import Stored
from grpo_env.task import Prompt, Task

TaskData = str | Path | Iterable[Task | Prompt | Mapping[str, Any]]


def load_tasks(source: TaskData, names: ColumnNames | None = None, adopt: Adopt | None = None) -> list[Task]:
    """Tasks from a file, a Hub id, or a list of tasks, rows or prompts. Their ids come out unique.

    `adopt` lets a verifier that knows the rows' schema find their true prompt.
    """
    names = names or ColumnNames()
    tasks: dict[str, Task] = {}
    items: Iterable[Task | Row | Prompt | Mapping[str, Any]]
    if is_read := isinstance(source, str | Path):
        folder = folder_of(source)
        items = announced(read_rows(source, names), source, names, adopt, has_completion=False)
    else:
        folder, items = None, given_items(source)
    for number, item in enumerate(items, 1):
        task = item if isinstance(item, Task) else _task(item, number, names, adopt, folder)
        if not task.id or task.id in tasks:
            task = dataclasses.replace(task, id=f"{task.id}#{number}" if task.id else str(number))
        tasks[task.id] = task
    if is_read and not names.prompt and _one_prompt_has_many_answers(tasks.values()):
        raise InputError(
            f"all {len(tasks):,} prompts of {source} are the same, but their answers differ, so the question seems to "
            "be in another column. Name the right one with --prompt-column, even if it is this one."
        )
    return list(tasks.values())


def _one_prompt_has_many_answers(tasks: Collection[Task]) -> bool:
    return len({task.text for task in tasks}) == 1 and len({repr(task.answer) for task in tasks}) > 1


def _task(
    item: Row | Prompt | Mapping[str, Any], number: int, names: ColumnNames, adopt: Adopt | None, folder: Path | None
) -> Task:
    if not isinstance(item, Row):
        item = Row(dict(item) if isinstance(item, Mapping) else {"prompt": item}, f"item {number}")
    refuse_media(item)
    task = as_read = dataclasses.replace(to_task(item, number, names, has_completion=False), folder=folder)
    if adopt:
        task = dataclasses.replace(adopt(task), prompt=as_read.prompt) if names.prompt else adopt(task)
    if not task.text.strip():
        column = names.require(item, "prompt")
        raise InputError(f"{item.where}: the prompt ({column!r}) is empty. Fill it in or remove the row.")
    return task if task.folder == folder else dataclasses.replace(task, folder=folder)


def _plain(value: object) -> object:
    return value.load() if isinstance(value, Stored) else str(value)


def fingerprint(tasks: Iterable[Task], read: Callable[[str], str] | None = None) -> str:
    """A hash of all that the tasks hold. `read` is first applied to each one's text."""
    digest = hashlib.sha256()
    for task in tasks:
        values = [task.id, task.prompt, task.answer, task.columns]
        if read:
            values = json.loads(read(json.dumps(values, ensure_ascii=False, default=_plain)))
        digest.update(json.dumps(values, sort_keys=True, default=_plain).encode())
    return digest.hexdigest()
