"""The `terminal` verifier: it reads a task in any of the formats, and has the `Grader` grade a workspace."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cachetools

from grpo_env import RunError, Task, Verdict
from grpo_env.plugins.terminal import harbor, inline, repository
from grpo_env.plugins.terminal.grading import Grader
from grpo_env.plugins.terminal.options import Options
from grpo_env.plugins.terminal.task import TerminalTask
from grpo_env.sandbox import BuildError, SandboxError, SandboxMissing, Workspace

TASKS_KEPT_READ = 64
_ANOTHER_IMAGE = ". Name another with --option terminal.image=NAME"
_WIDENED = {"memory_mb": "more memory", "disk_mb": "more disk", "total_seconds": "more time", "network": "the network"}


class TerminalVerifier:
    def __init__(self, grader: Grader, options: Options) -> None:
        self.grader, self._options = grader, options
        self._noted: dict[str, set[str]] = defaultdict(set)  # the ids of the tasks, by what there is to say of them
        self._read = cachetools.LRUCache[str, tuple[Task, TerminalTask]](TASKS_KEPT_READ)
        self._lock = threading.Lock()

    def __call__(self, workspace: Workspace) -> Verdict:
        try:
            return self.grader.grade(workspace)
        except SandboxError as error:
            return Verdict.error(str(error))

    def read(self, task: Task) -> TerminalTask:
        """Raises `ValueError` for a task that is not supported."""
        with self._lock:
            known, read = self._read.get(task.id, (None, None))
        if read is None or known != task:
            read = self._read_anew(task)
            with self._lock:
                self._read[task.id] = task, read
        return read

    def adopt(self, task: Task) -> Task:
        return repository.adopt(task) if repository.is_row(task) else task

    def check_task(self, task: Task) -> None:
        self.read(task)

    def try_task(self, task: Task) -> None:
        """Builds it, and runs its reference and the untouched task."""
        read = self.read(task)
        with self.blaming_the_task():
            try:
                failure = self.grader.reference(read).failure or self.grader.untouched_failure(read)
            except (BuildError, SandboxMissing):
                raise
            except SandboxError as error:
                raise RunError(f"the sandbox failed while task {task.id} was tried: {error}") from None
        if failure:
            raise ValueError(failure)

    def notes(self) -> Iterator[str]:
        for note, ids in self._noted.items():
            yield f"{len(ids):,} tasks, such as {min(ids)}, {note}"

    def close(self) -> None:
        self.grader.close()

    @contextlib.contextmanager
    def blaming_the_task(self) -> Iterator[None]:
        """Turns a failed build into a `ValueError`, and having no sandbox at all into an error that stops the run."""
        try:
            yield
        except BuildError as error:
            can_be_replaced = "cannot be pulled" in str(error) and not self._options.image
            raise ValueError(f"{error}{_ANOTHER_IMAGE if can_be_replaced else ''}") from None
        except SandboxMissing as error:
            raise RunError(str(error)) from None

    def _read_anew(self, task: Task) -> TerminalTask:
        if harbor.COLUMN in task:
            read = harbor.read(Path(task[harbor.COLUMN]), self._options)
        elif repository.is_row(task):
            read = repository.read(task)
        elif "check" in task:
            read = inline.read(task)
        else:
            raise ValueError(
                "it is not a terminal task. Give a folder of Harbor tasks, rows of SWE-bench or SWE-smith "
                "(with FAIL_TO_PASS), or rows with a `check` script"
            )
        notes = list(read.notes)
        for name, what in _WIDENED.items():
            if read.limits.get(name, 0) > getattr(self._options.limits, name):
                notes.append(f"ask for {what}, and do not get it without --option terminal.{name}")
        for note in notes:
            self._noted[note].add(task.id)
        return read
