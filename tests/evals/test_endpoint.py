import json
import re
import subprocess
import sys

import pytest

from grpo_env import Run, make
from grpo_env.training.warm_start.demonstrations import read_demonstrations
from tests import tiny
from tests.endpoints import endpoint

pytestmark = pytest.mark.slow

ROWS = [{"question": f"What is {n} + 1?", "answer": str(n + 1 + (n == 7)), "topic": "sums"} for n in range(20)]


def number(body):
    return int(re.search(r"\d+", body["messages"][-1]["content"])[0])


def student(body):
    """Always right below 10, by turns from 10 to 14, and at a loss after that."""
    n = number(body)
    said = n + 1 if n < 10 or (n < 15 and body["seed"] % 2) else 1000 + body["seed"] % 1000
    return {"reasoning_content": "Wait, let me double-check that.", "content": f"It is {said}."}


@pytest.fixture
def flags(write):
    data = ["--data", write("sums.jsonl", ROWS), "--verifier", "math"]
    return ["--served-model", "m", *data, "--eval-split", "all", "--eval-samples", "8", "--out", "measured"]


def test_pass_rates_are_written_as_data_with_no_torch_and_wrong_labels_are_shown(flags, tmp_path):
    with endpoint(student) as server:
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "grpo_env",
            "eval",
            server.url,
            *flags,
            "--concurrency",
            "3",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {"torch", "transformers"}
    assert (len(server.requests), server.requests[0]["max_tokens"]) == (160, 2048)
    assert server.most_at_once <= 3
    run = Run(tmp_path / "measured")
    rows = {row["question"]: row for row in map(json.loads, run.tasks.read_text().splitlines())}
    rates = [rows[row["question"]]["pass_rate"] for row in ROWS]
    assert rates[:10] + rates[15:] == [1] * 7 + [0, 1, 1] + [0] * 5
    assert all(0 < rate < 1 for rate in rates[10:15])
    assert [(row["topic"], row["agreed_answer"]) for row in rows.values() if row["agreed_answer"]] == [("sums", "8")]
    assert "gold '9', and all 8 replies say '8'" in done.stdout
    assert "Check these gold answers" in run.report.read_text()
    [metrics] = run.load_metrics()
    assert [metrics[name] for name in ("eval/length/mean", "eval/behaviour/reflection/share")] == [3, 1]
    assert metrics["usage/endpoint/prompt_tokens"] == 1600


def test_an_interrupted_evaluation_pays_for_nothing_twice(cli, flags, tmp_path):
    answered = []

    def failing(body):
        if len(answered) >= 50:
            return 500, "down"
        answered.append(body)
        return student(body)

    behaviour = [failing]
    with endpoint(lambda body: behaviour[0](body)) as server:
        result = cli("eval", server.url, *flags, "--retries", 0, "--concurrency", 1)
        assert (result.status, "--out measured" in result.err) == (1, True)
        with (tmp_path / "measured" / "journal.jsonl").open("a") as journal:
            journal.write('{"key": "cut sh')
        behaviour[0] = student
        server.requests.clear()
        assert cli("eval", server.url, *flags).status == 0
    assert len(server.requests) == 160 - 50
    assert len(Run(tmp_path / "measured").load_rollouts()) == 160


def test_a_call_that_fails_is_left_out_of_the_pass_rate(cli, flags, tmp_path):
    with endpoint(
        lambda body: (400, "filtered") if number(body) == 3 and body["seed"] % 2 else student(body)
    ) as server:
        assert "have no score" in cli("eval", server.url, *flags).err
    [row] = [row for row in map(json.loads, (tmp_path / "measured/tasks.jsonl").open()) if row["answer"] == "4"]
    assert (row["pass_rate"], row["pass_samples"] < 8) == (1, True)


@pytest.mark.parametrize("parses_calls", [True, False])
def test_tools_and_turns_are_played(cli, flags, tmp_path, parses_calls):
    def respond(body):
        if "tools" in body and not parses_calls:
            return 400, "auto tool choice is not enabled"
        last = body["messages"][-1]
        if "What is" not in last["content"]:
            assert last.get("tool_call_id") == ("id-1" if parses_calls else None)
            return f"It is {number(body)}."
        call = {"name": "calculator", "arguments": json.dumps({"expression": f"{number(body)} + 1"})}
        if parses_calls:
            return {"content": None, "tool_calls": [{"id": "id-1", "function": call}]}
        assert "calculator" in body["messages"][0]["content"]
        return f"<tool_call>{json.dumps(call)}</tool_call>"

    with endpoint(respond) as server:
        cli("eval", server.url, *flags, "--tool", "calculator", "--eval-samples", 1)
    [metrics] = Run(tmp_path / "measured").load_metrics()
    assert (metrics["eval/accuracy"], metrics["eval/tool/calculator/calls"]) == (0.95, 20)


