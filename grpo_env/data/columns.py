"""Finds the prompt, the answer and the completion among a row's columns."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from grpo_env.data.cells import structured
from grpo_env.data.messages import message_text, read_messages
from grpo_env.data.row import Row, check_nesting
from grpo_env.errors import InputError, unknown
from grpo_env.stored import is_large
from grpo_env.task import Message, Prompt, Task, as_text, is_message, prompt_text

# Within a role, an earlier name wins: MATH has both `answer` and `solution`.
USUAL_NAMES = {
    "id": ("id", "task_id", "unique_id"),
    "step": ("step", "global_step", "training_step", "train_step"),
    "thinking": ("reasoning_content",),
    "prompt": (
        "prompt",
        "question",
        "problem",
        "messages",
        "instruction",
        "query",
        "text",
        "description",
        "input",
        "conversations",
    ),
    "answer": (
        "answer",
        "ground_truth",
        "final_answer",
        "gold",
        "gts",
        "expected_answer",
        "reward_model",
        "target",
        "solution",
        "correct",
        "label",
    ),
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


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the user named. The others are found by their usual names, in any case."""

    prompt: str | None = None
    answer: str | None = None
    completion: str | None = None
    step: str | None = None
    thinking: str | None = None

    def knows(self, column: str) -> bool:
        named = [normalised(name) for name in (self.prompt, self.answer, self.completion) if name]
        return normalised(column) in _ALL_USUAL or normalised(column) in named

    def find(self, row: Row, role: str) -> str | None:
        try:
            column = _find(tuple(row.values), role, getattr(self, role, None))
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from None
        return None if role == "answer" and row.holds_verdicts else column

    def describe(self, row: Row, roles: Sequence[str]) -> str:
        """Which columns are taken for what."""
        found = {role: [column] if (column := self.find(row, role)) else [] for role in ("prompt", "answer", *roles)}
        found["prompt"] += filter(None, [_alpaca(row, self, "input")])
        found["answer"] = found["answer"] or list(filter(None, [_alpaca_answer(row, self, "completion" in roles)]))
        said = {role: f"the {role} is {' and '.join(map(repr, own))}" for role, own in found.items() if own}
        if "answer" not in said and to_task(row, 1, self).answer is not None:
            said["answer"] = "the answer is its last message"
        return ", ".join(said.get(role, f"no column is the {role} (--{role}-column names one)") for role in roles)

    def require(self, row: Row, role: str) -> str:
        if (column := self.find(row, role)) is None:
            raise InputError(
                f"{row.where}: no {role} among the columns {', '.join(map(repr, row.values))}. "
                f"Name a column {role!r}, or choose one with --{role}-column."
            )
        return column


