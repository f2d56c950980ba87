"""Finds the prompt, the answer and the completion among a row's columns."""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from grpo_env.data.messages import message_text, read_messages
from grpo_env.data.row import Row
from grpo_env.errors import InputError, unknown
from grpo_env.task import Message, Prompt, Task, is_message, prompt_text

# Within a role, an earlier name wins: MATH has both `answer` and `solution`.
USUAL_NAMES = {
    "id": ("id", "task_id", "unique_id"),
    "prompt": ("prompt", "question", "problem", "messages", "instruction", "query", "text", "description", "input"),
    "answer": ("answer", "ground_truth", "final_answer", "gold", "gts", "reward_model", "target", "solution"),
    "completion": (
        "completion",
        "response",
        "generation",
        "model_output",
        "output",
        "completions",
        "responses",
        "generations",
    ),
}
_ALL_USUAL = frozenset(name for names in USUAL_NAMES.values() for name in names)
_LOOKS_STRUCTURED = re.compile(r"""\s*(\[\s*[\["{\]]|\{\s*")""")


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the user named. The others are found by their usual names, in any case."""

    prompt: str | None = None
    answer: str | None = None
    completion: str | None = None

    def knows(self, column: str) -> bool:
        named = [_plain(name) for name in (self.prompt, self.answer, self.completion) if name]
        return _plain(column) in _ALL_USUAL or _plain(column) in named

    def find(self, row: Row, role: str) -> str | None:
        try:
            return _find(tuple(row.values), role, getattr(self, role, None))
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from None

    def require(self, row: Row, role: str) -> str:
        if (column := self.find(row, role)) is None:
            raise InputError(
                f"{row.where}: no {role} among the columns {', '.join(map(repr, row.values))}. "
                f"Name a column {role!r}, or choose one with --{role}-column."
            )
        return column


@functools.lru_cache(maxsize=4096)
def _plain(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


@functools.lru_cache(maxsize=256)
def _find(columns: tuple[str, ...], role: str, named: str | None) -> str | None:
    for wanted in (named,) if named else USUAL_NAMES[role]:
        matches = [wanted] if wanted in columns else [column for column in columns if _plain(column) == _plain(wanted)]
        if len(matches) > 1:
            raise InputError(f"{matches[0]!r} and {matches[1]!r} could both be the {role}. Rename one.")
        if matches:
            return matches[0]
    if named:
        raise unknown(f"{role} column", named, columns)
    return None


def to_task(row: Row, number: int, names: ColumnNames) -> Task:
    """The task in a row. Its other columns go by their own names, and by lower-case ones too."""
    found = {role: names.find(row, role) for role in ("id", "prompt", "answer")}
    id_, prompt, answer = (None if column is None else row.values[column] for column in found.values())
    if found["answer"] and _plain(found["answer"]) == "reward_model":  # verl's {"style": ..., "ground_truth": ...}
        answer = nested.get("ground_truth") if isinstance(nested := _structured(answer), Mapping) else answer
    elif isinstance(answer, str) and answer.lstrip().startswith('["'):
        answer = _structured(answer)
    read = _read_prompt(prompt, row.where)
    if not isinstance(read, str) and len(read) > 1 and read[-1]["role"] == "assistant":
        read, answer = read[:-1], _as_answer(read[-1]) if answer is None else answer  # never show the model the reply
    columns = {name: _structured(value) for name, value in row.values.items() if name not in ("id", "prompt", "answer")}
    columns = {_plain(name): value for name, value in columns.items()} | columns
    for role in ("id", "prompt", "answer"):
        columns.pop(role, None)
    return Task(str(number if id_ in (None, "") else id_), read, answer, columns)


def to_completion(row: Row, names: ColumnNames) -> str | None:
    """The completion in a row, or None where the cell is null."""
    value = row.values[names.require(row, "completion")]
    if messages := read_messages(value):
        return prompt_text(messages)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        return value[0]
    if isinstance(value, list | dict):
        raise InputError(f"{row.where}: expected one completion, as text or as chat messages.")
    return None if value is None else str(value)


def _structured(value: Any) -> Any:
    """A list or object that was stored as JSON text, as CSV files must store them."""
    if isinstance(value, str) and _LOOKS_STRUCTURED.match(value):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def _as_answer(reply: Message) -> str:
    return str(reply["content"] or message_text(reply))


def _with_its_calls(written: object, as_text: Message) -> Message:
    """Tool calls stay apart from the text, for the chat template to write in the model's own format."""
    if not isinstance(written, Mapping) or not (written.get("tool_calls") or written["role"] == "tool"):
        return as_text
    return {**written, "content": message_text({"content": written.get("content")})}


def _read_prompt(value: Any, where: str) -> Prompt:
    messages = _structured(value)
    if isinstance(messages, list) and messages and all(map(is_message, messages)):
        return messages
    if isinstance(messages, list) and (decoded := read_messages(messages)):
        return [_with_its_calls(*pair) for pair in zip(messages, decoded, strict=True)]
    if isinstance(value, list | dict):
        raise InputError(f'{where}: expected text, or chat messages such as [{{"role": "user", "content": "..."}}].')
    return "" if value is None else str(value)
