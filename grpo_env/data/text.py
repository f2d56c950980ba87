"""Opens a file as text. xopen undoes its compression, and charset-normalizer names its encoding."""

import io
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

import charset_normalizer
from xopen import xopen

from grpo_env.errors import InputError

ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
LINES_SAMPLED = 1000


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], xopen(path, "rb", threads=0))


def text_opener(path: Path, label: str) -> Callable[[], IO[str]]:
    """Opens the file anew each time that it is called."""
    if not (match := charset_normalizer.from_bytes(_sample(path), cp_isolation=ENCODINGS, threshold=9).best()):
        raise InputError(f"{label} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    encoding = match.encoding.replace("utf_8", "utf_8_sig")
    return lambda: io.TextIOWrapper(open_bytes(path), encoding=encoding, newline=None)


def _sample(path: Path) -> bytes:
    """A file may not fit in memory, and lines of plain ASCII say nothing. UTF-16 must end on a whole character."""
    with open_bytes(path) as file:
        lines = b"".join(itertools.islice((line for line in file if not line.isascii() or 0 in line), LINES_SAMPLED))
    return lines[: len(lines) // 4 * 4] if 0 in lines else lines
