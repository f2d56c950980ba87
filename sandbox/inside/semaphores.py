"""Lets `multiprocessing` work without /dev/shm, where one program could leave something for the next."""

from __future__ import annotations

import array
import fcntl
import importlib
import os
import select
import termios
import time
from _thread import get_ident
from typing import Any

_RECURSIVE = 0


class PipeSemaphore:
    """Stands in for `_multiprocessing.SemLock`. Each byte in its pipe is one permit."""

    SEM_VALUE_MAX = 4096

    def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
        self.kind, self.maxvalue, self.name = kind, maxvalue, None
        self.handle, self._writing = os.pipe()
        os.set_blocking(self.handle, False)
        os.write(self._writing, bytes(min(value, self.SEM_VALUE_MAX)))
        self._held = self._owner = 0

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        deadline = None if timeout is None else time.monotonic() + timeout
        while not (self.kind == _RECURSIVE and self._is_mine()):
            try:
                os.read(self.handle, 1)
                break
            except BlockingIOError:
                left = None if deadline is None else deadline - time.monotonic()
                if not block or (left is not None and left <= 0):
                    return False
                select.select([self.handle], [], [], left)
        self._held, self._owner = self._held + 1, get_ident()
        return True

    def release(self) -> None:
        self._held -= 1
        if self.kind != _RECURSIVE or not self._held:
            os.write(self._writing, bytes(1))

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, *exception: object) -> None:
        self.release()

    def _after_fork(self) -> None:
        self._held = 0

    def _count(self) -> int:
        return self._held

    def _is_mine(self) -> bool:
        return self._held > 0 and self._owner == get_ident()

    def _get_value(self) -> int:
        fcntl.ioctl(self.handle, termios.FIONREAD, waiting := array.array("i", [0]))
        return waiting[0]

    def _is_zero(self) -> bool:
        return not self._get_value()


def install() -> None:
    """Pools are also told of two cores, so that they fit the limit on processes."""
    modules: Any = [importlib.import_module(name) for name in ("_multiprocessing", "multiprocessing.heap")]
    modules[0].SemLock, modules[1].Arena._dir_candidates = PipeSemaphore, []
    importlib.import_module("multiprocessing").set_start_method("fork", force=True)
    vars(os).update(cpu_count=lambda: 2, process_cpu_count=lambda: 2)
