"""The report of a run that is still training."""

import time
from collections.abc import Sequence

from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.report.page import write_report
from grpo_env.evals.report.section import RunReader
from grpo_env.runs.folder import Run

MOST_SHARE_OF_TIME = 0.05
QUICK_SECONDS = 0.25


class LiveReport:
    """It reads each rollout once, and spends a bounded share of the time on the page: a run's time stays linear."""

    def __init__(self, run: Run, behaviours: Sequence[Behaviour]) -> None:
        self._run, self._behaviours = run, behaviours
        self._reader: RunReader | None = None
        self._due = 0.0

    def refresh(self) -> None:
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        self._reader = self._reader or RunReader(self._run, self._behaviours)
        self._reader.read_new_rollouts()
        started = time.monotonic()
        write_report([self._reader.section()], self._run.report)
        self._due = started + max(0.0, time.monotonic() - started - QUICK_SECONDS) / MOST_SHARE_OF_TIME
