"""The report of a run that is still training. Once the run is large, another process keeps it, so no step waits."""

import functools
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from grpo_env import portal
from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.report.page import write_report
from grpo_env.evals.report.section import RunReader
from grpo_env.evals.workers import own_worker
from grpo_env.runs.folder import Run

MOST_SHARE_OF_TIME = 0.05
QUICK_SECONDS = 0.25
BYTES_WORTH_A_WORKER = 2 << 20  # of rollouts


class LiveReport:
    """It reads each rollout once, and spends a bounded share of the time on the page: a run's time stays linear."""

    def __init__(self, run: Run, behaviours: Sequence[Behaviour]) -> None:
        self._run = run
        self._behaviours = tuple(each if each.is_built_in else _by_name_alone(each) for each in behaviours)
        self._reader: RunReader | None = None
        self._worker: Any = None
        self._writing: Future[float] | None = None
        self._due = 0.0

    def refresh(self) -> None:
        if self._writing and self._writing.done():
            self._wait()
        if not self._writing and time.time() >= self._due:
            self._start()

    def write(self) -> None:
        """The page is of the whole run when this returns."""
        self._wait()
        self._start()
        self._wait()

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown(kill_workers=True)

    def _start(self) -> None:
        if self._worker or sum(path.stat().st_size for *_, path in self._run.rollout_files()) > BYTES_WORTH_A_WORKER:
            self._worker, self._reader = self._worker or own_worker(), None
            self._writing = self._worker.submit(_write_in_worker, self._run.path.absolute(), self._behaviours)
        else:
            self._reader = self._reader or RunReader(self._run, self._behaviours)
            self._due = _write(self._reader, self._run)

    def _wait(self) -> None:
        if self._writing:
            writing, self._writing = self._writing, None
            self._due = portal.result_of(writing)


def _by_name_alone(behaviour: Behaviour) -> Behaviour:
    """The rollouts hold its counts, and a plugin's function may not load in another process."""
    return replace(behaviour, detect=None, languages=tuple(behaviour.languages))


def _write(reader: RunReader, run: Run) -> float:
    """Returns when the page may next be written."""
    reader.read_new_rollouts()
    started = time.time()
    write_report([reader.section()], run.report)
    return started + max(0.0, time.time() - started - QUICK_SECONDS) / MOST_SHARE_OF_TIME


def _write_in_worker(path: Path, behaviours: tuple[Behaviour, ...]) -> float:
    return _write(_lasting_reader(path, behaviours), Run(path))


@functools.cache
def _lasting_reader(path: Path, behaviours: tuple[Behaviour, ...]) -> RunReader:
    return RunReader(Run(path), behaviours, is_quiet=True)
