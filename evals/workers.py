"""Processes for the work of analysis and reports, which never rerun the user's script and leave Ctrl-C to this one."""

import os
import signal
import threading
import time
from typing import Any

import loky

SECONDS_BETWEEN_LOOKS = 1


def shared_workers(count: int) -> Any:
    """The same executor from call to call."""
    return loky.get_reusable_executor(count, timeout=None, **_options())


def own_worker() -> Any:
    return loky.ProcessPoolExecutor(1, **_options())


def _options() -> dict[str, Any]:
    return {"initializer": _follow, "initargs": (os.getpid(),), "env": {"PYTHONSAFEPATH": "1"}}


def _follow(host: int) -> None:
    """A worker ends with its host, even one that is killed."""

    def watch() -> None:
        while os.getppid() == host:
            time.sleep(SECONDS_BETWEEN_LOOKS)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
