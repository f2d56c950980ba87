"""Finds the answer that a reply commits to.

Tags beat boxes, which beat statements such as "the answer is", which beat a closing number. Among equals the last
wins, unless several are offered together: then all are returned, and only a gold answer that lists them all matches.
Scans of the whole reply are linear; prose is read only near the end.
"""

import re
from dataclasses import dataclass
from typing import Literal

from grpo_env.plugins.math import prose
from grpo_env.plugins.math.limits import LONGEST_ANSWER, OverLimit, Unreadable
from grpo_env.plugins.math.reading import read
from grpo_env.plugins.math.tree import Quantity, Words, walk

Form = Literal["any", "tags", "box"]

PROSE_WINDOW = 3000
MOST_TOGETHER = 24
_LONGEST_JOINT = 120
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_STATEMENT = re.compile(
    r"(?im)\b(?:answers?(?: to (?:the|this|your) \w+)?|correct (?:option|choice))[*\"]{0,2}"
    r"(?: (?:is|are|(?:would|should|must|will|could|might) be)\b[ *]*:?| ?[:=])|\bfinal answer\**$|^A:"
    r"|####(?= ?-?\\?\$?[\d(\\.](?!\d*\. +[A-Z*]))|####(?= ?\S+ *$)"
)
_CORRECTION = re.compile(
    r"(?i)\b(?:wait|wrong|mistake|error|incorrect|actually|oops|sorry|instead|rather|correct(?:ion|ed|ing)|re-?check\w*|"
    r"I meant?|no\b(?! solution)|not)\b"
)
_INFERENCE = re.compile(
    r"(?i)\b(?:so|thus|therefore|hence|then|gives?|giving|get|since|because|which|final\w*|total)\b|Rightarrow|implies"
)
_ALTERNATIVE = re.compile(r"(?i)\b(?:or|maybe|perhaps|possibly|alternatively|also|either|(?:could|might) be)\b")
_FILLER = re.compile(r"(?i)\\[a-z]+|\b(?:the|final|answer|is|it|and|\w)\b|[\W\d_]")
_OTHER_INTEGER = r"(?:,? or (?:maybe |perhaps |possibly )?)"


class NoAnswer(ValueError):
    """The reply commits to nothing."""


@dataclass(frozen=True)
class Found:
    offers: tuple[str, ...]
    source: str

    @property
    def text(self) -> str:
        return ", ".join(dict.fromkeys(self.offers))


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    content: str


def find_answer(text: str, form: Form = "any") -> Found:
    last_tag, last_box = text.rfind("<answer>"), _last_box(text, len(text))
    if (
        last_tag >= 0
        and form != "box"
        and (
            form == "tags"
            or last_box < max(last_tag, text.find("</answer>", last_tag))
            or "</answer>" not in text[last_tag:]
        )
    ):
        return _in_tags(text, last_tag)
    if form == "tags":
        raise NoAnswer("no <answer> tags, which this rubric demands")
    if last_box >= 0:
        found, end = _in_boxes(text, last_box)
        return (form == "any" and _corrected(found, text[end:][-PROSE_WINDOW:])) or found
    if form == "box":
        raise NoAnswer("no \\boxed{}, which this rubric demands")
    return _in_prose(text)


def _in_tags(text: str, start: int) -> Found:
    spans: list[_Span] = []
    while start >= 0 and len(spans) < MOST_TOGETHER:
        if (end := text.find("</answer>", start, spans[0].start if spans else None)) < 0:
            break
        spans.insert(0, _Span(start, end + len("</answer>"), text[start + len("<answer>") : end].strip()))
        if len(spans) > 1 and _CORRECTION.search(text[spans[0].end : spans[1].start][:PROSE_WINDOW]):
            del spans[0]
            break
        start = text.rfind("<answer>", 0, start)
    if not spans or not spans[-1].content:
        raise NoAnswer("the last <answer> is empty" if spans else "the last <answer> is never closed")
    contents = dict.fromkeys(span.content for span in spans if span.content)
    if len(contents) > 1:
        return Found(tuple(contents), "<answer> tags")
    [content] = contents
    is_whole = _last_box(content, len(content)) < 0 and _is_value(content, allow_words=True)
    return Found((content,) if is_whole else find_answer(content).offers, "<answer> tags")


def _last_box(text: str, before: int) -> int:
    return max(text.rfind("\\boxed", 0, before), text.rfind("\\fbox", 0, before))


def _box_at(text: str, start: int) -> _Span | None:
    opening = re.compile(r"\\\w+\s*(?:(\{)|([^\s${}]+))").match(text, start)
    if opening and not opening[1]:
        return _Span(start, opening.end(), opening[2])
    depth = 0
    for brace in _BRACE.finditer(text, opening.end() - 1, opening.end() + LONGEST_ANSWER + 1) if opening else ():
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth and opening:
            return _Span(start, brace.end(), text[opening.end() : brace.start()].strip())
    return None


