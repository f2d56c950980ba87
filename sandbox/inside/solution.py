"""The solution's process. It runs a script, or loads a module and answers the judge's calls. Nothing trusts it."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from . import script, shared_process, wire
from .mirror import SolutionSide, Stream
from .values import Packer, Unpacker, fields_of

CHANNEL = 3


def _contents(value: Any) -> tuple[type | None, Any]:
    """What the judge compares: a container's items, or the class and fields of an object that defines equality."""
    for base in (dict, list, tuple, set):
        if isinstance(value, base):
            return None, base(value)
    return type(value), None if type(value).__eq__ is object.__eq__ else fields_of(value)  # type: ignore[comparison-overlap]


@functools.lru_cache(maxsize=None)
def _event_loop() -> Any:
    return __import__("asyncio").new_event_loop()


_surroundings = functools.lru_cache(maxsize=None)(SolutionSide)
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (getattr, setattr, bool, len, str, repr, iter, isinstance)},
    **{each.__name__: each for each in (operator.getitem, operator.setitem, operator.delitem)},
    "call": lambda target, args, options: target(*args, **options),
    "next": lambda target: list(itertools.islice(target, 1)),
    "enter": lambda target: target.__enter__(),
    "exit": lambda target: target.__exit__(None, None, None),
    "operate": lambda name, *operands: getattr(operator, f"__{name}__")(*operands),
    "contents": _contents,
    "await": lambda coroutine: _event_loop().run_until_complete(coroutine),
    "mirror": lambda news: _surroundings().mirror(news),
    "written": lambda: _surroundings().folder.changes(),
}


def prepare() -> None:
    """Done once, in the keeper: most of a test's cost is to copy the pages that its new process writes to."""
    sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115
    sys.argv = ["solution.py"]


def main() -> None:
    request = wire.receive_order(CHANNEL)
    if "script" in request:
        script.run(request, CHANNEL)
    if not request["is_shared"]:
        request = wire.receive(CHANNEL)  # from the judge, which sends the solution's own source and no test
    module = script.prepare("solution", request["sources"])
    if request.get("mirrors_files"):
        _surroundings().folder.changes()  # its own source is nothing that it wrote
    if "tests" in request:
        shared_process.main(request, module)
    with contextlib.suppress(EOFError, OSError):
        _Server(module).serve(request["sources"])
    os._exit(0)


class _Server:
    def __init__(self, module: types.ModuleType) -> None:
        self._module, self._process = module, os.getpid()
        self._objects: list[Any] = [module]
        self._tags: dict[int, Any] = {id(module): ["handle", 0]}
        self._borrowed: list[Any] = []
        self._classes: list[str] = []

    def serve(self, sources: list[str]) -> None:
        self._reply(lambda: self._load(sources), [], [])
        while True:
            self._answer(wire.receive(CHANNEL))

    def _load(self, sources: list[str]) -> None:
        for source in sources:
            exec(compile(source, "solution.py", "exec", dont_inherit=True), vars(self._module))

    def _answer(self, question: list[Any]) -> None:
        operation, root, nodes, self._classes = question
        unpacker = self._unpacker()
        operands = unpacker.unpack(root, nodes)
        self._reply(lambda: _OPERATIONS[operation](*operands), unpacker.objects, nodes)

    def _reply(self, work: Callable[[], Any], arguments: list[Any], received: list[Any]) -> None:
        """Arguments that have not changed are not sent back."""
        reply: dict[str, Any] = {}
        try:
            root, nodes = self._pack(work(), arguments)
        except BaseException as error:
            reply["raised"] = True
            root, nodes = self._pack(error, arguments)
        if os.getpid() != self._process:
            os._exit(0)
        changes = [None if new == old else new for new, old in zip(nodes, received)]
        wire.send(CHANNEL, {**reply, "value": root, "nodes": [*changes, *nodes[len(changes) :]]})

    def _pack(self, value: Any, known: list[Any] | None = None) -> tuple[Any, list[Any]]:
        return Packer(self._classes, self._keep, known).pack(value)

    def _unpacker(self) -> Unpacker:
        def class_of(name: str) -> Any:
            return kind if isinstance(kind := vars(self._module).get(name), type) else None

        return Unpacker(class_of, self._find)

    def _keep(self, value: Any) -> Any:
        if id(value) not in self._tags:
            self._tags[id(value)] = [
                "coroutine" if isinstance(value, types.CoroutineType) else "handle",
                len(self._objects),
            ]
            self._objects.append(value)
        return self._tags[id(value)]

    def _find(self, tag: str, body: Any) -> Any:
        """One of our own objects, or a stand-in for a function or an iterator of the test's."""
        if tag == "handle":
            return self._objects[body]
        place, name = body

        def function(*args: Any, **options: Any) -> Any:
            wire.send(CHANNEL, {"calls_back": [place, *self._pack((args, options))]})
            while isinstance((message := wire.receive(CHANNEL))[0], str):  # the test's function uses our objects
                self._answer(message)
            result = self._unpacker().unpack(*message[1:])
            if message[0]:
                raise result
            return result

        def iterator() -> Iterator[Any]:
            while step := function():
                yield step[0]

        function.__name__ = name
        borrowed: object
        if tag == "function":
            borrowed = function
        elif tag == "stream":
            borrowed = Stream(function)
        else:
            borrowed = iterator()
        self._borrowed.append(borrowed)
        self._tags[id(borrowed)] = ["lent", place]
        return borrowed
