"""Rewrites mathematics that prose spells out, so that "negative 5" and "5 squared" are never taken for 5."""

import re
from collections.abc import Callable

from grpo_env.plugins.math.parse.units import is_unit
from grpo_env.plugins.math.parse.words import EXPONENT, SMALL_NUMBERS, TIMES

_TENS = dict(zip("twenty thirty forty fifty sixty seventy eighty ninety".split(), range(20, 100, 10), strict=True))
_PARTS = dict(zip("half third fourth fifth sixth seventh eighth ninth tenth".split(), range(2, 11), strict=True))
_COUNT = rf"(?:(?<![\d.,])\d+|\b(?:{'|'.join(SMALL_NUMBERS)})\b)"
_SIGNS = {"times": "*", "multiplied by": "*", "plus": "+", "minus": "-", "divided by": "/", "to the power of": "^"}
_POWERS = {"squared": "^2", "cubed": "^3"}


def _count(text: str) -> int | str:
    return SMALL_NUMBERS.get(text.lower(), text)


def _power(found: re.Match[str]) -> str:
    is_area = found[2] and (is_unit(found[2]) or found[2] == "units")  # "25 squared feet"
    return found[0] if is_area else _POWERS[found[1].lower()]


# Each rewrite is tried only on text that holds one of its words.
_REWRITES: list[tuple[tuple[str, ...], re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (words, re.compile(pattern, re.IGNORECASE | re.ASCII), replacement)
    for words, pattern, replacement in (
        (
            tuple(_TENS),
            rf"\b({'|'.join(_TENS)})(?:[- ]({'|'.join(list(SMALL_NUMBERS)[1:10])}))?\b",
            lambda found: str(_TENS[found[1].lower()] + SMALL_NUMBERS.get((found[2] or "").lower(), 0)),
        ),
        (("and a half",), rf"({_COUNT}) and a half\b", lambda found: f"{_count(found[1])}.5"),
        (
            tuple(_PARTS),
            rf"({_COUNT})[- ]({'|'.join(_PARTS)})s?\b(?=[.,;*]|\s*$| of\b)",
            lambda found: f"{_count(found[1])}/{_PARTS[found[2].lower()]}",
        ),
        (tuple(_POWERS), rf"(?<=\d) ({'|'.join(_POWERS)})\b(?=(?: (\w+))?)", _power),
        (
            ("$ ×", "× $"),  # scientific notation, with only a part of it set as mathematics
            rf"(?<![\w$.])(?:\$(-?[\d.]+)\$|(-?[\d.]+)) {TIMES} (?:\$(10{EXPONENT})\$|(10{EXPONENT}))",
            r"\1\2 × \3\4",
        ),
        (("factorial",), r"(?<![\d.])(\d+) factorial\b", r"(\1)!"),
        (("root of",), r"\b(?:the )?square root of (\d+(?:\.\d+)?)", r"sqrt(\1)"),
        (tuple(_SIGNS), rf"(?<=\d) ({'|'.join(_SIGNS)}) (?=\d)", lambda found: f" {_SIGNS[found[1].lower()]} "),
        (("negative", "minus"), rf"\b(?:negative|(?<=is )minus) ({_COUNT})", lambda found: f"-{_count(found[1])}"),
        (
            ("since", "because"),  # so that the figure in a reason is not the only one in its sentence
            rf"\b(?!one\b)({'|'.join(SMALL_NUMBERS)})(?=(?: [a-z]+)?,? (?:since|because)\b)",
            lambda found: str(_count(found[1])),
        ),
        (("out of",), r"(\b(?:answer|probability|chance|fraction)\b[^.\d\n]{1,80}\d+) out of (?=\d)", r"\1/"),
        (("ratio", "odds"), r"(\b(?:ratio|odds)\b[^.\n]{0,80}?\b(?:is|are) \d+) to (?=\d)", r"\1:"),
        (
            ("option", "choice"),
            r"\b(?:option|choice) \(?((?-i:[A-J]))\)? is (?:the )?(?:correct|right)\b(?: answer| one)?",
            r"the answer is \1",
        ),
    )
]
_CUES = tuple(word for words, _, _ in _REWRITES for word in words)

_CHINESE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (
            r"(?:最终|正确)?答案(?:应该?|就)?(?:[是为]\s*[:：]?|[:：])|[故应]选(?:项|择)?\s*[:：]?|(?<=所以|因此)选\s*[:：]?",
            " the answer is ",
        ),
        (r"\s*(?:或者?是?|还是|または|もしくは)\s*", " or "),
        (r"不(?:是|等于|为)(?=\s*[-\d$\\])", " is not "),
        (r"(?:是|等于|为)(?=\s*[-\d$\\])", " is "),
        (r"(?:答え|正解)は\s*[:：]?", " the answer is "),
        (r"所以|因此", " so "),
        (r"(?<=[\u4e00-\u9fff])(?=[\da-zA-Z$\\-])|(?<=[\da-zA-Z$])(?=[\u4e00-\u9fff])", " "),
    )
]
_ANSWER_WORDS = (
    "antwort", "lösung", "réponse", "respuesta", "resposta", "risposta", "antwoord", "odpowiedź", "jawaban", "jibu",
    "jawabannya", "cevap", "đáp án", "ответ", "відповідь", "정답", "답", "答え", "उत्तर", "الإجابة", "الجواب", "คำตอบ",
)  # fmt: skip
_ANSWER_IN_ANOTHER_LANGUAGE = re.compile(
    rf"""(?ix) \b(?:{"|".join(map(re.escape, _ANSWER_WORDS))})
    (?:[ ](?:final[e]?|correct[ae]|correta|corretta))? \**
    (?: (?:[ ](?:ist|lautet|est|es|é|è|is|adalah|là|ni)\b|은) [ ]?:? | [ ]?[:：] )"""
)
_OR_IN_ANOTHER_LANGUAGE = re.compile(
    r" (?<![^\dA-J$})*] )(?:oder|ou|o|oppure|lub|atau|veya|hoặc|или|або|또는|या|أو"
    r"|and ?/ ?or|und/oder|et/ou|y/o|e/ou?|и/или|bzw\.|[Vv][Ss]\.?|versus) (?=[-\d$\\(*]|[A-J]\b|$)"
)
_NOT_WORDS = (
    "nicht", "keine", "est pas", "sont pas", "vaut pas", "no es", "no son", "não é", "não são", "non è", "niet",
    "to nie", "nie jest", "nie wynosi", "bukan", "không phải", "не", "ليست", "ليس", "ไม่ใช่",
)  # fmt: skip
NOT_IN_ANOTHER_LANGUAGE = (
    rf"\b(?:{'|'.join(_NOT_WORDS)})(?: (?:gleich|égale? à|igual a|uguale a|рав(?:ен|н[оа])|дорівнює|là|el|la))?"
)
_NOT_BEFORE_A_VALUE = re.compile(rf"(?i:{NOT_IN_ANOTHER_LANGUAGE})(?= \**(?:[-\d$\\(]|[A-J]\b))")
_NOT_AFTER_A_VALUE = re.compile(r"(?<=[\dA-J$}]) ?(?:değil\w*|では(?:ない|ありません)|[이가] 아[니닙]\w*|नहीं)")
_CHINESE_NUMBER = re.compile(
    r"(?<=answer is )(?=[一二三四五六七八九十])([一二三四五六七八九]?)(?:(十)([一二三四五六七八九]?))?(?=\.|$)"
)
_CHINESE_MARKS = str.maketrans({"。": ". ", "，": ", ", "：": ": ", "；": "; ", "（": "(", "）": ")", "！": ". "})


