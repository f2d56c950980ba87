"""The options of the `terminal` environment that bear on how a task is read and graded."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from grpo_env.sandbox import WorkspaceLimits

Grading = Literal["apart", "shared"]


@dataclass(frozen=True)
class Options:
    limits: WorkspaceLimits
    grading: Grading = "apart"
    image: str | None = None
    variables: tuple[str, ...] = ()  # the host's, which a task may ask for

    def limits_for(self, asked: Mapping[str, float]) -> WorkspaceLimits:
        """A task can narrow a limit, and never widen it."""
        narrowed: dict[str, Any] = {name: min(value, getattr(self.limits, name)) for name, value in asked.items()}
        return dataclasses.replace(self.limits, **narrowed)
