"""Adds up the memory that a program holds, in all of its processes and in its folder."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import struct
from collections.abc import Iterator

from . import seccomp
from .clock import read_stat

_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_FILTER = 4, 22, 38, 2


def make_countable() -> None:
    """Refuse the system calls that hide memory. The solution keeper calls it once, and its forks inherit that."""
    if not seccomp.is_available():
        return
    with contextlib.suppress(ImportError):  # a Python may be built without ctypes
        ctypes = importlib.import_module("ctypes")
        prctl, rules, keeper = ctypes.CDLL(None).prctl, seccomp.against_hidden_memory(), os.getpid()
        buffer = ctypes.create_string_buffer(rules)
        prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        prctl(_PR_SET_SECCOMP, _SECCOMP_FILTER, struct.pack("HP", len(rules) // 8, ctypes.addressof(buffer)), 0, 0)
        # A program that forks shares pages with its children. To count those once, the keeper must see into it.
        os.register_at_fork(before=lambda: os.getpid() == keeper or prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0))


def is_over(limit_mb: int, processes: list[int], folder: str, user: int | None) -> bool:
    space = os.statvfs(folder)
    room_kb = (limit_mb << 10) - ((space.f_blocks - space.f_bfree) * space.f_frsize >> 10)
    return hold_more_than(room_kb, [f"/proc/{pid}" for pid in processes], user)


def hold_more_than(room_kb: int, processes: list[str], user: int | None = None) -> bool:
    """Whether they do together, with a page that they share counted once. Each is given by its folder in /proc."""
    if sum(map(_resident_kb, processes)) <= room_kb:
        return False
    with _as_user(user):
        shares = {process: _kilobytes(f"{process}/smaps_rollup", "Pss_Anon|Pss_Shmem") for process in processes}
    total_kb = 0
    for process, share in shares.items():
        if not _is_starting(process):
            # Read again: if it has ended or run another program since, its share may be in the others' too.
            resident = _resident_kb(process)
            total_kb += resident if share is None else min(share, resident)
    return total_kb > room_kb


def _is_starting(process: str) -> bool:
    """`subprocess` and `system` lend a child the parent's memory until its program loads, and both show all of it.

    Such a child is running or waits for the disk, and has not yet used one tick of CPU time.
    """
    fields = read_stat(process)
    return bool(fields) and fields[0] in (b"R", b"D") and fields[11:13] == [b"0", b"0"]


def _resident_kb(process: str) -> int:
    return _kilobytes(f"{process}/status", "RssAnon|RssShmem") or 0


def _kilobytes(path: str, fields: str) -> int | None:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        found = re.findall(rf"(?m)^(?:{fields}):\s*(\d+)", file.read())
        return sum(map(int, found)) if found else None
    return None


@contextlib.contextmanager
def _as_user(user: int | None) -> Iterator[None]:
    """In a container, even root may look into a process only as that process's user."""
    if user is None:
        yield
        return
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