def _in_boxes(text: str, start: int) -> tuple[Found, int]:
    if not (last := _box_at(text, start)):
        raise NoAnswer(f"the last box is never closed, or holds more than {LONGEST_ANSWER:,} characters")
    if not last.content:
        raise NoAnswer("the last box is empty")
    spans = [last]
    while len(spans) < MOST_TOGETHER and (start := _last_box(text, spans[0].start)) >= 0:
        earlier = _box_at(text, start)
        if earlier and earlier.end > spans[0].start:  # a box around a box
            spans = [earlier]
        elif earlier and earlier.content and _together(text[earlier.end : spans[0].start]):
            spans.insert(0, earlier)
        else:
            break
    offers = [span.content for span in spans]
    if re.fullmatch(r"-?\d+", last.content):  # "\boxed{5} or 6"; but "or 0.5" and "or 6 hours" restate
        before = re.search(rf"(?:is|be|either) \$?(-?\d+)\$?{_OTHER_INTEGER}[$\\( ]*$", text[: spans[0].start][-60:])
        after = re.match(
            rf"[$\\) ]*{_OTHER_INTEGER}\$?(-?\d+)\$?(?:[.,]?\s*$|[.,]\s| or )", text[last.end : last.end + 60]
        )
        offers += [other[1] for other in (before, after) if other]
    return Found(tuple(offers), "the last box" if len(set(offers)) == 1 else "several boxes"), spans[-1].end


def _together(between: str) -> bool:
    """Whether the text between two answers offers both, rather than leading from one to the next."""
    if len(between) > _LONGEST_JOINT or _CORRECTION.search(between):
        return False
    if _ALTERNATIVE.search(between):
        return True
    if "=" in between and not re.search(r",|\band\b", between):
        return False
    if not _FILLER.sub("", between) and "Rightarrow" not in between and "implies" not in between:
        return True
    return (
        not _INFERENCE.search(between)
        and bool(re.search(r",|\band\b", between))
        and not re.search(r"\.\s|\n\n", between)
    )


def _corrected(boxed: Found, after: str) -> Found | None:
    """A statement after the last box replaces it, if it follows a retraction or is a sentence of its own."""
    if not (statements := _statements(after)) or re.search(r"approx|≈|about|round", after[statements[-1].start :]):
        return None
    lead = after[: statements[-1].start]
    stands_alone = re.search(r"(?i)(?:[.:\n]\s*)\**(?:the )?(?:final )?$", lead[-40:]) and not re.search(
        "[A-J]", boxed.text
    )
    is_value = _is_value(statements[-1].content, allow_words=False)
    return (
        Found((statements[-1].content,), "a later statement")
        if is_value and (_CORRECTION.search(lead) or stands_alone)
        else None
    )


def _in_prose(text: str) -> Found:
    text = text[-PROSE_WINDOW:].strip()
    if statements := _statements(text):
        together = statements[-1:]
        while len(together) < len(statements) and _together(
            text[statements[-len(together) - 1].end : together[0].start]
        ):
            together.insert(0, statements[-len(together) - 1])
        rest = text[statements[-1].end :]
        if (_CORRECTION.match(rest.strip()) or _ALTERNATIVE.match(rest.strip())) and (
            later := prose.closing_value(rest)
        ):
            is_correction = _CORRECTION.search(rest)
            return Found((later,) if is_correction else (statements[-1].content, later), "the closing sentence")
        return Found(tuple(span.content for span in together), "a stated answer")
    if "\n" not in text and _is_value(text.strip("*"), allow_words=True):
        return Found((text.strip("*"),), "the whole reply")
    if value := prose.closing_value(text):
        return Found((value,), "the closing sentence")
    if bold := re.findall(r"\*\*([^*\n:]{1,60})\*\*", text[-200:]):
        return Found((bold[-1],), "bold text")
    raise NoAnswer("no answer found")


def _statements(text: str) -> list[_Span]:
    spans = []
    markers = list(_STATEMENT.finditer(text))[-MOST_TOGETHER:]
    for marker, limit in zip(markers, [*(marker.start() for marker in markers[1:]), len(text)], strict=False):
        said = next(iter(prose.sentences(text[marker.end() : limit][: LONGEST_ANSWER + 1].lstrip("*: \n"))), "")
        bare = re.sub(r"(?i),? (?:because|since|as|which|when)\b.*", "", said).strip(
            '*.," }' if '"' in said else "*., "
        )
        value = (
            bare
            if _is_value(bare, allow_words=True)
            else prose.value_in(said, first=not re.search(r"[=≈]|\bis\b", said))
        )
        if value and not re.fullmatch(r"(?i)(?:the|correct|right|wrong|incorrect|as follows|not|\w+ly)(?: .*)?", value):
            end = text.index(said, marker.end()) + len(said) if value == bare else marker.end()
            spans.append(_Span(marker.start(), end, value))
    return spans


def _is_value(text: str, allow_words: bool) -> bool:
    """Whether the text is an answer and nothing else, rather than a sentence that may hold one."""
    if len(text) > LONGEST_ANSWER or len(re.findall(r"(?<![\\\w])[a-zA-Z]{2,}\b(?!\s?[(\d])", text)) > 12:
        return False
    try:
        reading = read(text)
    except Unreadable as error:
        return isinstance(error, OverLimit)
    if reading.choice or reading.clock or not reading.trees:
        return bool(reading.choice or reading.clock)
    parts = list(walk(reading.trees[0]))
    if any(isinstance(part, Words) for part in parts):
        return allow_words and not re.search(r"\d|\b(?:is|are)\b", text) and len(text.split()) <= 6
    has_lead_in = re.match(r"[A-Za-z']{2,}[ ,]", text) and not re.match(
        r"\w+ ?[=:]|(?:pi|sqrt|ln|log|sin|cos|tan)\b", text
    )
    return not has_lead_in and all(len(part.unit.split()) <= 4 for part in parts if isinstance(part, Quantity))
