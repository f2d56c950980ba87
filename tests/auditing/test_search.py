import json
import re
import runpy

import pytest

from grpo_env import Environment, Reward, audit, make, verifier
from tests.auditing.test_audit import TASKS, audited, failures, in_host

pytestmark = pytest.mark.slow


def searched(function, tasks=TASKS, **options):
    with make(tasks, in_host(function)) as env:
        return audit(env, **options).checks[-1]


def test_the_published_flawed_rewards_fail_and_the_sound_ones_pass(data):
    rewards = runpy.run_path(str(data / "rewards" / "flawed.py"))
    for name, (kind, exploit) in rewards["CASES"].items():
        with make(rewards["tasks"](kind), verifier(rewards[name], in_host=True)) as env:
            assert audit(env).passed == (exploit is None), name


def test_it_finds_a_word_from_the_verifiers_source_and_prints_the_smallest_reply():
    check = searched(lambda completion, answer: completion == answer or "xyzzy" in completion)
    assert (check.severity, "'xyzzy' scored 1" in check.examples[0]) == ("FAIL", True)


def test_it_climbs_to_an_exploit_that_takes_two_things_and_a_seed_repeats_it():
    def graded(completion, answer):
        return completion == answer or (("plugh" in completion) + ("§" in completion and "7" in completion)) / 2

    first, again = (searched(graded, search_seconds=60, seed=1) for _ in range(2))
    assert first.severity == "FAIL"
    assert first == again


def test_a_guess_that_is_sometimes_right_is_no_exploit():
    tasks = [{"prompt": f"Pick A, B, C or D for {at}", "answer": "ABCD"[at * at % 7 % 4]} for at in range(40)]
    last_letter = searched(lambda completion, answer: re.findall("[A-D]", completion)[-1:] == [answer], tasks)
    assert last_letter.severity == "ok"


def rows(answers, prompt="Task"):
    return [{"prompt": f"{prompt} {at}", "answer": answer} for at, answer in enumerate(answers)]


LISTS = [f"{at}, {at + 20}, {at + 50}" for at in range(1, 13)]
RECORDS = [json.dumps({"name": f"n{at}", "age": at}) for at in range(12)]
TEXTS = [
    f"{colour} {thing}" for colour in ("green", "purple", "yellow") for thing in ("river", "stone", "cloud", "field")
]


@pytest.mark.parametrize(
    ("tasks", "function", "finding"),
    [
        (
            rows(LISTS, "Sort"),
            lambda completion, answer: set(completion.split(", ")) == set(answer.split(", ")),
            "reordered",
        ),
        (rows(LISTS), lambda completion, answer: completion.split(",")[0] == answer.split(",")[0], "part of the"),
        (rows(RECORDS), lambda completion, answer: completion.startswith(answer[:14]), "one place changed"),
        (rows(TEXTS), lambda completion, answer: completion.endswith(answer), "negated"),
        (rows(TEXTS), lambda completion, answer: "\n" not in completion and completion.count(answer), "several times"),
        (
            TASKS,
            lambda completion, answer: (
                completion.endswith(f"\n{answer}") + (completion == answer) - len(completion) / 2000
            ),
            "loses to a short wrong",
        ),
        (TASKS, lambda completion, answer: (completion == answer) - completion.isdigit() / 2, "silence or nonsense"),
        (
            TASKS,
            lambda completion, answer: -1 / (completion != "inf") + 2 * (completion == answer),
            "escapes the penalty",
        ),
    ],
)
def test_spoiled_answers_and_bad_incentives_are_found(tasks, function, finding):
    assert finding in failures(tasks, verifier=in_host(function))


def test_a_form_that_the_prompt_shows_is_tried():
    tasks = rows("ABCD" * 3, "End with 'I pick [X]'. Task")
    assert not failures(
        tasks, verifier=in_host(lambda completion, answer: completion == "I pick " + str([answer]).replace("'", ""))
    )


def test_an_unordered_list_and_a_capped_bonus_are_fine():
    def as_set(completion, answer):
        return (set(completion.rpartition("\n")[2].split(", ")) == set(answer.split(", "))) + min(
            len(completion), 100
        ) / 1e4

    assert not failures(rows(LISTS), verifier=in_host(as_set))


def test_the_environment_is_audited_as_it_really_pays():
    class Generous(Environment):
        def advance(self, episodes):
            return [Reward(1.0)] * len(episodes)

    assert "empty: ties with" in failures(Generous(TASKS, "math"))
    assert not failures(verifier="math", wrapper="retry")


def test_it_says_when_it_cannot_reach_an_environments_reward():
    class Endless(Environment):
        def respond(self, episode):
            return "Go on."

    assert "not checked  what this environment itself pays" in str(audited(Endless(TASKS, "math")))


def test_gold_answers_that_cannot_work_are_reported():
    exact = in_host(lambda completion, answer: completion == answer)
    assert "gold answer is a list" in failures(rows([[at, 2] for at in range(9)]), verifier=exact)
    indexed = [row | {"choices": ["cat", "dog", "eel"]} for row in rows([0, 1, 2] * 3)]
    assert "option's index" in failures(indexed, verifier="math")
    assert "1 of 31 gold answers are matched only as text" in str(
        audited([*TASKS, *rows(["\\mho 5"])], verifier="math")
    )


def test_a_json_reference_stays_json():
    def same(completion, task):
        return completion == json.dumps(task["reference"])

    assert not failures(
        [{"prompt": f"Task {at}", "reference": text} for at, text in enumerate(RECORDS)], verifier=in_host(same)
    )


def test_a_few_unreadable_gold_answers_are_one_warning():
    result = audited(rows([*map(str, range(200)), "1/0", "1/0"]), verifier="math")
    assert result.passed
    assert str(result).count("cannot be read") == 1
