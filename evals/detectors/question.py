"""Reads from a question what it asks for, which tells an answer from a value on the way."""

import re
from typing import NamedTuple

from grpo_env.evals.detectors.sentences import sentence_spans
from grpo_env.evals.detectors.statements import subject_of
from grpo_env.evals.detectors.values import numerals

_ASKS = re.compile(
    r"(?i)[?？]|\b(?:how (?:many|much)|what|find|compute|calculate|determine|evaluate|solve for)\b|多少|求"
)
# The answer is put together from the parts of a result: "Find m + n", "What is the remainder when N is divided by 9?"
_ASKS_TO_COMBINE = re.compile(r"(?i)\b[a-z] ?\+ ?[a-z]\b|\bremainder when\b")


class Question(NamedTuple):
    subject: frozenset[str]  # of the sentence that asks. Empty if none does
    numbers: frozenset[str]
    asks_to_combine: bool


def read_question(text: str) -> Question:
    sentences = (text[start:end] for start, end in reversed(sentence_spans(text)))
    asking = next(filter(_ASKS.search, sentences), "")
    return Question(subject_of(asking), frozenset(numerals(text)), bool(_ASKS_TO_COMBINE.search(asking)))
