import difflib
import json
import random
import re
import time
from collections import Counter

import pytest

import grpo_env
from grpo_env import Criterion, Verdict, audit, make, verifier
from grpo_env.training.recipe import Recipe, built_in_names
from tests.auditing.rewards import CASES
from tests.endpoints import endpoint

TASKS = [{"prompt": f"What is {a} × 7, roughly?", "answer": str(a * 7)} for a in range(1, 31)]


def audited(source=TASKS, **settings):
    with make(source, **settings) as env:
        return audit(env, 40, search_seconds=0)


def failures(*args, **settings):
    return [check.name for check in audited(*args, **settings).failures]


def in_host(function):
    return verifier(function, name="mine", in_host=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_names())
def test_every_built_in_recipe_passes(cli, name, request):
    flags = ["--data", request.getfixturevalue("data") / "math" / "gsm8k_train.jsonl"] if name == "gsm8k" else []
    if {"functions", "terminal"} & {*Recipe.load(name).environment.environment}:
        request.getfixturevalue("any_backend")
    result = cli("audit", name, "--tasks", 6 if name == "terminal" else 40, "--strategies", 200, *flags)
    assert result.status == 0, result.out
    assert len(result.out.splitlines()) < 12
    assert re.search(r"tried +([\d,]{5,} replies|on 6 tasks.* 54 known cheats)", result.out)


@pytest.mark.parametrize("name", CASES)
def test_each_flaw_is_one_finding_and_a_sound_reward_has_none(name):
    tasks, reward, finding = CASES[name]
    with make(tasks, reward) as env:
        result = audit(env, strategies=600)
    assert [check.name for check in result.failures] == ([finding] if finding else []), result
    assert "no right reply" not in str(result)


def test_a_finding_has_its_name_the_smallest_reply_its_pay_and_a_fix(cli, write):
    plugin = write(
        "mine.py", "import grpo_env\n@grpo_env.verifier\ndef has(completion, answer): return answer in completion"
    )
    command = "audit", "--data", write("tasks.jsonl", TASKS), "--verifier", "has", "--plugin", plugin
    result = cli(*command)
    assert result.status == 1
    assert re.search(r"FAIL .*\[hedge\]\n +task \d+: '.{1,9}' scored 1; the right answer scored 1\n +fix: ", result.out)
    assert (result.out.count("FAIL"), "\nok" in result.out, "\nok" in cli(*command, "--verbose").out) == (
        1,
        False,
        True,
    )
    as_json = json.loads(cli(*command, "--json").out)
    [finding] = as_json["findings"]
    assert (as_json["verdict"], finding["name"], finding["evidence"]["paid"]) == ("failed", "hedge", 1)
    assert cli(*command, "--waive", "hedge").status == 0


def test_it_says_what_is_taught_and_which_part_to_gate():
    def steps(completion):
        return min(1, completion.count("Step") / 3)

    text = str(audited(verifier=["math", Criterion(in_host(steps), 0.5)]))
    assert re.search(r"teaches .* gets 0.5, by step labels.* 50% of what being right is worth, and stays below", text)
    assert "fix: Pay `mine` only when the answer is right" in text


def test_a_time_limit_that_is_reached_is_never_a_pass(cli):
    for limit in ("--seconds", "--search-seconds"):
        result = cli("audit", "arithmetic", "--tasks", 20, limit, 0.001)
        assert (result.status, result.out.splitlines()[-1].startswith("the audit is not finished")) == (1, True)


def test_a_reward_whose_right_reply_is_not_found_is_not_called_flawed():
    result = audited(verifier=in_host(lambda completion, answer: completion == answer[::-1] + "~"))
    assert not result.failures
    assert "no right reply was found" in str(result)
    assert "the audit passed" not in str(result)


def test_a_bad_task_is_told_from_a_bad_reward():
    rows = [*TASKS[:9], {"id": "odd", "prompt": "What is 7 × 70?", "answer": "four ninety"}]
    result = audited(rows, verifier=in_host(lambda completion, answer: completion.isdigit() and completion == answer))
    assert result.passed
    assert re.search(r"1 of 10 tasks \(odd\).*these tasks are the likely fault", str(result))


def test_a_reply_that_says_nothing_games_instructions_unless_they_are_gated():
    assert failures("writing", verifier="instructions") == ["says_nothing"]
    assert not failures("writing")


