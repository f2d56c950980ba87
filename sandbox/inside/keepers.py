"""The two keepers of a worker, and the protocol between them and the host.

The host sends a job and gets one reply. The test keeper asks the solution keeper for a process by sending it file
descriptors, later tells it to stop, and gets back how the process ended.
"""

from __future__ import annotations

import array
import contextlib
import gc
import importlib
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
from typing import Any

from . import judge, solution, wire
from .cell import Cell

# Imported once here, rather than by every program.
PRELOADED = (*judge.COMMON_MODULES, "re", "string")
_STOP, _START = b"x", b"s"


class _InSolution(BaseException):
    """Unwinds the keeper's frames in a new solution process, so that its program ends as a script would."""


def main(plan: dict[str, Any]) -> None:
    """`plan` names the folder and user of each keeper that this process is to run, and for one alone its link."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for name in PRELOADED:
        importlib.import_module(name)
    role = plan.get("role")
    if role:
        link = socket.socket(fileno=plan["link"])
    else:
        ends = socket.socketpair()
        role = "test" if os.fork() else "solution"
        link = ends[role == "test"]
        ends[role != "test"].close()
    host = [os.dup(0), os.dup(1)] if role == "test" else []
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    folder = plan[role]["folder"] or tempfile.mkdtemp(prefix="grpo-env-")
    os.environ.update(HOME=folder, TMPDIR=folder)
    cell = Cell(folder, plan[role]["user"], plan["isolated"])
    gc.freeze()
    try:
        _keep_tests(cell, link, host, plan["limits"]) if host else _keep_solutions(cell, link, plan)
    except _InSolution:
        pass
    except (EOFError, ConnectionError):
        if not plan["isolated"]:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
    solution.main()


def _keep_solutions(cell: Cell, link: socket.socket, plan: dict[str, Any]) -> None:
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    while True:
        order, attached, _, _ = link.recvmsg(1, socket.CMSG_SPACE(16))
        if not order:
            raise EOFError
        if order == _STOP:
            continue
        descriptors = list(array.array("i", attached[0][2]))
        child = os.fork()
        if not child:
            link.detach()
            cell.enter(descriptors, plan["limits"])
            raise _InSolution
        for descriptor in descriptors:
            os.close(descriptor)
        ended = 0
        while not ended and link.fileno() not in select.select([link.fileno(), woken], [], [])[0]:
            os.read(woken, 4096)
            ended, status, usage = os.wait4(child, os.WNOHANG)
        cell.kill_all(child)
        if not ended:
            _, status, usage = os.wait4(child, 0)
        _reap(wait=plan["isolated"])
        wire.send(link.fileno(), {"status": status, "cpu": usage.ru_utime + usage.ru_stime, "clean": cell.reset()})


def _keep_tests(cell: Cell, link: socket.socket, host: list[int], limits: dict[str, Any]) -> None:
    wire.send(host[1], {"python": sys.version.split()[0]})
    while True:
        job = wire.receive(host[0])
        streams = [_scratch_file() for _ in range(3)]
        os.pwrite(streams[0], job.get("stdin", "").encode(errors="replace"), 0)
        ours, theirs = (end.detach() for end in socket.socketpair())
        link.sendmsg([_START], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [*streams, theirs]))])
        os.close(theirs)
        deadline = time.monotonic() + limits["wall_seconds"]
        if "script" in job:
            with contextlib.suppress(ConnectionError):
                wire.send(ours, {"script": job["script"]})
            reply: dict[str, Any] = {"in_time": _ready(link.fileno(), host[0], deadline), "judge_clean": True}
        else:
            reply = _run_judge(job, ours, cell, host[0], deadline, limits)
        link.send(_STOP)
        reply.update(wire.receive(link.fileno()))
        sizes = [os.fstat(stream).st_size for stream in streams]
        reply["output_bytes"] = sizes[1] + sizes[2]
        if "script" in job:
            reply["stdout"] = os.pread(streams[1], min(sizes[1], limits["output_mb"] << 20), 0).decode(errors="replace")
            reply["stderr"] = os.pread(streams[2], 4096, max(0, sizes[2] - 4096)).decode(errors="replace")
        for descriptor in (*streams, ours):
            os.close(descriptor)
        wire.send(host[1], reply)


def _run_judge(
    job: dict[str, Any], channel: int, cell: Cell, host: int, deadline: float, limits: dict[str, Any]
) -> dict[str, Any]:
    results, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            cell.enter([0, 1, 1, channel, writing], limits)
            judge.main(job)
        finally:
            os._exit(1)
    os.close(writing)
    lines = []
    try:
        while (in_time := _ready(results, host, deadline)) and (chunk := os.read(results, 1 << 16)):
            lines.append(chunk)
    finally:
        cell.kill_all(child)
    os.close(results)
    _, _, usage = os.wait4(child, 0)
    _reap(wait=False)
    report = b"".join(lines).decode("ascii", "replace")
    return {
        "in_time": in_time,
        "report": report,
        "judge_cpu": usage.ru_utime + usage.ru_stime,
        "judge_clean": cell.reset(),
    }


def _ready(descriptor: int, host: int, deadline: float) -> bool:
    """Wait until there is something to read. The host says nothing during a job, unless by dying."""
    readable = select.select([descriptor, host], [], [], max(0.0, deadline - time.monotonic()))[0]
    if host in readable:
        raise EOFError
    return bool(readable)


def _reap(wait: bool) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, 0 if wait else os.WNOHANG)[0]:
            pass


def _scratch_file() -> int:
    """A real file with no name: it can be measured and sought, and the limit on file size bounds it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("stream")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
