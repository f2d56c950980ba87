"""Finds the value that a sentence of ordinary prose concludes with."""

import functools
import re

from grpo_env.plugins.math.parse.units import is_unit, measure
from grpo_env.plugins.math.parse.words import DENIED, EXPONENT, SCALES, SMALL_NUMBERS, TEMPERATURE_SCALE, TIMES

MOST_VALUES = 40  # weighed in one sentence

_MATH = (
    r"\$\$(?:[^$]|\\\$){1,600}\$\$|\\\[.{1,600}?\\\]|\\\(.{1,600}?\\\)"
    r"|(?<![\\$])\$(?!\d[\d,.]*(?:[\s,.;)]+(?:[a-zA-Z]{2}|[-+*/x×=] ?\$\d)|/\$?[a-z]))(?:\\\$|[^$\n]){1,600}\$(?![\d<])"
)
_DIGITS = r"(?:\d{1,3}(?:(?:,|,\\!|\{,\})\d{3})+(?!\d)(?:\.\d+)?|\d+,\d\d?(?![\d,])(?= ?[€$])|\d*\.\d+|\d+)"
_NUMBER = (
    rf"(?:(?<![\w)\]] )(?<![\w)\]])[-−]|(?<=[a-z]{{2}} )[-−])?(?:\\?[$€£])?(?<![\w.^_])(?:[-−](?=\d))??"
    rf"(?:\d+ \d+/\d+|√?{_DIGITS}(?:[eE][-+]?\d+|\s?{TIMES}\s?10{EXPONENT}|{EXPONENT}|[:/]{_DIGITS})?)"
    rf"(?:π|√\d+|[½¼¾⅓⅔]|!(?!\s|$)| ?%| ?{TEMPERATURE_SCALE}| ?°| ?[ap]\.?m\b\.?"
    rf"| (?:percent|pct|degrees|{'|'.join(SCALES)})\b)?"
)
_TUPLE = r"[(\[] ?-?[\d./]+(?: ?, ?-?[\d./]+)+ ?[)\]]"
# Formulas in plain text, such as 2x + 3, x > 5, 9 pi or sqrt(2). Letters that are usually units are not variables.
_POWER = r"(?: ?\^ ?-?\w{1,6}|[²³])?"
_SPECIAL = r"(?: ?pi\b|(?:sqrt|ln|log|sin|cos|tan|exp)\([^()]{1,40}\))"
_PLAIN_NUMBER = r"\d{1,30}(?:\.\d{1,30})?"
_TERM = rf"(?:(?:{_PLAIN_NUMBER})?(?:{_SPECIAL}|[a-cknprt-z](?![a-zA-Z']))|{_PLAIN_NUMBER}){_POWER}(?!\w|[.,]\d)"
_CHAIN = rf"{_TERM}(?: ?(?:[-+*/×÷<>≤≥≠]|[<>!]=) ?{_TERM}){{1,12}}"
_NAMED = rf"[a-z](?:_?\d)? ?= ?-?{_PLAIN_NUMBER}(?:/\d+)?"
_FORMULA = (
    rf"(?<![\w.,$^_\\/])(?:(?<![\w)] )-)?(?=[\da-z])(?:{_NAMED}(?:(?:,|,? or|,? and) {_NAMED})+(?![\w,]| ?[-+*/=])"
    rf"|(?:{_CHAIN}|{_PLAIN_NUMBER}[nt-z]{_POWER})(?=[\s.*!]*$)|(?=[\d*]{{0,12}}{_SPECIAL})(?:{_CHAIN}|{_TERM}))"
)
VALUE = re.compile(
    rf"{_MATH}|(?:\d+ ?)?-?\\[dt]?frac(?:\{{[^{{}}]*\}}|\d){{2}}|{_TUPLE}|{_FORMULA}|{_NUMBER}", re.DOTALL
)
_SENTENCE_END = re.compile(
    rf"(?=[$\\.!?\n])(?:{_MATH}|(?P<end>(?<=[^\s.])(?<![ap]\.m)(?:[.!?]+[*\"]*|\.\))(?=\s|$)|\n))", re.DOTALL
)
_WORD_NUMBER = re.compile(rf"(?i)\b(?:is|are|be)\s+\**({'|'.join(SMALL_NUMBERS)})\b(?!-| (?:of|{'|'.join(SCALES)})\b)")
_NEW_CLAUSE = re.compile(
    r"(?i)\b(?:so|therefore|thus|hence|but|(?:which|(?<=, )th(?:at|is)) (?:gives|means|makes|leaves)"
    r"|and (?:he|she|they|we|it|then))\b"
    r"|\band,? (?:since|because|given that|as (?=each|every|there))[^,;]{1,100}, "  # a reason, and then its conclusion
)
_COPULA = re.compile(
    r"(?i)(?:\b(?:is|are|was|were|be|equals?|get|gives(?: us)?|it's|of(?<=total of)|to(?<=equal to))|[=≈:])"
    r"(?:\s|\*|:|\b(?:about|approximately|around|roughly|exactly|only|just|then|therefore)\b)*$"
)
_ASIDE = re.compile(
    r"(?i)\b(?:in|for|after|before|of|than|over|on|at|per|every|each|from|by|within|least|most|all|the|these|step)"
    r"\s+\**$"
)
_DENIAL = re.compile(
    r"(?i)(?:\b(?:can)?not|n't|\bnever)(?: be| equal| equal to)?\s+\**$|(?:≠|!=|\b(?:more|less|greater|fewer) than|"
    r"\bat (?:least|most))\s*$"
)
_JOINT = re.compile(
    r"(?i)[\s,;*|、]*(?:(?:[a-z]+,? )?(?:or|and)(?: (?:maybe|perhaps|possibly|even|else|it is|it's|it (?:could|"
    r"might) be))?,?)?[\s*]*"
)
_SUBORDINATE = re.compile(
    r"(?i)(?:\bto (?!get|obtain|find|yield|be\b)[a-z]+|, (?!giving|leaving|making|yielding|getting|total)[a-z]+ing|"
    r"\b(?:if|when|with|(?:from|by|after|for) [a-z]+ing))(?: (?:his|her|their|the|he|she|they \w+))?\s+$"
)
_REASON = re.compile(  # one that runs to the end of its sentence, and offers no other answer
    r"(?i)(?:\b(?:because|since|given that)\b|, as (?=each|every|there|s?he|they|it)"
    r"|\((?=[^()]*\b(?:each|per|apiece)\b))"
    r"(?!.*(?:[;:]|, |\) ?\w|\b(?:or|maybe|perhaps|actually|we (?:get|have|find|obtain))\b))"
)
_REMARK = re.compile(r"(?i)\W*(?:note|check|verif\w+|to (?:check|verify)|p\.?s|th(?:is|at)(?: is|'s) because)\b")
_TENTATIVE = re.compile(r"(?i)\b(?:(?:could|might|may)(?: also)? be|maybe|perhaps|possibly)\b|^or\b")
_UNIT = re.compile(
    r" ?([a-zA-Z]+/[a-zA-Z]+)\b(?![/^²³])| ?([a-zA-Zμ][a-zA-ZΩ]+|[ΩÅ]|(?<= )[JKNVW])(?![\w/^²³]| per\b| an?\b)| ?%"
)
_FINISHED = re.compile(r"[.!?。][\W_]*$")
_DANGLING = re.compile(r"(?i)(?:[-+×/=,:({\\^]|\b(?:the|an|of|to|by|and|or|as|is|are|that|with|for|we|so|then|if))\s*$")
_STEP_NUMBER = re.compile(r"(?im)^\W*(?:step|case|part) \d+\b")
_ENDS_ON_A_VALUE = re.compile(r"(?:\b(?:is|are|has|have|be)|=) \W*\d[\d.,/]*(?: \w+)?\W*$")
_NAME = r"(?!(?:The|This|That|There|It|He|She|We|They|Each|All|None|One|Nobody|Everyone)\b)[A-Z][a-z]+"
ABOUT_A_NAME = re.compile(rf"\**(?P<name>{_NAME}(?: [A-Z][a-z]*)?)\** (?P<claim>[a-z]{{2,}}(?: [a-z]+){{0,10}})")
_ABOUT_ANOTHER = re.compile(rf"{_NAME} [a-z ]+[,;]? (?:and|while|whereas|but) (?!so\b|therefore\b)")
_CONCLUDES_ON_A_NAME = re.compile(
    rf"(?:So|Therefore|Thus|Hence),? ({_NAME} (?:[a-z]+ )+the (?:most|least|[a-z]+est)(?: [a-z]+)*)\.?"
)
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")


