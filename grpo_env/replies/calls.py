"""Reads the tool calls in a reply, in any family's form."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from grpo_env.limits import MAX_NESTING, is_too_deep
from grpo_env.replies.families import CallForm, call_forms, pattern
from grpo_env.replies.fences import CodeBlock, code_blocks
from grpo_env.replies.thinking import find_thinking, without_end_token

FORM = '<tool_call>{"name": "NAME", "arguments": {"PARAMETER": VALUE}}</tool_call>'
MOST_CALLS, MOST_STRINGS = 128, 4096

_SPACE = re.compile(r"\s*")
# An argument's name, and what ends its value. A closing tag is text unless another of the call's tags follows it.
_TAGGED = {
    "parameter": (
        re.compile(r"\s*<parameter=([^>\n]{1,200})>\n?"),
        re.compile(r"\n?</parameter>(?=\s*(?:<parameter=|</function>))"),
    ),
    "arg_key": (
        re.compile(r"\s*<arg_key>([^<]{1,200})</arg_key>\s*<arg_value>"),
        re.compile(r"</arg_value>(?=\s*(?:<arg_key>|</tool_call>))"),
    ),
}
_GEMMA_QUOTE = '<|"|>'
_BARE_KEY = re.compile(r"(?<=[{,])\s*([^\s:,{}\[\]\"]+)\s*:")


@dataclass(frozen=True)
class ToolCall:
    """A call that the model wrote.

    ToolCall("add", {"a": 1, "b": 2})
    """

    name: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    failure: str = ""  # why it gave no result
    turn: int = 0

    @property
    def command(self) -> str:
        """Its shell command, if it has one."""
        command = self.arguments.get("command")
        return command if isinstance(command, str) else ""


class WrittenCall(NamedTuple):
    """A call, and its place in the reply."""

    start: int
    end: int
    call: ToolCall


class _Malformed(ValueError):
    pass


def read_calls(reply: str) -> list[ToolCall]:
    """The calls that follow the thinking. One that cannot be read has a `failure`, which is written for the model.

    read_calls('[TOOL_CALLS]add[ARGS]{"a": 1}') == [ToolCall("add", {"a": 1})]
    """
    return [written.call for written in find_calls(reply)]


def write_call(name: str, arguments: Mapping[str, Any]) -> str:
    """A reply that makes just this call. No argument can close its tag."""
    written = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False).replace("</", "<\\/")
    return f"<tool_call>{written}</tool_call>"


def find_calls(reply: str) -> list[WrittenCall]:
    """As `read_calls`, with the place of each in the reply."""
    thinking = find_thinking(reply)
    start = 0 if thinking is None else len(reply) if thinking.closed is None else thinking.closed
    channels = [form for form in call_forms() if form.is_a_channel]
    found = list(_calls(reply[start:], call_forms(), start)) or list(_calls(reply, channels, 0))
    blocks = code_blocks(reply[start:]) if found else []
    return [each for each in found if not _is_only_shown(each, reply, blocks, start)]


def _is_only_shown(written: WrittenCall, reply: str, blocks: list[CodeBlock], offset: int) -> bool:
    """A program, an example or a quotation may hold a call as text. A small model may fence the call that it means."""
    block = next((block for block in blocks if block.start < written.start - offset < block.end), None)
    if block is None:
        return bool(written.call.failure) and reply[written.start - 1 : written.start] in ("`", '"', "'")
    is_last = not without_end_token(reply[offset + block.end :]).strip()
    return bool(written.call.failure) or not is_last or block.label not in ("", "json", "xml", "tool_call")


def _calls(text: str, forms: list[CallForm], offset: int) -> Iterator[WrittenCall]:
    place = 0
    upcoming = {form: pattern(form.opening).search(text) for form in forms}
    for _ in range(MOST_CALLS):
        for form, found in upcoming.items():
            if found and found.start() < place:
                upcoming[form] = pattern(form.opening).search(text, place)
        openings = [(found, form) for form, found in upcoming.items() if found]
        if not openings:
            return
        opening, form = min(openings, key=lambda pair: pair[0].start())
        name = opening.groupdict().get("name") or ""
        try:
            calls, place = _read(text, opening.end(), form, name)
        except _Malformed as error:
            closing = pattern(form.closing).search(text, opening.end()) if form.closing else None
            calls, place = [ToolCall(name, failure=str(error))], closing.end() if closing else len(text)
        yield from (WrittenCall(offset + opening.start(), offset + place, call) for call in calls)


def _read(text: str, start: int, form: CallForm, name: str) -> tuple[list[ToolCall], int]:
    """The calls that one opening holds, and where they end."""
    advice = f". Write {FORM}" if form.opening == "<tool_call>" else ""
    if form.closing and not pattern(form.closing).search(text, start):
        raise _Malformed(f"the call is never closed{advice}")
    if form.arguments in _TAGGED:
        value, end = _tagged_arguments(text, start, *_TAGGED[form.arguments])
    else:
        value, end = _gemma_arguments(text, start, form) if form.arguments == "gemma" else _json(text, start)
    if form.closing:
        closing = pattern(form.closing).match(text, _after_space(text, end))
        if not closing:
            raise _Malformed(f"something follows the call's arguments{advice}")
        end = closing.end()
    if name:
        return [as_call({"name": name, "arguments": value})], end
    return list(map(as_call, value if isinstance(value, list) and value else [value])), end


def _json(text: str, start: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, _after_space(text, start))
    except (ValueError, RecursionError) as error:
        raise _Malformed(f"the call is not valid JSON ({str(getattr(error, 'msg', error))[:100]})") from None


def _tagged_arguments(text: str, start: int, name: re.Pattern[str], ending: re.Pattern[str]) -> tuple[Any, int]:
    """Every value is text here. The tool's schema gives it its type."""
    arguments = {}
    while argument := name.match(text, start):
        end = ending.search(text, argument.end())
        if not end:
            raise _Malformed(f"the argument {argument[1]!r} is never closed")
        arguments[argument[1].strip()], start = text[argument.end() : end.start()], end.end()
    return arguments, start


