import base64
import json
import pickle
import zlib

import pytest

import grpo_env
from grpo_env import Criterion, Rubric, Task, make
from grpo_env.data.columns import ColumnNames, to_task
from grpo_env.data.sources import read_rows
from grpo_env.plugins.code.task import CodeTask, Stdio
from grpo_env.rewards import task_checks
from grpo_env.runs import Run
from grpo_env.stored import Stored
from tests import tiny
from tests.needs import need_in_sandbox

pytestmark = pytest.mark.slow

PRODUCT = {"inputs": ["2 3\n", "4 5\n"], "outputs": ["6\n", "20\n"]}
RIGHT = "a, b = map(int, input().split())\nprint(a * b)"
SETS = "acecode apps_fn_name apps_stdin code_contests kodcode_r1 leetcode leetcode_nodes nemo_gym rllm_leetcode tricky"


@pytest.fixture(scope="module")
def rubric(backend):
    with Rubric(Criterion("code", options={"sandbox": backend, "all_or_nothing": True})) as rubric:
        yield rubric


@pytest.fixture(scope="module")
def patient_rubric(backend):
    """For right programs. One takes half of its set's time limit, and no test should depend on the machine's speed."""
    with Rubric(Criterion("code", options={"sandbox": backend, "all_or_nothing": True, "cpu_seconds": 60})) as rubric:
        yield rubric


def graded(rubric, reply, prompt="", **columns):
    return rubric.score([reply], [Task("t", prompt, None, columns)])[0]


@pytest.mark.parametrize("name", SETS.split())
def test_rows_of_public_sets_are_graded_as_labelled(rubric, patient_rubric, backend, data, name):
    need_in_sandbox(backend)
    rows = list(read_rows(data / "code" / "sets" / f"{name}.jsonl"))
    for grader, label in ((patient_rubric, True), (rubric, False)):
        some = [row for row in rows if row.values["passed"] == label]
        tasks = [to_task(row, 0, ColumnNames()) for row in some]
        rewards = grader.score([row.values["completion"] for row in some], tasks)
        assert not [(row.where, got.reason) for row, got in zip(some, rewards, strict=True) if got.correct != label]


@pytest.mark.parametrize("name", ["apps_stdin", "leetcode", "kodcode"])
def test_a_public_set_is_audited_and_trained_on_as_it_is(cli, write, any_backend, data, name, tmp_path):
    path = data / "code" / "sets" / f"{name}.jsonl"
    if name == "apps_stdin":  # most of its rows have one expected output, so as a whole it is refused
        rows = map(json.loads, path.read_text().splitlines())
        path = write("apps.jsonl", [row for row in rows if len(set(map(str, expected_outputs(row)))) > 1])
    flags = ["--data", path, "--verifier", "code"]
    audited = cli("audit", *flags, "--tasks", 2).out
    assert (audited.startswith("pays         1 for "), "is not accepted" in audited) == (True, False), audited
    model = tiny.save(tmp_path / "model", max_position_embeddings=8192)
    small = ["--steps", 2, "--prompts-per-step", 1, "--group-size", 2, "--max-new-tokens", 4, "--eval-tasks", 0]
    result = cli("train", *flags, *small, "--model", model, "--cut-off", "score", "--no-audit", "--out", "run")
    assert (result.status, f"read as {name.partition('_')[0]}" in result.err) == (0, True), result.err
    assert not any(row["prompt"].startswith("import") for row in tiny.rollouts(Run("run")))


def expected_outputs(row):
    tests = row["input_output"]
    return (json.loads(tests) if isinstance(tests, str) else tests)["outputs"]


def test_the_true_prompt_and_the_starter_code_are_shown(any_backend):
    cases = json.dumps([{"input": "1", "output": "1", "testtype": "functional"}])
    row = {
        "question_content": "Echo it.",
        "starter_code": "class Solution:\n    def echo(self, n):",
        "public_test_cases": cases,
    }
    with make([row], verifier="code") as env:
        assert (
            env.reset()[0] == f"Echo it.\n\nWrite it in Python, starting from:\n\n```python\n{row['starter_code']}\n```"
        )


