"""Finds the reader that knows a row, and remembers what it made of the recent ones."""

import dataclasses
import hashlib
import pickle
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from grpo_env import Task
from grpo_env.plugin_api import describe_plugin_error
from grpo_env.plugins.code.languages import language_named
from grpo_env.plugins.code.readers import READERS
from grpo_env.plugins.code.task import CodeTask, Functions, Stdio

Reader = Callable[[Task], CodeTask | None]

ROW_PROMPT = "row_prompt"  # the column that keeps what a task's prompt was, where a reader has found the true one
MOST_REMEMBERED, MOST_BYTES_REMEMBERED = 2048, 1 << 26
_HOLDS_TESTS = re.compile(r"(?:\w+_)?(?:tests?|cases|test_code|test_list|input_output)|(?:base|plus)_input")


class NotCode(ValueError):
    """No reader knows the row."""


@dataclass(frozen=True)
class Reading:
    code: CodeTask
    schema: str
    ignored: tuple[str, ...]  # columns that look like tests, which the reader did not use
    digest: str  # equal for rows that grade alike
    size: int


class _TrackedColumns(dict[str, Any]):
    """Columns that note which of them are read."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name.lower())
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name.lower())
        return super().get(name, default)


def _cache_entry_size(entry: tuple[Task, Reading]) -> int:
    """A small reading counts as a share of the cache, and a huge one as all of it."""
    return min(MOST_BYTES_REMEMBERED, max(entry[1].size, MOST_BYTES_REMEMBERED // MOST_REMEMBERED))


class Library:
    """Reads rows as code tasks, and caches the results. A user's readers are asked before the built-in ones."""

    def __init__(self, readers: Mapping[str, Reader] = READERS) -> None:
        self._readers = sorted(readers.items(), key=lambda item: item[1] in READERS.values())
        self._recent: LRUCache[int, tuple[Task, Reading]] = LRUCache(MOST_BYTES_REMEMBERED, getsizeof=_cache_entry_size)
        self._lock = threading.Lock()

    def read(self, task: Task) -> Reading:
        """Raises ValueError for a row that cannot be graded."""
        with self._lock:
            if id(task) not in self._recent:
                self._recent[id(task)] = task, self._read(task)
            return self._recent[id(task)][1]

    def _read(self, task: Task) -> Reading:
        columns = _TrackedColumns(task.columns)
        row = dataclasses.replace(task, prompt=task.get(ROW_PROMPT, task.prompt), columns=columns)
        for schema, reader in self._readers:
            columns.read.clear()
            try:
                code = reader(row)
            except (KeyError, TypeError, AttributeError, IndexError) as error:
                raise ValueError(
                    f"it looks like a row of {schema}, but is not one: {describe_plugin_error(error)}"
                ) from error
            if code is not None:
                ignored = [name for name in columns if _HOLDS_TESTS.fullmatch(name) and name not in columns.read]
                return _reading(code, schema, [name for name in ignored if task.columns[name]])
        if task.get("ability") == "math":
            raise NotCode("it is a math task. To train on both kinds, give --verifier code --verifier math")
        raise NotCode(
            "it is not a code task: it needs `test` and `entry_point`, a `test_list` of asserts, `cases` of "
            f"{{args, expected}} or {{input, output}}, or a known data set's columns. It has: "
            f"{', '.join(task.columns) or 'none'}"
        )


def _reading(code: CodeTask, schema: str, ignored: list[str]) -> Reading:
    if not isinstance(code, CodeTask):
        raise ValueError(f"the reader {schema} returned a {type(code).__name__}. Return a CodeTask or None")
    tests, language = code.tests, language_named(code.language)
    if isinstance(tests, Functions) and language.compiler:
        raise ValueError(
            f"its tests call a function in {language.name}, where only programs that read stdin can be graded"
        )
    if (isinstance(tests, Stdio) and not tests.cases) or (isinstance(tests, Functions) and not tests.suite.tests):
        raise ValueError("it has no tests")
    facts: object = tests
    if isinstance(tests, Stdio):
        comparison = getattr(tests.is_same, "__qualname__", None) or repr(tests.is_same)
        facts = tests.cases, tests.checker, tests.uses_files, comparison
    around = code.preamble, code.epilogue, code.has_usual_imports
    data = pickle.dumps((schema, facts, language.name, code.seconds, code.memory_mb, around, code.references))
    return Reading(code, schema, tuple(ignored), hashlib.sha256(data).hexdigest(), len(data))
