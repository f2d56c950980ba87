"""Finds the first answer that a trace gives in plain sentences, among its many values on the way.

The trace's closing sentences show what the question asks for. If it closes on "so the pond holds 12 fish", then an
earlier "so the pond holds 15 fish" was an answer, and "so the net holds 3 fish" was not.
"""

import functools
import itertools
import math
import re

from grpo_env.evals.detectors.question import Question, read_question
from grpo_env.evals.detectors.reasoning import reflection
from grpo_env.evals.detectors.sentences import sentence_spans
from grpo_env.evals.detectors.statements import CONCLUDES, Statement, read_statement, subject_of
from grpo_env.evals.detectors.values import NUMBER, as_number, is_respelled, numerals

PAUSE = 120  # characters after a sentence, within which a doubt is a doubt about it
SUPPOSITION = 300  # characters before a statement, within which an "if" still governs it
WRITE_UP = 800  # characters before the last answer, in which a trace goes over its final working
UNIT_REACH = 120  # characters before the last answer, in which its unit may stand
CLOSING_STATEMENTS = 4  # how many of the last statements of the last answer show its subject
LIKENESS = 0.5  # the share of their words that two subjects must have in common

# These patterns are for lower-case text.
# "Wait" alone is no reflection, but it shows that the working has stopped.
_PAUSES = re.compile(r"wait\b|hold on|hmm|however|alternatively|but (?:let|that|this|the problem|if)\b|等等|不过")
_GOES_ON = re.compile(r"\W*(?:then|next|now|finally|step|let's call|let me (?:compute|calculate)|接下来|然后)")
_SUPPOSES = re.compile(
    r"\b(?:if|suppose|alternatively|maybe|perhaps|example|for instance|someone)\b"
    r"|another (?:interpretation|possibility)|如果|假设|比如|或者"
)
_FOLLOWS_FROM = re.compile(r"^\W*then\b|\bwould\b|^那")
# The trace quotes itself: "earlier I thought the total was 15".
_RECALLS = re.compile(r"(?:earlier|initially|at first|previously),? (?:i|we) (?:thought|said|got|concluded|found)\b")
# Units between which a trace converts, so that two numbers may be one answer.
_UNIT = re.compile(
    r"[\d}][\s\\)*$]*(?:text\{ ?)?(second|minute|hour|day|week|month|year|inch|feet|yard|meter|mile|cent|dollar)"
)
_HUNDREDTHS = re.compile(r"cent|%")
_LIST = re.compile(r"\d, +-?\d|\d,(?!\d{3}\b)-?\d")  # 1,250 is one number
_COMBINES = re.compile(r"[a-z] ?\+ ?[a-z]|remainder")
_VARIABLE = re.compile(r"(?<![a-z\\])[a-z](?![a-z])")


def first_in_prose(text: str, last_at: int, last_value: str, question: str) -> Statement | None:
    """The first sentence that answers the question. Its value may well be the last answer's."""
    trace = _Trace(text, last_at, last_value, read_question(question))
    return next(filter(None, itertools.starmap(trace.answer_in, trace.sentences)), None)