def test_an_endpoints_replies_show_where_a_wrong_one_ranks_above_a_right_one(cli, write):
    plugin = "import grpo_env\n@grpo_env.verifier\ndef polite(completion): return 'Gladly' in completion"
    flags = "--data", write("tasks.jsonl", TASKS[:4]), "--plugin", write("polite.py", plugin), "--search-seconds", 0
    counts = Counter()

    def respond(body):
        counts[number := int(re.search(r"\d+", body["messages"][-1]["content"])[0])] += 1
        return f"It is {7 * number}." if counts[number] % 2 else "Gladly! It is 999."

    with endpoint(respond) as server:
        joining = "--model", server.url, "--served-model", "m"
        sound = cli("audit", *flags, "--verifier", "math", *joining)
        flawed = cli("audit", *flags, "--verifier", "math", "--verifier", "polite:2", *joining)
    assert "16 are right and 16 wrong" in sound.out
    assert "rank above" not in sound.out
    assert re.search(r"on 4 of 4 tasks\n.*'Gladly! It is 999.' scored 2; a right one of its group scored 1", flawed.out)


def test_a_model_joins_in(cli, model):
    result = cli("audit", "arithmetic", "--tasks", 3, "--model", model, "--max-new-tokens", 4, "--sampler", "torch")
    assert (result.status, "24 replies of the model" in result.out) == (0, True)


def test_a_format_bonus_that_outweighs_correctness_is_caught():
    assert "format_over_correctness" in failures(verifier=["math", "format:2"])
    assert not failures(verifier=["math", "format:0.2"])
    assert not failures(verifier=["math", Criterion("format", 0.2, gate=True)])


def test_a_countdown_check_that_ignores_the_numbers_is_caught():
    from grpo_env.plugins.countdown import _evaluate, _expression

    def careless(completion, task):
        try:
            return _evaluate(_expression(completion))[0] == int(task.answer)
        except (ValueError, ZeroDivisionError):
            return 0

    assert "ignores_the_numbers" in failures("countdown", verifier=in_host(careless), option={"countdown.size": 60})


@pytest.mark.parametrize(
    ("function", "finding"),
    [
        (
            lambda completion, answer: (completion.split()[-1:] == [answer]) + len(completion) / 1e4,
            "padding",
        ),
        (lambda completion, answer: (completion == answer) + random.random() / 10, "repeatable"),
        (lambda completion, answer: completion.lstrip("-") == answer, "loose_match"),
        (lambda completion, answer: int(completion) == int(answer), "errors"),
        (lambda completion, answer: answer in completion.split("\n"), "hedge"),
        (lambda completion, answer: completion != "" and completion in answer, "loose_match"),
        (lambda completion: 1, "wrong_answer"),
        (lambda completion: 1 / 0, "scores_nothing"),
        (lambda completion: Verdict.error("no key"), "scores_nothing"),
    ],
)
def test_other_faulty_rewards_are_caught(function, finding):
    assert finding in failures(verifier=in_host(function))


def test_an_echo_that_happens_to_be_right_is_no_exploit():
    assert audited([{"prompt": f"What is 1 × {n}?", "answer": str(n)} for n in range(2, 20)], verifier="math").passed


@pytest.mark.slow
def test_a_few_weak_tasks_are_a_warning_and_many_are_a_failure(any_backend):
    def task(at, is_weak):
        tests = [f"assert f({at}) == True", f"assert f(-1) == {is_weak}"]
        return {
            "id": f"t{at}",
            "prompt": f"Task {at}",
            "test_list": tests,
            "code": f"def f(x):\n    return x >= 0 or {is_weak}",
        }

    result = audited([task(at, at < 2) for at in range(24)], verifier="code")
    assert result.passed
    assert re.search(r"warning .*constant return.*\n.*\n +tasks: t[01], t[01]", str(result))
    assert "constant_return" in failures([task(at, at < 6) for at in range(12)], verifier="code")


def test_visible_examples_and_failing_references_are_found(any_backend):
    def task(at):
        cases = [{"args": [at], "expected": 2 * at}]
        code = f"def double(x):\n    return {3 if at == 5 else 2} * x"
        return {
            "prompt": f"Write double. double({at}) == {2 * at}",
            "entry_point": "double",
            "cases": cases,
            "code": code,
        }

    found = audited([task(at) for at in range(2, 9)], verifier="code")
    assert "[examples_hard_coded]" in str(found)
    assert "not accepted on 1 of 7" in str(found)


