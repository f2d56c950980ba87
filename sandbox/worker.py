"""The host's end of a worker, however it was started."""

import functools
import json
import socket
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from grpo_env.sandbox.inside import wire
from grpo_env.sandbox.jobs import Limits

START_SECONDS = 60
GRACE_SECONDS = 30

ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONINTMAXSTRDIGITS": "0",  # a right answer may be an integer of any length
    "LANG": "C.UTF-8",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "MPLBACKEND": "Agg",
}
_MODULES = """wire seccomp values cell clock memory names frameworks mirror handles judge shared_process semaphores
    script solution keepers"""
_BOOTSTRAP = """
import json, sys
del sys.path[0]
package = sys.modules["inside"] = type(sys)("inside")
package.__path__ = []
for name, source in json.loads(sys.argv[1]).items():
    module = sys.modules["inside." + name] = type(sys)("inside." + name)
    module.__package__ = "inside"
    setattr(package, name, module)
    exec(compile(source, "<sandbox>", "exec"), vars(module))
package.keepers.main(json.loads(sys.argv[2]))
"""


class WorkerDied(Exception):
    pass


def python_arguments(**plan: Any) -> list[str]:
    """What follows `python3` to start the keepers. Their source travels as an argument, so nothing is mounted."""
    return ["-B", "-s", "-c", _BOOTSTRAP, _sources(), json.dumps(plan)]


@functools.cache
def _sources() -> str:
    return json.dumps(
        {name: (Path(__file__).parent / "inside" / f"{name}.py").read_text("utf-8") for name in _MODULES.split()}
    )


class Worker:
    """`read` gives the next bytes that the worker wrote, and raises `WorkerDied` at their end. `stop` removes it."""

    def __init__(self, channel: socket.socket, read: Callable[[], bytes], stop: Callable[[], None]) -> None:
        self._channel, self._read, self._buffer = channel, read, bytearray()
        self.stop = weakref.finalize(self, stop)
        self.python: str = self.exchange(None, START_SECONDS)["python"]

    def exchange(self, job: dict[str, Any] | None, seconds: float) -> dict[str, Any]:
        try:
            self._channel.settimeout(seconds)
            if job is not None:
                self._channel.sendall(wire.frame(job))
            reply: dict[str, Any] = {"is_working": True}
            while "is_working" in reply:  # a long job says so now and then
                size = int.from_bytes(self._take(4), "big")
                reply = json.loads(self._take(size))
        except (OSError, ValueError, WorkerDied) as error:
            self.stop()
            raise WorkerDied(str(error)) from None
        return reply

    def _take(self, size: int) -> bytearray:
        while len(self._buffer) < size:
            self._buffer += self._read()
        taken, self._buffer = self._buffer[:size], self._buffer[size:]
        return taken


class Backend(Protocol):
    """A way to start workers. Creating one raises `SandboxMissing` where it cannot work."""

    name: str

    def start(self, limits: Limits, has_numpy: bool) -> Worker:
        """With `has_numpy`, its keepers import NumPy, so that its programs find it loaded."""
