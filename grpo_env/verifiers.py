"""A verifier as the host runs it: in killable workers, or in this process where it asks for that."""

import contextlib
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import PositiveFloat

from grpo_env.calls import Call, Pair, check_options, check_signature, option_names
from grpo_env.errors import InputError, describe
from grpo_env.hooks import Definition, mark_of
from grpo_env.task import Prompt, Task
from grpo_env.validation import convert
from grpo_env.verdict import Verdict
from grpo_env.workers.pool import Pool, default_workers

DEFAULT_TIMEOUT = 10.0


class Verifier:
    """Wraps a function or a class. A class may also define `check_task`, `present`, `reference` and `close`."""

    def __init__(
        self, name: str, definition: Definition, options: Mapping[str, Any], timeout: float | None, workers: int | None
    ) -> None:
        check_signature("verifier", name, definition)
        traits = mark.traits if (mark := mark_of(definition)) else {}
        self.name, self.definition = name, definition
        options = dict(options)
        if "timeout" in options and "timeout" not in option_names(definition):
            timeout = convert(f"option {name}.timeout", options.pop("timeout"), PositiveFloat)
        self.options = check_options(name, definition, options)
        self.timeout: float = timeout or traits.get("timeout") or DEFAULT_TIMEOUT
        self._in_host: bool = traits.get("in_host", False)
        self._workers = workers or default_workers()
        self._pool: Pool | None = None
        self._lock = threading.Lock()
        try:
            self._call = Call(definition, self.options)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"verifier {name!r} could not be set up: {describe(error)}") from error

    def __reduce__(self) -> tuple[object, ...]:
        return Verifier, (self.name, self.definition, self.options, self.timeout, self._workers)

    def score(self, pairs: Sequence[Pair]) -> list[Verdict]:
        if not pairs:
            return []
        if self._in_host:
            with self._lock, contextlib.redirect_stdout(sys.stderr):
                return self._call(pairs, self.timeout)
        try:
            with self._lock:
                pool = self._pool = self._pool or Pool(self.definition, self.options, self.timeout, self._workers)
            return pool.run(pairs, together=self._call.is_batch or self._call.is_async)
        except InputError as error:
            raise InputError(f"verifier {self.name!r} {error}") from error

    def check_task(self, task: Task) -> str | None:
        """Why no completion of this task could be scored, or None."""
        try:
            getattr(self._call.target, "check_task", lambda task: None)(task)
        except Exception as error:
            return str(error) if isinstance(error, ValueError) else describe(error)
        return None

    def present(self, task: Task) -> Prompt:
        """The prompt, with whatever the model must be told for this verifier to be fair."""
        present = getattr(self._call.target, "present", None)
        return present(task) if present else task.prompt

    def reference(self, task: Task) -> str | None:
        """A bare right answer, for the audit."""
        reference = getattr(self._call.target, "reference", None)
        return reference(task) if reference else str(task.get("reference", task.answer_text)) or None

    def close(self) -> None:
        """End the processes. Scoring again starts new ones."""
        pool, self._pool = self._pool, None
        if pool:
            pool.close()
        getattr(self._call.target, "close", lambda: None)()
