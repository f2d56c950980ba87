"""`to_trl`, called as TRL calls it. `test_real_trl.py` has TRL itself."""

import json
import multiprocessing
import pickle
from types import SimpleNamespace

import pytest

import grpo_env
from grpo_env import InputError, Run, RunError, Verdict, to_trl

THOUGHT = [{"role": "assistant", "content": "<think>Wait, let me check that again.</think><answer>4</answer>"}]
PLUGIN = "import grpo_env\n@grpo_env.verifier\ndef short(completion, most=3):\n    return len(completion) <= most\n"


def at_step(step):
    return {"trainer_state": SimpleNamespace(global_step=step - 1)}


def flaky(completion):
    if completion == "down":
        raise ConnectionError("the service is down")
    return Verdict(completion == "right", metrics={"letters": len(completion)})


def test_each_part_its_metrics_and_the_behaviours_are_logged():
    logged, reward = {}, to_trl(["math", "format:0.2", grpo_env.Criterion(flaky, weight=0)])
    scores = reward(["?"] * 3, [THOUGHT] * 3, solution=["4", "5", ""], log_metric=logged.__setitem__)
    assert scores == [1.2, 0.2, None]
    assert (logged["verifier/math"], logged["verifier/format"], logged["errors"]) == (0.5, 1, 1)
    assert logged["verifier/flaky/letters"] == len(THOUGHT[0]["content"])
    assert (logged["behaviour/reflection/share"], logged["behaviour/self_correction/share"]) == (1, 0)


def test_it_takes_what_make_takes(write):
    plugin = write("short.py", PLUGIN)
    assert to_trl("short", plugin=plugin, option={"short.most": 1})(["?"] * 2, ["a", "ab"]) == [1, 0]
    assert to_trl("gsm8k")(["?"], ["It is 18."], answer=["9 + 9\n#### 18"]) == [1]  # and nothing is downloaded
    assert to_trl("exact", answer_column="key")(["?"], ["b"], answer=["a"], key=["b"]) == [1]
    puzzle = {"numbers": [[1, 2]], "target": [3]}
    tagged = "<think>So.</think><answer>1 + 2</answer>"
    assert [
        to_trl(**how)(["?"], [tagged], **puzzle) for how in ({"verifier": "countdown"}, {"environment": "countdown"})
    ] == [[1], [1.2]]
    with pytest.raises(InputError, match="Did you mean"):
        to_trl("mathh")
    with pytest.raises(InputError, match="to_trl_environment"):
        to_trl("terminal")


@pytest.mark.parametrize("name", ["arithmetic", "countdown", "functions", "writing", "aha"])
def test_a_reply_gets_the_score_that_our_trainer_gives_it(name, any_backend):
    with grpo_env.make(name) as env:
        tasks = env.tasks[:4]
        right = [env.rubric.correctness.methods.reference(task) or "no idea" for task in tasks]
        replies = [f"<think>So.</think><answer>{text}</answer>" for text in right[:3]] + [right[3]]
        columns = {column: [task.get(column) for task in tasks] for column in ("answer", *tasks[0].columns)}
        ours = [reward.score for reward in env.score(replies, tasks)]
        reward = to_trl(environment=name)
        assert reward([task.prompt for task in tasks], replies, **columns) == ours
        assert None not in ours
        reward.close()


def test_thinking_that_trl_has_split_off_or_left_unopened_is_put_back():
    split = [{"role": "assistant", "reasoning_content": "So.", "content": "<answer>4</answer>"}]
    assert to_trl("format")(["?"] * 2, [split, "So.</think><answer>4</answer>"]) == [1, 1]


def test_a_group_with_an_error_teaches_nothing_where_another_function_could_count_it_as_0(capfd):
    scores = to_trl(flaky)(["a"] * 3 + ["b"] * 2, ["right", "down", "wrong", "right", "wrong"])
    assert scores == [None, None, None, 1, 0]
    assert "the service is down" in capfd.readouterr().err


def test_too_many_errors_stop_the_run():
    reward = to_trl(flaky)
    assert reward(["a"] * 4, ["down"] * 4) == [None] * 4
    with pytest.raises(RunError, match=r"max_error_share.*the service is down"):
        for _ in range(3):
            reward(["a"] * 4, ["down"] * 4)


def test_a_verifier_that_ranks_gets_each_group_whole():
    @grpo_env.verifier(group=True)
    def shortest(completions, task):
        return [len(each) == min(map(len, completions)) for each in completions]

    assert to_trl(shortest)(["a", "a", "b", "b"], ["x", "xx", "xxxx", "xxx"]) == [1, 0, 0, 1]


def score_in_another_process(pickled, rank):
    reward = pickle.loads(pickled)
    return [reward(["1 + 1?", "2 + 2?"], [["2", "4"][rank]] * 2, answer=["2", "4"], **at_step(step)) for step in (1, 2)]


def test_it_is_pickled_and_many_processes_record_one_run(cli, write, tmp_path):
    write("short.py", PLUGIN)
    reward = to_trl(["math", "short:0.1"], plugin="short.py", out="run")
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        scores = pool.starmap(score_in_another_process, [(pickle.dumps(reward), rank) for rank in (0, 1)])
    assert scores == [[[1.1, 0.1]] * 2, [[0.1, 1.1]] * 2]
    run = Run("run")
    with run.rollout_file(2, "train").open("a") as file:
        file.write('{"group": "a line that is being wri')
    assert [(group[0].step, len(group)) for group in run.groups("train")] == [(1, 2), (1, 2), (2, 2), (2, 2)]
    assert [row["reflection"] for row in cli("analyze", "run").rows] == [False] * 8
    assert all(row["score"] == row["reward"] for row in cli("score", "run").rows)
    assert (cli("report", "run").status, "short" in run.report.read_text()) == (0, True)
    audited = cli("audit", "run", "--verbose")
    assert ("no reply or template was paid" in audited.out, "short takes" in audited.out) == (True, True), audited
    cli("train", "--resume", "run").assert_refused("Resume it in TRL")
    reward(["1 + 1?"], ["2"], answer=["2"], **at_step(2))
    assert len(run.load_rollouts()) == 9


def test_a_lambda_and_a_rubric_in_use_are_pickled():
    with grpo_env.Rubric([lambda completion: len(completion), "format:0.5"]) as rubric:
        reward = to_trl(rubric)
        assert reward(["?"], ["abc"]) == pickle.loads(pickle.dumps(reward))(["?"], ["abc"]) == [3]


def test_a_folder_of_another_reward_or_of_other_files_is_left_alone(tmp_path, write):
    to_trl("math", out=tmp_path / "run")
    with pytest.raises(InputError, match="another reward"):
        to_trl("exact", out=tmp_path / "run")
    notes = write("notes/a.txt", "mine").parent
    with pytest.raises(InputError, match="not empty"):
        to_trl("math", out=notes)
    assert [path.name for path in notes.iterdir()] == ["a.txt"]


def test_verls_dumps_are_audited_and_scored(cli, write):
    for step in (1, 2):
        rows = [
            {"input": f"{n} + 1?", "output": "any of them", "gts": str(n + 1), "score": 1, "step": step}
            for n in range(6)
        ]
        write(f"dump/{step}.jsonl", rows + rows)
    result = cli("audit", "dump", "--json")
    assert (result.status, json.loads(result.out)["findings"][0]["name"]) == (1, "paid_across_answers")
    assert "the rubric itself" not in cli("audit", "dump/1.jsonl", "--verifier", "math", "--search-seconds", 0).out
    assert [row["score"] for row in cli("score", "dump", "--verifier", "math").rows] == [0] * 24
