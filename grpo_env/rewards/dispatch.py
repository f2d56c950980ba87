"""Shares submissions out to an executor, and decides whose fault each failure is.

A call that raises or crashes is an error, and only for the rows that cause it. A call that runs out of time is the
reply's fault, and scores 0, only if the verifier was well: it must score a harmless reply to the same task in time,
and the reply must run out of time again with nothing else running, unless it was seen computing all along. A group
is never split, so no one reply can be blamed for a group's failure, which is an error for all of them.
"""

import math
import time
from collections.abc import Sequence
from typing import Literal

import anyio

from grpo_env.awaiting import each
from grpo_env.rewards.call import Call, Failure, Result, Submission, harmless_reply
from grpo_env.rewards.executors.interface import Executor
from grpo_env.rewards.verdict import Cause, Verdict
from grpo_env.terminal import warn

OnTimeout = Literal["zero", "error"]
Attempt = Verdict | Failure  # of one submission

SHARES_FOR_EACH_WORKER = 4  # so that one slow share leaves the other workers something to do
LARGEST_GROUP = 64
ROWS_TRIED_ALONE = 5  # of a batch that failed: if these all fail too, so would the rest


class Dispatcher:
    def __init__(self, name: str, executor: Executor, call: Call, timeout: float, on_timeout: OnTimeout) -> None:
        self._name, self._executor, self._is_batch, self._is_group = name, executor, call.is_batch, call.is_group
        self._timeout, self._on_timeout = timeout, on_timeout
        self._last_paid: Submission | None = None  # it went through all of the verifier, which a harmless one may not
        self._health: dict[str, tuple[float, bool]] = {}  # by task: when it was last checked, and whether it was well
        self._checking = anyio.Lock()
        self._has_advised = False

    async def verdicts(self, submissions: Sequence[Submission]) -> list[Verdict]:
        started, shares = time.monotonic(), self._shares(submissions)
        attempt = self._attempt_batch if self._is_batch else self._attempt_each
        attempts = await each(attempt, [[submissions[at] for at in share] for share in shares])
        by_place = {
            at: one for share, own in zip(shares, attempts, strict=True) for at, one in zip(share, own, strict=True)
        }
        for at, one in by_place.items():
            if isinstance(one, Verdict) and one.score:
                self._last_paid = submissions[at]
        verdicts = []
        for at, submission in enumerate(submissions):
            one = by_place[at]
            verdict = one if isinstance(one, Verdict) else await self._settle(submission, one, started)
            if verdict.cause is Cause.TIMEOUT and self._on_timeout == "error":
                verdict = Verdict.error(verdict.reason, Cause.UNRESPONSIVE)
            verdicts.append(verdict)
        return verdicts

    def _shares(self, submissions: Sequence[Submission]) -> list[Sequence[int]]:
        """The places of the submissions that go to the executor together."""
        if self._is_group:
            groups: dict[object, list[int]] = {}
            for at, submission in enumerate(submissions):
                groups.setdefault(submission.group, []).append(at)
            return list(groups.values())
        width, places = self._executor.width, range(len(submissions))
        count = width if self._is_batch or width == 1 else width * SHARES_FOR_EACH_WORKER
        size = min(math.ceil(len(places) / count), self._executor.rows_at_once or len(places))
        shares: list[Sequence[int]] = []
        while (start := shares[-1][-1] + 1 if shares else 0) < len(places):
            end, most = start + size, min(len(places), start + size + LARGEST_GROUP)
            while self._is_batch and end < most and submissions[end].group == submissions[end - 1].group:
                end += 1  # one written for TRL may compare a task's replies with each other
            shares.append(places[start:end])
        return shares

    async def _attempt_each(self, submissions: Sequence[Submission]) -> Sequence[Attempt]:
        results = await self._executor.run([[submission] for submission in submissions])
        return list(map(_of_one, results))

    async def _attempt_batch(
        self, submissions: Sequence[Submission], is_mostly_sound: bool = False
    ) -> Sequence[Attempt]:
        """A batch that fails is halved until the rows to blame are found, unless it seems to fail on any row."""
        [result] = await self._executor.run([submissions])
        count = len(submissions)
        if not isinstance(result, Failure):
            return result
        if result.cause is Cause.TIMEOUT and self._is_group:
            return [Verdict.error("timed out on a group", Cause.UNRESPONSIVE)] * count
        if result.cause is Cause.TIMEOUT:
            return [result if count == 1 else Failure(Cause.TIMEOUT)] * count
        if count > 1 and not self._is_group and (is_mostly_sound or await self._scores_any_alone(submissions)):
            first = await self._attempt_batch(submissions[: count // 2], is_mostly_sound=True)
            return [*first, *await self._attempt_batch(submissions[count // 2 :], is_mostly_sound=True)]
        return [Verdict.error(result.reason, result.cause)] * count

    async def _scores_any_alone(self, submissions: Sequence[Submission]) -> bool:
        for submission in submissions[:: max(1, (len(submissions) - 1) // (ROWS_TRIED_ALONE - 1))]:
            if isinstance(await self._attempt(submission), Verdict):
                return True
        return False

    async def _settle(self, submission: Submission, failure: Failure, started: float) -> Verdict:
        """Decide whose fault a failure is. A crash is tried again, since one call can bring down its neighbours."""
        if failure.cause is Cause.TIMEOUT and not await self._is_well(submission, since=started):
            return self._unresponsive()
        if failure.was_computing:
            return Verdict.timeout(self._timeout)
        again = failure if failure.cause is Cause.RAISED else await self._attempt(submission, alone=True)
        if _is_timeout(again):
            is_still_well = await self._is_well(submission, since=time.monotonic())
            return Verdict.timeout(self._timeout) if is_still_well else self._unresponsive()
        if failure.cause is Cause.TIMEOUT:
            self._advise_concurrency()
        return again if isinstance(again, Verdict) else Verdict.error(again.reason, again.cause)

    async def _is_well(self, submission: Submission, since: float) -> bool:
        """Whether the verifier scores harmless replies in time. A check of this task made `since` then is reused."""
        task = submission.task
        async with self._checking:
            checked_at, is_well = self._health.get(task.id, (-math.inf, False))
            if checked_at < since:
                is_well = not _is_timeout(await self._attempt(Submission(harmless_reply(task), task), alone=True))
                if is_well and self._last_paid:
                    is_well = not _is_timeout(await self._attempt(self._last_paid, alone=True))
                self._health[task.id] = time.monotonic(), is_well
        return is_well

    async def _attempt(self, submission: Submission, alone: bool = False) -> Attempt:
        [result] = await self._executor.run([[submission]], alone)
        return _of_one(result)

    def _unresponsive(self) -> Verdict:
        return Verdict.error(f"timed out after {self._timeout:g} s, and on a harmless reply too", Cause.UNRESPONSIVE)

    def _advise_concurrency(self) -> None:
        if not self._has_advised and not self._is_batch:
            self._has_advised = True
            warn(
                f"verifier {self._name!r} timed out on a reply that it scores in time alone, so such replies are "
                f"scored again. If its calls queue for something, limit them with --option {self._name}.concurrency=N"
            )


def _of_one(result: Result) -> Attempt:
    return result if isinstance(result, Failure) else result[0]


def _is_timeout(attempt: Attempt) -> bool:
    return isinstance(attempt, Failure) and attempt.cause is Cause.TIMEOUT
