"""A task: one frozen problem."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from grpo_env.stored import loaded

Message = Mapping[str, Any]
Prompt = str | Sequence[Message]


@dataclass(frozen=True)
class Task:
    """One problem. `task["level"]` and `task.get("level")` read the other columns of its row.

    Task("sum-1", "What is 6 × 7?", "42", columns={"level": 1})
    """

    id: str = ""
    prompt: Prompt = ""
    answer: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    folder: Path | None = field(default=None, compare=False)  # of its file, for the paths in its columns to start from
    # The cells that were JSON text, which `columns` holds parsed. A large one's text is not kept.
    texts: Mapping[str, str | None] = field(default_factory=dict, compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(self.id)

    def __getitem__(self, column: str) -> Any:
        if column in ("id", "prompt", "answer"):
            return getattr(self, column)
        if column not in self.columns:
            raise KeyError(f"task {self.id} has no column {column!r}; it has {', '.join(self.columns) or 'no others'}")
        return loaded(self.columns[column])

    def __contains__(self, column: str) -> bool:
        return (getattr(self, column) if column in ("id", "prompt", "answer") else self.columns.get(column)) is not None

    def get(self, column: str, default: Any = None) -> Any:
        """The column's value, or `default` where it is missing or null."""
        value = getattr(self, column) if column in ("id", "prompt", "answer") else loaded(self.columns.get(column))
        return default if value is None else value

    def as_written(self, column: str) -> Any:
        """As `get`, but a cell that its file holds as JSON text stays text."""
        value = self.get(column)
        return (self.texts[column] or as_text(value)) if column in self.texts else value

    @property
    def text(self) -> str:
        """The prompt as text, whether it is text or chat messages."""
        return prompt_text(self.prompt)

    @property
    def answer_text(self) -> str:
        """The answer as text, spelled as in its file. Empty when there is none."""
        return as_text(self.answer)


def as_text(value: object) -> str:
    """A cell as its file spelled it: a list or an object is JSON, and null is empty."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def is_message(value: object) -> bool:
    return isinstance(value, Mapping) and "role" in value and isinstance(value.get("content"), str)


def as_messages(prompt: Prompt) -> list[Message]:
    """The prompt as chat messages. Text counts as one from the user.

    as_messages("Hi") == [{"role": "user", "content": "Hi"}]
    """
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)


def prompt_text(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else "\n\n".join(str(message["content"]) for message in prompt)