class _Trace:
    """A trace up to its last answer, with what is needed to tell which of its sentences answer the question."""

    def __init__(self, text: str, last_at: int, last_value: str, question: Question) -> None:
        self.question = question
        self.text, self.last_at, self.last_value = text, last_at, last_value
        self.sentences = [(start, text[start:end]) for start, end in sentence_spans(text) if start <= last_at]
        self.thinking_ends = text.rfind("</think>")
        self.last_thought_ends = len(text[: self.thinking_ends].rstrip()) if self.thinking_ends > 0 else -1
        self.reflections = [span for span in reflection(text) if span.start <= last_at]
        self.last_reflection_ends = max((span.end for span in self.reflections), default=-1)
        self.last_doubt = max((span.start for span in self.reflections if span.kind != "verification"), default=-1)

    def answer_in(self, start: int, sentence: str) -> Statement | None:
        """The sentence's statement, if it is an answer."""
        lower, end = sentence.lower(), start + len(sentence)
        recalled = _RECALLS.search(lower)
        concludes = CONCLUDES.match(sentence)
        ends_thinking = bool(concludes) and end == self.last_thought_ends
        is_pondered = bool(recalled) or (bool(concludes) and self._pauses_after(start, end))
        if not (is_pondered or ends_thinking or "answer" in lower or "答案" in lower):
            return None
        statement = read_statement(sentence[recalled.end() :] if recalled else sentence, start)
        if not statement:
            return None
        if is_respelled(statement.value, self.last_value):
            is_answer = statement.is_called_answer or (is_pondered and self._is_on_subject(statement))
        elif "\\boxed" in sentence or self._is_other_kind(statement, lower) or self._is_a_part(statement, lower):
            is_answer = False
        elif ends_thinking:
            is_answer = statement.is_called_answer or self._lacks_last_number(sentence)
        elif not recalled and (self._is_supposed(start, lower) or start > self._first_reached_at):
            is_answer = False
        elif statement.is_called_answer:
            is_answer = start < max(self.thinking_ends, self.last_reflection_ends)
        else:
            is_doubted = is_pondered and start <= self.last_doubt
            is_answer = is_doubted and self._is_on_subject(statement) and not self._is_a_step(statement, sentence)
        return statement if is_answer else None

    @functools.cached_property
    def _subjects(self) -> list[frozenset[str]]:
        """What the last answer is said of: by its own sentence, and by the last conclusions that agree with it."""
        conclusions = (read_statement(each, start) for start, each in reversed(self.sentences) if CONCLUDES.match(each))
        agreeing = (each.subject for each in conclusions if each and is_respelled(each.value, self.last_value))
        subjects = [subject_of(self.sentences[-1][1]), *itertools.islice(agreeing, CLOSING_STATEMENTS)]
        return [subject for subject in subjects if subject]

    def _is_on_subject(self, statement: Statement) -> bool:
        """Whether it shares the subject of the last answer and the question, and adds no word such as "before tax"."""
        own = statement.subject
        is_alike = any(len(own & other) >= LIKENESS * len(own | other) for other in self._subjects)
        closing_words = frozenset().union(*self._subjects)
        asked = closing_words & self.question.subject
        return is_alike and own <= closing_words and (not asked or not asked.isdisjoint(own))

    @functools.cached_property
    def _first_reached_at(self) -> int:
        """Where the trace first concludes on its last answer. Any other value after that is a detour."""
        own = numerals(self.last_value)
        if len(own) != 1 or len(own[0]) < 2 or own[0] in self.question.numbers:
            return self.last_at  # such a number turns up by chance
        reached = (start for start, each in self.sentences if CONCLUDES.match(each) and numerals(each)[-1:] == own)
        return next(reached, self.last_at)

    def _pauses_after(self, start: int, end: int) -> bool:
        after = self.text[end : end + PAUSE].lower()
        if _GOES_ON.match(after):
            return False
        return bool(_PAUSES.search(after)) or any(start <= span.start < end + PAUSE for span in self.reflections)

    def _is_supposed(self, start: int, lower: str) -> bool:
        """Whether it only draws the consequence of an "if" or a "maybe" earlier in its paragraph."""
        before = self.text[max(0, start - SUPPOSITION) : start].rpartition("\n\n")[2]
        return bool(_FOLLOWS_FROM.search(lower) and _SUPPOSES.search(before.lower()))

    def _is_other_kind(self, statement: Statement, lower: str) -> bool:
        """Whether it still holds an unknown that the last answer lacks, or is in another unit."""
        closing = self.text[max(0, self.last_at - UNIT_REACH) :].lower()
        if _VARIABLE.search(statement.value) and NUMBER.fullmatch(self.last_value):
            return True
        own, last = as_number(statement.value), as_number(self.last_value)
        if statement.value.endswith("%") and not _HUNDREDTHS.search(self.sentences[-1][1] + self.last_value):
            return True
        if own and last and math.isclose(own * 100, last) and _HUNDREDTHS.search(closing):
            return True
        own_units, last_units = _UNIT.findall(lower), _UNIT.findall(closing)
        return bool(own_units and last_units) and own_units[-1] != last_units[-1]

    def _is_a_part(self, statement: Statement, lower: str) -> bool:
        """Whether the answer has yet to be made from it: a list before its sum, or m/n before "m + n"."""
        if _LIST.search(statement.value) and as_number(self.last_value) is not None:
            return True
        is_combined = statement.value.isdigit() and (statement.is_called_answer or bool(_COMBINES.search(lower)))
        return self.question.asks_to_combine and self.last_value.isdigit() and not is_combined

    def _lacks_last_number(self, sentence: str) -> bool:
        return bool(NUMBER.fullmatch(self.last_value)) and set(numerals(self.last_value)).isdisjoint(numerals(sentence))

    def _is_a_step(self, statement: Statement, sentence: str) -> bool:
        """Whether it stands beside the last answer, or comes up again in the final working."""
        if set(numerals(self.last_value)) <= set(numerals(sentence)) and NUMBER.fullmatch(self.last_value):
            return True
        write_up = max(statement.end, self.last_at - WRITE_UP, self.thinking_ends, self.last_reflection_ends)
        final_working = self.text[write_up:]
        if NUMBER.fullmatch(statement.value):
            return set(numerals(statement.value)) <= set(numerals(final_working))
        return statement.value in final_working.replace(self.last_value, "")