@functools.lru_cache(maxsize=4096)
def normalised(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


@functools.lru_cache(maxsize=256)
def _find(columns: tuple[str, ...], role: str, named: str | None) -> str | None:
    for wanted in (named,) if named else USUAL_NAMES[role]:
        if wanted in columns:
            matches = [wanted]
        else:
            matches = [column for column in columns if normalised(column) == normalised(wanted)]
        if len(matches) > 1:
            raise InputError(f"{matches[0]!r} and {matches[1]!r} could both be the {role}. Rename one.")
        if matches:
            return matches[0]
    if named:
        raise unknown(f"{role} column", named, columns)
    return None


def is_verdict(cell: object) -> bool:
    """Whether a cell reads as right or wrong. Any list does, since a row of several samples has a verdict for each."""
    return isinstance(cell, list) or str(cell).strip().lower() in (
        "true",
        "false",
        "0",
        "1",
        "0.0",
        "1.0",
        "none",
        "nan",
        "",
        "correct",
        "incorrect",
    )


def _alpaca(row: Row, names: ColumnNames, wanted: str) -> str | None:
    """Alpaca's `input` or `output` column, where the prompt has been found as `instruction`."""
    is_alpaca = not names.prompt and normalised(names.find(row, "prompt") or "") == "instruction"
    return next((column for column in row.values if normalised(column) == wanted), None) if is_alpaca else None


def _alpaca_answer(row: Row, names: ColumnNames, has_completion: bool) -> str | None:
    column = _alpaca(row, names, "output")
    return None if has_completion and column == names.find(row, "completion") else column


def to_task(row: Row, number: int, names: ColumnNames, has_completion: bool = True) -> Task:
    """The task in a row. Its other columns go by their own names, and by lower-case ones too."""
    found = {role: names.find(row, role) for role in ("id", "prompt", "answer")}
    found["answer"] = found["answer"] or _alpaca_answer(row, names, has_completion)
    id_, prompt, answer = (None if column is None else row.values[column] for column in found.values())
    if found["answer"] and normalised(found["answer"]) == "reward_model":  # verl's {"style": ..., "ground_truth": ...}
        nested = _cell(row, answer)
        if isinstance(nested, Mapping):
            answer = nested.get("ground_truth")
    elif isinstance(answer, str) and answer.lstrip().startswith(('["', "['")):
        answer = _cell(row, answer)
    read = _read_prompt(prompt, row)
    if (
        isinstance(read, str)
        and (column := _alpaca(row, names, "input"))
        and (more := as_text(row.values[column])).strip()
    ):
        read = f"{read}\n\n{more}"
    if not isinstance(read, str) and len(read) > 1 and read[-1]["role"] == "assistant":
        is_the_completion = has_completion and names.find(row, "completion") == found["prompt"]
        if answer is None and not is_the_completion:
            answer = _as_answer(read[-1])
        read = read[:-1]  # never show the model the reply
    columns = {name: _cell(row, value) for name, value in row.values.items() if name not in ("id", "prompt", "answer")}
    columns = {normalised(name): value for name, value in columns.items()} | columns
    for role in ("id", "prompt", "answer"):
        columns.pop(role, None)
    parsed = {name: row.values.get(name) for name, value in columns.items() if isinstance(value, list | dict)}
    if isinstance(answer, list) and found["answer"] and normalised(found["answer"]) != "reward_model":
        parsed["answer"] = row.values[found["answer"]]
    texts = {name: None if is_large(text) else text for name, text in parsed.items() if isinstance(text, str)}
    return Task(str(number if id_ in (None, "") else id_), read, answer, columns, texts=texts)


def to_completion(row: Row, names: ColumnNames) -> str | None:
    """The completion in a row, or None where the cell is null."""
    value = row.values[names.require(row, "completion")]
    if messages := read_messages(as_messages_cell(row, value)):
        return prompt_text(messages)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        return value[0]
    if isinstance(value, list | dict):
        raise InputError(f"{row.where}: expected one completion, as text or as chat messages.")
    return None if value is None else str(value)


def as_messages_cell(row: Row, value: Any) -> Any:
    """A cell that may hold chat messages, for `read_messages`. Any other text of a model's stays as it is."""
    return _cell(row, value) if isinstance(value, str) and value.startswith("[{'") else value


def _cell(row: Row, value: Any) -> Any:
    try:
        read = structured(value, row.is_text)
    except InputError as error:
        raise InputError(f"{row.where}: {error}") from None
    if read is not value:
        check_nesting(read, row.where)
    return read


def _as_answer(reply: Message) -> str:
    return str(reply["content"] or message_text(reply))


def _with_its_calls(written: object, flat: Message) -> Message:
    """Tool calls stay apart from the text, for the chat template to write in the model's own format."""
    if not isinstance(written, Mapping) or not (written.get("tool_calls") or written.get("role") == "tool"):
        return flat
    return {**written, "content": message_text({"content": written.get("content")})}


def _read_prompt(value: Any, row: Row) -> Prompt:
    messages = _cell(row, value)
    if isinstance(messages, list) and messages and all(map(is_message, messages)):
        return messages
    if isinstance(messages, list) and (decoded := read_messages(messages)):
        return [_with_its_calls(*pair) for pair in zip(messages, decoded, strict=True)]
    if isinstance(value, dict) and value and all(str(key).isdigit() for key in value):
        raise InputError(f'{row.where} holds whole columns. Save it with to_json(orient="records", lines=True).')
    if isinstance(value, list | dict):
        raise InputError(
            f'{row.where}: expected text, or chat messages such as [{{"role": "user", "content": "..."}}].'
        )
    return "" if value is None else str(value)
