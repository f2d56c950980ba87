"""Runs a verifier in our own process, where nothing can kill it."""

import os
import threading
from collections.abc import Iterator, Sequence

from grpo_env.concurrency import JobThread, on_caller
from grpo_env.rewards.call import Call, Failure, Result, Submission
from grpo_env.rewards.executors.budget import Turns
from grpo_env.terminal import stdout_to_stderr


class ConcurrentHost:
    """For a verifier that is async, or that has said how many threads may call it at once."""

    def __init__(self, call: Call, width: int) -> None:
        self._call, self._turns, self.width = call, Turns(width), width
        self.rows_at_once = None if call.is_batch or width == 1 else 1

    def run(self, calls: Sequence[Sequence[Submission]], alone: bool = False) -> Iterator[Result]:
        with self._turns.take(alone), stdout_to_stderr():
            results = [self._call(submissions) for submissions in calls]
        yield from results

    def close(self) -> None:
        pass


class SerialHost:
    """For any other verifier, which may depend on its thread, as `signal.alarm` and `sqlite3` do.

    Only one part of a rubric can have the caller's thread if the parts are to run side by side. Another gets a thread
    of its own, and moves to the caller's if it fails there on a call that then works on the caller's.
    """

    width = 1
    rows_at_once: int | None = None

    def __init__(self, call: Call, has_caller: bool) -> None:
        self._call, self._has_caller = call, has_caller
        self._has_tried_caller = False
        self._lock = threading.RLock()
        self._threads: dict[int, JobThread] = {}

    def run(self, calls: Sequence[Sequence[Submission]], alone: bool = False) -> Iterator[Result]:
        def call_all() -> list[Result]:
            with self._lock, stdout_to_stderr():
                return [self._call(submissions) for submissions in calls]

        if self._has_caller:
            yield from on_caller(call_all).result()
            return
        thread = self._threads.get(os.getpid()) or self._threads.setdefault(os.getpid(), JobThread())
        results = thread.submit(call_all).result()
        if _failures(results) and not self._has_tried_caller:
            again = on_caller(call_all).result()
            self._has_caller = _failures(again) < _failures(results)
            self._has_tried_caller = True
            results = again if self._has_caller else results
        yield from results

    def close(self) -> None:
        pass


def _failures(results: Sequence[Result]) -> int:
    return sum(isinstance(result, Failure) for result in results)
