import asyncio
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from grpo_env import Cause, Criterion, InputError, Rubric, Task, verifier
from grpo_env.rewards.executors.budget import default_workers


def scores(function, completions, workers=2, **options):
    with Rubric(Criterion(function, **options), workers=workers) as rubric:
        return rubric.score(completions, [Task()] * len(completions))


def outcomes(*arguments, **options):
    return [(reward.status, reward.score) for reward in scores(*arguments, **options)]


@pytest.mark.parametrize("in_host", [False, True])
def test_a_healthy_judge_behind_a_semaphore_gives_no_false_zero(in_host):
    gate = []

    async def judge(completion):
        gate[:] = gate or [asyncio.Semaphore(2)]
        async with gate[0]:
            await asyncio.sleep(0.05)
        return 1

    assert outcomes(verifier(judge, in_host=in_host), ["a"] * 64, timeout=1) == [("scored", 1)] * 64


def test_a_verifier_that_always_times_out_gives_errors():
    rewards = scores(lambda completion: time.sleep(60), ["a", "b"], timeout=0.3)
    assert {(reward.status, reward.cause) for reward in rewards} == {("error", Cause.UNRESPONSIVE)}


@pytest.mark.parametrize(("rule", "expected"), [("zero", ("scored", 0)), ("error", ("error", None))])
def test_on_timeout_says_what_a_slow_reply_gets(rule, expected):
    def slow(completion):
        time.sleep(60 * (completion == "hang"))
        return 1

    assert outcomes(slow, ["a", "hang"], timeout=0.5, options={"on_timeout": rule}) == [("scored", 1), expected]


@pytest.mark.parametrize("in_host", [False, True])
def test_concurrency_is_reached_and_never_passed(in_host):
    running = [0]

    async def counted(completion):
        running[0] += 1
        await asyncio.sleep(0.2)
        most, running[0] = running[0], running[0] - 1
        return most

    limited = verifier(counted, in_host=in_host, concurrency=8)
    assert max(reward.score for reward in scores(limited, ["a"] * 12, options={"concurrency": "3"})) == 3


def test_a_bad_run_option_is_refused():
    with pytest.raises(InputError, match="concurrency"):
        Rubric(Criterion("math", options={"concurrency": 0}))


@pytest.mark.parametrize("bad", [range(256), [100]], ids=["all", "one"])
def test_a_failing_batch_is_not_called_once_for_each_row(bad):
    calls = []

    @verifier(in_host=True)
    def batch(completions):
        calls.append(completions)
        return [1 / (int(text) not in bad) for text in completions]

    rewards = scores(batch, list(map(str, range(256))))
    assert [at for at, reward in enumerate(rewards) if reward.status == "error"] == list(bad)
    assert len(calls) < 20


def test_a_forked_child_that_returns_shifts_no_scores():
    def forks(completion):
        if child := os.fork():
            os.waitpid(child, 0)
        return int(completion)

    assert [reward.score for reward in scores(forks, list("12345"), workers=1)] == [1, 2, 3, 4, 5]


def test_a_batch_that_returns_a_dict_is_an_error():
    [first, _] = scores(lambda completions: dict.fromkeys(range(len(completions)), 1), ["a", "b"], workers=1)
    assert (first.status, first.cause) == ("error", Cause.BAD_RESULT)
    assert "returned a dict" in first.reason


def test_two_threads_leave_stdout_as_it_was():
    both, first_is_done = threading.Barrier(2, timeout=30), threading.Event()

    def score(name):
        @verifier(in_host=True)
        def overlapping(completion):
            both.wait()
            return completion == "first" or first_is_done.wait(30)

        [reward] = scores(overlapping, [name])
        first_is_done.set()
        return reward.score

    before = sys.stdout
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(score, ["first", "second"])) == [1, 1]
    assert sys.stdout is before


def test_a_subprocess_of_a_verifier_in_the_host_prints_to_stderr(capfd):
    scores(verifier(lambda completion: subprocess.call(["echo", "noise"]), in_host=True), ["a"])
    assert capfd.readouterr() == ("", "noise\n")


@pytest.mark.parametrize("in_host", [False, True])
def test_the_parts_of_a_rubric_run_side_by_side(tmp_path, in_host):
    def part(name):
        def meet(completion):
            (tmp_path / name).touch()
            deadline = time.monotonic() + 8
            while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
            return len(list(tmp_path.iterdir()))

        return verifier(meet, name=name, in_host=in_host)

    with Rubric([part("a"), part("b")], workers=2) as rubric:
        assert rubric.score(["x"], [Task()])[0].score == 4


def test_all_parts_share_one_budget_of_workers():
    parts = [Criterion(lambda completion: os.getpid(), label=name) for name in "abc"]
    with Rubric(parts, workers=2) as rubric:
        rewards = rubric.score(["x"] * 40, [Task()] * 40)
    assert len({part.score for reward in rewards for part in reward.parts.values()}) <= 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_the_budget_respects_cpu_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert default_workers() == 1
    finally:
        os.sched_setaffinity(0, allowed)
