"""Finds the files that a recipe or a run names, also after their project has moved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grpo_env.environments.benchmarks import split_name

_PATH_KEYS = ("model", "data", "eval_data", "warm_start", "plugin")


def anchor(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make the paths that exist from `folder` absolute. What does not exist may be a name on the Hub."""
    is_run = (folder / "run.json").is_file()

    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(item) for item in value]
        if not isinstance(value, str | Path) or value == "":
            return value
        if isinstance(value, str) and not (folder / value).exists() and (named := split_name(value))[0]:
            return f"{named[0]}={absolute(named[1])}"
        if (folder / value).exists():
            return str((folder / value).absolute())
        return after_move(str(value), folder) if is_run else value

    anchored = {key: absolute(value) if key in _PATH_KEYS else value for key, value in table.items()}
    if isinstance(members := anchored.get("environment"), list):
        anchored["environment"] = [anchor(item, folder) if isinstance(item, Mapping) else item for item in members]
    return anchored


def after_move(name: str, stored_in: Path) -> str:
    """Where an absolute path leads now, if it moved together with the folder that it is stored in.

    For `/old/data/a.csv`, stored in `/new/runs/one`, that is `/new/data/a.csv`: the longest ending of the path that
    exists in a folder above. A resume checks the contents of what is found.
    """
    path = Path(name)
    if not path.is_absolute() or path.exists():
        return name
    endings = (Path(*path.parts[start:]) for start in range(1, len(path.parts)))
    places = (folder / ending for ending in endings for folder in stored_in.resolve().parents)
    return str(next((place for place in places if place.exists()), name))
