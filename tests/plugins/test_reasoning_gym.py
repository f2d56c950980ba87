import importlib.util

import pytest

from grpo_env import InputError, make
from tests import tiny
from tests.needs import need

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def package():
    need("reasoning-gym", importlib.util.find_spec("reasoning_gym"), "reasoning-gym is not installed")


def made(generators, **settings):
    return make("reasoning_gym", option={"reasoning_gym.generators": generators, "reasoning_gym.size": 24}, **settings)


def test_levels_are_its_curriculums_and_gold_answers_pass():
    with made("chain_sum,leg_counting", level=[1, 4]) as env:
        assert all(each.correct for each in env.score([f"<answer>{t.answer}</answer>" for t in env.tasks], env.tasks))
        sums = [task for task in env.tasks if task.id.startswith("chain_sum")]
    easy, hard = (max(len(task.text) for task in sums if task["level"] == level) for level in (1, 4))
    assert hard > easy


def test_its_partial_credit_for_a_reply_that_only_contains_the_answer_is_off():
    with made("letter_counting") as env:
        [reward] = env.score([f"1{env.tasks[0].answer}"], env.tasks[:1])
    assert reward.score == 0
    assert reward.reason != "its scorer gave 0"


@pytest.mark.parametrize("generator", ["countdown", "puzzle24", "n_queens", "spiral_matrix", "simple_integration"])
def test_a_scorer_that_evaluates_the_reply_is_never_given_a_program(generator, tmp_path):
    with made(generator) as env:
        task, program = env.tasks[0], f"open({str(tmp_path / 'ran')!r}, 'w')"
        rewards = env.score([program, f"[{program}]", f"<answer>{task.answer}</answer>"], [task] * 3)
    assert [each.score for each in rewards] == [0, 0, 1]
    assert not (tmp_path / "ran").exists()


def test_it_trains(tmp_path):
    run = tiny.train(tiny.save(tmp_path / "model"), tmp_path / "run", made("chain_sum"), steps=1)
    assert {row["status"] for row in run.load_rollouts()} == {"scored"}


def test_a_wrong_name_or_level_is_refused():
    with pytest.raises(InputError, match="Did you mean 'chain_sum'"):
        made("chainsum")
    with pytest.raises(InputError, match="level of chain_sum"):
        made("chain_sum", level=99)


@pytest.mark.parametrize("generator", ["prime_factorization", "rearc"])
def test_scorers_that_raise_on_words_or_compare_tuples_grade_rightly(generator):
    with made(generator) as env:
        assert [each.score for each in env.score(["I don't know", env.tasks[0].answer], env.tasks[:1] * 2)] == [0, 1]
