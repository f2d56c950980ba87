"""Runs a program as `python solution.py` would, in a process that was forked and not started."""

from __future__ import annotations

import atexit
import base64
import contextlib
import gc
import marshal
import os
import sys
import types
from typing import Any

from . import semaphores, wire

LARGEST_COMPILED = 1 << 22


def prepare(name: str, sources: list[str]) -> types.ModuleType:
    """An empty module for the program. Its file is written only if it could be missed, since cleaning up takes time."""
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = f"{os.getcwd()}/solution.py"
    if any("__file__" in source or "getsource" in source for source in sources):
        with open("solution.py", "w", encoding="utf-8", errors="replace") as file:
            file.write(max(sources, key=len))
    if any("multiprocessing" in source or "ProcessPool" in source for source in sources):
        semaphores.install()
    return module


def run(request: dict[str, Any], channel: int) -> None:
    module, status = prepare("__main__", [request["script"]]), 0
    _write_files(request)
    sys.argv += request["arguments"]
    sys.path.insert(0, os.getcwd())
    try:
        for code in _compiled(request, channel):
            exec(code, vars(module))
    except SystemExit as leaving:
        if isinstance(leaving.code, int):
            status = leaving.code
        elif leaving.code is not None:
            status = 1
            print(leaving.code, file=sys.stderr)
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
        status = 1
    _finish(module)
    os._exit(status)


def _compiled(request: dict[str, Any], channel: int) -> list[types.CodeType]:
    """The preamble and the script. The first process compiles them, and hands them back for the later inputs.

    No keeper compiles a program, which could crash it. The channel is closed before any of the program runs.
    """
    try:
        if request["compiled"]:
            return list(marshal.loads(request["compiled"]))
        sources = request["preamble"], request["script"]
        codes = [compile(source, "solution.py", "exec", dont_inherit=True) for source in sources]
        with contextlib.suppress(ValueError):  # one that is too deeply nested or too large is compiled each time
            if len(compiled := marshal.dumps(codes)) <= LARGEST_COMPILED and not any(map(_holds_a_set, codes)):
                wire.write(channel, compiled)
        return codes
    finally:
        os.close(channel)


def _holds_a_set(code: types.CodeType) -> bool:
    """`marshal` would rebuild a set of constants in another order, which a program can see."""
    return any(
        isinstance(each, frozenset) or (isinstance(each, types.CodeType) and _holds_a_set(each))
        for each in code.co_consts
    )


def _write_files(request: dict[str, Any]) -> None:
    for name, contents in request["files"].items():
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "wb") as file:
            file.write(base64.b64decode(contents))
    if request["streams_as_files"]:
        with open("input.txt", "wb") as file:
            file.write(os.pread(0, os.fstat(0).st_size, 0))
        os.symlink("/dev/stdout", "output.txt")


def _finish(module: types.ModuleType) -> None:
    """What a program can see of the interpreter's shutdown. The rest of it would take longer than most tests."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    namespace = vars(module)
    _flush_streams()
    namespace.clear()  # closes the files that the program left open
    _flush_streams()
    gc.collect(2 if gc.get_objects(2) else 1)  # a full collection also copies many pages, to empty the free lists
    _flush_streams()


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(AttributeError, ValueError):
            stream.flush()  # type: ignore[union-attr]
