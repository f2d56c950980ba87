"""Where a reply's thinking ends. Only the thinking that opens a reply is thinking: later markers are text."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from grpo_env.replies.families import Marker, end_tokens, pattern, thinking_markers
from grpo_env.replies.fences import code_blocks

MOST_CLOSINGS = 64  # that are looked at, so that a reply made of markers is still read in linear time
QUOTE_REACH = 400  # characters on each side of a marker

_USUAL_END_TOKEN = re.compile(
    r"(?:<[|｜](?!end_of_box)[\w▁]*(?:end|eo[tsm]|pad|return)[\w▁]*[|｜]>|<\|im_start\|>\w*|</s>|<(?:eos|pad)>)\s*\Z"
)
_START_TOKENS = re.compile(
    r"\A(?:[\s\ufeff]|<s>|<bos>|<\|im_start\|>assistant|<｜(?:Assistant|begin▁of▁sentence)｜>|<\|assistant\|>"
    r"|<start_of_turn>model|<\|start_header_id\|>assistant<\|end_header_id\|>)*+"
)
_ARGUMENT_VALUES = (("<parameter=", "</parameter>"), ("<arg_value>", "</arg_value>"), ('<|"|>', '<|"|>'))
_QUOTES = (re.compile(r'(?<!\\)"'), re.compile("`+"), re.compile(r"(?<![A-Za-z0-9]{2})'|'(?![A-Za-z ])"))
_LABELLED_FENCE = re.compile(r"```\w")


class Thinking(NamedTuple):
    """Places in a reply. Its thinking's text is `start:end`, and its markers reach out to `opening` and `closed`."""

    opening: int
    start: int
    end: int
    closed: int | None  # None where the thinking never ends


def find_thinking(reply: str, opened: bool = True, only_first_block: bool = False) -> Thinking | None:
    """With `opened`, the prompt may have written the opening marker, so a closing one alone is enough.

    A block that follows the first at once is more of the same thinking. A server would show it to a user, though, so
    what judges a reply's manners wants `only_first_block`.
    """
    lead = len(reply) - len(_START_TOKENS.sub("", reply, count=1))
    for opening, closing in thinking_markers():
        if found := pattern(opening).match(reply, lead):
            end = _closing(reply, closing, found.end())
            for _ in range(0 if only_first_block else MOST_CLOSINGS):
                if not (end and (again := pattern(opening).match(reply, _after_space(reply, end.end())))):
                    break
                end = _closing(reply, closing, again.end())
            return Thinking(lead, found.end(), end.start() if end else len(reply), end.end() if end else None)
    for opening, closing in thinking_markers():
        end = _closing(reply, closing, 0)
        if end and (opened or end.start() == lead):
            found = pattern(opening).search(reply, 0, end.start()) if isinstance(opening, str) else None
            return Thinking(*(found.span() if found else (0, 0)), end.start(), end.end())
    return None


def after_thinking(reply: str, opened: bool = True, only_first_block: bool = False) -> str:
    """What a user would be shown: all but the thinking and the token that ended the turn.

    after_thinking("[THINK]Is it 41?[/THINK]It is 42.</s>") == "It is 42."
    """
    reply = without_end_token(reply)
    found = find_thinking(reply, opened, only_first_block)
    if found is None:
        return reply
    return (
        "" if found.closed is None else _START_TOKENS.sub("", reply[: found.opening], count=1) + reply[found.closed :]
    )


def thinking_text(reply: str) -> str:
    """The thinking that opens the reply, or all of the reply where there is none.

    thinking_text("<think>Is it 41?</think>42") == "Is it 41?"
    """
    found = find_thinking(reply)
    return reply[found.start : found.end] if found else reply


def with_think_tags(reply: str) -> str:
    """The reply as it would be if its family wrote `<think>` and `</think>`.

    with_think_tags("[THINK]Hm.[/THINK]42") == "<think>Hm.</think>42"
    """
    found = find_thinking(reply)
    if found is None:
        return reply
    opening = "<think>" if found.start > found.opening else ""
    after = "" if found.closed is None else f"</think>{reply[found.closed :]}"
    return reply[: found.opening] + opening + reply[found.start : found.end] + after


