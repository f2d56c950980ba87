"""Messages between processes, each with its length before it.

They are JSON, which is safe to read whoever wrote it. Only the test keeper's orders use `marshal`, which a process that
has just been forked reads much sooner.
"""

from __future__ import annotations

import json
import marshal
import os
from typing import Any

LARGEST_MESSAGE = 1 << 29


def frame(message: Any) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode()
    return len(body).to_bytes(4, "big") + body


def frame_order(order: Any) -> bytes:
    body = marshal.dumps(order)
    return len(body).to_bytes(4, "big") + body


def send(descriptor: int, message: Any) -> None:
    write(descriptor, frame(message))


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def receive(descriptor: int) -> Any:
    return json.loads(_read_frame(descriptor))


def receive_order(descriptor: int) -> Any:
    return marshal.loads(_read_frame(descriptor))


def _read_frame(descriptor: int) -> bytes:
    size = int.from_bytes(_read(descriptor, 4), "big")
    if size > LARGEST_MESSAGE:
        raise ValueError("the message is too large")
    return _read(descriptor, size)


def _read(descriptor: int, size: int) -> bytes:
    parts = []
    while size:
        parts.append(os.read(descriptor, min(size, 1 << 20)))
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return b"".join(parts)
