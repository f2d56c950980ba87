"""Grades an episode's workspace, and settles by trial what is true of a task whatever an agent does."""

import contextlib
import dataclasses
import posixpath
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from grpo_env import Verdict
from grpo_env.plugins.findings import Findings
from grpo_env.plugins.terminal import work
from grpo_env.plugins.terminal.crossing import Crossing
from grpo_env.plugins.terminal.options import Options
from grpo_env.plugins.terminal.task import Result, TerminalTask
from grpo_env.sandbox import Workspace, Workspaces, files

MOST_REMEMBERED, MOST_NAMED = 2000, 3


@dataclass(frozen=True)
class Reference:
    """What running a task's reference has shown."""

    failure: str = ""
    needs_shared_grading: bool = False
    paths: Sequence[str] = ()  # that it changes
    guarded: Sequence[str] = ()  # among them
    passed: Sequence[str] = ()  # the tests


@dataclass(frozen=True)
class _Start:
    task: TerminalTask
    crossing: Crossing
    before: files.Listing
    reference: Reference
    is_shared: bool


@dataclass(frozen=True)
class _Graded:
    result: Result
    work: work.Work
    diff: str = ""


class Grader:
    """`at_once` gradings run side by side, so that waiting for a core never counts towards the tests' time."""

    def __init__(self, workspaces: Workspaces, options: Options, at_once: int) -> None:
        self.workspaces, self._options = workspaces, options
        self._findings = Findings(options, Path(__file__).parent)
        self._starts = weakref.WeakKeyDictionary[object, _Start]()
        self._trying: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._at_once, self._slots, self._removals = at_once, threading.Semaphore(at_once), threading.Semaphore(at_once)

    def open(self, task: TerminalTask) -> Workspace:
        """A workspace for an episode, which `grade` will know."""
        reference = self.reference(task)
        return self._open(task, reference, frozenset(reference.guarded), self._is_shared(task))

    def grade(self, workspace: Workspace) -> Verdict:
        """Tests that give no verdict are the episode's own 0, unless they give none on the untouched task either."""
        start = self._starts[workspace.machine]
        graded = self._grade(workspace)
        result = graded.result
        if result.score is None:
            untouched = self._untouched(start.task)
            if untouched.score is None:
                return Verdict.error(f"{untouched.reason}, and on the untouched task too")
        reason = result.reason
        if left := [path for path in graded.work.left_behind if not start.crossing.is_noise(path)]:
            more = f" and {len(left) - MOST_NAMED:,} more" if len(left) > MOST_NAMED else ""
            reason += "" if start.is_shared else f"; not graded: {', '.join(left[:MOST_NAMED])}{more}"
        texts = {"diff": graded.diff, "the grader's output": result.output}
        details = {title: text for title, text in texts.items() if text}
        return Verdict(result.score or 0, reason, metrics=result.metrics, details=details)

    def reference(self, task: TerminalTask) -> Reference:
        """It is run once. Only a success is remembered by later commands."""
        key = self._key(task)
        with self._trying[key]:
            found = self._findings.of(
                "reference", key, lambda: vars(self._try_reference(task)), lambda found: not found["failure"]
            )
        return Reference(**found)

    def untouched_failure(self, task: TerminalTask) -> str | None:
        """What is wrong with the grade of the untouched task, if anything is."""

        def failure() -> str | None:
            result = self._untouched(task)
            if result.score is None:
                return f"on the untouched task, {result.reason}"
            return f"doing nothing scores {result.score:g}" if result.score >= 1 else None

        return self._findings.of("untouched", self._key(task), failure, lambda why: not why)

    def close(self) -> None:
        """Returns once every workspace is gone."""
        with contextlib.ExitStack() as stack:
            for _ in range(self._at_once):
                stack.enter_context(self._removals)
            self.workspaces.close()

    def _is_shared(self, task: TerminalTask) -> bool:
        return self._options.grading == "shared" and not task.is_repository

    def _key(self, task: TerminalTask) -> str:
        limits = self._options.limits_for(task.limits)
        images = (self.workspaces.build(blueprint, limits) for blueprint in (task.blueprint, task.grader))
        return " ".join([task.digest, *(image.id for image in images)])

    def _open(
        self, task: TerminalTask, reference: Reference, allowed: frozenset[str] | None, is_shared: bool
    ) -> Workspace:
        """Under shared grading, the agent's own workspace must have what was downloaded for the grader."""
        blueprint = dataclasses.replace(task.grader, user=task.blueprint.user) if is_shared else task.blueprint
        workspace = self.workspaces.open(blueprint, self._options.limits_for(task.limits))
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(workspace)
            lines = workspace.new_shell().run('printf "%s\\n" "$PATH" "$PYTHONPATH"', seconds=files.SECONDS).stdout
            programs, modules = (_folders(line) for line in lines.split("\n")[:2])
            crossing = Crossing(task, workspace.folder, programs, modules, allowed)
            self._starts[workspace.machine] = _Start(task, crossing, crossing.listing(workspace), reference, is_shared)
            on_failure.pop_all()
        return workspace

    def _grade(self, workspace: Workspace) -> _Graded:
        start = self._starts[workspace.machine]
        if not start.is_shared:
            workspace.end_processes()
        with self._slots, ThreadPoolExecutor(1) as meanwhile, contextlib.ExitStack() as stack:
            after = meanwhile.submit(start.crossing.listing, workspace)
            copy = stack.enter_context(self._copy(start.task))
            try:
                done = work.take(workspace, start.before, after.result(), start.crossing, copy)
            except files.FilesError as error:
                return _Graded(Result(0, f"the work cannot be graded: {workspace.destroyed or error}"), work.Work())
            diff = ""
            try:
                diff = work.diff(done, start.before, copy)
                if not start.is_shared:
                    work.put(done, copy, start.crossing)
                seconds = min(start.task.grading_seconds, self._options.limits.total_seconds)
                result = start.task.tests.run(workspace if start.is_shared else copy, seconds)
            except files.FilesError as error:
                result = Result(None, f"the grader could not be set up: {error}")
        return _Graded(_without_vanished_tests(result, start.reference), done, diff)

    @contextlib.contextmanager
    def _copy(self, task: TerminalTask) -> Iterator[Workspace]:
        """A task's time for its agent does not bind its grader. It is removed while the agent's workspace is."""
        asked = {name: value for name, value in task.limits.items() if name != "total_seconds"}
        copy = self.workspaces.open(task.grader, self._options.limits_for(asked))
        try:
            yield copy
        finally:
            self._removals.acquire()
            threading.Thread(target=self._remove, args=(copy,)).start()

    def _remove(self, copy: Workspace) -> None:
        try:
            copy.close()
        finally:
            self._removals.release()

    def _untouched(self, task: TerminalTask) -> Result:
        with self._slots, self._copy(task) as copy:
            result = task.tests.run(copy, min(task.grading_seconds, self._options.limits.total_seconds))
        return _without_vanished_tests(result, self.reference(task))

    def _try_reference(self, task: TerminalTask) -> Reference:
        if not task.solution:
            return Reference()
        graded, said = self._play_reference(task, self._is_shared(task))
        if (graded.result.score or 0) >= 1:
            done = graded.work
            return Reference("", False, done.paths[:MOST_REMEMBERED], done.guarded, graded.result.passed)
        may_be_shared = not self._is_shared(task) and not task.is_repository
        if may_be_shared and (self._play_reference(task, is_shared=True)[0].result.score or 0) >= 1:
            return Reference(
                "its reference passes only in the agent's own container, as when a server must still run. "
                "--option terminal.grading=shared grades it there, where an agent can cheat",
                needs_shared_grading=True,
            )
        return Reference(f"its reference fails: {graded.result.reason}" + (f". It said: {said}" if said else ""))

    def _play_reference(self, task: TerminalTask, is_shared: bool) -> tuple[_Graded, str]:
        with self._open(task, Reference(), None, is_shared) as workspace:
            said = task.solution.run(workspace) if task.solution else ""
            return self._grade(workspace), said


def _without_vanished_tests(result: Result, reference: Reference) -> Result:
    """Full marks take every test that passes for the reference. Parameters are ignored, since they may vary."""
    missing = _by_function(reference.passed) - _by_function(result.passed)
    if (result.score or 0) >= 1 and missing:
        return Result(0, f"{next(iter(missing))} passes for the reference, and here did not", result.output)
    return result


def _by_function(tests: Sequence[str]) -> Counter[str]:
    return Counter(test.partition("[")[0] for test in tests)


def _folders(search_path: str) -> tuple[str, ...]:
    return tuple(posixpath.normpath(folder) for folder in search_path.split(":") if folder.startswith("/"))
