"""Asks a fallback verifier, such as a judge, only about the replies that a cheaper one left open."""

import contextlib
from concurrent.futures import Future, InvalidStateError

from grpo_env.rewards.call import Submission
from grpo_env.rewards.verdict import Cause, Verdict
from grpo_env.rewards.verifier import Verifier


def after(first: Verifier, pending: Future[Verdict], fallback: Verifier, submission: Submission) -> Future[Verdict]:
    """The fallback's verdict, once `first` has given the one that is `pending`. Returns at once."""
    verdict: Future[Verdict] = Future()

    def pass_on(done: Future[Verdict]) -> None:
        with contextlib.suppress(InvalidStateError):  # nobody waits for it any more
            if error := done.exception():
                verdict.set_exception(error)
            else:
                verdict.set_result(done.result())

    def decide(done: Future[Verdict]) -> None:
        if done.cancelled():
            verdict.cancel()
        elif not done.exception() and _is_open(done.result(), first, fallback, submission):
            fallback.submit([submission])[0].add_done_callback(pass_on)
        else:
            with contextlib.suppress(InvalidStateError):
                verdict.set_result(Verdict(None, "not asked", status="skipped", cause=Cause.NOT_NEEDED))

    pending.add_done_callback(decide)
    return verdict


def _is_open(verdict: Verdict, first: Verifier, fallback: Verifier, submission: Submission) -> bool:
    """A task that `first` cannot grade is open. Any other error stays one, so that a fallback hides no outage."""
    if verdict.status == "error":
        return bool(first.check_task(submission.task))
    if verdict.status == "skipped":
        return verdict.cause is not Cause.OTHER_KIND
    return fallback.doubts_wrong and not verdict.passed