def test_a_wrong_key_or_model_is_refused_at_once(cli, flags):
    with endpoint(lambda _: (404, "no model named m")) as server:
        cli("eval", server.url, *flags).assert_refused("no model named m", "--served-model")
        cli("eval", server.url, *flags[2:]).assert_refused("--served-model")


def test_a_users_file_does_not_get_the_demos_budget(cli, write):
    with endpoint(student) as server:
        assert cli("eval", server.url, "--served-model", "m", "--eval-data", write("a.jsonl", ROWS)).status == 0
    assert [body["max_tokens"] for body in server.requests] == [2048] * 20


def test_training_keeps_the_tasks_in_a_range_and_never_filters_evaluation(cli, flags, model, tmp_path):
    with endpoint(student) as server:
        cli("eval", server.url, *flags)
    recipe = tiny.recipe(model, tmp_path / "job.toml", data="measured/tasks.jsonl", verifier="math")
    for name, more in {"all": [], "some": ["--pass-rate", "0.01:0.99"]}.items():
        assert cli("train", recipe, *more, "--steps", 4, "--out", name).status == 0
    prompts = {name: {row["prompt"] for row in Run(tmp_path / name).load_rollouts("eval")} for name in ("all", "some")}
    assert prompts["all"] == prompts["some"]
    assert {row["answer"] for row in Run(tmp_path / "some").load_rollouts("train")} <= {"11", "12", "13", "14", "15"}
    cli("train", recipe, "--pass-rate", "10:90").assert_refused("from 0 to 1")
    cli("train", recipe, "--data", "sums.jsonl", "--pass-rate", "0:1").assert_refused("needs a pass_rate column")


def test_an_endpoint_that_refuses_every_call_is_named(cli, write):
    data = ["--data", write("sums.jsonl", ROWS), "--verifier", "math", "--eval-samples", 1]
    with endpoint(lambda _: (429, "slow down")) as server:
        result = cli("eval", server.url, "--served-model", "m", "--retries", 0, *data)
    assert (bool(result.status), "429: slow down" in result.err, "Traceback" in result.err) == (True, True, False)


def test_an_evaluation_can_teach_a_warm_start(cli, flags, tmp_path):
    flags = [*flags, "--eval-split", "train"]
    with endpoint(student) as server:
        cli("eval", server.url, *flags)
    with make(ROWS, verifier="math") as env:
        kept, left_out = read_demonstrations(env, "measured")
    assert (len(kept) > 9, left_out > 9) == (True, True)


@pytest.mark.parametrize(
    ("error", "is_renamed"),
    [
        ({"param": "max_tokens", "code": "unsupported_parameter", "message": "Not with this model."}, True),
        ({"message": "'max_tokens' is not supported. Use 'max_completion_tokens' instead."}, True),
        ({"param": "max_tokens", "message": "max_tokens is too large: 2048. At most 1024."}, False),
        ({"message": "Bad request: {'max_tokens': 2048}"}, False),
    ],
)
def test_the_limit_on_tokens_is_renamed_only_where_the_endpoint_asks_for_that(cli, write, error, is_renamed):
    with endpoint(lambda body: (400, json.dumps({"error": error})) if "max_tokens" in body else "1") as server:
        data = ["--data", write("a.csv", "prompt,answer\nOne?,1\n"), "--verifier", "exact"]
        result = cli("eval", server.url, "--served-model", "m", *data)
    assert (result.status == 0) == is_renamed == ("max_completion_tokens" in server.requests[-1])


@pytest.mark.parametrize(("read", "status"), [(2048, 1), (3100, 0)])
def test_a_prompt_that_the_server_cut_in_silence_gets_no_score(cli, write, read, status):
    choice = {"message": {"content": "1"}, "finish_reason": "stop"}
    with endpoint(lambda body: (200, json.dumps({"choices": [choice], "usage": {"prompt_tokens": read}}))) as server:
        data = ["--data", write("a.jsonl", [{"prompt": "word " * 3000, "answer": "1"}]), "--verifier", "exact"]
        result = cli("eval", server.url, "--served-model", "m", *data)
    assert result.status == status
    assert ("read only 2,048 tokens" in result.err) == bool(status)