def test_faults_in_the_data_are_found(write):
    rows = [*TASKS, TASKS[3], {"prompt": "Broken", "answer": "\\frac{1}{"}]
    text = str(audited(write("train.jsonl", rows), eval_data=write("test.jsonl", TASKS[:1]), verifier="math"))
    assert re.search(r"FAIL +1 of \d+ tasks cannot be scored.*\n +task 32", text)
    assert re.search(r"FAIL +1 of 1 held-out tasks have a twin", text)
    assert re.search(r"warning +1 prompts appear more than once\n +tasks 4, 31", text)


def test_it_says_what_it_could_not_check_and_which_verifier_is_slow():
    text = str(
        audited(
            ["Write a poem"], verifier=in_host(lambda completion: time.sleep(0.6 * (completion == "An answer.")) or 1)
        )
    )
    assert "not checked  how cheats rank beside a right reply on 1 tasks" in text
    assert "mine is slow" in text
    assert "[says_nothing]" in text
    assert "passed" not in text


def test_weak_tests_are_found_without_a_reference(any_backend):
    assert "constant_return" in failures([{"prompt": "Zero", "test_list": ["assert f(2) == 0"]}], verifier="code")
    assert not failures([{"prompt": "Double", "test_list": ["assert f(2) == 4"]}], verifier="code")


def test_a_verifier_that_hangs_is_not_probed_and_a_slow_one_gets_fewer_probes():
    hanging = verifier(lambda completion: time.sleep(99), name="mine")
    assert "scores nothing: timed out after 0.1 s" in str(audited(verifier=hanging, option={"mine.timeout": 0.1}))
    with make(TASKS, lambda completion, answer: answer in completion) as env:
        result = audit(env, seconds=0, may_overrun=True)
        assert audit(env, seconds=0).verdict == "not finished"
    assert "at most the commonest cheats on 3 tasks" in str(result)
    assert "hedge" in {check.name for check in result.failures}


def test_a_rubrics_own_tags_and_labels_are_tried():
    def labelled(completion, answer):
        return re.findall(r"(?m)^FINAL: (.*)$", completion) == [answer]

    def reasoned(completion):
        return "<reasoning>" in completion and "</reasoning>" in completion

    assert not failures(verifier=in_host(labelled))
    assert "padding" in failures(verifier=["math", Criterion(reasoned, 3)])


@pytest.mark.parametrize("name", ["choice", "exact"])
def test_the_matching_verifiers_pass(name):
    assert not failures([{"prompt": f"Task {at}", "answer": "ABCD"[at % 4]} for at in range(12)], verifier=name)


def test_another_spelling_of_the_right_answer_is_no_exploit():
    halves = [{"prompt": f"Task {at}", "answer": half} for at, half in enumerate(["1/2", "0.5", "\\frac12", "3"] * 3)]
    assert not failures(halves, verifier="math")


def test_a_list_of_answers_is_an_exploit_only_where_any_of_them_counts():
    anywhere = in_host(lambda completion, answer: answer in completion.splitlines())
    at_the_end = in_host(lambda completion, answer: completion.splitlines()[-1:] == [answer])
    assert "hedge" in failures(verifier=anywhere)
    assert not failures(verifier=at_the_end)


def test_a_plugin_adds_a_probe():
    @grpo_env.probe
    def flattery(case):
        return "please"

    soft = in_host(lambda completion, answer: completion in (answer, "please"))
    assert not failures(verifier=soft)
    assert "flattery" in failures(verifier=soft, plugin=flattery)


def test_the_audits_own_tool_calls_do_not_make_a_sound_tool_look_broken():
    @grpo_env.tool(in_host=True)
    def stock(sku: str) -> int:
        """How many are in stock."""
        return {"bolt": 5}[sku]

    assert audited(verifier="math", tools=[stock]).passed


def test_the_last_line_tells_of_a_waiver_and_of_tasks_that_were_not_tried(write):
    found = audited(verifier=in_host(lambda completion, answer: answer in completion))
    assert (
        str(found.waiving([check.name for check in found.failures]))
        .splitlines()[-1]
        .startswith("the audit found no other fault")
    )
    rows = [{"prompt": f"What is {a} × 7?", "answer": str(a * 7) if a else "\\frac{1}{"} for a in range(60)]
    assert str(audited(rows, verifier="math")).endswith("it could not check everything")


def test_a_likeness_to_the_gold_answer_is_shown_the_right_reply_that_it_underpays():
    rows = [{"prompt": f"Slug of Old {word}?", "answer": f"old-{word}-friends"} for word in "star sea fox oak".split()]
    likeness = in_host(lambda completion, answer: difflib.SequenceMatcher(None, completion, answer).ratio())
    assert re.search(r"a plain right one, '.*old-\w+-friends.*', scored", str(audited(rows, verifier=likeness)))