def _in_digits(found: re.Match[str]) -> str:
    tens, ten, ones = found.groups("")
    value = "零一二三四五六七八九".index
    return str((10 * value(tens or "一") + value(ones or "零")) if ten else value(tens))


def in_symbols(text: str) -> str:
    if len(text) < 3 and text.isascii():
        return text
    if not text.isascii() and re.search(r"[\u3002\u3040-\u30ff\u4e00-\u9fff]", text):
        for chinese, english in _CHINESE:
            text = chinese.sub(english, text)
        text = _CHINESE_NUMBER.sub(_in_digits, text.translate(_CHINESE_MARKS).strip())
    if not text.isascii():
        text = _NOT_AFTER_A_VALUE.sub(" is wrong", re.sub("[｜│¦]", "|", text))
    text = _OR_IN_ANOTHER_LANGUAGE.sub(" or ", text)
    lowered = text.lower()
    if any(map(lowered.__contains__, _NOT_WORDS)):
        text = _NOT_BEFORE_A_VALUE.sub("not", text)
    if any(map(lowered.__contains__, _ANSWER_WORDS)):
        text = _ANSWER_IN_ANOTHER_LANGUAGE.sub("answer: ", text)
    cues = {word for word in _CUES if word in lowered}
    for words, pattern, replacement in _REWRITES if cues else ():
        if not cues.isdisjoint(words):
            text = pattern.sub(replacement, text)
    return text
