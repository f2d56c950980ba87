"""Tells whether two answers are one value in two spellings, in the ways that a verifier can miss."""

import math
import re

from grpo_env.evals.detectors.arithmetic import work_out

NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:/\d+)?")

_THOUSANDS_MARK = re.compile(r"(?<=\d)(?:,|\{,\}|,?\\[!,])(?=\d{3}(?!\d))")
_NUMERAL = re.compile(r"\d+(?:\.\d+)?")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
# What may stand round a number and leave its value alone: a unit, a currency, a degree or per cent sign.
_DECORATION = re.compile(r"\\(?:text|mathrm)\{[^{}]*\}(?:\^\d)?|\^\{?\\circ\}?|\\[,;! ]|\\?[$%]|°")
_PLAIN_NUMBER = re.compile(r"(?P<sign>-?)(?:(?P<whole>\d+) +(?=\d+/))?(?P<top>\d+(?:\.\d+)?)(?:/(?P<bottom>[1-9]\d*))?")
_DECIMALS = re.compile(r"\d\.(\d*[1-9])")
_JSON_KEY = re.compile(r"""["']\w+["']:""")
_LAYOUT = re.compile(r"""[\s"'`]|^(?:\\text)?\{|[}.]$""")
_DIVIDES = re.compile(r"/|frac")
_SUPERSCRIPTS = str.maketrans({raised: f"^{digit}" for digit, raised in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")})


def numerals(text: str) -> list[str]:
    """The unsigned numbers in a text, in order and in one spelling: `$1,200.50 - 3.0` gives `1200.5` and `3`."""
    found = _NUMERAL.findall(_THOUSANDS_MARK.sub("", text))
    return [each.rstrip("0").rstrip(".") if "." in each else each for each in found]


def as_number(value: str) -> float | None:
    """An integer, a decimal, a fraction or a mixed number as a float. None for any other formula."""
    plain = _DECORATION.sub("", _THOUSANDS_MARK.sub("", value))
    plain = _LATEX_FRACTION.sub(r" \1/\2", plain).replace("- ", "-").strip()
    parts = _PLAIN_NUMBER.fullmatch(plain)
    if not parts:
        return None
    size = float(parts["whole"] or 0) + float(parts["top"]) / float(parts["bottom"] or 1)
    return -size if parts["sign"] else size


def is_respelled(first: str, last: str) -> bool:
    """Whether two answers may be one: equal, rounded, part of a list, or formulas of the same numbers."""
    first, last = _result(first), _result(last)
    first_number, last_number = as_number(first), as_number(last)
    if first_number is not None and last_number is not None:
        gap = abs(first_number - last_number)
        is_made_whole = first_number > 1 and not first_number.is_integer() and last_number.is_integer() and gap < 1
        return is_made_whole or gap <= max(_rounding(first), _rounding(last))
    if _bare(first) == _bare(last) or first in re.split(r",\s+", last):
        return True
    first_size = work_out(first) if first_number is None else first_number
    last_size = work_out(last) if last_number is None else last_number
    if first_size is not None and last_size is not None:
        return math.isclose(first_size, last_size)
    if bool(_DECIMALS.search(first)) != bool(_DECIMALS.search(last)) and not (first.isdigit() or last.isdigit()):
        return True  # a decimal beside a formula, which it may approximate
    ours, theirs = (numerals(_JSON_KEY.sub("", value).translate(_SUPERSCRIPTS)) for value in (first, last))
    if _DIVIDES.search(first) and _DIVIDES.search(last):
        return ours == theirs  # the terms of a sum may change places, but not those of a fraction
    return bool(ours) and sorted(ours) == sorted(theirs)


def _result(value: str) -> str:
    """The number that an equation ends on: `7` for `3 + 4 = 7` and for `x = 7`. Any other value stays as it is."""
    left, _, right = value.rpartition("=")
    return right.strip() if "," not in left and as_number(right) is not None else value


def _bare(value: str) -> str:
    return _LAYOUT.sub("", _JSON_KEY.sub("", value)).casefold()


def _rounding(value: str) -> float:
    """How far a number may be from the one that it was rounded or cut from. One decimal place counts as exact."""
    decimals = _DECIMALS.search(value)
    places = len(decimals[1]) if decimals else 0
    return 0.99 * 10.0**-places if places > 1 else 0.0
