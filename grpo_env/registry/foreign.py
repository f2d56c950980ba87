"""Tells a reward function that was written for TRL or verl by its signature."""

import inspect
from typing import Literal

from grpo_env.registry.binding import INPUTS
from grpo_env.registry.hooks import mark_of

Trainer = Literal["trl", "verl"]


def written_for(candidate: object) -> Trainer | None:
    """None for one of our own, marked or not, and for anything that is no reward function."""
    if not callable(candidate) or inspect.isclass(candidate) or mark_of(candidate):
        return None
    try:
        named = inspect.signature(candidate).parameters
    except (TypeError, ValueError):
        return None
    if named.keys() & {"solution_str", "solution_strs"}:
        return "verl"
    if not named.keys() & {"completions", "completion_ids"} or named.keys() & {"tasks", "answers"}:
        return None
    takes_columns = any(
        each.kind is each.VAR_KEYWORD
        or (each.kind is each.POSITIONAL_OR_KEYWORD and each.default is each.empty and name not in INPUTS["verifier"])
        for name, each in named.items()
    )
    return "trl" if takes_columns or "answer" in named else None
