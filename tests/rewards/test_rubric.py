import math

import numpy as np
import pytest

from grpo_env import Criterion, InputError, Rubric, Task, Verdict, verifier


def giving(result, name):
    return verifier(lambda completion: result, name=name, in_host=True)


def reward(*criteria):
    return Rubric(criteria).score(["reply"], [Task()])[0]


def test_the_reward_is_the_weighted_sum_and_keeps_each_part():
    result = reward(giving(True, "right"), Criterion(giving(0.5, "neat"), 0.2))
    assert (result.score, result.correct) == (1.1, True)
    assert {name: part.score for name, part in result.parts.items()} == {"right": 1, "neat": 0.5}


def test_accuracy_follows_the_marked_check():
    assert reward(giving(1, "neat"), Criterion(giving(0, "right"), correctness=True)).correct is False


def test_a_shut_gate_forfeits_rewards_but_not_penalties():
    result = reward(giving(1, "right"), Criterion(giving(0.5, "neat"), gate=True), Criterion(giving(1, "rude"), -0.3))
    assert result.score == -0.3
    assert "gate neat" in result.reason
    assert reward(giving(1, "right"), Criterion(giving(0.5, "neat"), gate=0.5)).score == 1.5


@pytest.mark.parametrize("result", [math.nan, math.inf, None, "1", [1], 10**400])
def test_a_result_that_is_no_score_is_an_error_and_never_zero(result):
    outcome = reward(giving(1, "right"), giving(result, "odd"))
    assert (outcome.status, outcome.score, outcome.correct) == ("error", None, None)


def test_numpy_scores_are_scores():
    assert reward(giving(np.bool_(True), "a"), giving(np.float32(0.5), "b")).score == 1.5


def test_a_skipped_part_adds_nothing_and_all_skipped_is_skipped():
    assert reward(giving(1, "a"), giving(Verdict.skipped(), "b")).score == 1
    assert reward(giving(Verdict.skipped(), "b")).status == "skipped"


def test_arguments_are_bound_by_name_in_any_order():
    @verifier(in_host=True)
    def swapped(answer, prompt, completion):
        return (prompt, answer, completion) == ("question", "gold", "reply")

    assert Rubric(swapped).score(["reply"], [Task("1", "question", "gold")])[0].score == 1


def test_options_from_flags_take_the_type_of_their_parameter():
    @verifier(in_host=True)
    def longer(completion, *, than: int, words: list[str] = (), strict=False):
        return (than, words, strict) == (3, ["a"], True)

    assert reward(Criterion(longer, options={"than": "3", "words": '["a"]', "strict": "true"})).score == 1
    with pytest.raises(InputError, match="needs the option 'than'"):
        reward(longer)
    with pytest.raises(InputError, match="Did you mean 'than'"):
        reward(Criterion(longer, options={"then": 3}))


def test_a_reason_cannot_drive_the_terminal():
    assert Verdict(0, "a\x1b[2J\nb").reason == "a\\x1b[2J b"
