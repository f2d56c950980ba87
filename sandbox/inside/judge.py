"""The judge: runs the tests against a solution, and reports on each as it ends."""

from __future__ import annotations

import builtins
import functools
import json
import os
import random
import sys
from collections.abc import Callable
from typing import Any

from .frameworks import run_test
from .handles import Gone, Remote, Unsupported, shown
from .names import Names

RESULTS = 4


class _Classes(dict):  # type: ignore[type-arg]
    def update_from(self, names: dict[str, Any]) -> None:
        self.update({name: kind for name, kind in names.items() if type(kind) is type and kind.__module__ == "tests"})


def main(job: dict[str, Any]) -> None:
    """Run a job's tests in this child of the test keeper, against a solution in another process."""
    classes = _Classes()
    remote, report = Remote(classes, job), reporter(RESULTS)
    if remote.mirror:
        remote.mirror.watch_seeding()
        for part in ("setup", "tests"):
            job[part] = list(map(remote.mirror.in_own_folder, job[part]))

    def run(test: Any, names: dict[str, Any]) -> None:
        """Where a test works out what it expects from its own input, it must pass with and without changes to that."""
        classes.update_from(names)
        remote.hides_changes = remote.has_seen_changes = False
        exec(test, names)
        if remote.has_seen_changes and job["guards_arguments"]:
            remote.hides_changes = True
            exec(test, names)

    def build_class(*args: Any, **options: Any) -> Any:
        made = builtins.__build_class__(*args, **options)
        classes.update_from({made.__name__: made})
        return made

    try:
        Judge(job, remote, report, {"__build_class__": build_class}).run_all(run)
    except Gone:
        report({"gone": True})
    except Unsupported as error:
        report({"broken": str(error)})
    finally:
        os._exit(0)


def reporter(descriptor: int) -> Callable[[dict[str, Any]], object]:
    """A line as each test ends, so that a limit which strikes later does not erase it."""
    write, dumps = os.write, json.dumps
    return lambda finding: write(descriptor, dumps(finding).encode() + b"\n")


class Judge:
    """Loads a solution and runs each test against it. `solution` is a `Remote` or a `shared_process.Local`."""

    def __init__(self, job: dict[str, Any], solution: Any, report: Any, builtins: dict[str, Any]) -> None:
        self._job, self._solution, self._report = job, solution, report
        self._sources = {f"<test {at}>": source for at, source in enumerate(job["setup"] + job["tests"])}
        self.builtins = Names(solution.get, job["names"])
        self.names: dict[str, Any] = {
            "__builtins__": self.builtins,
            "__name__": "tests",
            "__file__": "test_solution.py",
        }
        self.builtins.update(builtins, __run_test__=functools.partial(run_test, self.names), __json__=json.loads)

    def run_all(self, run: Callable[[Any, dict[str, Any]], None]) -> None:
        job, solution, entry = self._job, self._solution, self._job["entry_point"]
        random.seed(0)
        try:
            solution.load({"sources": job["sources"], "mirrors_files": "files" in job["mirrors"]})
        except Exception as error:
            detail = f"the program does not load: {self._explain(error)[0]}"
            self._report({"all": [detail, detail], "missing": _missing_module(error)})
            return
        try:
            pinned = {entry: solution.get(entry)} if entry else {}
        except Exception:
            self._report({"all": [f"the program does not define {entry}"] * 2})
            return
        sys.modules.setdefault("solution", self.builtins.as_module())
        for at, (label, source) in enumerate(self._sources.items(), -len(job["setup"])):
            self.names.update(pinned)
            for name in set(job["names"]) & self.names.keys() - pinned.keys():  # a test file may hold its own copy
                if (
                    getattr(self.names[name], "__code__", None)
                    and self.names[name].__code__.co_filename in self._sources
                ):
                    del self.names[name]
            if not self._run_one(run, label, source, at):
                return

    def _run_one(self, run: Callable[[Any, dict[str, Any]], None], label: str, source: str, number: int) -> bool:
        """Run and report one test, or one piece of set-up if `number` is negative. Returns whether to go on."""
        solution, asked = self._solution, self._solution.questions
        solution.last_result, failure = [], None
        try:
            run(compile(source, label, "exec", dont_inherit=True), self.names)
        except (Gone, Unsupported):
            raise
        except BaseException as error:  # pytest's own failures are not Exceptions
            failure = error
        if solution.fault:
            raise solution.fault
        if failure is None:
            if number >= 0:
                self._report({"passed": self._job["passwords"][number]})
            return True
        problem = self._explain(failure)
        if solution.questions == asked and (number < 0 or isinstance(failure, SyntaxError)):
            self._report({"broken": f"the task's own test code fails: {problem[0]}"})
            return False
        self._report({"all" if number < 0 else "failed": problem, "missing": _missing_module(failure)})
        return number >= 0 and not self._job["stops_at_failure"]

    def _explain(self, error: BaseException) -> list[str]:
        """What went wrong, and the same without anything that the tests hold."""
        line = ""
        trace = error.__traceback__
        is_theirs = "in_solution" in vars(error)
        while trace:
            file = trace.tb_frame.f_code.co_filename
            lines = self._sources.get(file, "").splitlines()
            if 0 < trace.tb_lineno <= len(lines):
                line = lines[trace.tb_lineno - 1].strip()[:160]
            if file == "solution.py":
                is_theirs = True
            trace = trace.tb_next
        if line.startswith("__run_test__('"):  # pytest ran it, so only its name is known
            line = line.split("'")[1]
        name, message = type(error).__name__[:60], str(error)[:200]
        if is_theirs:
            builtin = next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")
            what = (
                "over the memory limit (MemoryError)"
                if builtin == "MemoryError"
                else f"raised {name}: {message}".rstrip(": ")
            )
            return [f"{what}, in `{line}`" if line else what, f"raised {builtin}"]
        got = "".join(f"; the last call returned {shown(result)}" for result in self._solution.last_result)
        if isinstance(error, AssertionError):
            return [f"`{line}` failed{got}", "a wrong result"]
        return [f"`{line}` raised {name}: {message[:120]}{got}", "a wrong result"]


def _missing_module(error: BaseException) -> str | None:
    return str(error).partition("'")[2].partition("'")[0][:60] if isinstance(error, ModuleNotFoundError) else None
