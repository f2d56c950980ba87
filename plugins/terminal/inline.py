"""Reads a row that holds a whole small task: its `files`, a `check` script, and perhaps a `solution`."""

from grpo_env import Task
from grpo_env.plugin_api import structured
from grpo_env.plugins.terminal.reward_file import RewardFileTests
from grpo_env.plugins.terminal.task import Solution, TerminalTask, script_archive
from grpo_env.sandbox import Blueprint, archives

_TEST = "bash -e /tests/check.sh && reward=1 || reward=0; echo $reward >/logs/verifier/reward.txt"


def files_of(task: Task) -> dict[str, str | bytes]:
    """Its `files` column: text by path. Parquet gives every row the paths of all, with nulls."""
    given = structured(task.get("files") or {})
    if not isinstance(given, dict) or not all(isinstance(text, str | bytes | None) for text in given.values()):
        raise ValueError('its column `files` must map each path to its text, as in {"notes.txt": "a line"}')
    return {str(path): text for path, text in given.items() if text is not None}


def read(task: Task) -> TerminalTask:
    blueprint = Blueprint(task.get("image") or None, files=files_of(task))
    check = list(archives.from_files({"/tests/check.sh": str(task["check"])}))
    script = task.get("solution")
    solution = Solution(script_archive({"/solution/solve.sh": str(script)}), "bash /solution/solve.sh")
    return TerminalTask(blueprint, blueprint, RewardFileTests.of(_TEST, check, {}), solution if script else None)
