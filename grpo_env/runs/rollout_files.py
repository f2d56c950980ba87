"""A file of rollouts. A task's other columns, which may hold large tests, go only with the first line of its group.

A large column is written once for the whole run, in the folder `columns`, and lines name its file.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from grpo_env.data.row import Row
from grpo_env.runs.atomic import atomically
from grpo_env.runs.paths import after_move
from grpo_env.runs.rollout import Rollout
from grpo_env.runs.rows import damaged, to_row
from grpo_env.stored import Stored
from grpo_env.task import Task

_STORED = "stored_in_columns"


def lines_of(group: Sequence[Rollout], name: int | str, columns: Path) -> list[str]:
    first, *others = group
    shared: dict[str, object] = {"columns": {key: _kept(cell, columns) for key, cell in first.task.columns.items()}}
    shared |= {"task_folder": first.task.folder} if first.task.folder else {}
    shared |= {"column_texts": first.task.texts} if first.task.texts else {}
    return [json_line({"group": name, **row}) for row in (to_row(first) | shared, *map(to_row, others))]


def rows_in(path: Path, columns: Path, is_appended: bool = False) -> Iterator[tuple[Row, Task]]:
    """In a file that `is_appended` to, the last line may be still on its way."""
    cells: dict[str, Any] = {}
    folder, texts = None, {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if is_appended and not line.endswith(b"\n"):
                return
            values = parse_line(line, where := f"{path}, line {number}", "task_id", "prompt", "answer")
            if "columns" in values:
                cells = {name: _found(value, columns) for name, value in values["columns"].items()}
                folder = Path(after_move(values["task_folder"], path.parent)) if "task_folder" in values else None
                texts = values.get("column_texts", {})
            yield Row(values, where), Task(values["task_id"], values["prompt"], values["answer"], cells, folder, texts)


def parse_line(line: bytes, where: str, *keys: str) -> dict[str, Any]:
    try:
        values = dict(json.loads(line))
    except (ValueError, TypeError):
        raise damaged(where) from None
    if not values.keys() >= set(keys):
        raise damaged(where)
    return values


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, default=str) + "\n"


def _kept(cell: Any, columns: Path) -> Any:
    if not isinstance(cell, Stored):
        return cell
    if not (file := columns / f"{cell.digest}.json").exists():
        with atomically(file) as path:
            path.write_bytes(cell.data())
    return {_STORED: file.name}


def _found(cell: Any, columns: Path) -> Any:
    if isinstance(cell, dict) and cell.keys() == {_STORED}:
        return Stored(Path(cell[_STORED]).stem, str(columns / Path(cell[_STORED]).name))
    return cell
