"""Looks at running workspaces now and then, for the limits that their backend cannot set."""

import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from grpo_env.sandbox.workspaces.connection import LocalConnection

T = TypeVar("T")

LARGEST_SHARE_OF_A_CORE = 0.1


class Watch(Generic[T]):
    """Calls `look` with the open connections and what was added with each. Its thread runs only while there are any."""

    def __init__(self, look: Callable[[Mapping[LocalConnection, T]], None], seconds: float) -> None:
        self._look, self._seconds = look, seconds
        self._watched = weakref.WeakKeyDictionary[LocalConnection, T]()
        self._lock = threading.Lock()
        self._is_running = False

    def add(self, connection: LocalConnection, value: T) -> None:
        with self._lock:
            self._watched[connection] = value
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="grpo-env workspace limits", daemon=True).start()

    def _run(self) -> None:
        pause = self._seconds
        while True:
            time.sleep(pause)
            with self._lock:
                watched = {connection: value for connection, value in self._watched.items() if connection.is_open}
                if not watched:
                    self._is_running = False
                    return
            started = time.monotonic()
            self._look(watched)
            pause = min(max(self._seconds, (time.monotonic() - started) / LARGEST_SHARE_OF_A_CORE), 5 * self._seconds)
            watched.clear()  # or a workspace that nobody holds would stay
