"""Reward functions that were written for TRL or verl."""

import json

import pytest

from grpo_env import Rubric, Task, from_trl, from_verl

REWARDS = """
import functools, json

def accuracy_reward(completions, solution, **kwargs):
    from math_verify import parse, verify
    rewards = []
    for completion, gold in zip(completions, solution):
        try:
            rewards.append(float(verify(parse(gold), parse(completion[0]["content"]))))
        except Exception:
            rewards.append(0.0)
    return rewards

async def spelling(prompts, completions, meta, log_metric, scale=1.0, **kwargs):
    log_metric("rows", 7)
    return [scale * (cell == text) * json.loads(cell)["n"] for cell, text in zip(meta, completions)]

def tokens(completions, completion_ids, **kwargs):
    return [len(ids) for ids in completion_ids]

def contains(completions, answer, **kwargs):
    return [float(gold in text) for text, gold in zip(completions, answer)]

def longest(completions, **kwargs):
    return [len(each) == max(map(len, completions)) for each in completions]

def text_of(completion):
    return completion[0]["content"]

def helped(completions, **kwargs):
    return [len(text_of(each)) for each in completions]

def optional_ids(completions, **kwargs):
    return [len(ids) for ids in kwargs.get("completion_ids", [[]] * len(completions))]

def batched(data_sources, solution_strs, ground_truths, extra_infos):
    return [a == b for a, b in zip(solution_strs, ground_truths)]

def make_reward(limit):
    return lambda completions, **kwargs: [len(each) < limit for each in completions]

def compute_score(data_source, solution_str, ground_truth, extra_info=None, bonus=0.0):
    is_right = json.loads(ground_truth)["n"] == int(solution_str)
    return {"score": is_right + bonus, "index": extra_info["index"], "pred": solution_str}
"""


@pytest.fixture
def score(cli, write):
    write("rewards.py", REWARDS)
    return lambda name, rows, *flags: cli(
        "score", write("rows.jsonl", rows), "--plugin", "rewards.py", "--verifier", name, *flags
    )


def test_math_verify_works_since_it_runs_on_a_main_thread(score):
    rows = [{"prompt": "Half?", "answer": "$\\frac{1}{2}$", "completion": reply} for reply in ("$0.5$", "$0.6$")]
    assert [row["score"] for row in score("accuracy_reward", rows).rows] == [1, 0]


def test_columns_arrive_as_the_file_has_them_and_options_are_passed(score):
    [row] = score("spelling", [{"meta": '{"n":  2}', "completion": '{"n":  2}'}], "--option", "spelling.scale=1.5").rows
    assert (row["score"], row["metrics"]) == (3, {"rows": 7})


def test_a_verl_function_gets_its_ground_truth_as_text(score):
    row = {
        "data_source": "a",
        "reward_model": {"ground_truth": '{"n": 2}'},
        "extra_info": {"index": 5},
        "completion": "2",
    }
    [scored] = score("compute_score", [row], "--option", "compute_score.bonus=0.5").rows
    assert (scored["score"], scored["metrics"]) == (1.5, {"index": 5})
    with Rubric(from_verl(lambda solution_str, ground_truth: solution_str == ground_truth)) as rubric:
        assert [each.score for each in rubric.score(["a", "b"], [Task(answer="a")] * 2)] == [1, 0]


def test_a_tasks_replies_are_not_split_between_workers(score):
    rows = [{"prompt": "?", "completion": "a" * size} for size in (2, 1, 4, 3)]
    assert [row["score"] for row in score("longest", rows, "--workers", 2).rows] == [0, 0, 1, 0]


def test_a_verl_function_for_batches_works(score):
    assert [row["score"] for row in score("batched", [{"answer": "a", "completion": c} for c in "ab"]).rows] == [1, 0]


def test_the_error_says_what_to_write(score, model):
    rows = [{"prompt": "?", "completion": "abc"}]
    score("make_reward", rows).assert_refused("from_trl")
    score("accuracy_rewards", rows).assert_refused("Did you mean", "accuracy_reward")
    assert (
        "(rewards.py, line 28). If it wants lists of messages, give --option helped.chat=true"
        in score("helped", rows).err
    )
    assert score("helped", rows, "--option", "helped.chat=true").rows[0]["score"] == 3
    assert "needs `completion_ids`" in score("optional_ids", rows).err
    assert "needs a column 'meta'" in score("spelling", rows).err
    assert "--option tokens.tokenizer=MODEL" in score("tokens", rows).err
    assert score("tokens", rows, "--option", f"tokens.tokenizer={model}").rows[0]["score"] == 3


def test_the_reward_file_that_one_has_is_audited_in_one_command(cli, write):
    write("rewards.py", REWARDS)
    write("sums.jsonl", [{"prompt": f"What is {n} + 7?", "answer": str(n + 7)} for n in range(30)])
    result = cli("audit", "--data", "sums.jsonl", "--plugin", "rewards.py", "--verifier", "contains", "--json")
    assert (result.status, "hedge" in [each["name"] for each in json.loads(result.out)["findings"]]) == (1, True)


def test_none_means_skipped_and_tool_turns_are_passed_on():
    def turns(completions, colour, **kwargs):
        return [None if wanted == "any" else len(reply) for reply, wanted in zip(completions, colour, strict=True)]

    roles = ("user", "assistant", "tool", "assistant")
    with Rubric(from_trl(turns, chat=True)) as rubric:
        tasks = [Task(prompt="user", columns={"colour": colour}) for colour in ("red", "red", "any")]
        rewards = rubric.score(["a"] * 3, tasks, [None, [{"role": role, "content": role} for role in roles], None])
    assert [(reward.status, reward.score) for reward in rewards] == [("scored", 1), ("scored", 3), ("skipped", None)]
