import re

import pandas as pd
import pytest

import grpo_env
from tests import tiny
from tests.endpoints import endpoint

SUMS = [{"id": f"t{n}", "prompt": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(40)]


def right_below(limit):
    def respond(body):
        number = int(re.search(r"(\d+) \+", body["messages"][-1]["content"])[1])
        return f"Let me double-check that. The answer is {number + 1 if number < limit else 0}."

    return respond


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measure(limit, env=SUMS, **settings):
    with endpoint(right_below(limit)) as server:
        return grpo_env.evaluate(server.url, env, served_model="m", **settings)


def test_the_result_is_typed_prints_as_the_command_does_and_goes_into_pandas():
    result = measure(10, samples=4, verifier="math")
    assert result.accuracy == result.pass_at["pass@4"].value == 0.25
    assert result.interval[0] < 0.25 < result.interval[1]
    assert pd.DataFrame(result.tasks).set_index("id").pass_rate.to_dict() == {f"t{n}": n < 10 for n in range(40)}
    assert pd.DataFrame(result).equals(pd.DataFrame(result.tasks))
    assert pd.DataFrame(result.rollouts).correct.sum() == 40
    assert pd.DataFrame(result.findings).set_index("behaviour").share["reflection"] == 1
    assert "accuracy 25.0% on all 40 tasks" in repr(result)
    assert repr(result.tasks).endswith("[40 rows of 7 columns]")
    assert grpo_env.analyze(result).accuracy == 0.25


def test_an_environment_is_handed_back_as_it_came():
    with grpo_env.make(SUMS, verifier="math") as env:
        before = list(env.tasks), list(env.held_out)
        assert len(measure(10, env).tasks) == 40
        assert (env.tasks, env.held_out) == before
        assert env.score(["The answer is 99."], env.tasks[:1])[0].score == 0
        with pytest.raises(grpo_env.InputError, match="already made"):
            measure(10, env, verifier="exact")


def test_a_loaded_model_is_measured_only_on_held_out_tasks():
    env = grpo_env.make(tiny.PROMPTS, tiny.letters)
    result = grpo_env.evaluate(tiny.model(), env, tokenizer=tiny.tokenizer(), max_new_tokens=4, cut_off="score")
    assert {task.id for task in result.tasks} == {task.id for task in env.held_out}
    assert "Say" in result.run.description().rendered_prompt


def test_a_flawed_evaluation_raises_and_holds_its_result():
    with (
        endpoint(lambda body: {"content": "Well,", "finish_reason": "length"}) as server,
        pytest.raises(grpo_env.FlawedEvaluation, match="cut off") as raised,
    ):
        grpo_env.evaluate(server.url, SUMS, served_model="m", verifier="math")
    assert len(raised.value.result.rollouts) == 40


def test_two_models_are_compared_task_by_task():
    difference = measure(30, verifier="math").compare(measure(10, verifier="math"))
    assert difference.accuracy.value == 0.5
    assert 0.3 < difference.accuracy.low < 0.5
    assert {row.id for row in difference.tasks if row.difference} == {f"t{n}" for n in range(10, 30)}
    assert "better on 20, worse on 0 and level on 20" in repr(difference)


def test_every_benchmark_gets_intervals_findings_and_pass_at_k(cli, write, tmp_path):
    benchmarks = [f"low={write('low.jsonl', SUMS[:20])}", f"high={write('high.jsonl', SUMS[20:])}"]
    result = measure(25, None, eval_data=benchmarks, samples=2, out="a")
    assert {name: each.pass_at["pass@2"].value for name, each in result.benchmarks.items()} == {"low": 1, "high": 0.25}
    assert len(result.benchmarks["high"].tasks) == 20
    assert "pass@2 25.0% (" in repr(result).partition("\nhigh:\n")[2]
    assert grpo_env.analyze("a").benchmarks["high"]["reflection"].share == 1
    measure(40, None, eval_data=benchmarks, samples=2, out="b")
    assert "high: b/high did better than a/high: +75.0 points (" in cli("report", "a", "b").err
    assert "Benchmark: high" in (tmp_path / "report.html").read_text()


def test_a_frame_is_its_rows_and_tasks_are_paired_whatever_their_row_numbers():
    rows = pd.DataFrame(SUMS).drop(columns="id")
    first, second = measure(30, rows, verifier="math"), measure(10, rows[:0:-1], verifier="math", system_prompt="Hush.")
    assert (len(first.tasks), len(first.compare(second).tasks)) == (40, 39)
    assert first.compare(second).accuracy.value == pytest.approx(20 / 39)
    assert "system: Hush." in second.run.report.read_text()


def test_a_frame_may_be_given_as_data():
    assert len(measure(30, None, data=pd.DataFrame(SUMS), verifier="math").tasks) == 40


@pytest.mark.parametrize(("name", "meant"), [("temperature", "eval_temperature"), ("max_tokens", "max_new_tokens")])
def test_a_setting_that_evaluation_does_not_have_is_refused(name, meant):
    with pytest.raises(grpo_env.InputError, match=f"Did you mean '{meant}'"):
        measure(10, **{name: 1})
