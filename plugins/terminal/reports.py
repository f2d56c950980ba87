"""Has the test runner report each test to a file, since its printed text is the code under test's to forge."""

import contextlib
import functools
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

FOLDER = "/.grader"
CLEAR = f"rm -rf {FOLDER}; mkdir -p -m 777 {FOLDER}/report; chmod 755 {FOLDER}"
WATCH = f"export PYTHONPATH={FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}"
PRINT = f"head -c 6000000 {FOLDER}/report/lines 2>/dev/null"
_EVENTS = ("passed", "xfailed", "skipped", "failed")  # of a test that is reported twice, the later here counts


@functools.cache
def watchers() -> dict[str, str]:
    """The files of `inside/` by their paths in a workspace, with those that make pytest find its plugin."""
    sources = (path for path in Path(__file__).with_name("inside").glob("*.py") if path.name != "__init__.py")
    return {f"{FOLDER}/{path.name}": path.read_text() for path in sorted(sources)} | {
        f"{FOLDER}/grader-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: grader\nVersion: 1\n",
        f"{FOLDER}/grader-1.dist-info/entry_points.txt": "[pytest11]\ngrader = grader_pytest\n",
    }


@dataclass(frozen=True)
class Report:
    outcomes: dict[str, str]  # by test
    has_started: bool
    fault: str  # what the work did to the runner, if anything

    @classmethod
    def read(cls, text: str) -> "Report":
        outcomes: dict[str, str] = {}
        events: Counter[str] = Counter()
        for line in text.splitlines():
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                event, test = map(str, json.loads(line))
                events[event] += 1
                if event in _EVENTS:
                    outcomes[test] = max(event, outcomes.get(test, event), key=_EVENTS.index)
        fault = ""
        if events["tampered"]:
            fault = "a planted test that must fail was passed, so the test runner was tampered with"
        elif events["started"] > events["finished"]:
            fault = "the test runner was ended before it had finished"
        return cls(outcomes, bool(events["started"]), fault)

    @property
    def passed(self) -> tuple[str, ...]:
        return tuple(test for test, outcome in self.outcomes.items() if outcome == "passed")
