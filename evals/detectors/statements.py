"""Reads a sentence as a statement: the one value that it asserts, and what it says that value of.

`So the pond holds 3 × 4 = 12 fish, but is that all?` asserts `12`, and its subject is `pond`, `hold` and `fish`.
"""

import re
from typing import NamedTuple

from grpo_env.evals.detectors.values import NUMBER

CALLS_ANSWER = re.compile(
    r"(?i)\banswer(?: here)?(?: (?:is|should be|must be|has to be|will be|would be)|\**:)"
    r"|\b(?:initial|first|earlier|previous) answer was|答案(?:应该)?就?[是为：]"
)
_IS_THE_ANSWER = re.compile(r" (?:is|should be|must be) (?:indeed )?the (?:correct |right |final )?answer\b")
# The opening of a sentence that draws a conclusion.
CONCLUDES = re.compile(
    r"(?i)\W*(?:therefore|thus|hence|so|finally|in total|altogether|i get"
    r"|(?:that|this|which) (?:would )?(?:gives?|makes?|means?))\b|.{0,6}?(?:所以|因此|综上|那)"
)
_HOLDS_VALUE = re.compile(r"\d|\b[A-E]\b")  # a digit, or the letter of a choice
# Words that keep a sentence from asserting its value: it supposes, guesses, denies, bounds or plans.
_HEDGES = frozenset(
    "if assuming assume suppose supposed alternatively maybe perhaps might could whether unless example not cannot "
    "expect expects expected either or let case where otherwise depending possibility possible far".split()
)
_OTHER_HEDGE = re.compile(
    r"n['’]t|[?？≈<>≤≥]|\d!$|at (?:least|most)|(?:than|between|approximately|about|around|roughly) \W{0,3}\d"
    r"|\b(?:i|we) (?:need|have|want) to|\bi(?:'ll| will)\b|如果|假设|可能|或|不|约"
)
# A clause that comments on the value before it.
_AFTERTHOUGHT = re.compile(
    r",? (?:but|because|since) |, (?:right\?|which is (?:approx|about|roughly))|，(?:但|对吗|对吧)"
)
_MORE_WORDS = re.compile(r"\s*(?!sqrt|indeed|actually|just|still|likely|probably)[a-z]{2,}\b")  # "the answer is even"
# All up to the last verb or equals sign. Some models write no space after it: "is504".
_UP_TO_VALUE = re.compile(r"(?i).*(?:=|\b(?:is|are|be|was|equals|it's|totaling)(?![a-z])|等于|是|为)")
_MARKUP = re.compile(r"\\[()\[\]$]|\$|\*\*")
# Symbols, commands and single letters, but no words.
_FORMULA = re.compile(r"(?:\\[A-Za-z]++|sqrt|pi|[A-Za-z](?![A-Za-z])|[^A-Za-z\u4e00-\u9fff])++")
_TRAILING_WORDS = re.compile(r"(?: (?!sqrt|pi\b)[a-z]{2,})+$")
# Signs that a number is only a part of the value.
_SCALES_NUMBER = re.compile(
    r"[\\^+×√π]|digit|decimal|sqrt|illion|万|\d[kD](?![a-z])|% of|squared|cubed|\b(?:plus|minus|divided|half)\b"
)
_NOT_WORKED_OUT = re.compile(r"[\d)] ?[-+*×] ?\(?\d")  # as in `41 - 28`
_SYMBOL = re.compile("[a-z√π]")  # `2 + 3i` is worked out as far as it can be
_IRRATIONAL_OR_FRACTION = re.compile("sqrt|√|frac|pi|π")
_DIGIT_OR_CHOICE = re.compile(r"\d|^\(?[A-E]\)?$")
_LETTERS = re.compile(r"[a-z]+")
_WORD = re.compile(r"(?<![\\a-z])[a-z]{3,}|[\u4e00-\u9fff]")
_STOP_WORDS = frozenset(
    "thus therefore hence then the are was were would will should must has have had that this which there get gets "
    "gives make makes means equals and for its his her their she they think yes yeah indeed actually correct final "
    "plus minus times divided multiplied mod finally answer boxed text frac dfrac sqrt "
    "所 以 因 此 应 该 是 为 的 了 那 么 就 答 案 等 于 乘 除 加 减 去".split()
)
STEM = 5  # letters by which words are compared, so that `remainders` meets `remainder`


class Statement(NamedTuple):
    start: int
    end: int
    value: str
    subject: frozenset[str]
    is_called_answer: bool


def read_statement(sentence: str, start: int) -> Statement | None:
    """None unless the sentence plainly asserts one value."""
    if not _HOLDS_VALUE.search(sentence):
        return None
    claim = _AFTERTHOUGHT.split(sentence, maxsplit=1)[0]
    lower = claim.lower()
    if not _HEDGES.isdisjoint(_LETTERS.findall(lower)) or _OTHER_HEDGE.search(lower):
        return None
    called = _called_answer(claim) if "answer" in lower or "答案" in claim else None
    value = _value(called or claim)
    if not value or (_NOT_WORKED_OUT.search(value) and not _SYMBOL.search(value)):
        return None
    return Statement(start, start + len(sentence), value, subject_of(claim), bool(called))


def subject_of(sentence: str) -> frozenset[str]:
    """What a sentence is about: the stems of its words, without the stop words."""
    words = _WORD.findall(sentence.lower())
    return frozenset(word.removesuffix("s")[:STEM] for word in words if word not in _STOP_WORDS)


def only_number(words: str) -> str | None:
    """The number in `28 different pizzas`. None for `2 or 3` and for `2 million`."""
    numbers: list[str] = NUMBER.findall(words)
    return numbers[0] if len(numbers) == 1 and not _SCALES_NUMBER.search(_MARKUP.sub("", words)) else None


def _called_answer(claim: str) -> str | None:
    """The part of a claim that it calls the answer: what follows "the answer is", or comes before "is the answer"."""
    if before := CALLS_ANSWER.search(claim):
        return None if _MORE_WORDS.match(claim, before.end()) else claim[before.end() :]
    after = _IS_THE_ANSWER.search(claim)
    return claim[: after.start()] if after else None


def _value(claim: str) -> str | None:
    """The formula that a claim ends on, or else the only number after its verb."""
    verb = _UP_TO_VALUE.match(claim)
    tail = _MARKUP.sub("", claim[verb.end() :] if verb else claim).strip(' .。!:：,"`*')
    if _FORMULA.fullmatch(tail) and _DIGIT_OR_CHOICE.search(tail):
        return tail
    if number := only_number(tail):
        return number
    formula = _TRAILING_WORDS.sub("", tail)
    return formula if _FORMULA.fullmatch(formula) and _IRRATIONAL_OR_FRACTION.search(formula) else None
