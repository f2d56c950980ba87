"""`Sandbox`: a pool of warm workers, and what their replies mean."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Self

from grpo_env.sandbox.docker_backend import Docker
from grpo_env.sandbox.jobs import Limits, Outcome, Output, SandboxError, SandboxMissing, Suite
from grpo_env.sandbox.local_backends import Bubblewrap, UnsafeLocal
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
        self.limits, self.workers = limits, workers or min(os.cpu_count() or 1, 16)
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
        failure = self._limit(reply) or (_ending(reply["status"], reply.get("stderr", "")) if reply["status"] else None)
        return Output(reply.get("stdout", ""), reply.get("stderr", ""), failure, "time limit" in (failure or ""))

    def test(self, sources: Sequence[str], suite: Suite) -> list[Outcome]:
        """Load `sources` in turn as one module, and run the suite against it from another process.

        A crash fails one test, and the rest get a new process. A limit fails all that are left.
        """
        outcomes: list[Outcome] = []
        job = {"sources": list(sources), "entry_point": suite.entry_point, "setup": list(suite.setup)}
        for crashes in range(1, MOST_CRASHES + 1):
            reply = self._exchange(job | {"tests": suite.tests[len(outcomes) :]})
            findings = [json.loads(line) for line in reply.get("report", "").split("\n")[:-1]]
            if broken := next((finding["broken"] for finding in findings if "broken" in finding), None):
                raise SandboxError(broken)
            if reply.get("output_bytes", 0) > self.limits.output_mb << 20:
                findings = []
            outcomes += [Outcome(not each["test"], *each["test"] or ()) for each in findings if "test" in each]
            if not (left := len(suite.tests) - len(outcomes)):
                break
            if failure := next((finding["all"] for finding in findings if "all" in finding), None):
                return outcomes + [Outcome(False, *failure)] * left
            why = self._limit(reply) or f"the program ended in the middle of a test ({_ending(reply['status'], '')})"
            if self._limit(reply) or crashes == MOST_CRASHES or left == 1:
                return outcomes + [Outcome(False, why, why)] * left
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

    def _exchange(self, job: dict[str, Any]) -> dict[str, Any]:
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
                    reply = worker.exchange(job, self.limits.wall_seconds + GRACE_SECONDS)
                except WorkerDied:
                    worker = None
                    continue
                self._idle.put(worker) if reply["clean"] and reply["judge_clean"] else worker.stop()
                return reply
            self._idle.put(self._start())
        return {"brought_down": True, "status": 0}

    def _start(self) -> Worker:
        try:
            worker = self._backend.start(self.limits)
        except WorkerDied as error:
            kind = SandboxMissing if self._backend.name == "bubblewrap" else SandboxError
            raise kind(f"a {self._backend.name} worker does not start: {error}") from None
        self._alive.add(worker)
        return worker

    def _limit(self, reply: dict[str, Any]) -> str | None:
        limits = self.limits
        if reply.get("brought_down"):
            return f"the program brought its sandbox down {TRIES} times, most likely by using up its memory"
        if reply["output_bytes"] > limits.output_mb << 20:
            return f"over the output limit of {limits.output_mb} MiB"
        # On a busy host, the kernel's count for the limit runs well ahead of the time that it reports.
        was_killed = os.WIFSIGNALED(reply["status"]) and os.WTERMSIG(reply["status"]) in (
            signal.SIGKILL,
            signal.SIGXCPU,
        )
        enough = limits.cpu_seconds * (0.5 if was_killed and reply["in_time"] else 0.95)
        if max(reply["cpu"], reply.get("judge_cpu", 0)) >= enough and (reply["status"] or "report" in reply):
            return f"over the CPU time limit of {limits.cpu_seconds} s"
        if not reply["in_time"]:
            return f"over the wall time limit of {limits.wall_seconds:g} s"
        if os.WIFSIGNALED(reply["status"]) and os.WTERMSIG(reply["status"]) == signal.SIGXFSZ:
            return f"over the file size limit of {limits.file_mb} MiB"
        if reply["status"] and reply.get("stderr", "").rstrip().endswith("MemoryError"):
            return f"over the memory limit of {limits.memory_mb} MiB"
        return None


def _open(name: str, image: str | None, runtime: str | None, python: str | None) -> Backend:
    if name != "docker":
        return Bubblewrap(python) if name == "bubblewrap" else UnsafeLocal(python)
    docker = Docker(image, runtime)
    docker.prepare()
    return docker


def _ending(status: int, stderr: str) -> str:
    if os.WIFSIGNALED(status):
        return f"killed by signal {os.WTERMSIG(status)}"
    last_line = stderr.strip().rpartition("\n")[2][:200]
    return f"exit status {os.WEXITSTATUS(status)}" + (f": {last_line}" if last_line else "")
