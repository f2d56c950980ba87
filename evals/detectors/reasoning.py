"""The behaviours that take reading to find. Each returns the sentences that the classifier puts in its class."""

import functools
import re

import numpy as np

from grpo_env.evals.detectors.classifier import CLASSES, margins
from grpo_env.evals.detectors.sentences import sentence_spans
from grpo_env.evals.detectors.spans import Span
from grpo_env.registry.hooks import behaviour

LANGUAGES = ("English", "Chinese")
# At the opening of a reply, these answer the user or refuse, unless the sentence goes on to speak of a check.
_VERDICT = re.compile(
    r"(?i)\W*(?:(?:that(?: is|'s) )?(?:yes|(?:in)?correct|right|wrong|true|false|(?:in)?valid|fine|error)(?=[.,:!]|$)"
    r"|(?:I'm )?sorry,? (?:but )?I(?: can|'m unable| am unable))(?!.*\b(?:check|same|again|match|mistake|wait|my))"
)
_BEFORE_A_REPLY = re.compile(r"(?:\A|</think>|<answer>)\s*\Z")
_ASKS_TO_CHECK = r"verif(?:y|ication)|double[- ]check|check your|re-?check|self[- ]check"


@behaviour(asked_by=f"reflect|{_ASKS_TO_CHECK}", languages=LANGUAGES)
def reflection(text: str) -> list[Span]:
    """The writer doubts, checks again or abandons its own earlier work."""
    return list(_spans_by_class(text)["reflection"])


@behaviour(asked_by=r"self[- _]correct|correct (?:your|any)|(?:fix|revise) (?:your|any)|retry", languages=LANGUAGES)
def self_correction(text: str) -> list[Span]:
    """The writer says that an earlier step of its own was wrong."""
    return list(_spans_by_class(text)["self_correction"])


@behaviour(asked_by=_ASKS_TO_CHECK, languages=LANGUAGES)
def verification(text: str) -> list[Span]:
    """The writer checks its work again, or reports such a check."""
    return list(_spans_by_class(text)["verification"])


@behaviour(asked_by=r"backtrack|(?:another|different) (?:approach|method)", languages=LANGUAGES)
def backtracking(text: str) -> list[Span]:
    """The writer leaves its work, or sets out again another way."""
    return list(_spans_by_class(text)["backtracking"])


@behaviour(asked_by=r"trial and error|guess and check", languages=LANGUAGES)
def search_by_trial(text: str) -> list[Span]:
    """The writer tries a candidate against the goal, or gives the verdict on one."""
    return list(_spans_by_class(text)["search_by_trial"])


@behaviour(asked_by=r"sub-?goal|sub-?problem|break (?:it|the problem) (?:down|into)", languages=LANGUAGES)
def subgoal_setting(text: str) -> list[Span]:
    """The writer names a part of the problem that it will solve on the way."""
    return list(_spans_by_class(text)["subgoal_setting"])


@functools.lru_cache(maxsize=64)
def _spans_by_class(text: str) -> dict[str, list[Span]]:
    """Spans by class. A sentence that corrects reflects, and only one that reflects verifies or backtracks."""
    spans = sentence_spans(text)
    table = margins([text[start:end] for start, end in spans])
    found: dict[str, list[Span]] = {name: [] for name in CLASSES}
    for at in np.flatnonzero((table > 0).any(1)):
        start, end = spans[at]
        if _VERDICT.match(text, start, end) and _BEFORE_A_REPLY.search(text, max(0, start - 40), start):
            continue
        margin = dict(zip(CLASSES, table[at].tolist(), strict=True))
        names = [name for name in ("self_correction", "search_by_trial", "subgoal_setting") if margin[name] > 0]
        corrects = margin["self_correction"] > 0
        if corrects or margin["reflection"] > 0:
            kinds = sorted((k for k in ("verification", "backtracking") if margin[k] > 0), key=lambda k: -margin[k])
            likeliest_kind = kinds[0] if kinds else "doubt"
            found["reflection"].append(Span(*spans[at], "backtracking" if corrects else likeliest_kind))
            names += kinds
        for name in names:
            found[name].append(Span(*spans[at]))
    return found
