"""Messages between processes, as JSON with its length before it."""

from __future__ import annotations

import json
import os
from typing import Any

LARGEST_MESSAGE = 1 << 29


def frame(message: Any) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode()
    return len(body).to_bytes(4, "big") + body


def send(descriptor: int, message: Any) -> None:
    rest = memoryview(frame(message))
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def receive(descriptor: int) -> Any:
    size = int.from_bytes(_read(descriptor, 4), "big")
    if size > LARGEST_MESSAGE:
        raise ValueError("the message is too large")
    return json.loads(_read(descriptor, size))


def _read(descriptor: int, size: int) -> bytes:
    parts = []
    while size:
        parts.append(os.read(descriptor, min(size, 1 << 20)))
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return b"".join(parts)
