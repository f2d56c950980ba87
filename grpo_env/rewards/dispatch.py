"""Shares submissions out to an executor, and decides whose fault each failure is.

A call that raises or crashes is an error, and only for the rows that cause it. A call that runs out of time is the
reply's fault, and scores 0, only if the verifier was well: it must score a harmless reply to the same task in time,
and the reply must run out of time again with nothing else running, unless it was seen computing all along. A group
is never split, so no one reply can be blamed for a group's failure, which is an error for all of them.
"""

import contextlib
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Literal

from grpo_env.concurrency import in_thread
from grpo_env.rewards.call import Call, Failure, Result, Submission
from grpo_env.rewards.executors.interface import Executor
from grpo_env.rewards.replies import harmless_reply
from grpo_env.rewards.verdict import Cause, Verdict
from grpo_env.terminal import warn

OnTimeout = Literal["zero", "error"]

SHARES_FOR_EACH_WORKER = 4  # so that one slow share leaves the other workers something to do
ROWS_TRIED_ALONE = 5  # of a batch that failed: if these all fail too, so would the rest


@dataclass(eq=False)
class _Row:
    submission: Submission
    verdict: Future[Verdict] = field(default_factory=Future)


_Overdue = list[tuple[_Row, Failure]]


class Dispatcher:
    def __init__(self, name: str, executor: Executor, call: Call, timeout: float, on_timeout: OnTimeout) -> None:
        self._name, self._executor, self._is_batch, self._is_group = name, executor, call.is_batch, call.is_group
        self._timeout, self._on_timeout = timeout, on_timeout
        self._last_paid: Submission | None = None  # it went through all of the verifier, which a harmless one may not
        self._has_advised = False

    def submit(self, submissions: Sequence[Submission]) -> list[Future[Verdict]]:
        """Returns at once. Each verdict arrives as soon as it is known."""
        rows = [_Row(submission) for submission in submissions]
        if rows:
            in_thread(lambda: self._score(rows)).add_done_callback(lambda done: _pass_on_error(done, rows))
        return [row.verdict for row in rows]

    def _score(self, rows: Sequence[_Row]) -> None:
        shares = deque(self._shares(rows))
        overdue: _Overdue = []

        def work() -> None:
            while share := _next_wanted(shares):
                overdue.extend(self._score_batch(share) if self._is_batch else self._score_each(share))

        helpers = [in_thread(work) for _ in range(min(self._executor.width, len(shares)) - 1)]
        work()
        for helper in helpers:
            helper.result()
        self._settle_timeouts(overdue)

    def _shares(self, rows: Sequence[_Row]) -> Iterator[Sequence[_Row]]:
        if self._is_group:
            groups: dict[object, list[_Row]] = {}
            for row in rows:
                groups.setdefault(row.submission.group, []).append(row)
            return iter(groups.values())
        width = self._executor.width
        count = width if self._is_batch or width == 1 else width * SHARES_FOR_EACH_WORKER
        size = min(math.ceil(len(rows) / count), self._executor.rows_at_once or len(rows))
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _score_each(self, rows: Sequence[_Row]) -> _Overdue:
        overdue: _Overdue = []
        for result, row in zip(self._executor.run([[row.submission] for row in rows]), rows, strict=True):
            if isinstance(result, Failure) and result.cause in (Cause.TIMEOUT, Cause.CRASHED):
                overdue.append((row, result))
            else:
                self._deliver([row], result)
        return overdue

    def _score_batch(self, rows: Sequence[_Row], is_mostly_sound: bool = False) -> _Overdue:
        """A batch that fails is halved until the rows to blame are found, unless it seems to fail on any row."""
        [result] = self._executor.run([[row.submission for row in rows]])
        if self._is_group:
            self._deliver(rows, Failure(Cause.UNRESPONSIVE, "timed out on a group") if _is_timeout(result) else result)
            return []
        if isinstance(result, Failure) and result.cause is Cause.TIMEOUT:
            return [(row, result if len(rows) == 1 else Failure(Cause.TIMEOUT)) for row in rows]
        if isinstance(result, Failure) and len(rows) > 1 and (is_mostly_sound or self._scores_any_alone(rows)):
            middle = len(rows) // 2
            return self._score_batch(rows[:middle], True) + self._score_batch(rows[middle:], True)
        self._deliver(rows, result)
        return []

    def _scores_any_alone(self, rows: Sequence[_Row]) -> bool:
        spread = rows[:: max(1, (len(rows) - 1) // (ROWS_TRIED_ALONE - 1))]
        return any(not isinstance(self._call(row.submission), Failure) for row in spread)

    def _settle_timeouts(self, overdue: _Overdue) -> None:
        """Crashes come here too, since one call can bring down others that share its process."""
        is_well: dict[str, bool] = {}
        for row, failure in overdue:
            task = row.submission.task
            if row.verdict.cancelled():
                continue
            if failure.cause is Cause.TIMEOUT and task.id not in is_well:
                is_well[task.id] = self._is_well(row.submission)
            result: Result = failure
            if not failure.was_computing and (failure.cause is Cause.CRASHED or is_well[task.id]):
                result = self._call(row.submission, alone=True)
                if _is_timeout(result):
                    is_well[task.id] = self._is_well(row.submission)  # it may have fallen ill since
                elif failure.cause is Cause.TIMEOUT:
                    self._advise_concurrency()
            if _is_timeout(result):
                result = [Verdict.timeout(self._timeout) if is_well[task.id] else self._unresponsive()]
            self._deliver([row], result)

    def _is_well(self, submission: Submission) -> bool:
        harmless = Submission(harmless_reply(submission.task), submission.task)
        trials = filter(None, (harmless, self._last_paid))
        return not any(_is_timeout(self._call(trial, alone=True)) for trial in trials)

    def _call(self, submission: Submission, alone: bool = False) -> Result:
        [result] = self._executor.run([[submission]], alone)
        return result

    def _deliver(self, rows: Sequence[_Row], result: Result) -> None:
        verdicts = [Verdict.error(result.reason, result.cause)] * len(rows) if isinstance(result, Failure) else result
        for row, verdict in zip(rows, verdicts, strict=True):
            if verdict.timed_out and self._on_timeout == "error":
                verdict = Verdict.error(verdict.reason, Cause.UNRESPONSIVE)
            if verdict.score and not verdict.timed_out:
                self._last_paid = row.submission
            with contextlib.suppress(InvalidStateError):  # nobody waits for it any more
                row.verdict.set_result(verdict)

    def _unresponsive(self) -> Verdict:
        return Verdict.error(f"timed out after {self._timeout:g} s, and on a harmless reply too", Cause.UNRESPONSIVE)

    def _advise_concurrency(self) -> None:
        if not self._has_advised and not self._is_batch:
            self._has_advised = True
            warn(
                f"verifier {self._name!r} timed out on a reply that it scores in time alone, so such replies are "
                "scored "
                f"again. If its calls queue for something, limit them with --option {self._name}.concurrency=N"
            )


def _is_timeout(result: Result) -> bool:
    return isinstance(result, Failure) and result.cause is Cause.TIMEOUT


def _next_wanted(shares: deque[Sequence[_Row]]) -> Sequence[_Row] | None:
    with contextlib.suppress(IndexError):
        while True:
            share = shares.popleft()
            if not all(row.verdict.done() for row in share):
                return share
    return None


def _pass_on_error(done: Future[None], rows: Sequence[_Row]) -> None:
    if error := done.exception():
        for row in rows:
            with contextlib.suppress(InvalidStateError):
                row.verdict.set_exception(error)
