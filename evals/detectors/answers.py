"""Finds the first answer that a trace gives to its question, and the last. It never sees the gold answer.

A value is an answer only where the trace itself shows that it is one: it calls it so, ends its thinking on it, or says
it of the same thing as its closing sentences do and then stops to doubt itself. A plan, a guess and a value on the way
are none.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from grpo_env.evals.detectors.offered_answers import REJECTS, first_offer
from grpo_env.evals.detectors.prose_answers import first_in_prose
from grpo_env.evals.detectors.reasoning import reflection
from grpo_env.evals.detectors.sentences import sentence_spans
from grpo_env.evals.detectors.statements import CALLS_ANSWER, CONCLUDES, only_number, read_statement
from grpo_env.evals.detectors.values import NUMBER, is_respelled
from grpo_env.replies import boxes, without_end_token

CLOSING = 400  # characters at the end of a trace, in which its last answer stands
LONG = 5000  # characters. A longer trace that neither ends its thinking nor marks an answer was stopped

_PROGRAM = re.compile(r"```(?:python|py)\n(?:(?!```).)*?^def (\w+).*?```", re.DOTALL | re.MULTILINE)
# An answer in a place made for it: a JSON field, or `<answer>` tags.
_FIELD = re.compile(r'"(?:final_)?answer"\s*:\s*(?:"([^"\n]{1,200})"|(-?[\d.]+))|<answer>\s*+([^<]{1,2000}+)</answer>')
_GIVES_ANSWER = re.compile(rf'{CALLS_ANSWER.pattern}|\\boxed\{{.*\}}|</?answer>|answer"|#### \S|final answer\*\*')
_ENDS_SENTENCE = re.compile(r"(?:[.。!！}\]$\"]|\\\)|\w>|\S\*\*)\)?$")
_REPLACES = re.compile(r"(?i)\W*(?:no|actually|oops|sorry|wait, no)\b")
# A field that only shows the format: `<answer>your answer here</answer>`.
_PLACEHOLDER = re.compile(r"(?i)(?:\b|_)here\W*$|\b(?:your|final|the) answer\b|^\W+$")
_ANNOUNCES = re.compile(r"(?i)final answer(?: is)?\W*$")
_BOLD = re.compile(r"\*\*([^*\n]*\d[^*\n]*)\*\*(?!:)")
_ANSWER_HEADING = re.compile(r"(?im)^\W*(?:final )?answer(?:\**:|\*\*)")


class Answer(NamedTuple):
    at: int
    value: str
    is_program: bool = False


def seems_cut_off(text: str) -> bool:
    """For a source that does not say: its thinking never ends, or it stops in mid-sentence or without an answer."""
    text = without_end_token(text).rstrip()
    if text.rfind("<think>") > max(text.rfind("</think>"), text.rfind("<answer>")):
        return True
    closing = text[-CLOSING:]
    last_line, reply = closing.rpartition("\n")[2], text.rpartition("</think>")[2].strip("* \n")
    if len(text) <= CLOSING or _GIVES_ANSWER.search(last_line) or NUMBER.fullmatch(reply) or text.endswith("```"):
        return False
    if NUMBER.fullmatch(last_line) and _ANSWER_HEADING.search(closing):
        return False
    is_unanswered = len(text) > LONG and "</think>" not in text and not _GIVES_ANSWER.search(closing)
    return is_unanswered or not _ENDS_SENTENCE.search(last_line)


def first_and_last(text: str, question: str = "") -> tuple[Answer, Answer] | None:
    """None unless the trace's first answer and its last seem to be different values."""
    programs = list(_PROGRAM.finditer(text)) if "```py" in text else []
    versions = [Answer(each.start(), each[0], is_program=True) for each in programs if each[1] == programs[-1][1]]
    if len(versions) > 1:
        return (versions[0], versions[-1]) if versions[0].value != versions[-1].value else None
    fields = [Answer(found.start(), next(filter(None, found.groups())).strip()) for found in _FIELD.finditer(text)]
    last = _last_answer(text, fields)
    if not last:
        return None
    earlier = [field for field in fields if _is_taken_back(text, field, last)]
    earlier += _boxed_answers(text, last)
    if stated := first_in_prose(text, last.at, last.value, question):
        earlier.append(Answer(stated.start, stated.value))
    if offered := first_offer(text, last.at, last.value, question):
        earlier.append(Answer(offered.start, offered.value))
    first = min((answer for answer in earlier if answer.at < last.at), default=None)
    return (first, last) if first and not is_respelled(first.value, last.value) else None


def _last_answer(text: str, fields: list[Answer]) -> Answer | None:
    """The last field, box or bare number, if it stands at the trace's end. Or else what its last sentences state."""
    found = fields[-1:]
    found += [Answer(box.start, box.content) for box in boxes(text)[-1:] if box.content]
    thinking_ends = text.rfind("</think>")
    if thinking_ends >= 0:
        reply = text[thinking_ends + len("</think>") :].strip("* \n.")
        if NUMBER.fullmatch(reply):
            found.append(Answer(thinking_ends, reply))
    if not found or len(text) - max(found).at > CLOSING:
        found += _closing_statements(text)
    if not found:
        return None
    last = max(found)
    characters_after = len(text) - last.at - len(last.value)
    return last if characters_after <= CLOSING else None


def _closing_statements(text: str) -> Iterator[Answer]:
    for start, end in reversed(sentence_spans(text)[-2:]):
        sentence = text[start:end]
        is_conclusion = CALLS_ANSWER.search(sentence) or CONCLUDES.match(sentence) or _REPLACES.match(sentence)
        statement = read_statement(sentence, start)
        if statement and is_conclusion:
            yield Answer(start, statement.value)
            return
        if statement:
            break  # the trace went on to another value, so the conclusion before it was a step
    yield from _marked_number(text)


def _marked_number(text: str) -> Iterator[Answer]:
    """The only number under a closing "Answer" heading, or in the bold type of the last line."""
    heading = _ANSWER_HEADING.search(text, max(0, len(text) - CLOSING))
    bold = _BOLD.search(text, text.rstrip().rfind("\n") + 1)
    if heading:
        at, marked = heading.start(), text[heading.end() :]
    elif bold:
        at, marked = bold.start(), bold[1]
    else:
        return
    if value := only_number(marked):
        yield Answer(at, value)


def _is_taken_back(text: str, field: Answer, last: Answer) -> bool:
    """Small models put each step in `<answer>` tags, so one counts only if it is called final or is turned on."""
    if _PLACEHOLDER.search(field.value):
        return False
    if not text.startswith("<answer>", field.at):
        return True
    after = text[field.at : last.at].partition("</answer>")[2]
    if REJECTS.match(after) or _ANNOUNCES.search(text, max(0, field.at - 40), field.at):
        return True
    return any(field.at < span.start < last.at for span in reflection(text) if span.kind != "verification")


def _boxed_answers(text: str, last: Answer) -> Iterator[Answer]:
    """Some models box each step, so a box counts only if it is called the answer or doubted at once."""
    reflections = [span.start for span in reflection(text) if span.start <= last.at]
    last_chance_to_change = max([text.rfind("</think>"), *reflections])
    for box in boxes(text[: last.at]):
        is_called = "answer" in text[max(0, box.start - 100) : box.start].lower()
        is_doubted = any(0 <= start - box.end < 8 for start in reflections)
        if box.content and box.start < last_chance_to_change and (is_called or is_doubted):
            yield Answer(box.start, box.content)
