"""A row of a user's data, with the place it came from."""

from dataclasses import dataclass
from typing import Any

from grpo_env.errors import InputError

MAX_ROW_SIZE = 16 << 20


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]
    where: str


def too_large(where: str) -> InputError:
    return InputError(
        f"{where}: the row is larger than the limit of {MAX_ROW_SIZE >> 20} MiB. "
        "Shorten or remove it, or look for a quote or bracket that is never closed."
    )
