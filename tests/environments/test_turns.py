import asyncio

import pytest

from grpo_env import Cause, Environment, Episode, Reward, Rubric, Wrapper, make, verifier

ROWS = [{"prompt": f"Say {number}", "answer": str(number)} for number in range(8)]


class Polite(Environment):
    def messages(self, task):
        return [{"role": "system", "content": "Be polite."}, *super().messages(task)]


def test_a_verifier_can_ask_for_the_whole_conversation():
    seen = []

    @verifier(in_host=True)
    def never(messages):
        seen.append([(message["role"], message["content"]) for message in messages])
        return 0

    with make(Polite(ROWS[:1], never), wrapper="retry") as env:
        env.reset()
        feedback = env.step("one")[0]
        env.step("two")
    opening = [("system", "Be polite."), ("user", "Say 0"), ("assistant", "one")]
    assert seen == [opening, [*opening, ("user", feedback), ("assistant", "two")]]


def test_make_keeps_a_rubric_subclass():
    class Doubling(Rubric):
        def combine(self, parts):
            return Reward(2 * super().combine(parts).score)

    for settings in ({}, {"workers": 1}, {"option": ["math.form=any"]}):
        with make(Environment(ROWS, Doubling("math")), **settings) as env:
            env.reset()
            assert env.step(env.task.answer)[1] == 2


def test_a_wrapper_changes_only_what_it_overrides():
    class Halved(Wrapper):
        async def respond(self, episode):
            return Reward((await super().respond(episode)).score / 2)

    with Halved(Polite(ROWS, "math")) as env:
        assert env.reset()[0].startswith("Be polite.")
        assert env.step(env.task.answer)[1] == 0.5


def test_a_mixture_has_no_rubric_of_its_own():
    with make(environment=["arithmetic", "countdown"], option={"arithmetic.size": 20, "countdown.size": 20}) as env:
        assert env.rubric is None
        assert {env.owner(task).rubric.correctness.name for task in env.tasks} == {"math", "countdown"}


class RaisesInRespond(Environment):
    def respond(self, episode):
        return Reward(1 / int(episode.actions[-1]))


class RaisesInAdvance(Environment):
    def advance(self, episodes):
        return [Reward(1 / int(episode.actions[-1])) for episode in episodes]


@pytest.mark.parametrize("kind", [RaisesInRespond, RaisesInAdvance])
def test_an_exception_is_an_error_of_its_own_episode_and_says_where(kind):
    env = Wrapper(kind(ROWS))
    good, bad = env.advance([Episode(env.tasks[0], [action]) for action in "20"])
    assert (good.score, bad.status, bad.cause) == (0.5, "error", Cause.ENVIRONMENT)
    assert "ZeroDivisionError" in bad.reason
    assert "test_turns.py, line" in bad.reason


@pytest.mark.parametrize("outcome", [None, 1.0, Reward(float("nan"))])
def test_an_answer_that_is_no_reward_or_observation_is_an_error(outcome):
    class Odd(Environment):
        async def respond(self, episode):
            return outcome

    env = Odd(ROWS)
    env.reset()
    assert env.step("a")[4]["status"] == "error"


def test_a_cancellation_of_the_environments_own_is_an_error_of_that_episode():
    class Cancels(Environment):
        async def respond(self, episode):
            (task := asyncio.create_task(asyncio.sleep(9))).cancel()
            return await task

    env = Cancels(ROWS)
    env.reset()
    assert "CancelledError" in env.step("a")[4]["reason"]
