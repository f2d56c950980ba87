"""What both backends need to build a blueprint once: running its steps, and remembering the result."""

import shlex
import threading
from collections import defaultdict
from collections.abc import Callable

from grpo_env.sandbox.workspaces import files
from grpo_env.sandbox.workspaces.blueprint import BuildError, Image, Step
from grpo_env.sandbox.workspaces.connection import Connection, OverLimit, Request

MOST_OUTPUT = 64 << 20


class Builds:
    """Each image is built by one thread, while the others wait. One that cannot be built is not tried again."""

    def __init__(self) -> None:
        self._results: dict[str, Image | str] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def once(self, key: str, build: Callable[[], Image]) -> Image:
        with self._locks[key]:
            if key not in self._results:
                try:
                    self._results[key] = build()
                except BuildError as error:
                    self._results[key] = str(error)
        if isinstance(result := self._results[key], str):
            raise BuildError(result)
        return result


def run_step(connection: Connection, step: Step, image: Image, seconds: float) -> None:
    try:
        if step.archive:
            files.unpack(connection, step.archive)
        script = f"{image.profile}cd {shlex.quote(image.folder)} 2>/dev/null\n{step.script}"
        response = connection.execute(Request(script, seconds, MOST_OUTPUT))
    except (files.FilesError, OverLimit) as error:
        raise BuildError(f"its set-up fails: {error}") from None
    if response.limit:
        raise BuildError(f"its set-up was stopped, at {seconds:g} s or {MOST_OUTPUT >> 20} MB of output")
    if response.status:
        raise BuildError(f"its set-up fails: {response.last_words}")
    connection.end_processes()
