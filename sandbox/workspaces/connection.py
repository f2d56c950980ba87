"""The host's end of a workspace: it has `keeper.sh` run one script at a time, and holds that to its limits."""

import secrets
import shlex
import threading
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from grpo_env.sandbox.jobs import Limit, SandboxError

KEEPER_COMMAND = ("bash", "-c", 'IFS= read -r -d "" keeper; eval "$keeper"')
VARIABLES = {"LANG": "C.UTF-8", "TERM": "dumb", "PAGER": "cat", "DEBIAN_FRONTEND": "noninteractive"}
GRACE_SECONDS = 60  # for the keeper to answer, however busy the machine is
CHECK_SECONDS = 0.5
_STATUS_DIGITS = 3


class WorkspaceLost(SandboxError):
    """The workspace is gone, or does not answer. Whose doing that is has not been decided."""


class OverLimit(SandboxError):
    """The workspace was removed for what it did itself."""


@dataclass(frozen=True)
class Request:
    script: str
    seconds: float
    most_bytes: int
    stdin: bytes = field(default=b"", repr=False)
    user: str = ""  # root, if empty


@dataclass(frozen=True)
class Response:
    stdout: bytes
    stderr: bytes
    status: int
    limit: Limit | None = None

    @property
    def last_words(self) -> str:
        """The end of what it printed, for a message."""
        return " ".join((self.stdout[-300:] + b" " + self.stderr[-300:]).decode(errors="replace").split())[-300:]


class Connection(Protocol):
    """A running workspace, here or on another machine. Its methods raise `WorkspaceLost` or `OverLimit`."""

    def execute(self, request: Request) -> Response: ...

    def end_processes(self) -> None: ...

    def close(self) -> None: ...


class Channel(Protocol):
    """The keeper's three streams. Reading and writing raise `OSError` when it has gone."""

    def send(self, data: bytes) -> None: ...

    def receive(self, seconds: float) -> tuple[int, bytes] | None:
        """The next bytes of stream 1 or 2, or None if there are none in that time."""

    def close(self) -> None:
        """Remove the workspace."""


class LocalConnection:
    """`launcher` is a program, with its arguments, through which every script is run."""

    def __init__(self, channel: Channel, most_processes: int, prelude: str = "", launcher: Sequence[str] = ()) -> None:
        self._channel, self._launcher = channel, launcher
        self._sending = threading.Lock()
        self._removed_for = ""
        self._remove = weakref.finalize(self, channel.close)
        keeper = Path(__file__).with_name("keeper.sh").read_text()
        self._send(f"most_processes={most_processes}\n{prelude}\n{keeper}")

    def execute(self, request: Request) -> Response:
        mark = secrets.token_hex(12)
        program = [*self._launcher, *(() if request.user in ("", "root", "0") else _as_user(request.user))]
        self._send(shlex.join(["start", mark, str(len(request.stdin)), request.script, *program]), request.stdin)
        stdout, stderr = _Stream(mark), _Stream(mark)
        deadline, limit = time.monotonic() + request.seconds, None
        while stdout.status is None or stderr.status is None:
            if piece := self._receive():
                (stdout if piece[0] == 1 else stderr).add(piece[1], request.most_bytes)
            is_late = time.monotonic() > deadline
            if limit and is_late:
                raise self._lost("it does not answer")
            if not limit and (is_late or len(stdout.data) + len(stderr.data) > request.most_bytes):
                limit = Limit.WALL_TIME if is_late else Limit.OUTPUT
                deadline = time.monotonic() + GRACE_SECONDS
                self._send(f"stop {mark}")
            elif not piece:
                self._send(f"check {mark}")
        return Response(bytes(stdout.data), bytes(stderr.data), stdout.status, limit)

    def end_processes(self) -> None:
        self._send("end_processes")

    @property
    def is_open(self) -> bool:
        return self._remove.alive

    def close(self, over_limit: str = "") -> None:
        self._removed_for = self._removed_for or over_limit
        self._remove()

    def _send(self, request: str, data: bytes = b"") -> None:
        try:
            with self._sending:
                self._channel.send(request.replace("\0", "").encode(errors="replace") + b"\0" + data)
        except OSError as error:
            raise self._lost(str(error)) from None

    def _receive(self) -> tuple[int, bytes] | None:
        try:
            return self._channel.receive(CHECK_SECONDS)
        except OSError as error:
            raise self._lost(str(error)) from None

    def _lost(self, why: str) -> SandboxError:
        self._remove()
        return OverLimit(self._removed_for) if self._removed_for else WorkspaceLost(f"the workspace was lost: {why}")


def _as_user(user: str) -> list[str]:
    """The streams belong to root, and another user could not open /dev/stdout."""
    script = """
        chmod a+w /proc/self/fd/1 /proc/self/fd/2
        IFS=: read -r USER _ uid gid _ HOME _ < <(getent passwd "$0" || echo "$0::$0:0::/:")
        export USER HOME
        groups=$(id -G "$0" 2>/dev/null || echo 0)
        exec setpriv --reuid "$uid" --regid "$gid" --groups "${groups// /,}" "$@"
    """
    return ["bash", "-c", script, user.partition(":")[0]]


class _Stream:
    """One command's output, out of a stream that may hold what earlier ones printed."""

    def __init__(self, mark: str) -> None:
        self._opening, self._closing = f"{mark}<".encode(), f"{mark}>".encode()
        self._has_begun = False
        self._pending = b""  # it may be the start of a mark
        self.data = bytearray()
        self.status: int | None = None

    def add(self, piece: bytes, most_bytes: int) -> None:
        if self.status is not None:
            return
        text = self._pending + piece
        if not self._has_begun and self._opening in text:
            self._has_begun, text = True, text.partition(self._opening)[2]
        output, _, after = text.partition(self._closing)
        if len(after) >= _STATUS_DIGITS:
            status = after[:_STATUS_DIGITS]
            self.status = int(status) if status.isdigit() else 137
        else:
            held = len(self._closing) + _STATUS_DIGITS
            output, self._pending = text[:-held], text[-held:]
        if self._has_begun and len(self.data) <= most_bytes:
            self.data += output
