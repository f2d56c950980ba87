"""`Sandbox`: a pool of warm workers."""

import base64
import contextlib
import os
import queue
import re
import secrets
import shutil
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, Self

from grpo_env.sandbox.docker_backend import NO_ENGINE, Docker
from grpo_env.sandbox.jobs import Limits, Outcome, Output, SandboxError, SandboxMissing, Suite
from grpo_env.sandbox.local_backends import Bubblewrap, UnsafeLocal
from grpo_env.sandbox.reply import Reply
from grpo_env.sandbox.worker import GRACE_SECONDS, Backend, Worker, WorkerDied

BACKENDS = ("docker", "bubblewrap", "unsafe-local")
INSTALL = "sudo apt-get install bubblewrap" if sys.platform == "linux" else "brew install --cask docker"
TRIES = 3
MOST_CRASHES = 5
MOST_INPUTS_A_JOB, MOST_CHARACTERS_A_JOB = 64, 1 << 20
_IMPORTS_NUMPY = re.compile(r"\b(?:import|from) [\w, ]{0,200}?\bnumpy\b")


class Sandbox:
    """Runs untrusted Python in a pool of isolated workers, with a fresh process for each program.

        with Sandbox(limits=Limits(cpu_seconds=2)) as sandbox:
            sandbox.run("print(input().upper())", stdin="abc").stdout  # "ABC" and a newline

    Any thread may call `run` and `test`; up to `workers` programs run at once.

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
        self.limits = limits
        self.workers = workers or min(_usable_cores(), 16)
        self._idle = _no_idle_workers()
        self._alive: weakref.WeakSet[Worker] = weakref.WeakSet()
        self._worker_slots = threading.Semaphore(self.workers)
        self._close_count = 0
        wanted = backend or os.environ.get("GRPO_ENV_SANDBOX") or "auto"
        if wanted not in (*BACKENDS, "auto"):
            raise SandboxMissing(f"unknown sandbox {wanted!r}. Choose from: {', '.join(BACKENDS)}.")
        self.passed_over: dict[str, str] = {}
        image = image or os.environ.get("GRPO_ENV_IMAGE")
        candidates: Sequence[str]
        if wanted != "auto":
            candidates = [wanted]
        elif runtime:
            candidates = ["docker"]
        else:
            candidates = ["docker", "bubblewrap"]
        for name in candidates:
            try:
                self._backend = _open_backend(name, image, runtime, python)
                first = self._start()
                self._idle[False].put(first)
            except SandboxError as error:
                if not isinstance(error, SandboxMissing) and (wanted != "auto" or image or runtime):
                    raise  # what was asked for by name is never replaced
                self.passed_over[name] = str(error)
            else:
                self.backend, self.python = name, first.python
                self.runs_on = getattr(self._backend, "image", None) or getattr(self._backend, "python", "")
                if "docker" in self.passed_over and self.passed_over["docker"] != NO_ENGINE:
                    print(f"bubblewrap is used, and not Docker: {self.passed_over['docker']}", file=sys.stderr)
                return
        reasons = "; ".join(f"{name}: {why}" for name, why in self.passed_over.items())
        raise SandboxMissing(f"there is no sandbox to run code in ({reasons}). {advice(wanted)}")

    def run(
        self,
        script: str,
        stdin: str = "",
        *,
        files: Mapping[str, str | bytes] | None = None,
        arguments: Sequence[str] = (),
        limits: Limits | None = None,
    ) -> Output:
        """Run a script as `python script.py ARGUMENTS < stdin` would, in a folder that holds `files`."""
        return next(self.run_each(script, [stdin], files=files, arguments=arguments, limits=limits))

    def run_each(
        self,
        script: str,
        stdins: Sequence[str],
        *,
        files: Mapping[str, str | bytes] | None = None,
        arguments: Sequence[str] = (),
        limits: Limits | None = None,
        preamble: str = "",
        streams_as_files: bool = False,
    ) -> Iterator[Output]:
        """As `run`, in a fresh process for each input, and much faster. It works only a little ahead of its reader.

        `preamble` is run first, in the script's namespace. With `streams_as_files`, `input.txt` holds the input too,
        and `output.txt` leads to stdout. It ends early, with a failure, when `limits.total_seconds` are used up.
        """
        limits = limits or self.limits
        job: dict[str, Any] = {
            "script": script,
            "preamble": preamble,
            "arguments": list(arguments),
            "files": _encode_files(files or {}, limits),
        }
        job |= {"streams_as_files": streams_as_files, "keeps_output": True}
        has_numpy = _imports_numpy([preamble, script])
        done, spent = 0, 0.0
        while done < len(stdins):
            batch = _batch(stdins, done, MOST_INPUTS_A_JOB if done else 2)
            for reply in self._exchange(job | {"stdins": batch}, replace(limits, total_seconds=None), has_numpy):
                done += 1
                spent = spent + reply.cpu + reply.idle
                if limits.total_seconds and spent > limits.total_seconds and not reply.over:
                    reply = replace(reply, over="total")
                    done = len(stdins)
                limit, failure = reply.limit(limits) or (None, reply.ending if reply.status else None)
                yield Output(reply.stdout, reply.stderr, failure, limit, reply.missing_module)
                if done == len(stdins):
                    return

    def test(
        self, sources: Sequence[str], suite: Suite, *, limits: Limits | None = None, stops_at_failure: bool = False
    ) -> list[Outcome]:
        """Load `sources` in turn as one module, and run the suite against it.

        A crash fails one test, and the rest get a new process. A limit fails all that are left.
        """
        outcomes: list[Outcome] = []
        limits = limits or self.limits
        job = vars(suite) | {"sources": list(sources), "stops_at_failure": stops_at_failure}
        has_numpy = _imports_numpy([*sources, *suite.setup, *suite.tests])
        for crashes in range(1, MOST_CRASHES + 1):
            tests = suite.tests[len(outcomes) :]
            passwords = [secrets.token_hex(8) for _ in tests]
            [reply] = self._exchange(job | {"tests": tests, "passwords": passwords}, limits, has_numpy)
            found, of_the_rest = reply.outcomes(passwords, is_trusted=not suite.is_shared)
            if reply.output_bytes <= limits.output_mb << 20:
                outcomes += found
            left = len(suite.tests) - len(outcomes)
            if not left:
                break
            if of_the_rest or (stops_at_failure and not all(outcome.passed for outcome in outcomes)):
                return outcomes + [of_the_rest or Outcome(False, "not run")] * left
            limit, why = reply.limit(limits) or (None, f"the program ended in the middle of a test ({reply.ending})")
            if limit or crashes == MOST_CRASHES or left == 1 or stops_at_failure:
                return outcomes + [Outcome(False, why, why, limit)] * left
            outcomes.append(Outcome(False, why, why))
        return outcomes

    def close(self) -> None:
        """Stop the workers. Using the sandbox again starts new ones."""
        self._close_count += 1
        self._idle = _no_idle_workers()
        for worker in list(self._alive):
            worker.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _exchange(self, job: Mapping[str, Any], limits: Limits, has_numpy: bool) -> list[Reply]:
        """A worker that dies is replaced. If new ones start well and this job kills each, the program is to blame."""
        close_count = self._close_count
        with self._worker_slots:
            worker = None
            with contextlib.suppress(queue.Empty):
                worker = self._idle[has_numpy].get_nowait()
            for _ in range(TRIES):
                if close_count != self._close_count:
                    raise SandboxError("the sandbox was closed")
                worker = worker or self._start(has_numpy)
                try:
                    replies = [
                        Reply(**run) for run in worker.exchange({**job, "limits": vars(limits)}, GRACE_SECONDS)["runs"]
                    ]
                except WorkerDied:
                    worker = None
                    continue
                if replies[-1].clean and replies[-1].judge_clean:
                    self._idle[has_numpy].put(worker)
                else:
                    worker.stop()
                return replies
            self._idle[has_numpy].put(self._start(has_numpy))
        return [Reply(brought_down=True)]

    def _start(self, has_numpy: bool = False) -> Worker:
        try:
            worker = self._backend.start(self.limits, has_numpy)
        except WorkerDied as error:
            if isinstance(self._backend, Bubblewrap):
                raise SandboxMissing(f"it is installed, but {self._backend.why_blocked(str(error))}") from None
            raise SandboxError(f"a {self._backend.name} worker does not start: {error}") from None
        self._alive.add(worker)
        return worker


def advice(wanted: str) -> str:
    if wanted == "docker":
        return "Start Docker, or use --sandbox bubblewrap"
    if not shutil.which("bwrap"):
        return f"Install one with: {INSTALL}"
    return "Start Docker, or let bubblewrap run"


def _no_idle_workers() -> dict[bool, queue.SimpleQueue[Worker]]:
    """A queue for the workers that have NumPy loaded, and one for those that have not."""
    return {True: queue.SimpleQueue(), False: queue.SimpleQueue()}


def _imports_numpy(sources: Sequence[str]) -> bool:
    """That import takes as long as twenty tests, so such programs go to workers that have done it already.

    Other programs do not, since a larger process is slower to fork and leaves less of the memory limit.
    """
    return any("numpy" in source and _IMPORTS_NUMPY.search(source) for source in sources)


def _encode_files(files: Mapping[str, str | bytes], limits: Limits) -> dict[str, str]:
    packed = {}
    for name, contents in files.items():
        data = contents.encode(errors="replace") if isinstance(contents, str) else contents
        if not name or PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ValueError(f"the file name {name!r} must be a path inside the program's folder")
        if len(data) > limits.file_mb << 20:
            raise SandboxError(f"the file {name} is larger than the limit file_mb = {limits.file_mb}. Raise that")
        packed[name] = base64.b64encode(data).decode()
    return packed


def _batch(stdins: Sequence[str], start: int, most: int) -> list[str]:
    batch = [stdins[start]]
    size = len(batch[0])
    for stdin in stdins[start + 1 : start + most]:
        if (size := size + len(stdin)) > MOST_CHARACTERS_A_JOB:
            break
        batch.append(stdin)
    return batch


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _open_backend(name: str, image: str | None, runtime: str | None, python: str | None) -> Backend:
    if name != "docker":
        return Bubblewrap(python) if name == "bubblewrap" else UnsafeLocal(python)
    docker = Docker(image, runtime)
    docker.prepare()
    return docker
