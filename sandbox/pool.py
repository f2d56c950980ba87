"""`Sandbox`: a pool of warm workers."""

import contextlib
import json
import os
import queue
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Self

from grpo_env.sandbox.docker_backend import Docker
from grpo_env.sandbox.jobs import Limits, Outcome, Output, SandboxError, SandboxMissing, Suite
from grpo_env.sandbox.local_backends import Bubblewrap, UnsafeLocal
from grpo_env.sandbox.reply import Reply
from grpo_env.sandbox.worker import GRACE_SECONDS, Backend, Worker, WorkerDied

BACKENDS = ("docker", "bubblewrap", "unsafe-local")
INSTALL = "sudo apt-get install bubblewrap" if sys.platform == "linux" else "brew install --cask docker"
TRIES = 3
MOST_CRASHES = 5


class Sandbox:
    """Any thread may call `run` and `test`; up to `workers` programs run at once.

    `backend` defaults to $GRPO_ENV_SANDBOX, or else to Docker where an engine answers and bubblewrap where none
    does. `image` (or $GRPO_ENV_IMAGE) and `runtime` are Docker's; `python` is the interpreter of the other two.
    """

    def __init__(
        self,
        backend: str | None = None,
        limits: Limits = Limits(),  # noqa: B008 (frozen)
        *,
        workers: int | None = None,
        image: str | None = None,
        runtime: str | None = None,
        python: str | None = None,
    ) -> None:
        self.limits, self.workers = limits, workers or min(_usable_cores(), 16)
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._alive: weakref.WeakSet[Worker] = weakref.WeakSet()
        self._seats = threading.Semaphore(self.workers)
        self._closings = 0
        wanted = backend or os.environ.get("GRPO_ENV_SANDBOX") or "auto"
        if wanted not in (*BACKENDS, "auto"):
            raise SandboxMissing(f"unknown sandbox {wanted!r}. Choose from: {', '.join(BACKENDS)}.")
        self.passed_over: dict[str, str] = {}
        for name in BACKENDS[:2] if wanted == "auto" and not runtime else ["docker" if wanted == "auto" else wanted]:
            try:
                self._backend = _open(name, image or os.environ.get("GRPO_ENV_IMAGE"), runtime, python)
                self._idle.put(first := self._start())
            except SandboxMissing as error:
                self.passed_over[name] = str(error)
            else:
                self.backend, self.python = name, first.python
                return
        reasons = "; ".join(f"{name}: {why}" for name, why in self.passed_over.items())
        advice = "Start Docker, or use --sandbox bubblewrap" if wanted == "docker" else f"Install one with: {INSTALL}"
        raise SandboxMissing(f"there is no sandbox to run code in ({reasons}). {advice}")

    def run(self, script: str, stdin: str = "") -> Output:
        """Run a script as `python script.py < stdin` would."""
        reply = self._exchange({"script": script, "stdin": stdin})
        limit, failure = reply.limit(self.limits) or (None, reply.ending if reply.status else None)
        return Output(reply.stdout, reply.stderr, failure, bool(limit and limit.is_time), limit)

    def test(self, sources: Sequence[str], suite: Suite) -> list[Outcome]:
        """Load `sources` in turn as one module, and run the suite against it from another process.

        A crash fails one test, and the rest get a new process. A limit fails all that are left.
        """
        outcomes: list[Outcome] = []
        job = {"sources": list(sources), "entry_point": suite.entry_point, "setup": list(suite.setup)}
        for crashes in range(1, MOST_CRASHES + 1):
            reply = self._exchange(job | {"tests": suite.tests[len(outcomes) :]})
            findings = [json.loads(line) for line in (reply.report or "").split("\n")[:-1]]
            if broken := next((finding["broken"] for finding in findings if "broken" in finding), None):
                raise SandboxError(broken)
            if reply.output_bytes > self.limits.output_mb << 20:
                findings = []
            outcomes += [Outcome(not each["test"], *each["test"] or ()) for each in findings if "test" in each]
            if not (left := len(suite.tests) - len(outcomes)):
                break
            if failure := next((finding["all"] for finding in findings if "all" in finding), None):
                return outcomes + [Outcome(False, *failure)] * left
            limit, why = reply.limit(self.limits) or (
                None,
                f"the program ended in the middle of a test ({reply.ending})",
            )
            if limit or crashes == MOST_CRASHES or left == 1:
                return outcomes + [Outcome(False, why, why, limit)] * left
            outcomes.append(Outcome(False, why, why))
        return outcomes

    def close(self) -> None:
        """Stop the workers. Using the sandbox again starts new ones."""
        self._closings += 1
        self._idle = queue.SimpleQueue()
        for worker in list(self._alive):
            worker.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _exchange(self, job: dict[str, Any]) -> Reply:
        """A worker that dies is replaced. If new ones start well and this job kills each, the program is to blame."""
        closings = self._closings
        with self._seats:
            worker = None
            with contextlib.suppress(queue.Empty):
                worker = self._idle.get_nowait()
            for _ in range(TRIES):
                if closings != self._closings:
                    raise SandboxError("the sandbox was closed")
                worker = worker or self._start()
                try:
                    reply = Reply(**worker.exchange(job, self.limits.wall_seconds + GRACE_SECONDS))
                except WorkerDied:
                    worker = None
                    continue
                if reply.clean and reply.judge_clean:
                    self._idle.put(worker)
                else:
                    worker.stop()
                return reply
            self._idle.put(self._start())
        return Reply(brought_down=True)

    def _start(self) -> Worker:
        try:
            worker = self._backend.start(self.limits)
        except WorkerDied as error:
            kind = SandboxMissing if self._backend.name == "bubblewrap" else SandboxError
            raise kind(f"a {self._backend.name} worker does not start: {error}") from None
        self._alive.add(worker)
        return worker


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _open(name: str, image: str | None, runtime: str | None, python: str | None) -> Backend:
    if name != "docker":
        return Bubblewrap(python) if name == "bubblewrap" else UnsafeLocal(python)
    docker = Docker(image, runtime)
    docker.prepare()
    return docker
