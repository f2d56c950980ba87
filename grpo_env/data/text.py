"""Opens a file as text, whatever its compression and encoding."""

import codecs
import gzip
import io
from pathlib import Path
from typing import IO, cast

from grpo_env.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BLOCK = 1 << 20


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if compressed else path.open("rb")


def open_text(path: Path, label: str) -> io.TextIOWrapper:
    encoding = _encoding(path, label)
    return io.TextIOWrapper(open_bytes(path), encoding=encoding, newline=None)


def count_lines(path: Path) -> int:
    with open_bytes(path) as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(_BLOCK), b""))


def _encoding(path: Path, label: str) -> str:
    with open_bytes(path) as file:
        head = file.read(4096)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{label} is a spreadsheet or an archive. Save it as CSV, or unpack it.")
    if head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    if b"\0" in head:
        raise InputError(f"{label} is not a text file. Give JSONL, JSON, CSV, TSV or Parquet.")
    return _utf8_or_windows(path, label)


def _utf8_or_windows(path: Path, label: str) -> str:
    """Read the whole file once: a stray byte on the last line decides how the first is read."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    lines, bad_line, has_utf8 = 1, None, False
    with open_bytes(path) as file:
        while True:
            block = file.read(_BLOCK)
            text = decoder.decode(block, final=not block)
            if not text.isascii():
                has_utf8 = has_utf8 or not text.encode("utf-8", "ignore").isascii()
                try:
                    text.encode()
                except UnicodeEncodeError as error:
                    bad_line = bad_line or lines + text.count("\n", 0, error.start)
            lines += text.count("\n")
            if not block:
                break
    if bad_line and has_utf8:
        raise InputError(f"{label}, line {bad_line}: the file mixes UTF-8 with another encoding. Save it as UTF-8.")
    return "cp1252" if bad_line else "utf-8-sig"