def test_a_pickle_that_names_a_class_is_never_loaded(rubric, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    private = base64.b64encode(zlib.compress(pickle.dumps(Touch()))).decode()
    assert "never loaded" in graded(rubric, RIGHT, public_test_cases="[]", private_test_cases=private).reason
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"verification_info": {"language": "rust", "test_cases": [{"input": "", "output": ""}]}}, "it is in rust"),
        ({"test": "import no_such_package\ndef test_it():\n    assert f()"}, "without no_such_package"),
        ({"input_output": ""}, "it has no tests"),
        ({"official_tests": [{"input": "", "output": "1"}], "generated_checker": "print(0)"}, "its checker does not"),
    ],
)
def test_what_cannot_be_graded_is_refused_by_name(rubric, columns, named):
    assert named in task_checks.objection(rubric, Task(columns=columns))
    assert graded(rubric, "f = 1", **columns).status == "error"


def test_unused_test_columns_and_missing_packages_are_pointed_out(cli, write, any_backend):
    row = {"prompt": "?", "input_output": PRODUCT, "hidden_tests": ["assert 0"], "completion": "import no_such_package"}
    said = cli("score", write("rows.jsonl", [row]), "--verifier", "code").err
    assert "read as apps (1)" in said
    assert "the column 'hidden_tests' looks like tests, and is not used" in said
    assert "package that their task does not offer: no_such_package (1)" in said


def test_a_solution_column_beside_tests_is_the_reference(rubric):
    columns = {"tests": ["assert is_leap(2000)", "assert not is_leap(1900)"], "solution": "def is_leap(y): return True"}
    assert "its reference fails" in task_checks.objection(rubric, Task("1", "Leap?", None, columns), "check_teaching")


def test_a_plugin_adds_a_reader(any_backend):
    @grpo_env.reader
    def quiz(task):
        return CodeTask(Stdio([(task["given"], [task["wanted"]])]), prompt=task["ask"]) if "wanted" in task else None

    with make([{"ask": "Multiply.", "given": "2 3", "wanted": "6"}], verifier="code", plugin=quiz) as env:
        assert env.reset()[0].startswith("Multiply.")
        assert env.step(RIGHT)[1] == 1


def test_a_file_of_math_and_code_sends_each_row_to_its_verifier(any_backend):
    rows = [
        {"prompt": "6 × 7?", "ability": "math", "reward_model": {"ground_truth": "42"}},
        {"prompt": "Multiply.", "ability": "code", "reward_model": {"ground_truth": json.dumps(PRODUCT)}},
    ]
    with make(rows, verifier=["math", "code"]) as env:
        assert not any(task_checks.objection(env.rubric, task) for task in env.tasks)
        rewards = env.score(["42", RIGHT, RIGHT, "42"], env.tasks * 2)
        assert [(reward.score, reward.correct) for reward in rewards] == [(1, True), (1, True), (0, False), (0, False)]
        assert "standard input" in env.messages(env.tasks[1])[0]["content"]


def test_large_tests_stay_on_disk_and_are_written_once_for_a_run(cli, write, model, any_backend):
    tests = {"inputs": ["7 " * 10_000_000, "7"], "outputs": ["0", "-19999999"]}
    path = write("big.jsonl", [{"question": "Count.", "input_output": json.dumps(tests)}])
    with make(path, verifier="code") as env:
        assert isinstance(env.tasks[0].columns["input_output"], Stored)
        assert env.score(["print(len(input()) - 20_000_000)"], env.tasks)[0].correct
        run = tiny.train(model, path.with_name("run"), env, prompts_per_step=1, group_size=2)
    assert len(list(run.columns.iterdir())) == 1
    assert sum(file.stat().st_size for file in run.rollouts.iterdir()) < 20_000
    assert "4 scored" in cli("score", run.path).err


def test_identical_programs_are_graded_once_and_a_failure_stops_the_rest(rubric, monkeypatch):
    from grpo_env.sandbox import Sandbox

    runs, exchange = [], Sandbox._exchange
    monkeypatch.setattr(
        Sandbox, "_exchange", lambda self, job, *rest: runs.extend(job["stdins"]) or exchange(self, job, *rest)
    )
    tasks = [Task(columns={"input_output": {"inputs": ["1"] * 99, "outputs": ["2"] * 99}}) for _ in range(8)]
    assert not any(
        reward.score for reward in rubric.score([f"Try {at}:\n```python\nprint(1)\n```" for at in range(8)], tasks)
    )
    assert len(runs) == 2


def test_a_cap_on_tests_is_seeded(any_backend):
    task = Task(columns={"cases": [{"input": str(at), "output": "0"} for at in range(50)]})

    def first_failure(seed):
        with Rubric(Criterion("code", options={"max_tests": 3, "seed": seed})) as rubric:
            return rubric.score(["print(input(), 1)"], [task])[0].reason

    assert first_failure(0) == first_failure(0) != first_failure(1)
    assert first_failure(0).startswith("passed 0 of 3 tests")
