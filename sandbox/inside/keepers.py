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

from . import judge, memory, solution, wire
from .cell import Cell
from .clock import POLL, Clock, Descendants
from .names import COMMON_MODULES

# Imported once here, rather than by every program.
PRELOADED = (*COMMON_MODULES, "re", "string")
BATCH_SECONDS, BATCH_BYTES = 0.2, 1 << 24
_STOP, _START = b"x", b"s"


def main(plan: dict[str, Any]) -> None:
    """`plan` names the folder and user of each keeper that this process is to run, and for one alone its link."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for name in PRELOADED:
        importlib.import_module(name)
    if plan["has_numpy"]:
        _load_numpy()
    role, forked = plan.get("role"), 0
    if role:
        link = socket.socket(fileno=plan["link"])
    else:
        solution_end, test_end = socket.socketpair()
        forked = os.fork()
        if forked:
            role = "test"
            link = test_end
            solution_end.close()
        else:
            role = "solution"
            link = solution_end
            test_end.close()
    host = [os.dup(0), os.dup(1)] if role == "test" else []
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    folder = plan[role]["folder"] or tempfile.mkdtemp(prefix="grpo-env-")
    os.environ.update(HOME=folder, TMPDIR=folder)
    cell = Cell(folder, plan[role]["user"], plan["isolated"])
    gc.freeze()
    try:
        if host:
            _TestKeeper(cell, link, host, forked).serve()
        _keep_solutions(cell, link, plan)
    except (EOFError, ConnectionError):
        if not plan["isolated"]:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
    solution.main()


def _load_numpy() -> None:
    with contextlib.suppress(ImportError):  # a program that imports it will be told so
        numpy_random = importlib.import_module("numpy.random")
        os.register_at_fork(after_in_child=numpy_random.seed)  # or every program would draw the same numbers


def _keep_solutions(cell: Cell, link: socket.socket, plan: dict[str, Any]) -> None:
    """Returns only in a new solution process."""
    solution.prepare()
    if plan["isolated"]:
        memory.make_countable()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    while True:
        order, attached, _, _ = link.recvmsg(1, socket.CMSG_SPACE(16))
        if not order:
            raise EOFError
        if order != _START:  # meant for a program that has ended since
            continue
        descriptors = list(array.array("i", attached[0][2]))
        limits = wire.receive_order(link.fileno())
        child = os.fork()
        if not child:
            link.detach()
            cell.enter(descriptors, limits)
            return
        for descriptor in descriptors:
            os.close(descriptor)
        ended, family = 0, Descendants()
        while not ended:
            if link.fileno() not in select.select([link.fileno(), woken], [], [])[0]:
                os.read(woken, 4096)
                ended, status, usage = os.wait4(child, os.WNOHANG)
            elif link.recv(1) == POLL:
                state = dict(zip(("cpu", "is_busy"), family.look()))
                state["is_over_memory"] = plan["isolated"] and memory.is_over(
                    limits["memory_mb"], family.processes, cell.folder, plan["solution"]["user"]
                )
                wire.send(link.fileno(), state)
            else:
                break
        cell.kill_all(child)
        if not ended:
            _, status, usage = os.wait4(child, 0)
        cpu = usage.ru_utime + usage.ru_stime + _reap(wait=plan["isolated"])
        wire.send(link.fileno(), {"status": status, "cpu": cpu, "resident_kb": usage.ru_maxrss, "clean": cell.reset()})


class _TestKeeper:
    def __init__(self, cell: Cell, link: socket.socket, host: list[int], solution_keeper: int) -> None:
        self._cell, self._link, self._host, self._solution_keeper = cell, link, host, solution_keeper

    def serve(self) -> None:
        wire.send(self._host[1], {"python": sys.version.split()[0]})
        while True:
            job = wire.receive(self._host[0])
            wire.send(self._host[1], {"runs": self._run_scripts(job) if "script" in job else [self._run(job)]})

    def _run_scripts(self, job: dict[str, Any]) -> list[dict[str, Any]]:
        """One run for each input, for a short while: the host may have seen enough by then."""
        runs = []
        deadline = time.monotonic() + BATCH_SECONDS
        size = 0
        job["compiled"] = b""
        for stdin in job.pop("stdins"):
            run = self._run(job, stdin)
            runs.append(run)
            size += run["output_bytes"]
            if not run["clean"] or size > BATCH_BYTES or time.monotonic() > deadline:
                break
        return runs

    def _run(self, job: dict[str, Any], stdin: str = "") -> dict[str, Any]:
        limits = job["limits"]
        open_output = _scratch_file if job["keeps_output"] else _open_devnull
        streams = [_scratch_file(), open_output(), open_output()]  # stdin, stdout, stderr
        os.pwrite(streams[0], stdin.encode(errors="replace"), 0)
        ours, theirs = (end.detach() for end in socket.socketpair())
        descriptors = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [*streams, theirs]))
        self._link.sendmsg([_START + wire.frame_order(limits)], [descriptors])
        os.close(theirs)
        clock = Clock(limits, self._link, self._host, self._solution_keeper)
        reply: dict[str, Any] = {}
        may_see_the_job = "script" in job or job["is_shared"]
        with contextlib.suppress(ConnectionError):
            wire.write(ours, wire.frame_order(job if may_see_the_job else {"is_shared": False}))
        if "script" in job:
            compiled = job["compiled"] or _read_all(ours, clock)
            clock.wait(self._link.fileno())
        elif job["is_shared"]:
            reply = {"report": _read_all(ours, clock).decode("ascii", "replace")}
        else:
            reply = self._run_judge(job, ours, clock)
        self._link.send(_STOP)
        reply.update(clock.ending or wire.receive(self._link.fileno()))
        sizes = [os.fstat(stream).st_size for stream in streams]
        reply.update(
            output_bytes=sizes[1] + sizes[2], over=clock.over, idle=clock.idle, cpu=max(reply["cpu"], clock.cpu)
        )
        if "script" in job:
            if not reply["status"] and not clock.over:  # a process that was stopped may have sent only a part
                job["compiled"] = compiled
            reply["stdout"] = os.pread(streams[1], min(sizes[1], limits["output_mb"] << 20), 0).decode(errors="replace")
            reply["stderr"] = os.pread(streams[2], 4096, max(0, sizes[2] - 4096)).decode(errors="replace")
        for descriptor in (*streams, ours):
            os.close(descriptor)
        return reply

    def _run_judge(self, job: dict[str, Any], channel: int, clock: Clock) -> dict[str, Any]:
        results, writing = os.pipe()
        child = os.fork()
        if not child:
            try:
                self._cell.enter([0, 1, 1, channel, writing], job["limits"])
                judge.main(job)
            finally:
                os._exit(1)
        os.close(writing)
        try:
            report = _read_all(results, clock).decode("ascii", "replace")
        finally:
            self._cell.kill_all(child)
        os.close(results)
        os.waitpid(child, 0)
        _reap(wait=False)
        return {"report": report, "judge_clean": self._cell.reset()}


def _read_all(descriptor: int, clock: Clock) -> bytes:
    """Until the writer closes it, or its time is up. Each write ends a test, so the next one's time starts."""
    data = bytearray()
    with contextlib.suppress(ConnectionError):
        while len(data) < BATCH_BYTES and clock.wait(descriptor) and (chunk := os.read(descriptor, 1 << 16)):
            data += chunk
            clock.next_test()
    return bytes(data)


def _open_devnull() -> int:
    return os.open(os.devnull, os.O_WRONLY)


def _reap(wait: bool) -> float:
    """Returns the CPU seconds of the processes that a program left behind."""
    seconds = 0.0
    with contextlib.suppress(ChildProcessError):
        while (ended := os.wait4(-1, 0 if wait else os.WNOHANG))[0]:
            seconds += ended[2].ru_utime + ended[2].ru_stime
    return seconds


def _scratch_file() -> int:
    """A real file with no name: it can be measured and sought, and the limit on file size bounds it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("stream")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
