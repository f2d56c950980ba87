"""The judge's process. It runs the tests, and reaches the solution only through messages."""

from __future__ import annotations

import builtins
import importlib
import json
import os
import random
import reprlib
import sys
from collections.abc import Iterator
from typing import Any

from . import wire

CHANNEL, RESULTS = 3, 4
# Tests often use these modules' names bare, counting on the solution's imports.
COMMON_MODULES = ("math", "collections", "itertools", "functools", "copy", "heapq", "bisect", "typing")


class Gone(BaseException):
    """The solution's process ended or stopped making sense. A test's `except Exception` cannot hide it."""


class Unsupported(BaseException):
    """The test needs something to cross to the solution that is not data."""


class Solution:
    def __init__(self) -> None:
        self.fault: BaseException | None = None
        self.questions = 0
        self.last_result: list[Any] = []
        self.has_hidden_changes = self.shows_changes = False
        self._handles: dict[int, Handle] = {}

    def ask(self, operation: str, *operands: Any) -> Any:
        self.questions += 1
        return self.exchange(
            [operation, wire.encode(operands, self._place)], operands[1] if operation == "call" else None
        )

    def exchange(self, message: Any, arguments: Any = None) -> Any:
        try:
            wire.send(CHANNEL, message)
            reply = wire.receive(CHANNEL)
            if "raised" in reply:
                error = _rebuild(*map(str, reply["raised"]))
            else:
                value = wire.decode(reply["value"], self.handle)
                if arguments is not None:
                    self.last_result = [value]
                    self._carry_over(arguments, wire.decode(reply.get("arguments"), self.handle) or (), value)
                return value
        except Exception:
            self.fault = Gone()
            raise self.fault from None
        raise error

    def _carry_over(self, arguments: Any, changed: Any, result: Any) -> None:
        """Work done in place. A call with a result could change an argument to match it, so that is at first hidden."""
        for ours, theirs in zip(arguments, changed):
            if type(ours) is not type(theirs) or not isinstance(ours, (list, dict, set)) or ours == theirs:
                continue
            if result is None or self.shows_changes:
                ours.clear()
                ours.extend(theirs) if isinstance(ours, list) else ours.update(theirs)
            else:
                self.has_hidden_changes = True

    def handle(self, place: int) -> Handle:
        return self._handles.setdefault(place, Handle(self, place))

    def _place(self, value: Any) -> int:
        if not isinstance(value, Handle):
            self.fault = Unsupported(
                f"unsupported task: its test passes a {type(value).__name__} to the solution, and only data can cross"
            )
            raise self.fault
        place: int = vars(value)["_place"]
        return place


