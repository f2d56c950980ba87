"""Compares a program's output with the expected one, by our rule or by a data set's own."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import TypeVar

T = TypeVar("T")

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


def same_lines(got: str, expected: str) -> bool:
    """APPS and TACO: blank lines and spacing do not matter, and decimals need only be close."""
    ours, theirs = ([line.split() for line in text.splitlines() if line.strip()] for text in (got, expected))
    return ours == theirs or _all_same(ours, theirs, lambda a, b: _all_same(a, b, _is_close))


def same_words(got: str, expected: str) -> bool:
    """CodeContests: any white space, any case, and numbers within 1e-5."""
    return _all_same(
        got.lower().split(), expected.lower().split(), lambda a, b: a == b or _differ_by(a, b) < Decimal("1e-5")
    )


def same_decimals(got: str, expected: str) -> bool:
    """LiveCodeBench: line for line, as text or as exact numbers, so that 2.0 is 2."""

    def same_line(ours: str, theirs: str) -> bool:
        return ours == theirs or _all_same(ours.split(), theirs.split(), lambda a, b: _differ_by(a, b) == 0)

    return _all_same(_stripped(got), _stripped(expected), same_line)


def same_stripped(got: str, expected: str) -> bool:
    """The `verification_info` sets: line for line, without the spaces at either end."""
    return _stripped(got) == _stripped(expected)


def same_but_for_yes_and_no(got: str, expected: str) -> bool:
    """Codeforces: any white space, and any case for yes and no."""
    return _all_same(got.split(), expected.split(), lambda a, b: a == b or (a.lower() == b.lower() in ("yes", "no")))


def _stripped(text: str) -> list[str]:
    return [line.strip() for line in text.strip().split("\n")]


def _all_same(ours: Sequence[T], theirs: Sequence[T], is_same: Callable[[T, T], bool]) -> bool:
    return len(ours) == len(theirs) and all(map(is_same, ours, theirs))


def _differ_by(got: str, expected: str) -> Decimal:
    """Infinite where either is not a number."""
    if all(len(word) < 400 and (_INTEGER.fullmatch(word) or _DECIMAL.fullmatch(word)) for word in (got, expected)):
        with contextlib.suppress(ArithmeticError):
            return abs(Decimal(got) - Decimal(expected))
    return Decimal("inf")


def _is_close(got: str, expected: str) -> bool:
    """A whole number that is expected must be exact, however large it is."""
    if got == expected or (gap := _differ_by(got, expected)).is_infinite():
        return got == expected
    room = 1e-8 if _INTEGER.fullmatch(expected) else 1e-8 + 1e-5 * abs(float(expected))
    return gap <= room
