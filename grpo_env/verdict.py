"""A verdict: what one verifier says of one completion.

Whose fault it is decides the status. What the completion caused is `scored`, even when that is a timeout. What it
did not cause is an `error`, which has no score and is never trained on. `skipped` means "does not apply".
"""

import math
import reprlib
from dataclasses import dataclass
from typing import Literal, SupportsFloat

from grpo_env.terminal import one_line

Status = Literal["scored", "skipped", "error"]


@dataclass(frozen=True)
class Verdict:
    """`reason` is for people and may give the answer away. `feedback` may be shown to the model, and must not."""

    score: float | None
    reason: str = ""
    extracted: str | None = None
    status: Status = "scored"
    feedback: str = ""
    timed_out: bool = False

    def __post_init__(self) -> None:
        if self.status not in ("scored", "skipped", "error"):
            raise ValueError(f"status must be 'scored', 'skipped' or 'error', not {self.status!r}")
        if self.status != "scored":
            object.__setattr__(self, "score", None)
        elif not isinstance(self.score, SupportsFloat) or not math.isfinite(self.score):
            raise ValueError(f"a score must be a bool or a finite number, not {reprlib.repr(self.score)}")
        else:
            object.__setattr__(self, "score", float(self.score))
        object.__setattr__(self, "reason", one_line(str(self.reason), 400))
        if self.extracted is not None:
            object.__setattr__(self, "extracted", str(self.extracted))

    @classmethod
    def error(cls, reason: str) -> "Verdict":
        return cls(None, reason, status="error")

    @classmethod
    def skipped(cls, reason: str = "does not apply to this task") -> "Verdict":
        return cls(None, reason, status="skipped")

    @classmethod
    def of(cls, result: object) -> "Verdict":
        """Read whatever a verifier returned."""
        if isinstance(result, Verdict):
            return result
        try:
            return cls(result, f"scored {result}")  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError, RuntimeError):
            return cls.error(f"returned {reprlib.repr(result)}; return a bool, a finite number or a Verdict")

    @classmethod
    def timeout(cls, seconds: float) -> "Verdict":
        return cls(0.0, f"timed out after {seconds:g} s", timed_out=True)

    @property
    def passed(self) -> bool:
        return self.score is not None and self.score >= 1
