"""Runs a verifier in worker processes, where a call that outlasts its timeout can be killed."""

import contextlib
import queue
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection

from grpo_env.errors import RunError
from grpo_env.rewards.call import Result, Submission
from grpo_env.rewards.executors.budget import Turns, cpu_budget, default_workers
from grpo_env.rewards.executors.worker import Packed, Worker


class WorkerPool:
    """The workers that an environment's verifiers share. Each runs one call at a time, of any of them.

    With the `ray` executor, the verifiers that can leave this machine use the pools of a cluster's nodes instead.
    """

    def __init__(self, size: int | None = None, executor: str = "local") -> None:
        self.size, self.executor = size or default_workers(), executor
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        self._workers: weakref.WeakSet[Worker] = weakref.WeakSet()

    def __reduce__(self) -> tuple[object, ...]:
        return WorkerPool, (self.size, self.executor)

    @contextlib.contextmanager
    def lease(self, verifier: Packed) -> Iterator[tuple[Worker, Connection]]:
        with cpu_budget(self.size):
            worker = self._take()
            worker.load(verifier)
            yield worker, worker.channels[0]
            self._idle.put(worker)

    def close(self) -> None:
        for worker in list(self._workers):
            worker.retire()

    def _take(self) -> Worker:
        with contextlib.suppress(queue.Empty):
            while not (worker := self._idle.get_nowait()).is_usable:
                worker.kill()
            return worker
        self._workers.add(worker := Worker())
        return worker


class WaitingWorker:
    """One worker that makes many calls at once, for a verifier that mostly waits. It takes nothing from the budget."""

    def __init__(self, width: int) -> None:
        self._width, self._lock = width, threading.Lock()
        self._worker: Worker | None = None
        self._free: list[Connection] = []

    @contextlib.contextmanager
    def lease(self, verifier: Packed) -> Iterator[tuple[Worker, Connection]]:
        with self._lock:
            if not (self._worker and self._worker.is_usable):
                self._worker = Worker(self._width)
                self._free = list(reversed(self._worker.channels))
                self._worker.load(verifier)
            worker, free = self._worker, self._free
            channel = free.pop()
        yield worker, channel
        free.append(channel)

    def close(self) -> None:
        if self._worker:
            self._worker.retire()


class Processes:
    """`pack` is called when the first call is made. `seconds_a_row` is how long a worker may take to answer."""

    def __init__(
        self,
        pack: Callable[[], Packed],
        workers: WorkerPool | WaitingWorker,
        width: int,
        seconds_a_row: float,
        rows_at_once: int,
    ) -> None:
        self._pack, self._workers, self._seconds_a_row = pack, workers, seconds_a_row
        self.width, self._turns = width, Turns(width)
        self.rows_at_once: int | None = rows_at_once
        self._packed: Packed | None = None
        self._lock, self._closings = threading.Lock(), 0

    def run(self, calls: Sequence[Sequence[Submission]], alone: bool = False) -> Iterator[Result]:
        closings, done = self._closings, 0
        with self._lock:
            packed = self._packed = self._packed or self._pack()
        with self._turns.take(alone):
            while done < len(calls):
                if closings != self._closings:
                    raise RunError(f"verifier {packed.name!r} was closed while it scored.")
                with self._workers.lease(packed) as (worker, channel):
                    for result in worker.run(channel, packed, calls[done:], self._seconds_a_row):
                        done += 1
                        yield result

    def close(self) -> None:
        self._closings += 1
        self._packed = None
        self._workers.close()
