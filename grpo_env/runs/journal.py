"""Keeps what an evaluation has paid an endpoint for, line by line, so that running it again pays for nothing twice."""

import contextlib
import hashlib
import json
import threading
from pathlib import Path
from typing import Any


class Journal:
    """Any thread may use it. A key is any JSON value."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._kept: dict[str, dict[str, Any]] = {}
        with path.open("a+b") as file:
            file.seek(0)
            line = b"\n"
            for line in file:
                with contextlib.suppress(ValueError, TypeError, KeyError):  # a crash may have cut the last one short
                    entry = json.loads(line)
                    self._kept[entry["key"]] = entry["value"]
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def __len__(self) -> int:
        return len(self._kept)

    def get(self, key: object) -> dict[str, Any] | None:
        """What an earlier try kept."""
        return self._kept.get(_digest(key))

    def put(self, key: object, value: dict[str, Any]) -> None:
        line = json.dumps({"key": _digest(key), "value": value}) + "\n"
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            file.write(line)


def _digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key, default=str).encode()).hexdigest()[:32]
