"""Sets how a CPU run keeps and reuses memory, and says which setting to lower when memory runs out."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator

import torch

from grpo_env.errors import RunError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
KERNELS_KEPT = 32  # one pass over a model needs about half as many


def keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, and every step faults the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def keep_few_kernels() -> None:
    """oneDNN and torch each keep 1,024 compiled kernels, one for each shape, and nearly every pass has new shapes.

    The old ones break up the freed memory, so that a run grows from step to step. Both limits are read at first use.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(KERNELS_KEPT))


@contextlib.contextmanager
def explain_out_of_memory(phase: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise RunError(f"out of memory in {phase}. Lower {remedy}.") from error
