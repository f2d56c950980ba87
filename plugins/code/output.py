"""Compares a program's output with the expected one."""

import math
import re

_DECIMAL = re.compile(r"[-+]?(?:\d+\.\d*|\.\d+|\d+(?:\.\d*)?[eE][-+]?\d+)")
_INTEGER = re.compile(r"[-+]?\d+")
TOLERANCE = 1e-6


def same_output(got: str, expected: str) -> bool:
    """Line for line, but for trailing white space and the last digits of decimals. Integers must be exact."""
    ours, theirs = ([line.rstrip() for line in text.rstrip().split("\n")] for text in (got, expected))
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(got: str, expected: str) -> bool:
    ours, theirs = got.split(" "), expected.split(" ")
    return len(ours) == len(theirs) and all(map(_same_word, ours, theirs))


def _same_word(got: str, expected: str) -> bool:
    if got == expected:
        return True
    if not _DECIMAL.fullmatch(expected) or not (_DECIMAL.fullmatch(got) or _INTEGER.fullmatch(got)):
        return False
    ours, theirs = float(got), float(expected)
    # The cap keeps 2000000.0 from passing for 2000001.0.
    return math.isfinite(ours) and abs(ours - theirs) <= min(
        TOLERANCE * max(1.0, abs(theirs)), max(0.01, 4 * math.ulp(theirs))
    )
