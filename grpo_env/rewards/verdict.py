"""A verdict is what one verifier says of one completion, and a reward is what a whole rubric says of it.

Whose fault it is decides the status. What the completion caused is `scored`, even when that is a timeout. What it
did not cause is an `error`, which has no score and is never trained on. `skipped` means "does not apply".
"""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, SupportsFloat

from grpo_env.terminal import one_line

Status = Literal["scored", "skipped", "error"]


class Cause(StrEnum):
    """Why the usual way of scoring did not decide. It is for programs, as `reason` is for people.

    slow = [verdict for verdict in verdicts if verdict.cause is Cause.TIMEOUT]
    """

    CUT_OFF = "cut_off"  # the reply ran out of tokens, turns or context
    TIMEOUT = "timeout"  # the reply made a healthy verifier run out of time
    UNRESPONSIVE = "unresponsive"  # the verifier ran out of time, and the reply is not to blame
    OTHER_KIND = "other_kind"  # another verifier of the rubric has claimed the task
    NEEDS_GROUP = "needs_group"  # the verifier scores whole groups, and has had only this reply so far
    NOT_NEEDED = "not_needed"  # the verifier is a fallback, and the one that it stands behind has decided
    RAISED = "raised"
    CRASHED = "crashed"  # the verifier's process died
    BAD_RESULT = "bad_result"  # the verifier returned something that is not a score
    ENVIRONMENT = "environment"  # the environment failed to answer a turn
    TOOL = "tool"  # a tool was down
    ENDPOINT = "endpoint"  # the endpoint under evaluation gave no reply
    FILTERED = "filtered"  # the endpoint's content filter withheld the reply


@dataclass(frozen=True)
class Verdict:
    """A score with its explanation. A verifier returns one where a bare number would say too little.

    `reason` is for people and may give the answer away. `feedback` may be shown to the model, and must not. Each of
    the `metrics` is logged as `verifier/NAME/METRIC`, and has no part in the reward. A share may come with
    `METRIC/count`, and then weighs as that many in the mean. `details` are longer texts by title, such as a diff,
    which the report shows under the episode.

        Verdict(0.5, "2 of 4 rows match", feedback="Some rows are missing.", metrics={"rows": 2})
    """

    score: float | None
    reason: str = ""
    extracted: str | None = None
    status: Status = "scored"
    feedback: str = ""
    cause: Cause | None = None
    metrics: Mapping[str, float] = field(default_factory=dict, hash=False)
    details: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)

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
        if self.metrics:
            object.__setattr__(self, "metrics", _as_metrics(self.metrics))
        if self.extracted is not None:
            object.__setattr__(self, "extracted", str(self.extracted))

    @classmethod
    def error(cls, reason: str, cause: Cause | None = None) -> "Verdict":
        return cls(None, reason, status="error", cause=cause)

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
            return cls.error(
                f"returned {reprlib.repr(result)}; return a bool, a finite number or a Verdict", Cause.BAD_RESULT
            )

    @classmethod
    def timeout(cls, seconds: float) -> "Verdict":
        return cls(0.0, f"timed out after {seconds:g} s", cause=Cause.TIMEOUT)

    @property
    def passed(self) -> bool:
        return self.score is not None and self.score >= 1


@dataclass(frozen=True)
class Reward:
    """What an episode earned. `score` and `correct` are None unless the status is `scored`.

    A rubric keeps each verifier's verdict in `parts`. An environment that gives its own rewards may return just this:

        Reward(1.0, correct=True)
    """

    score: float | None
    reason: str = ""
    correct: bool | None = None
    status: Status = "scored"
    parts: Mapping[str, Verdict] = field(default_factory=dict)
    cause: Cause | None = None

    def metrics(self, with_names: bool = True) -> dict[str, float]:
        """The metrics of all its parts, as `VERIFIER/METRIC`."""
        return {
            f"{name}/{metric}" if with_names else metric: value
            for name, part in self.parts.items()
            for metric, value in part.metrics.items()
        }

    @property
    def has_timeout(self) -> bool:
        return any(part.cause is Cause.TIMEOUT for part in self.parts.values())


def _as_metrics(given: object) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise ValueError(f"metrics must be a dict of numbers by name, not {reprlib.repr(given)}")
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, SupportsFloat) or not math.isfinite(value):
            raise ValueError(f"the metric {name!r} must have a name and a finite number, not {reprlib.repr(value)}")
        if name.endswith("/count") and float(value) < 0:
            raise ValueError(f"the metric {name!r} is a weight, and cannot be negative")
    return {name: float(value) for name, value in given.items()}
