"""Compares the words that go with values: labels, units that cannot be converted, and answers that are words."""

import re

_SYNONYMS = (
    {"yes", "true"},
    {"no", "false"},
    {"none", "nosolution", "nosolutions", "norealsolution", "norealsolutions", "∅", "\\{\\}", "emptyset"},
    {"dne", "doesnotexist", "undefined"},
)
_EMPTY_WORDS = frozenset("the a an is are of on at in to so and answer final value unit units".split())


def are_synonyms(first: str, second: str) -> bool:
    return any({first.lower(), second.lower()} <= synonyms for synonyms in _SYNONYMS)


def are_opposed(first: str, second: str) -> bool:
    """Whether each says something that the other does not, as "concave up" and "concave down" do."""
    ours, theirs = (set(re.findall(r"[a-z]+", text.lower())) - _EMPTY_WORDS for text in (first, second))
    return _has_own_word(ours, theirs) and _has_own_word(theirs, ours)


def _has_own_word(words: set[str], others: set[str]) -> bool:
    """Words count as one if they begin alike, as "max" and "maximum" do."""
    return any(not any(word.startswith(other[:4]) or other.startswith(word[:4]) for other in others) for word in words)
