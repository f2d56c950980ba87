"""Reads `eval_data`: which source takes the place of the held-out tenth, and which are further benchmarks."""

import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from grpo_env.errors import InputError

_NAMED = re.compile(r"(\w[\w.+-]*)=(.+)")


@dataclass(frozen=True)
class EvalSource:
    name: str  # empty where it is the only one, and has been given none
    source: str
    is_environment: bool


def split_name(entry: str) -> tuple[str, str]:
    """NAME=FILE, unless a file has all of that for its name."""
    named = None if Path(entry).exists() else _NAMED.fullmatch(entry)
    return (named[1], named[2]) if named else ("", entry)


def eval_sources(given: str | list[str] | None, environments: Container[str]) -> list[EvalSource]:
    entries = [given] if isinstance(given, str) else given or []
    sources: list[EvalSource] = []
    for name, source in map(split_name, entries):
        is_environment = source in environments and not Path(source).exists()
        if not name and (is_environment or len(entries) > 1):
            name = re.sub(r"[^\w+-]+", "_", Path(source).name.partition(".")[0]) or "data"
        if name in (each.name for each in sources):
            raise InputError(f"two benchmarks are named {name!r}. Name each, as --eval-data NAME={source}.")
        sources.append(EvalSource(name, source, is_environment))
    return sources
