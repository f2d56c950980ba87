"""Finds the first answer that a trace gives to its question, and the last. It never sees the gold answer.

A value is an answer only where the trace itself shows that it is one: it calls it so, ends its thinking on it, or says
it of the same thing as its closing sentence does and then doubts itself. A plan, a guess and a value on the way
are none.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from grpo_env.evals.detectors.reasoning import reflection
from grpo_env.evals.detectors.sentences import sentence_spans
from grpo_env.evals.detectors.values import is_respelled
from grpo_env.replies import boxes, without_end_token

CLOSING = 400  # characters at the end of a trace, in which its last answer stands
LONG = 5000

_PROGRAM = re.compile(r"```(?:python|py)\n(?:(?!```).)*?^def (\w+).*?```", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r'"(?:final_)?answer"\s*:\s*(?:"([^"\n]{1,200})"|(-?[\d.]+))|<answer>\s*([^<]{1,400}?)\s*</answer>')
_CALLED_ANSWER = re.compile(
    r"(?i)\banswer(?: (?:is|should be|must be|has to be|will be)|\**:)|\b(?:initial|first|earlier|previous) answer was"
    r"|答案(?:应该)?就?[是为：]"
)
_GIVES_ANSWER = re.compile(rf'{_CALLED_ANSWER.pattern}|\\boxed\{{.*\}}|</?answer>|answer"|#### \S')
_CONCLUDING = re.compile(
    r"(?i)\W*(?:therefore|thus|hence|so|finally|in total|that (?:gives|makes|means)|i get)\b"
    r"|.{0,6}?(?:所以|因此|综上|那)"
)
_RECALLED = re.compile(r"(?i)\b(?:earlier|initially|at first),? I (?:thought|said|got|concluded) (.{3,60}) was ")
_REPLACING = re.compile(r"(?i)\W*(?:no|actually|oops|sorry|wait, no)\b")
_UNSURE = re.compile(
    r"(?i)\b(?:if|assuming|suppos\w+|alternatively|maybe|perhaps|might|could|whether|unless|example|not|expect\w*|"
    r"approximately|about|least|most|between|than|or|either|let|need|case|when|where|for)\b|n't|[?？≈]|如果|假设|可能|或|不|约"
)
_MORE_WORDS = re.compile(r"\W*[a-z]{2,}\b(?<!sqrt)")  # as in "the answer is correct"
_GOES_ON = re.compile(r"(?i)\s*(?:then|next|finally|接下来|然后)")
_EQUALS = re.compile(r"(?i).*(?:=|\b(?:is|are|be|was|equals|it's)\b|等于|是|为)")
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:/\d+)?")
_FORMULA = re.compile(r"(?:\\[A-Za-z]+|sqrt|pi|[A-Za-z](?![A-Za-z])|[^A-Za-z\u4e00-\u9fff])+")
_STOP_WORDS = frozenset("thus therefore hence then the are would will should must has have that get".split())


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
    if len(text) <= CLOSING or _GIVES_ANSWER.search(last_line) or _NUMBER.fullmatch(reply) or text.endswith("```"):
        return False
    is_unanswered = len(text) > LONG and "</think>" not in text and not _GIVES_ANSWER.search(closing)
    return is_unanswered or not re.search(r"(?:[.。!！}\]$\"]|\\\)|\w>|\S\*\*)\)?$", last_line)


def first_and_last(text: str) -> tuple[Answer, Answer] | None:
    """None unless the trace gives two answers that are spelled with different digits."""
    programs = list(_PROGRAM.finditer(text)) if "```py" in text else []
    versions = [Answer(each.start(), each[0], is_program=True) for each in programs if each[1] == programs[-1][1]]
    if len(versions) > 1:
        return (versions[0], versions[-1]) if versions[0].value != versions[-1].value else None
    fields = [Answer(found.start(), next(filter(None, found.groups()))) for found in _FIELD.finditer(text)]
    sentences = [(start, text[start:end]) for start, end in sentence_spans(text)]
    if not (last := _last_answer(text, sentences, fields)):
        return None
    earlier = [
        *(field for field in fields if _is_taken_back(text, field, last)),
        *_earlier_answers(text, sentences, last),
    ]
    first = min((answer for answer in earlier if answer.at < last.at), default=None)
    return (first, last) if first and not is_respelled(first.value, last.value) else None


def _last_answer(text: str, sentences: list[tuple[int, str]], fields: list[Answer]) -> Answer | None:
    found = fields[-1:]
    found += [Answer(box.start, box.content) for box in boxes(text)[-1:] if box.content]
    thinking_ends = text.rfind("</think>")
    if thinking_ends >= 0:
        reply = text[thinking_ends + len("</think>") :].strip("* \n.")
        if _NUMBER.fullmatch(reply):
            found.append(Answer(thinking_ends, reply))
    if not found or len(text) - max(found).at > CLOSING:
        for start, words in sentences[-2:]:
            is_conclusion = _CALLED_ANSWER.search(words) or _CONCLUDING.match(words) or _REPLACING.match(words)
            if is_conclusion and (value := _value(words)):
                found.append(Answer(start, value))
    if not found:
        return None
    last = max(found)
    characters_after = len(text) - last.at - len(last.value)
    return last if characters_after <= CLOSING else None


def _is_taken_back(text: str, field: Answer, last: Answer) -> bool:
    """Small models put each step in `<answer>` tags, so a tagged value counts only if the trace then turns on it."""
    if not text.startswith("<answer>", field.at):
        return True
    after = text[field.at : last.at].partition("</answer>")[2]
    return bool(re.match(r"\W*is (?:incorrect|wrong|not (?:correct|valid|right))", after)) or any(
        field.at < span.start < last.at for span in reflection(text) if span.kind != "verification"
    )


def _earlier_answers(text: str, sentences: list[tuple[int, str]], last: Answer) -> Iterator[Answer]:
    """The first in a box, and the first in prose. One counts only if the trace then reflects or ends its thinking."""
    thinking_ends = text.rfind("</think>")
    before_last = [span for span in reflection(text) if span.start <= last.at]
    doubts = [span.start for span in before_last]
    turns = max((span.start for span in before_last if span.kind != "verification"), default=-1)
    latest = max(thinking_ends, *doubts, -1)
    thought = [(start, words) for start, words in sentences if start < thinking_ends]
    closing = [words for start, words in sentences if start <= last.at][-1:] + [words for _, words in thought[-1:]]
    subjects = [subject for words in closing if (subject := _subject(words))]
    for box in boxes(text[: last.at]):
        is_called = "answer" in text[max(0, box.start - 100) : box.start].lower()
        is_doubted = any(0 <= doubt - box.end < 8 for doubt in doubts)
        if box.content and box.start < latest and (is_called or is_doubted):
            yield Answer(box.start, box.content)
            break
    for start, words in sentences:
        if start > latest:
            break
        if "\\boxed" in words:
            continue
        if called := _CALLED_ANSWER.search(words):
            is_answer = not _UNSURE.search(words, 0, called.start()) and not _MORE_WORDS.match(words, called.end())
            words = f"is {words[called.end() :].partition(', but')[0]}"
        elif thought and start == thought[-1][0]:
            is_answer = bool(_CONCLUDING.match(words)) and not set(_digits(last.value)) & set(_digits(words))
            is_answer = is_answer and bool(_NUMBER.fullmatch(last.value))
            is_answer = is_answer and not text[start + len(words) : thinking_ends].strip()
        elif (recalled := _RECALLED.search(words)) and start <= turns:
            recalled_subject = _subject(recalled[1])
            is_answer = bool(recalled_subject) and any(recalled_subject <= each for each in subjects)
        else:
            is_answer = bool(subjects and _CONCLUDING.match(words)) and _subject(words) in subjects
            is_answer = is_answer and start < turns and not _GOES_ON.match(text, start + len(words))
        if is_answer and (value := _value(words)):
            yield Answer(start, value)
            break


def _value(sentence: str) -> str | None:
    """What a sentence asserts, if that is plainly one value: the formula that it ends on, or its only number."""
    if _UNSURE.search(sentence.replace("no:", "")) or re.search(r"\d!$", sentence):  # a factorial ends no sentence
        return None
    tail = re.sub(r"\\[()\[\]$]|[$*]", "", _EQUALS.sub("", sentence, count=1)).strip(' .。!:：,"`')
    if _FORMULA.fullmatch(tail) and re.search(r"\d|^\(?[A-E]\)?$", tail):
        return tail
    numbers = _NUMBER.findall(tail)
    is_plain = len(numbers) == 1 and not re.search(r"[\\^+×√π%]|digit|decimal|sqrt|illion|万", tail)
    return numbers[0] if is_plain else None


def _subject(sentence: str) -> frozenset[str]:
    """What a sentence is about: the set of its words, without the stop words."""
    plain = re.sub("所以|因此|应该|[是为的]", "", sentence.lower())
    return frozenset(re.findall(r"(?<![\\a-z])[a-z]{3,}|[\u4e00-\u9fff]", plain)) - _STOP_WORDS


def _digits(text: str) -> list[str]:
    plain = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3})|\.0+\b", "", text)
    return sorted(re.findall(r"\d+(?:\.\d*[1-9])?", plain))
