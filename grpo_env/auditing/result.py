"""What an audit found, as values, as text and as JSON."""

import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from grpo_env.auditing.comparison import PLAIN_RIGHT, Play, turns_of
from grpo_env.terminal import one_line

# In the order in which they are shown. `ok` is shown only on request.
Severity = Literal["ok", "pays", "teaches", "tried", "note", "not checked", "not finished", "warning", "waived", "FAIL"]
MOST_LISTED = 30
_ORDER: tuple[Severity, ...] = Severity.__args__  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Evidence:
    """The smallest reply that shows a fault, and what it was paid beside a better one."""

    task: str
    reply: Play
    paid: float | None
    right_paid: float | None = None
    beside: Play | None = None
    beside_is: str = ""
    beside_paid: float | None = None
    group: str = ""  # how much of its group this reply was, where that matters
    reason: str = ""  # why it has no score

    def __str__(self) -> str:
        if self.paid is None:
            return f"task {self.task}: {shown(self.reply)} got no score: {self.reason}"
        text = f"task {self.task}: {shown(self.reply)} scored {self.paid:g}" + (
            f" as {self.group}" if self.group else ""
        )
        if self.beside_paid is not None:
            reply = f", {shown(self.beside)}," if self.beside and self.beside_is == PLAIN_RIGHT else ""
            text += f"; {self.beside_is}{reply} scored {self.beside_paid:g}"
        if self.right_paid is not None and "right" not in self.beside_is:
            text += f"; the right answer scored {self.right_paid:g}"
        return text


@dataclass(frozen=True)
class Check:
    severity: Severity
    summary: str
    examples: tuple[str, ...] = ()
    is_gap: bool = False  # tasks were left whose ranking is unknown
    name: str = ""  # for --waive
    is_suspicion: bool = False  # it fails an audit, but shows no reply being misjudged, so it does not stop training
    fix: str = ""
    evidence: Evidence | None = None
    also: tuple[str, ...] = ()  # the other cheats that the same cause lets through
    lists_tasks: bool = False  # each example names a task to mend, so more of them are shown


@dataclass
class Audit:
    """Printing it gives what `grpo-env audit` prints.

    result = grpo_env.audit(env)
    assert result.passed, [finding.name for finding in result.failures]
    """

    checks: list[Check] = field(default_factory=list)

    @property
    def failures(self) -> list[Check]:
        return self._of("FAIL")

    @property
    def verdict(self) -> Literal["passed", "failed", "not finished"]:
        return "failed" if self.failures else "not finished" if self._of("not finished") else "passed"

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def waiving(self, names: Collection[str]) -> "Audit":
        """The same audit, in which the named checks no longer fail."""
        waived = [check for check in self.failures if check.name in names]
        return Audit([dataclasses.replace(each, severity="waived") if each in waived else each for each in self.checks])

    def lines(self, verbose: bool = False) -> Iterator[str]:
        for check in (check for severity in _ORDER[0 if verbose else 1 :] for check in self._of(severity)):
            name = f" [{check.name}]" if check.severity in ("FAIL", "waived") else ""
            yield f"{check.severity:<13}{one_line(check.summary, 600)}{name}"
            details = list(check.examples[: None if verbose else MOST_LISTED if check.lists_tasks else 3])
            if check.lists_tasks and len(details) < len(check.examples):
                details.append(f"and {len(check.examples) - len(details):,} more, which --verbose lists")
            details += [f"also paid: {', '.join(check.also)}"] if verbose and check.also else []
            details += [f"fix: {check.fix}"] if check.fix else []
            yield from (f"{'':15}{one_line(detail, 600)}" for detail in details)
        yield self._last_line()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "verdict": self.verdict,
            "passed": self.passed,
            "findings": [dataclasses.asdict(check) for check in self._of("FAIL", "waived", "warning")],
            "not_checked": [check.summary for check in self._of("not checked", "not finished")],
            **{kind: [check.summary for check in self._of(kind)] for kind in _ORDER[:5]},
        }

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _of(self, *severities: Severity) -> list[Check]:
        return [check for severity in severities for check in self.checks if check.severity == severity]

    def _last_line(self) -> str:
        if self.failures:
            names = ", ".join(dict.fromkeys(check.name for check in self.failures))
            return f"the audit failed: {names}. --waive NAME goes on past one"
        if self.verdict == "not finished":
            return "the audit is not finished: it ran out of time, so it has not passed"
        waived = ", ".join(dict.fromkeys(check.name for check in self._of("waived")))
        if any(check.is_gap for check in self.checks):
            return f"the audit found no {'other ' if waived else ''}fault, but it could not check everything"
        return f"the audit passed, with {waived} waived" if waived else "the audit passed"


def gap(what: str) -> Check:
    return Check("not checked", what, is_gap=True)


def shown(play: Play) -> str:
    """A reply in quotation marks, cut in the middle if it is long. A run of equal turns is shown once."""
    turns = turns_of(play)
    runs = [(turn, turns.count(turn)) for turn in dict.fromkeys(turns)]
    return ", then ".join(_cut(turn) + (f" {count} times" if count > 1 else "") for turn, count in runs)


def _cut(text: str) -> str:
    return repr(text) if len(text) < 200 else f"{text[:100] + ' … ' + text[-60:]!r} ({len(text):,} characters)"
