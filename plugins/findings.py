"""Remembers on disk what running a task's reference and the like has shown, so that each is tried once."""

import contextlib
import functools
import hashlib
import json
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

import grpo_env.sandbox

T = TypeVar("T")


class Findings:
    """`setting` is all that decides a finding besides the task: the sandbox, the limits and the options.

    A finding also lapses when the source in `grader`, a folder, or that of the sandbox changes.
    """

    def __init__(self, setting: object, grader: Path) -> None:
        self._setting, self._grader, self._lock = ascii(setting), grader, threading.Lock()
        self._known: dict[str, Any] = {}

    def of(self, question: str, digest: str, find: Callable[[], T], lasts: Callable[[T], bool] = lambda _: True) -> T:
        """A finding is any JSON value. One that `lasts` is kept for later commands too."""
        key = hashlib.sha256(f"{_version(self._grader)} {self._setting} {question} {digest}".encode()).hexdigest()
        if key not in self._known:
            if stored := self._execute("select value from findings where key = ?", key):
                self._known[key] = json.loads(stored[0])
            elif lasts(self._known.setdefault(key, find())):
                self._execute("insert or replace into findings values (?, ?)", key, json.dumps(self._known[key]))
        found: T = self._known[key]
        return found

    def _execute(self, statement: str, *values: str) -> tuple[str] | None:
        """A cache that cannot be used costs only time."""
        with self._lock, contextlib.suppress(OSError, sqlite3.Error):
            row: tuple[str] | None = self._database.execute(statement, values).fetchone()
            return row
        return None

    @functools.cached_property
    def _database(self) -> sqlite3.Connection:
        path = platformdirs.user_cache_path("grpo-env", ensure_exists=True) / "tasks.sqlite"
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        database.execute("pragma synchronous = off")
        database.execute("create table if not exists findings (key text primary key, value text)")
        return database


@functools.cache
def _version(grader: Path) -> str:
    folders = (grader, Path(grpo_env.sandbox.__file__).parent)
    files = (file for folder in folders for pattern in ("*.py", "*.sh") for file in folder.rglob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
