"""Reads chat messages as other trainers log them, into messages whose `content` holds all that was written."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from grpo_env.task import Message

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "observation": "tool"}


def read_messages(cell: object) -> list[Message] | None:
    """None if the cell holds anything else. TRL stores messages as JSON text where their keys differ."""
    decoded = _decoded(cell)
    items = [_from_share_gpt(_decoded(item)) for item in (decoded if isinstance(decoded, list) else [decoded])]
    if not items or not all(isinstance(item, Mapping) and isinstance(item.get("role"), str) for item in items):
        return None
    if not all(item.keys() & {"content", "tool_calls", "reasoning_content"} for item in items):
        return None
    return [{"role": item["role"], "content": message_text(item)} for item in items]


def message_text(message: Message) -> str:
    """A message as one text: its thinking in `<think>` tags, its content, and its calls in `<tool_call>` tags."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(str(part.get("text", "") if isinstance(part, Mapping) else part) for part in content)
    thinking = message.get("reasoning_content") or message.get("reasoning") or message.get("thinking")
    calls = (
        call.get("function", call) if isinstance(call, Mapping) else call for call in message.get("tool_calls") or ()
    )
    written = "".join(f"<tool_call>{json.dumps(call, ensure_ascii=False, default=str)}</tool_call>" for call in calls)
    thinking = thinking and str(thinking).replace("</think>", "< /think>")  # the endpoint has said where it ends
    return f"<think>{thinking}</think>{content}{written}" if thinking else f"{content}{written}"


def _from_share_gpt(item: Any) -> Any:
    if not isinstance(item, Mapping) or "role" in item or not item.keys() >= {"from", "value"}:
        return item
    speaker = str(item["from"]).lower()
    return {"role": _ROLES.get(speaker, speaker), "content": item["value"]}


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("[", "{")) and ("role" in value or '"from"' in value):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def turns_in(messages: Iterable[Message]) -> list[tuple[str, list[Message]]]:
    """Each of the assistant's replies, with the messages that follow it up to the next."""
    turns: list[tuple[str, list[Message]]] = []
    for message in messages:
        if message["role"] == "assistant":
            turns.append((message["content"], []))
        elif turns:
            turns[-1][1].append(message)
    return turns
