"""Limits on how much runs at once: for one verifier, and for the whole process."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

MOST_WORKERS_BY_DEFAULT = 16


def default_workers() -> int:
    """One for each core that this process may use, shared out among torchrun's processes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), MOST_WORKERS_BY_DEFAULT))


def cpu_budget(workers: int) -> threading.Semaphore:
    """Hold this while a worker or a sandbox computes. All verifiers with that many workers share one."""
    return _budget(workers, os.getpid())


@functools.cache
def _budget(workers: int, process: int) -> threading.Semaphore:
    return threading.Semaphore(workers)


class Turns:
    """Lets `width` calls run at once, or one call alone."""

    def __init__(self, width: int) -> None:
        self._width, self._free, self._door = width, threading.Semaphore(width), threading.Lock()

    @contextlib.contextmanager
    def take(self, alone: bool) -> Iterator[None]:
        wanted = self._width if alone else 1
        with self._door:
            for _ in range(wanted):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(wanted)
