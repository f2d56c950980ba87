import math

import pytest

import grpo_env
from grpo_env import Criterion, InputError, Rubric, Task, make
from tests import tiny

PLUGIN = """
import grpo_env

@grpo_env.verifier(group=True)
def size(completions, task):
    return [len(completions)] * len(completions)
"""


@grpo_env.verifier(group=True)
def ranked(completions, task):
    return [100 * len(completions) + sorted(completions).index(each) for each in completions]


def test_each_call_gets_one_whole_group_however_many_workers_there_are():
    with Rubric(ranked, workers=4) as rubric:
        rewards = rubric.score([f"{n:03}" for n in range(150)], [Task("a", "A"), Task("b", "B")] * 75)
    assert [(each.score, each.correct) for each in rewards] == [(7500 + n // 2, None) for n in range(150)]


def test_a_group_that_fails_is_an_error_for_all_of_it_and_is_never_halved():
    picky = grpo_env.verifier(lambda completions, task: [1 / len(each) for each in completions], group=True)
    with Rubric(picky) as rubric:
        rewards = rubric.score(["a", "", "b", "c"], [Task("a")] * 2 + [Task("b")] * 2)
    assert [each.score for each in rewards] == [None, None, 1, 1]


@pytest.mark.parametrize("settings", [{}, {"cut_off": "zero", "stop": list("abcdefghijklmnop")}], ids=str)
def test_training_gives_it_whole_groups_and_never_calls_it_accuracy(model, tmp_path, settings):
    run = tiny.train(model, tmp_path, make(tiny.PROMPTS, verifier=ranked), **settings)
    paid = [row["reward"] for row in tiny.rollouts(run) if row["cause"] != "cut_off"]
    assert paid
    assert set(paid) <= {400, 401, 402, 403}
    assert not any(row["correct"] for row in run.load_rollouts())
    assert all(step["accuracy"] is None for step in run.load_metrics()[1:])


def test_it_joins_other_parts_after_a_wrappers_discount(model, tmp_path):
    wrong = grpo_env.verifier(lambda completion: 0.5, name="half", in_host=True)
    run = tiny.train(model, tmp_path, make(tiny.PROMPTS, verifier=[ranked, wrong], wrapper="retry"), steps=1)
    for row in tiny.rollouts(run):
        assert (row["reward"], row["correct"]) == (pytest.approx(row["parts"]["ranked"]["score"] + 0.4), False)


def test_one_episode_alone_has_no_rank():
    with make(tiny.PROMPTS, verifier=ranked) as env:
        env.reset()
        assert math.isnan(env.step("a")[1])


def test_score_finds_a_groups_rows_anywhere_in_a_long_file_and_scores_a_run_again(cli, write, model, tmp_path):
    rows = write("rows.jsonl", [{"prompt": f"P{n % 3}", "completion": "a"} for n in range(1500)])
    plugin = write("size.py", PLUGIN)
    assert {row["score"] for row in cli("score", rows, "--plugin", plugin, "--verifier", "size").rows} == {500}
    recipe = tiny.recipe(model, tmp_path / "job.toml", plugin=str(plugin), verifier="size", eval_tasks=0)
    cli("train", recipe, "--out", "run")
    assert [row["score"] for row in cli("score", "run").rows] == [4] * 16


def test_it_cannot_be_the_correctness_check():
    with pytest.raises(InputError, match="correctness"):
        Rubric(Criterion(ranked, correctness=True))