def _gemma_arguments(text: str, start: int, form: CallForm) -> tuple[Any, int]:
    """It is JSON, but that its keys are bare and its strings are quoted with a token."""
    as_json = []
    while closing := pattern(form.closing).search(text, start):
        quote = text.find(_GEMMA_QUOTE, start, closing.start())
        as_json.append(_BARE_KEY.sub(r'"\1":', text[start : closing.start() if quote < 0 else quote]))
        if quote < 0:
            return _json("".join(as_json), 0)[0], closing.start()
        end = text.find(_GEMMA_QUOTE, quote + len(_GEMMA_QUOTE))
        if end < 0 or len(as_json) > MOST_STRINGS:
            break
        as_json.append(json.dumps(text[quote + len(_GEMMA_QUOTE) : end]))
        start = end + len(_GEMMA_QUOTE)
    raise _Malformed("a string in the call is never closed")


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def as_call(written: object) -> ToolCall:
    """From `{"name": ..., "arguments": ...}`, which may be inside `{"function": ...}`."""
    call = written.get("function", written) if isinstance(written, Mapping) else None
    if not isinstance(call, Mapping) or not isinstance(call.get("name"), str):
        return ToolCall(failure=f"the call names no tool. Write {FORM}")
    arguments = call.get("arguments", call.get("parameters")) or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        arguments = None
    if is_too_deep(arguments):
        return ToolCall(call["name"], failure=f"the arguments are nested more than {MAX_NESTING} deep")
    if not isinstance(arguments, Mapping):
        return ToolCall(call["name"], failure="the arguments must be a JSON object")
    return ToolCall(call["name"], arguments)
