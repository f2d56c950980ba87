"""Finds the value that a sentence of ordinary prose concludes with."""

import re

from grpo_env.plugins.math.units import SCALES, SMALL_NUMBERS, is_unit

_MATH = (
    r"\$\$(?:[^$]|\\\$){1,600}\$\$|\\\[.{1,600}?\\\]|\\\(.{1,600}?\\\)"
    r"|(?<![\\$])\$(?!\d[\d,.]*(?:[\s,.;)]+(?:[a-zA-Z]{2}|[-+*/x×=] ?\$\d)|/\$?[a-z]))(?:\\\$|[^$\n]){1,600}\$(?![\d<])"
)
_DIGITS = r"(?:\d{1,3}(?:(?:,|,\\!|\{,\})\d{3})+(?!\d)(?:\.\d+)?|\d+,\d\d?(?![\d,])(?= ?[€$])|\d*\.\d+|\d+)"
_NUMBER = (
    rf"(?:(?<![\w)\]] )(?<![\w)\]])[-−]|(?<=[a-z]{{2}} )[-−])?(?:\\?[$€£])?(?<![\w.^_])(?:[-−](?=\d))??"
    rf"(?:\d+ \d+/\d+|√?{_DIGITS}(?:[eE][-+]?\d+|\s?[×x*]\s?10\^\{{?-?\d+\}}?|\^\{{?-?\d+\}}?|[:/]{_DIGITS})?)"
    rf"(?:π|√\d+|[½¼¾⅓⅔]|!(?!\s|$)| ?%| ?°| ?[ap]\.?m\b\.?| (?:percent|pct|degrees|{'|'.join(SCALES)})\b)?"
)
_TUPLE = r"[(\[] ?-?[\d./]+(?: ?, ?-?[\d./]+)+ ?[)\]]"
_VALUE = re.compile(rf"{_MATH}|(?:\d+ ?)?-?\\[dt]?frac\{{[^{{}}]*\}}\{{[^{{}}]*\}}|{_TUPLE}|{_NUMBER}", re.DOTALL)
_SENTENCE_END = re.compile(rf"{_MATH}|(?P<end>(?<=[^\s.])(?<![ap]\.m)[.!?]+[*\"]*(?=\s|$)|\n)", re.DOTALL)
_WORD_NUMBER = re.compile(rf"(?i)\b(?:is|are|be)\s+\**({'|'.join(SMALL_NUMBERS)})\b(?!-| (?:of|{'|'.join(SCALES)})\b)")
_NEW_CLAUSE = re.compile(
    r"(?i)\b(?:so|therefore|thus|hence|but|which (?:gives|means|makes|leaves)|and (?:he|she|they|we|it|then))\b"
)
_COPULA = re.compile(
    r"(?i)(?:\b(?:is|are|was|were|be|equals?|get|gives(?: us)?|it's|of(?<=total of)|to(?<=equal to))|[=≈:])"
    r"(?:\s|\*|:|\b(?:about|approximately|around|roughly|exactly|only|just|then|therefore)\b)*$"
)
_ASIDE = re.compile(
    r"(?i)\b(?:in|for|after|before|of|than|over|on|at|per|every|each|from|by|within|least|most|all|the|these|step)\s+\**$"
)
_DENIAL = re.compile(
    r"(?i)(?:\bnot|n't|\bnever)(?: be| equal| equal to)?\s+\**$|(?:≠|!=|\b(?:more|less|greater|fewer) than|"
    r"\bat (?:least|most))\s*$"
)
_JOINT = re.compile(
    r"(?i)[\s,;*]*(?:(?:[a-z]+,? )?(?:or|and)(?: (?:maybe|perhaps|possibly|even|else|it is|it's|it (?:could|"
    r"might) be))?,?)?[\s*]*"
)
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")


def sentences(text: str) -> list[str]:
    """Split at full stops and line ends, but never inside mathematics."""
    ends = [found.end() for found in _SENTENCE_END.finditer(text) if found["end"]]
    return [
        part for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if (part := text[start:end].strip())
    ]


def closing_value(text: str) -> str | None:
    """The value in the last sentence that has one. A last sentence that only denies a value gives none."""
    lines = [line.strip(" -*.") for line in text.strip().splitlines()[-2:]]
    if len(lines) == 2 and all(map(_VALUE.fullmatch, lines)):
        return ", ".join(lines)  # a column of candidates
    for sentence in reversed(sentences(text)):
        if _values(sentence) or _WORD_NUMBER.search(sentence):
            return value_in(sentence)
    return None


def value_in(sentence: str, first: bool = False) -> str | None:
    """The value that a sentence asserts, with any others that it offers beside it."""
    values = _values(sentence)
    asserted = [value for value in values if not _DENIAL.search(_before(sentence, value))]
    if not asserted:
        return spelled[1] if (spelled := _WORD_NUMBER.search(sentence)) else None
    at = values.index(asserted[0] if first else _concluding(sentence, asserted))
    low = high = at
    while (
        low and _JOINT.fullmatch(sentence, values[low - 1].end(), values[low].start()) and values[low - 1] in asserted
    ):
        low -= 1
    while high + 1 < len(values) and _JOINT.fullmatch(sentence, values[high].end(), values[high + 1].start()):
        high += 1
    if low < high:
        joint = " or " if " or " in sentence[values[low].start() : values[high].end()] else ", "
        return joint.join(value[0] for value in values[low : high + 1])
    unit = re.match(r" ?([a-zA-Z]{2,})(?![\w/^²³]| per\b| an?\b)| ?(%|percent\b)", sentence[values[at].end() :])
    is_kept = unit and (unit[2] or (is_unit(unit[1]) and unit[1] != "in"))
    return values[at][0] + (f" {unit[0].strip()}" if unit and is_kept else "")


def _values(sentence: str) -> list[re.Match[str]]:
    """A bare variable, as in "the value of $x$ is 5", is a value only where nothing else is."""
    found = list(_VALUE.finditer(sentence))
    substantial = [value for value in found if re.search(r"[\d=<>]|\\(?:pi|infty|frac|sqrt)", value[0])]
    return substantial or [value for value in found if _COPULA.search(_before(sentence, value))]


def _before(sentence: str, value: re.Match[str]) -> str:
    return sentence[max(0, value.start() - 40) : value.start()]


def _concluding(sentence: str, values: list[re.Match[str]]) -> re.Match[str]:
    """In the last clause: the bold value, else the one after "is" or "=", else the last that is not an aside."""
    bold = [value for value in values if any(b.start() < value.start() < b.end() for b in _BOLD.finditer(sentence))]
    start = max((found.end() for found in _NEW_CLAUSE.finditer(sentence, 0, values[-1].start())), default=0)
    clause = bold or [value for value in values if value.start() >= start]
    stated = [
        value for value in clause if _COPULA.search(_before(sentence, value)) and not _is_operand(sentence, value)
    ]
    return (stated or [value for value in clause if not _ASIDE.search(_before(sentence, value))] or clause)[-1]


def _is_operand(sentence: str, value: re.Match[str]) -> bool:
    return bool(re.match(r" ?[-+*/×x÷] ?[$\d(]", sentence[value.end() :]))
