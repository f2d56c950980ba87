"""A verifier that compares with a gold answer must never pay 0 because there is none."""

import json

import pytest

import grpo_env

PLUGIN = """
import grpo_env

@grpo_env.verifier(in_host=True)
def same(completion, answer):
    return completion == answer

@grpo_env.verifier(in_host=True)
def same_or_short(completion, answer=None):
    return completion == answer if answer else len(completion) < 9
"""
ROWS = [{"prompt": f"Red Fox {n}", "Slug": f"red-fox-{n}", "completion": f"red-fox-{n}"} for n in range(8)]


@pytest.fixture
def plugin(write):
    return str(write("slugs.py", PLUGIN))


def columns(rows):
    return {f"{name}s" if name != "Slug" else name: [row[name] for row in rows] for name in rows[0]}


def test_trl_stops_without_the_column_and_leaves_out_an_empty_cell(plugin):
    with pytest.raises(grpo_env.RunError, match="answer_column"):
        grpo_env.to_trl("same", plugin=plugin)(**columns(ROWS))
    reward = grpo_env.to_trl("same", plugin=plugin, answer_column="Slug")
    assert reward(**columns([ROWS[0] | {"Slug": None}, *ROWS[1:]])) == [None, *[1] * 7]


def test_verl_raises_unless_the_verifier_can_do_without(plugin):
    with pytest.raises(grpo_env.RunError, match="reads the gold answer"):
        grpo_env.to_verl("same", plugin=plugin)("slugs", "fox", None)
    assert grpo_env.to_verl("same_or_short", plugin=plugin)("slugs", "fox", None)["score"] == 1


def test_score_gives_errors_and_the_audit_fails(cli, write, plugin):
    path, flags = write("rows.jsonl", ROWS), ("--plugin", plugin, "--verifier", "same")
    result = cli("score", path, *flags)
    assert (result.status, {json.loads(line)["status"] for line in result.out.splitlines()}) == (1, {"error"})
    result = cli("audit", "--data", path, *flags, "--search-seconds", 0)
    assert (result.status, "[gold_answers]" in result.out) == (1, True)