@functools.lru_cache(maxsize=8)
def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Split at full stops and line ends, but never inside mathematics."""
    ends = [found.end() for found in _SENTENCE_END.finditer(text) if found["end"]]
    return list(zip([0, *ends], [*ends, len(text)], strict=True))


def sentences(text: str) -> list[str]:
    return [part for start, end in sentence_spans(text) if (part := text[start:end].strip())]


def is_cut_off(text: str) -> bool:
    """Whether it stops in the middle of a sentence, so that its last number is only part of the working."""
    last = text.rstrip().rpartition("\n")[2]
    if _STEP_NUMBER.fullmatch(last.rstrip(":.")) or (last.startswith("#") and _STEP_NUMBER.match(last)):
        return True
    if _FINISHED.search(last[-8:]):
        return False
    is_open = bool(_DANGLING.search(last[-30:])) or last.count("(") > last.count(")")
    return is_open or (len(last.split()) > 3 and not _values(sentences(last)[-1]))


def closing_value(text: str) -> str | None:
    """The value in the last sentence that has one. A last sentence that only denies a value gives none."""
    text = _STEP_NUMBER.sub("", text)
    lines = [line.strip(" -*.") for line in text.strip().splitlines()[-2:]]
    if len(lines) == 2 and all(map(VALUE.fullmatch, lines)):
        return ", ".join(lines)  # a column of candidates
    valued = (sentence for sentence in reversed(sentences(text)) if _values(sentence) or _WORD_NUMBER.search(sentence))
    if (last := next(valued, None)) is None:
        return None
    if _REMARK.match(last):
        last = next((sentence for sentence in valued if not _REMARK.match(sentence)), last)
    value = value_in(last)
    if value and _TENTATIVE.search(last) and len(_values(last)) == 1 and (earlier := next(valued, None)):
        is_offered_too = _TENTATIVE.search(earlier) or _TENTATIVE.match(last)
        return f"{value_in(earlier) or value} or {value}" if is_offered_too else value
    return value


def closing_word(text: str) -> str | None:
    """The yes or no that a reply opens with, or the word that it ends on after "is" if no number could be meant."""
    last = "".join(sentences(text[-300:])[-1:])
    opening = re.match(r"(?i)\W*(yes|no)[,.!*]", text)
    if (
        opening
        and not re.search(r"(?i)\b(?:yes|no|sorry|wait)[,.!]|\b(?:I can|help)\b", text[3:])
        and not _ENDS_ON_A_VALUE.search(last)
    ):
        return opening[1]
    closing = re.search(r"\b(?:is|are|was|be) (?:an? |the )?\**([A-Za-z]{2,})\W*$", last[-80:])
    if closing and closing[1].istitle() and _ABOUT_ANOTHER.match(last):
        return last  # it says something of two, and picks neither
    if closing and (closing[1].istitle() or not VALUE.search(text)):
        return closing[1]
    concluded = _CONCLUDES_ON_A_NAME.fullmatch(last)
    return concluded[1] if concluded else None


def value_in(sentence: str, first: bool = False) -> str | None:
    """The value that a sentence asserts, with any others that it offers beside it."""
    values = _values(sentence)[:MOST_VALUES] if first else _values(sentence)[-MOST_VALUES:]
    asserted = [value for value in values if not _is_denied(sentence, value)]
    if not asserted:
        return spelled[1] if (spelled := _WORD_NUMBER.search(sentence)) else None
    at = values.index(asserted[0] if first else _concluding(sentence, asserted))
    low = high = at
    while (
        low and _JOINT.fullmatch(sentence, values[low - 1].end(), values[low].start()) and values[low - 1] in asserted
    ):
        low -= 1
    while high + 1 < len(values) and _JOINT.fullmatch(sentence, values[high].end(), values[high + 1].start()):
        is_new_clause = sentence[values[high].end() : values[high + 1].start()].strip() in (",", ";")
        if is_new_clause and values[high + 1] not in asserted:
            break
        high += 1
    if low < high:
        joint = " or " if " or " in sentence[values[low].start() : values[high].end()] else ", "
        return joint.join(value[0] for value in values[low : high + 1])
    joint = sentence[values[at - 1].end() : values[at].start()].strip() if at else ""
    if joint in ("≈", "to") and _COPULA.search(_before(sentence, values[at - 1])):
        return f"{values[at - 1][0]} {joint.replace('to', 'or')} {values[at][0]}"
    if re.match(r" to \d[\d.,]*\W*$", sentence[values[at].end() :]) and at + 1 < len(values):
        return f"{values[at][0]} or {values[at + 1][0]}"  # a range
    if re.fullmatch(r"\d+,\d\d?", values[at][0]):  # a price, such as 2,74 €
        return values[at][0].replace(",", ".")
    return values[at][0] + _unit(sentence, values[at].end())


def _is_denied(sentence: str, value: re.Match[str]) -> bool:
    return bool(_DENIAL.search(_before(sentence, value)) or DENIED.match(sentence, value.end()))


def _unit(sentence: str, start: int) -> str:
    """The unit after a value, if it is one that can be converted."""
    if not (found := _UNIT.match(sentence, start)):
        return ""
    rate, word = found.groups()
    if rate:
        return f" \\text{{{rate}}}" if measure(rate.replace("/", " / ")) else ""
    return f" {found[0].strip()}" if not word or ((is_unit(word) or measure(word)) and word != "in") else ""


@functools.lru_cache(maxsize=8)
def _values(sentence: str) -> list[re.Match[str]]:
    """A bare variable, as in "the value of $x$ is 5", is a value only where nothing else is."""
    found = list(VALUE.finditer(sentence))
    substantial = [value for value in found if re.search(r"[\d=<>]|\\(?:pi|infty|frac|sqrt)", value[0])]
    return substantial or [value for value in found if _COPULA.search(_before(sentence, value))]


def _before(sentence: str, value: re.Match[str]) -> str:
    return sentence[max(0, value.start() - 40) : value.start()]


def _concluding(sentence: str, values: list[re.Match[str]]) -> re.Match[str]:
    """In the last clause: the bold value, else the one after "is" or "=", else the last that is not an aside."""
    bold = [value for value in values if any(b.start() < value.start() < b.end() for b in _BOLD.finditer(sentence))]
    start = max((found.end() for found in _NEW_CLAUSE.finditer(sentence, 0, values[-1].start())), default=0)
    clause = bold or _before_the_reason(sentence, [value for value in values if value.start() >= start])
    stated = [
        value for value in clause if _COPULA.search(_before(sentence, value)) and not _is_operand(sentence, value)
    ]
    main = [value for value in clause if not _ASIDE.search(_before(sentence, value))]
    main[1:] = [value for value in main[1:] if not _is_subordinate(sentence, value)]
    return (stated or main or clause)[-1]


def _before_the_reason(sentence: str, values: list[re.Match[str]]) -> list[re.Match[str]]:
    """The 12 of "They have 12 legs, since each has 4". With no claim before the reason, all the values."""
    reason = _REASON.search(sentence[: values[-1].end() + 200], max(values[0].end(), values[-1].start() - 200))
    claimed = [value for value in values if reason and value.end() <= reason.start()]
    return claimed if any(not _ASIDE.search(_before(sentence, value)) for value in claimed) else values


def _is_subordinate(sentence: str, value: re.Match[str]) -> bool:
    """The second number of "6 boxes to pack 72 eggs", or of "12 apples, 3 more than Sue"."""
    is_comparison = re.match(r" (?:\w+ )?(?:more|less|fewer) than", sentence[value.end() :])
    return bool(
        _SUBORDINATE.search(_before(sentence, value)) or (is_comparison and sentence[: value.start()].endswith(", "))
    )


def _is_operand(sentence: str, value: re.Match[str]) -> bool:
    return bool(re.match(r" ?[-+*/×x÷] ?[$\d(]", sentence[value.end() :]))
