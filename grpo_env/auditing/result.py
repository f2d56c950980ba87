"""What an audit found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from grpo_env.terminal import one_line

Severity = Literal["ok", "FAIL", "warning", "not checked", "note"]
MOST_LISTED = 30


@dataclass(frozen=True)
class Check:
    severity: Severity
    summary: str
    examples: tuple[str, ...] = ()
    is_gap: bool = False  # tasks were left whose ranking is unknown


@dataclass
class Audit:
    checks: list[Check] = field(default_factory=list)

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.severity == "FAIL"]

    @property
    def passed(self) -> bool:
        return not self.failures

    def lines(self) -> Iterator[str]:
        for severity in ("ok", "note", "not checked", "warning", "FAIL"):
            for check in (check for check in self.checks if check.severity == severity):
                yield f"{severity:<13}{one_line(check.summary, 600)}"
                yield from (f"{'':15}{one_line(example, 600)}" for example in check.examples)
        if not self.passed:
            yield f"the audit failed {len(self.failures)} of {len(self.checks)} checks"
        elif any(check.is_gap for check in self.checks):
            yield "the audit found no fault, but it could not check everything"
        else:
            yield "the audit passed"

    def __str__(self) -> str:
        return "\n".join(self.lines())


def gap(what: str) -> Check:
    return Check("not checked", what, is_gap=True)
