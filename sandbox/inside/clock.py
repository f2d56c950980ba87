"""Keeps a program to its time. It counts the CPU time of all its processes, and the time in which they only wait.

Time spent queueing for a core is neither, so a right program does not fail because the machine is busy.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import time
from typing import Any

from . import wire

POLL = b"p"
TICK_SECONDS, HEARTBEAT_SECONDS = 0.05, 5
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class Descendants:
    """The processes under this one. Where there is no /proc it sees none, and the kernel's limits hold alone."""

    def __init__(self, but: int = 0) -> None:
        self._own_ticks: dict[int, int] = {}
        self._excluded_pid = but
        self.processes: list[int] = []  # at the last look

    def look(self) -> tuple[float, bool]:
        """Their CPU seconds so far, and whether any of them wants a core."""
        stats = {
            int(name): fields for name in _listed("/proc") if name.isdigit() and (fields := read_stat(f"/proc/{name}"))
        }
        family = [os.getpid()]
        for parent in family:
            family += [pid for pid, fields in stats.items() if int(fields[1]) == parent and pid != self._excluded_pid]
        self.processes = family[1:]
        with_children = 0
        is_busy = False
        for pid in self.processes:
            self._own_ticks[pid] = sum(map(int, stats[pid][11:13]))  # utime and stime
            with_children += sum(map(int, stats[pid][11:15]))  # those, and cutime and cstime
            threads = (read_stat(f"/proc/{pid}/task/{name}") for name in _listed(f"/proc/{pid}/task"))
            is_busy = is_busy or any(fields[:1] == [b"R"] for fields in threads)
        return max(with_children, sum(self._own_ticks.values())) / _TICKS_A_SECOND, is_busy


def _listed(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []


def read_stat(folder: str) -> list[bytes]:
    """The fields of a process or thread in /proc, from its state on. There are none if it has ended."""
    with contextlib.suppress(OSError), open(f"{folder}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()
    return []


class Clock:
    """In the test keeper, for one run of a program. `over` names the limit that was passed, if one was."""

    def __init__(self, limits: dict[str, Any], link: socket.socket, host: list[int], solution_keeper: int) -> None:
        self._limits, self._link, self._host = limits, link, host
        self._judge = Descendants(but=solution_keeper)
        self.cpu = self.idle = self._cpu_before = self._idle_before = 0.0
        self._last_tick = self._last_heartbeat = time.monotonic()
        self.over: str | None = None
        self.ending: dict[str, Any] | None = None  # the solution keeper's word that the program has ended

    def wait(self, descriptor: int) -> bool:
        """Until there is something to read, or the time is up. The host says nothing during a job, unless by dying."""
        while not self.over and not (self.ending and descriptor == self._link.fileno()):
            readable = select.select([descriptor, self._host[0]], [], [], TICK_SECONDS)[0]
            if self._host[0] in readable:
                raise EOFError
            is_ending = readable and descriptor == self._link.fileno()
            if time.monotonic() - self._last_tick >= TICK_SECONDS and not is_ending:
                self._tick()
            if readable and not self.over:
                return True
        return False

    def next_test(self) -> None:
        if self._limits["total_seconds"]:
            self._cpu_before, self._idle_before = self.cpu, self.idle

    def _tick(self) -> None:
        cpu, is_busy = self._judge.look()
        if not self.ending:
            self._link.send(POLL)
            message = wire.receive(self._link.fileno())
            self.ending = message if "status" in message else None
            cpu += message["cpu"]
            is_busy = is_busy or message.get("is_busy", False)
            self.over = "memory" if message.get("is_over_memory") else None
        else:
            cpu += self.ending["cpu"]
        now = time.monotonic()
        if not is_busy:
            elapsed = min(now - self._last_tick, 4 * TICK_SECONDS)
            computing = max(0.0, cpu - self.cpu)
            self.idle += max(0.0, elapsed - computing)
        self.cpu = max(self.cpu, cpu)
        self._last_tick = now
        cpu = self.cpu - self._cpu_before
        idle = self.idle - self._idle_before
        limits = self._limits
        if cpu > limits["cpu_seconds"]:
            self.over = "cpu"
        elif cpu + idle > limits["wall_seconds"]:
            self.over = "wall"
        elif limits["total_seconds"] and self.cpu + self.idle > limits["total_seconds"]:
            self.over = "total"
        if now - self._last_heartbeat > HEARTBEAT_SECONDS:
            self._last_heartbeat = now
            wire.send(self._host[1], {"is_working": True})
