"""A pool of fresh interpreters, each of which can be killed alone.

A worker is never forked from the trainer and never reruns the user's `__main__`: it gets the verifier by
cloudpickle. It answers unit by unit, so each unit's clock starts when the one before it ends, and time in the
queue or in start-up is never counted.
"""

import contextlib
import math
import os
import queue
import signal
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe
from typing import Any

import cloudpickle

from grpo_env.calls import Pair
from grpo_env.errors import InputError, describe
from grpo_env.hooks import Definition
from grpo_env.plugin_files import loaded_files
from grpo_env.verdict import Verdict

START_SECONDS = 300
MOST_PAIRS_A_MESSAGE = 64
_IN_HOST_ADVICE = "Create such things inside the function, or mark it @grpo_env.verifier(in_host=True)."


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 16)


class Worker:
    def __init__(self, setup: object) -> None:
        self.channel, theirs = Pipe()
        lifeline, held = os.pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "grpo_env.workers.child", str(theirs.fileno()), str(lifeline)],
            stdin=subprocess.DEVNULL,
            stdout=2,  # a verifier's prints must not land among the data on stdout
            pass_fds=(theirs.fileno(), lifeline),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONUNBUFFERED": "1"},
            start_new_session=True,
        )
        theirs.close()
        os.close(lifeline)
        self.kill = weakref.finalize(self, _kill, self.process, held)
        try:
            self.channel.send(setup)
            problem = self.channel.recv() if self.channel.poll(START_SECONDS) else "it did not start in time"
        except (EOFError, OSError):
            problem = "its process ended while it loaded"
        if problem:
            self.kill()
            raise InputError(f"cannot be loaded in a worker process: {problem}. {_IN_HOST_ADVICE}")


def _kill(process: "subprocess.Popen[bytes]", lifeline: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    os.close(lifeline)


class Pool:
    """Runs one verifier. Workers start when first needed; any thread may call `run`."""

    def __init__(self, definition: Definition, options: Mapping[str, Any], timeout: float, size: int) -> None:
        try:
            self._setup = (loaded_files(), cloudpickle.dumps((definition, options)), timeout)
        except Exception as error:
            raise InputError(f"cannot be sent to a worker process: {describe(error)}. {_IN_HOST_ADVICE}") from error
        self._timeout, self._size = timeout, size
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="verifier")
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._workers: weakref.WeakSet[Worker] = weakref.WeakSet()
        self._closed = False

    def run(self, pairs: Sequence[Pair], together: bool) -> list[Verdict]:
        """Score the pairs in order. With `together`, the verifier gets several at a time."""
        size = min(MOST_PAIRS_A_MESSAGE, math.ceil(len(pairs) / (self._size * (1 if together else 4)))) or 1
        shares = [pairs[start : start + size] for start in range(0, len(pairs), size)]
        jobs = [[share] if together else [[pair] for pair in share] for share in shares]
        return [verdict for verdicts in self._threads.map(self._finish, jobs) for verdict in verdicts]

    def close(self) -> None:
        self._closed = True
        for worker in list(self._workers):
            worker.kill()
        self._threads.shutdown(cancel_futures=True)

    def _finish(self, job: Sequence[Sequence[Pair]]) -> list[Verdict]:
        units = deque(job)
        verdicts: list[Verdict] = []
        while units and not self._closed:
            worker = self._take()
            failure = self._drive(worker, units, verdicts)
            if failure and len(unit := units.popleft()) > 1:
                units.extendleft([pair] for pair in reversed(unit))  # find the one to blame
            elif failure:
                verdicts.append(failure)
        return verdicts

    def _drive(self, worker: Worker, units: deque[Sequence[Pair]], verdicts: list[Verdict]) -> Verdict | None:
        """Move finished units from `units` to `verdicts`. If the next one fails, return the verdict for that."""
        try:
            worker.channel.send(units)
            while units:
                if not worker.channel.poll(self._timeout * len(units[0])):
                    worker.kill()
                    return Verdict.timeout(self._timeout)
                done, leaking = worker.channel.recv()
                verdicts += done
                units.popleft()
                if leaking:
                    worker.kill()
                    return None
        except (EOFError, OSError):
            worker.kill()
            return Verdict.error(f"its process died (exit status {worker.process.returncode})")
        self._idle.put(worker)
        return None

    def _take(self) -> Worker:
        with contextlib.suppress(queue.Empty):
            while (worker := self._idle.get_nowait()).process.poll() is not None:
                worker.kill()
            return worker
        worker = Worker(self._setup)
        self._workers.add(worker)
        return worker
