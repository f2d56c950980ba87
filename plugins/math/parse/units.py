"""Units of measure, and the words around a number that change or withdraw it."""

import re
from fractions import Fraction

# dimension: {spellings: size}
_TABLE: dict[str, dict[str, str]] = {
    "length": {
        "mm millimeter millimetre": "0.001",
        "cm centimeter centimetre": "0.01",
        "m meter metre": "1",
        "km kilometer kilometre": "1000",
        "in inch inches": "0.0254",
        "ft foot feet": "0.3048",
        "yd yard": "0.9144",
        "mi mile": "1609.344",
    },
    "mass": {
        "mg milligram": "0.001",
        "g gram": "1",
        "kg kilogram": "1000",
        "oz ounce": "28.349523125",
        "lb pound": "453.59237",
    },
    "time": {"s sec second": "1", "min minute": "60", "h hr hour": "3600", "day": "86400", "week": "604800"},
    "calendar": {"month": "1", "yr year": "12"},
    "volume": {"ml milliliter millilitre": "0.001", "l liter litre": "1", "gal gallon": "3.785411784"},
    "dollars": {"cent": "0.01", "dollar usd": "1"},
    "euros": {"euro eur": "1"},
    "yuan or yen": {"yuan rmb yen 元": "1"},
    "rupees": {"rupee": "1"},
    "angle": {"rad radian": "1"},
}
_UNITS = {
    name: (kind, Fraction(size))
    for kind, row in _TABLE.items()
    for names, size in row.items()
    for name in names.split()
}
_ABBREVIATIONS = {"mph": "mile / hour", "kph": "km / hour", "kmh": "km / hour"}

CURRENCIES = {"¤": "dollar", "€": "euro", "£": "pound", "¥": "yuan", "₹": "rupee"}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {f"{word}s": size for word, size in SCALES.items()} | {"万": 10**4, "亿": 10**8}
SMALL_NUMBERS = {
    word: value
    for value, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
        "seventeen eighteen nineteen twenty".split()
    )
}
# Beside one of these, a number is not what the answer says: "not 5", "at least 5", "5 factorial".
QUALIFIERS = frozenset(
    "not no isn never except than least most maybe perhaps possibly between negative plus minus factorial half twice "
    "root power over under above below wrong incorrect cannot tenths hundredths thousandths halves thirds".split()
)

Measure = tuple[frozenset[tuple[str, int]], Fraction]


def _lookup(word: str) -> tuple[str, Fraction] | None:
    word = word.lower()
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) > 2 else None)


def is_unit(word: str) -> bool:
    return word in _ABBREVIATIONS or word == "sq" or _lookup(word) is not None


def measure(unit: str) -> Measure | None:
    """The dimensions and size of a unit such as "km / hour" or "square feet". None unless every word is known."""
    dimensions: dict[str, int] = {}
    size, power, direction = Fraction(1), 1, 1
    unit = _ABBREVIATIONS.get(unit, unit).replace(" squared", " ^ 2").replace(" cubed", " ^ 3")
    for word, exponent in re.findall(r"([^\s^]+)(?: \^ (-?\d)\b)?", unit):
        if word in ("/", "per"):
            direction = -1
        elif word in ("square", "sq", "cubic"):
            power = 3 if word == "cubic" else 2
        elif known := _lookup(word):
            total = direction * power * int(exponent or 1)
            dimensions[known[0]] = dimensions.get(known[0], 0) + total
            size, power = size * known[1] ** total, 1
        else:
            return None
    return frozenset(dimensions.items()), size
