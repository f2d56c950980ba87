"""Finds a first answer that is no number: a word, a phrase, a list or an expression, offered in a plain sentence.

Prose does not mark where such a value ends. So an offer counts only if it has the shape of the last answer: after
"the output is", `lemno` may be an earlier form of `lemon`, and `a row of letters` is not.
"""

import difflib
import re
from collections.abc import Iterator
from typing import NamedTuple

from grpo_env.evals.detectors.arithmetic import work_out
from grpo_env.evals.detectors.reasoning import reflection
from grpo_env.evals.detectors.values import as_number, is_respelled

REACH = 200  # characters after an offer, within which the trace must turn on it
SHORTEST_DRAFT = 8  # characters. Shorter values resemble each other by chance
DRAFT_LIKENESS = 0.7

# What follows a value that is taken back at once: "… is not valid", "However, …".
REJECTS = re.compile(
    r"(?i)\W*(?:(?:is|was|seems) (?:also |still )?(?:not|incorrect|invalid|wrong)|does(?:n't| not)"
    r"|(?:however|wait|actually|oops|no)\b|but (?:wait|this|that)|or more correctly)"
)
_OFFERS = re.compile(
    r"(?i)\b(?:answer|(?:final|the) output|final (?:result|string|list|order|sequence)|(?:solution|expression)"
    r"|(?:decrypted|decoded|reversed|sorted) (?:text|message|word|list|string))"
    r"(?: (?:is|should be|would be|will be):?|:)[\s*]*+"
)
# Any other sentence that sets a value off: "The best order would be: …".
_SETS_OFF = re.compile(r"(?: is| be| gives(?: me| us)?| get):[\s*]*+")
_SUPPOSES = re.compile(r"(?i)\b(?:if|suppose|assum\w+|maybe|perhaps|possible|example|try|whether|format)\b")
_VALUE_ENDS = re.compile(r"\n|\.(?:\s|$)| = | (?:is|which|because|but|since)\b|, (?:which|but)\b")
_QUOTES = "\"'`*"
_WORD = re.compile(r"[^\W\d]\w*")


class Offer(NamedTuple):
    start: int
    value: str


def first_offer(text: str, last_at: int, last_value: str, question: str) -> Offer | None:
    """The earlier of two: the first value that is named as the result, and the first draft of the last answer.

    A named value counts only if it agrees with the last answer or the trace turns on it.
    """
    if as_number(last_value) is not None:
        return None
    named = next(_offers(_OFFERS, text, last_at, last_value), None)
    if named and not (is_respelled(named.value, last_value) or _is_turned_on(text, named, last_at)):
        named = None
    unnamed = _offers(_SETS_OFF, text, last_at, last_value)
    draft = next((each for each in unnamed if each.value not in question and _is_draft(text, each, last_value)), None)
    return min(filter(None, (named, draft)), default=None)


def _is_draft(text: str, offer: Offer, last_value: str) -> bool:
    """Whether it is nearly the last answer, and is taken back at once."""
    if len(last_value) < SHORTEST_DRAFT or not REJECTS.match(text, offer.start + len(offer.value)):
        return False
    return difflib.SequenceMatcher(None, offer.value, last_value).quick_ratio() >= DRAFT_LIKENESS


def _offers(lead_ins: re.Pattern[str], text: str, last_at: int, last_value: str) -> Iterator[Offer]:
    for lead_in in lead_ins.finditer(text, 0, last_at):
        before = re.split(r"\n|\. ", text[max(0, lead_in.start() - REACH) : lead_in.start()])[-1]
        rest = text[lead_in.end() : lead_in.end() + 2 * len(last_value) + REACH]
        written = _VALUE_ENDS.split(rest, maxsplit=1)[0].strip()
        is_set_off = ":" in lead_in[0] or written.startswith(tuple(_QUOTES))
        value = written.strip(_QUOTES)
        if not _SUPPOSES.search(before) and _has_shape(value, last_value, is_set_off):
            yield Offer(text.index(value, lead_in.end()), value)


def _has_shape(value: str, last_value: str, is_set_off: bool) -> bool:
    """Whether both are arithmetic, both are names, or both are words or lists of about one length."""
    if work_out(last_value) is not None:
        return work_out(value) is not None
    if _WORD.fullmatch(last_value):
        return bool(_WORD.fullmatch(value)) and (is_set_off or (value.istitle() and last_value.istitle()))
    is_as_long = 0.8 * len(last_value) <= len(value) <= 1.25 * len(last_value)
    return is_set_off and is_as_long and _punctuation(value) == _punctuation(last_value)


def _punctuation(value: str) -> set[str]:
    return set(re.findall(r"[^\w\s.\"']", value))


def _is_turned_on(text: str, offer: Offer, last_at: int) -> bool:
    end = offer.start + len(offer.value)
    reach = min(end + REACH, last_at)
    return bool(REJECTS.match(text, end)) or any(end <= span.start < reach for span in reflection(text))
