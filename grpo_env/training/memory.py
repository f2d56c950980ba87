"""Says which setting to lower when memory runs out."""

import contextlib
from collections.abc import Iterator

from grpo_env.errors import RunError


@contextlib.contextmanager
def naming_the_setting(phase: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA has an exception class for it; the CPU and MPS allocators just say so.
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory")):
            raise RunError(f"out of memory in {phase}. Lower {remedy}.") from error
        raise