class Handle:
    """One of the solution's objects. It can be called and looked into, and it equals nothing but itself."""

    def __init__(self, solution: Solution, place: int) -> None:
        vars(self).update(_ask=solution.ask, _place=place)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._ask("call", self, args, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._ask("getattr", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._ask("setattr", self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._ask("getitem", self, key)

    def __bool__(self) -> bool:
        return self._ask("bool", self) is True

    def __len__(self) -> int:
        return int(self._ask("len", self))

    def __iter__(self) -> Iterator[Any]:
        iterator = self._ask("iter", self)
        while step := self._ask("next", iterator):
            yield step[0]

    def __next__(self) -> Any:
        return next(iter(self._ask("next", self)))

    def __str__(self) -> str:
        return str(self._ask("str", self))

    def __repr__(self) -> str:
        return "<an object that is not plain data>"


class Names(dict):  # type: ignore[type-arg]
    """The test's builtins. A name that they lack is looked for in the standard library, and last in the solution."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(vars(builtins))
        self._solution = solution

    def __missing__(self, name: str) -> Any:
        if name in getattr(sys, "stdlib_module_names", sys.modules):
            return importlib.import_module(name)
        for module in map(importlib.import_module, COMMON_MODULES):
            if hasattr(module, name):
                return getattr(module, name)
        try:
            return self._solution.ask("getattr", self._solution.handle(0), name)
        except AttributeError:
            raise KeyError(name) from None


def _rebuild(builtin: str, name: str, message: str) -> Exception:
    """The solution's exception as a builtin one, but never one that would end a test's loop or process quietly."""
    kind: Any = getattr(builtins, builtin, None)
    is_safe = isinstance(kind, type) and issubclass(kind, Exception) and not builtin.startswith("Stop")
    error: Exception = kind.__new__(kind, message) if is_safe else RuntimeError(message)
    vars(error)["in_solution"] = (
        builtin if is_safe or builtin == "SystemExit" else "an exception",
        name[:60],
        message[:200],
    )
    return error


def _report(finding: dict[str, Any]) -> None:
    """A line as each test ends, so that a limit which strikes later does not erase it."""
    os.write(RESULTS, json.dumps(finding).encode() + b"\n")


def main(job: dict[str, Any]) -> None:
    random.seed(0)
    try:
        _judge(job, Solution())
    except Gone:
        _report({"gone": True})
    except Unsupported as error:
        _report({"broken": str(error)})
    finally:
        os._exit(0)


def _judge(job: dict[str, Any], solution: Solution) -> None:
    entry = job["entry_point"]
    try:
        solution.exchange({"sources": job["sources"]})
    except Exception as error:
        detail = f"the program does not load: {_explain(error, {}, solution)[0]}"
        return _report({"all": [detail, detail]})
    try:
        function = solution.ask("getattr", solution.handle(0), entry)
    except Exception:
        return _report({"all": [f"the program does not define {entry}"] * 2})
    names = {"__builtins__": Names(solution), "__name__": "tests", entry: function}
    sources = {f"<test {at}>": source for at, source in enumerate(job["setup"] + job["tests"])}
    for at, label in enumerate(sources):
        is_setup, asked = at < len(job["setup"]), solution.questions
        solution.last_result, problem = [], None
        try:
            _run(compile(sources[label], label, "exec", dont_inherit=True), names, solution)
        except (Exception, SystemExit) as error:
            problem = _explain(error, sources, solution)
            if solution.questions == asked and (is_setup or isinstance(error, (SyntaxError, ImportError))):
                return _report({"broken": f"the task's own test code fails: {problem[0]}"})
        if solution.fault:
            raise solution.fault
        names[entry] = function
        if not is_setup:
            _report({"test": problem})
        elif problem:
            return _report({"all": problem})
    return None


def _run(test: Any, names: dict[str, Any], solution: Solution) -> None:
    """A solution that changes its arguments must pass both ways, since a test may be checking that it does not."""
    solution.has_hidden_changes = solution.shows_changes = False
    exec(test, names)
    if solution.has_hidden_changes:
        solution.shows_changes = True
        exec(test, names)


def _explain(error: BaseException, sources: dict[str, str], solution: Solution) -> list[str]:
    """What went wrong, and the same without anything that the tests hold."""
    line, trace = "", error.__traceback__
    while trace:
        lines = sources.get(trace.tb_frame.f_code.co_filename, "").splitlines()
        line = lines[trace.tb_lineno - 1].strip()[:160] if 0 < trace.tb_lineno <= len(lines) else line
        trace = trace.tb_next
    if "in_solution" in vars(error):
        builtin, name, message = vars(error)["in_solution"]
        what = (
            "over the memory limit (MemoryError)"
            if builtin == "MemoryError"
            else f"raised {name}: {message}".rstrip(": ")
        )
        return [f"{what}, in `{line}`" if line else what, f"raised {builtin}"]
    got = "".join(f", got {_shown(result)}" for result in solution.last_result)
    if isinstance(error, AssertionError):
        return [f"`{line}` failed{got}", "a wrong result"]
    return [f"`{line}` raised {type(error).__name__}: {str(error)[:120]}{got}", "a wrong result"]


def _shown(value: Any) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:
        return "a number too long to print"
