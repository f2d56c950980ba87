"""The solution's process. It runs a script, or loads a module and answers the judge's calls. Nothing trusts it."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from . import wire

CHANNEL = 3

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": lambda target, args, options: target(*args, **options),
    "getattr": getattr,
    "setattr": setattr,
    "getitem": lambda target, key: target[key],
    "bool": bool,
    "len": len,
    "str": str,
    "next": lambda target: list(itertools.islice(target, 1)),
    "iter": iter,
}


def main() -> None:
    request = wire.receive(CHANNEL)
    sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    sys.argv = ["solution.py"]
    if "script" in request:
        os.close(CHANNEL)
        exec(compile(request["script"], "solution.py", "exec", dont_inherit=True), vars(_module("__main__")))
        return  # the interpreter ends as it would for a file: threads are joined and buffers flushed
    with contextlib.suppress(EOFError, OSError):
        _serve(request["sources"])
    os._exit(0)


def _module(name: str) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    return module


def _serve(sources: list[str]) -> None:
    objects: list[Any] = [_module("solution")]
    places = {id(objects[0]): 0}
    process = os.getpid()

    def keep(value: Any) -> int:
        if id(value) not in places:
            places[id(value)] = len(objects)
            objects.append(value)
        return places[id(value)]

    def load() -> Any:
        for source in sources:
            exec(compile(source, "solution.py", "exec", dont_inherit=True), vars(objects[0]))
        return {"value": None}

    def perform(operation: str, encoded: Any) -> Any:
        operands = wire.decode(encoded, objects.__getitem__)
        result = _OPERATIONS[operation](*operands)
        reply = {"value": wire.encode(result, keep)}
        if operation == "call" and (arguments := wire.encode(operands[1], keep)) != encoded[1][1]:
            reply["arguments"] = arguments  # it changed them
        return reply

    def answer(work: Callable[..., Any], *request: Any) -> None:
        try:
            reply = work(*request)
        except BaseException as error:
            builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            reply = {"raised": [builtin.__name__, type(error).__name__, str(error)[:200]]}
        if os.getpid() != process:
            os._exit(0)
        wire.send(CHANNEL, reply)

    answer(load)
    while True:
        answer(perform, *wire.receive(CHANNEL))