def closing_marker(reply: str, found: Thinking) -> str:
    """What ends this reply's thinking, or would have ended it."""
    opening = reply[found.opening : found.start]
    if opening.endswith("<|message|>"):
        return "<|end|><|start|>assistant<|channel|>final<|message|>"
    closings = (closing for own, closing in thinking_markers() if own == opening and isinstance(closing, str))
    return reply[found.end : found.closed] if found.closed else next(closings, "</think>")


def marker_spans(reply: str) -> list[tuple[int, int]]:
    """Where the markers of its thinking are."""
    found = find_thinking(reply)
    return [(found.opening, found.start), (found.end, found.closed or found.end)] if found else []


def opened_by(prompt: str) -> str:
    """The marker with which a prompt has opened the reply's thinking, or an empty string.

    opened_by("Assistant: <think>") == "<think>"
    """
    openings = (opening for opening, _ in thinking_markers() if isinstance(opening, str))
    return next((opening for opening in openings if prompt.rstrip().endswith(opening)), "")


def stop_position(reply: str, stops: Sequence[str], anywhere: Sequence[str] = (), start: int = 0) -> int | None:
    """Where the first stop string after `start` ends. Those in `stops` do not count inside the thinking.

    stop_position("42. More", ["."]) == 3
    """

    def ends(strings: Sequence[str], start: int) -> list[int]:
        return [at + len(string) for string in strings if (at := reply.find(string, start)) >= 0]

    found = find_thinking(reply, opened=False) if ends(stops, start) else None
    if found and found.closed is None:
        return min(ends(anywhere, start), default=None)
    return min(ends(anywhere, start) + ends(stops, max(start, found.end) if found else start), default=None)


def without_end_token(reply: str) -> str:
    """The reply without the token that ended its turn, or padding after it, which other trainers' logs often keep.

    without_end_token("42<|im_end|>") == "42"
    """
    end = len(reply)
    while ">" in reply[max(0, end - 12) : end]:
        tail = reply[max(0, end - 40) : end].rstrip()
        own = next((token for token in end_tokens() if tail.endswith(token)), None)
        if own:
            end = reply.rindex(own, 0, end)
        elif usual := _USUAL_END_TOKEN.search(reply, max(0, end - 40), end):
            end = usual.start()
        else:
            break
    return reply[:end]


def is_quoted(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` lies between quotation marks on its own line."""
    before = text[max(0, start - QUOTE_REACH) : start].rpartition("\n")[2]
    after = text[end : end + QUOTE_REACH].partition("\n")[0]
    return any(len(quote.findall(before)) % 2 and len(quote.findall(after)) % 2 for quote in _QUOTES)


def _after_space(text: str, start: int) -> int:
    following = text[start : start + 100]
    return start + len(following) - len(following.lstrip())


def _closing(reply: str, marker: Marker, start: int) -> re.Match[str] | None:
    """The first one that is not just text in a program, a quotation or the argument of a call."""
    verbatim = None
    for found in itertools.islice(pattern(marker).finditer(reply, start), MOST_CLOSINGS):
        verbatim = list(_verbatim(reply, start)) if verbatim is None else verbatim
        if not is_quoted(reply, *found.span()) and not any(first < found.start() < last for first, last in verbatim):
            return found
    return None


def _verbatim(reply: str, start: int) -> Iterator[tuple[int, int]]:
    """Thinking often leaves a fence open, which would pair with the answer's. So only tidy blocks count."""
    blocks = code_blocks(reply[start:])
    if all(block.is_closed for block in blocks):
        yield from ((start + b.start, start + b.end) for b in blocks if not _LABELLED_FENCE.search(b.code))
    for opening, closing in _ARGUMENT_VALUES:
        end = start
        while (first := reply.find(opening, end)) >= 0 and (last := reply.find(closing, first + len(opening))) >= 0:
            end = last + len(closing)
            yield max(first, reply.rfind(opening, first, last)), end


def with_its_opening(reply: str) -> str:
    """Other trainers leave out a `<think>` that the chat template wrote."""
    found = find_thinking(reply)
    return f"<think>{with_think_tags(reply)}" if found and found.start == found.opening else reply
