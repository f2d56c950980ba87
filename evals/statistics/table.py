"""The numbers of many traces, without their text: about a hundred bytes for each."""

import hashlib
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from grpo_env.evals.analysis import REVISIONS
from grpo_env.runs.rollout import Rollout

Numbers = NDArray[np.float64]
MOST_LABELS = 200
_FIXED = (
    "step",
    "held_out",
    "problem",
    "question",  # its prompt and gold answer, without the id that tells twins apart
    "label",
    "level",
    "correct",
    "answer",
    "tokens",
    "words",
    "thinking_words",
    "cut_off",
    "revision",
)


@dataclass(frozen=True)
class Table:
    """Columns by name. NaN means not known."""

    columns: dict[str, Numbers]

    def __getitem__(self, name: str) -> Numbers:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["step"])

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        names = [name for name in tables[0].columns if all(name in table.columns for table in tables)]
        return cls({name: np.concatenate([table[name] for table in tables]) for name in names})

    def where(self, keep: NDArray[np.bool_]) -> "Table":
        return Table({name: column[keep] for name, column in self.columns.items()})

    def steps(self) -> list[int]:
        return [int(step) for step in np.unique(self["step"]) if not math.isnan(step)]

    def problems(self) -> int:
        return len(np.unique(self["problem"]))

    @property
    def unit(self) -> str:
        return "words" if np.isnan(self["tokens"]).any() else "tokens"

    def count(self, behaviour: str) -> Numbers:
        if behaviour in REVISIONS:
            return np.where(
                self["revision"] == REVISIONS.index("unknown"), np.nan, self["revision"] == REVISIONS.index(behaviour)
            )
        return self[behaviour if behaviour == "cut_off" else f"behaviour/{behaviour}"]


class TableBuilder:
    def __init__(self, behaviours: Sequence[str], label_column: str | None = None) -> None:
        self._behaviours, self._label_column = behaviours, label_column
        self._values = array("d")
        self.labels: dict[str, int] = {}
        self.levels: dict[str, int] = {}

    def add(self, trace: Rollout) -> None:
        found = trace.annotation
        label = _code(self.labels, trace.task.get(self._label_column) if self._label_column else None)
        answer = None if trace.extracted is None else _hash("".join(trace.extracted.split()))
        values = [
            trace.step,
            trace.split == "eval",
            problem_hash(trace),
            _hash(f"{trace.task.text or trace.task.id}\0{trace.task.answer_text}"),
            label,
            _code(self.levels, trace.task.get("level")),
        ]
        values += [trace.reward.correct, answer, trace.tokens, found.words, found.thinking_words]
        values += [trace.cut_off, REVISIONS.index(found.revision)]
        self._values.extend(
            math.nan if value is None else value for value in (*values, *map(found.behaviours.get, self._behaviours))
        )

    def build(self) -> Table:
        names = [*_FIXED, *(f"behaviour/{name}" for name in self._behaviours)]
        return Table(dict(zip(names, np.array(self._values).reshape(-1, len(names)).T, strict=True)))


def problem_hash(trace: Rollout) -> int:
    """The `problem` column."""
    return _hash(trace.problem)


def _code(codes: dict[str, int], value: object) -> int | None:
    if value is None or value == "" or (len(codes) >= MOST_LABELS and str(value) not in codes):
        return None
    return codes.setdefault(str(value), len(codes))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest())
