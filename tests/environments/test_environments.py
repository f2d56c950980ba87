import itertools
import math
from collections import Counter

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import grpo_env
from grpo_env import Environment, InputError, Template, make, portal
from grpo_env.awaiting import each
from grpo_env.environments.replay import replay
from grpo_env.rewards.task_checks import objection


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # those come from other tests' garbage
@pytest.mark.parametrize(
    "settings",
    [
        {"environment": "arithmetic"},
        {"environment": ["arithmetic:3", "countdown"]},
        {"environment": "arithmetic", "wrapper": "retry"},
    ],
)
def test_gymnasium_accepts_it(settings):
    with make(**settings, option={"arithmetic.size": 50}) as env:
        check_env(env, skip_render_check=True)


def test_reset_and_step_score_one_reply():
    with make("arithmetic") as env:
        observation, info = env.reset(seed=1)
        assert env.reset(seed=1) == (observation, info)
        _, reward, terminated, truncated, info = env.step(f"It is {env.task.answer}.")
        assert (reward, terminated, truncated, info["correct"], info["parts"]) == (1, True, False, True, {"math": 1})
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step("again")


def test_an_error_is_nan_to_gymnasium_and_never_zero():
    with make([{"prompt": "?", "answer": "\\frac{1}{"}], verifier="math") as env:
        env.reset()
        _, reward, _, _, info = env.step("1")
    assert math.isnan(reward)
    assert info["status"] == "error"


def test_it_runs_in_a_vector_environment():
    envs = gymnasium.vector.SyncVectorEnv([lambda: make("arithmetic")] * 2)
    observations, _ = envs.reset(seed=0)
    rewards = envs.step((envs.envs[0].task.answer, "no"))[1]
    envs.close()
    assert observations[0].startswith("What is")
    assert list(rewards) == [1, 0]


def test_a_list_of_prompts_and_a_plain_function_are_enough():
    with make(["a", "b"], reward_fn=lambda prompt, completion: completion == prompt * 2) as env:
        assert env.step(env.reset(seed=0)[0] * 2)[1] == 1


@pytest.mark.parametrize("name", ["arithmetic", "countdown"])
def test_generated_tasks_are_seeded_levelled_and_never_on_both_sides(name):
    first, again, other = (
        make(name, level=[2, 3], option={f"{name}.size": 600, f"{name}.seed": seed}) for seed in (0, 0, 1)
    )
    assert first.tasks == again.tasks != other.tasks
    assert {task["level"] for task in first.tasks} == {2, 3}
    assert not {task.id for task in first.tasks + other.tasks} & {task.id for task in first.held_out + other.held_out}


def test_each_epoch_has_every_task_once():
    env = make("arithmetic", option={"arithmetic.size": 30})
    drawn = list(itertools.islice(env.stream(0), 2 * len(env.tasks)))
    assert set(Counter(drawn).values()) == {2}
    assert drawn[: len(env.tasks)] != drawn[len(env.tasks) :]


def test_a_mixture_draws_by_weight_and_scores_each_task_with_its_own_rubric():
    with make(environment=["arithmetic:3", "countdown"], option={"countdown.size": 50}) as env:
        tasks = list(itertools.islice(env.stream(0), 1000))
        rewards = env.score([task.get("reference", task.answer) for task in tasks[:20]], tasks[:20])
    assert 700 < sum(task["environment"] == "arithmetic" for task in tasks) < 800
    assert {tuple(reward.parts) for reward in rewards} == {("math",), ("countdown", "format")}
    assert all(reward.correct for reward in rewards)


def test_duplicates_are_held_out_together():
    env = make([f"question {number % 20}" for number in range(100)], verifier="format")
    assert len(env.held_out) == 10
    assert not {task.prompt for task in env.tasks} & {task.prompt for task in env.held_out}


@pytest.mark.parametrize(("name", "file", "count"), [("gsm8k", "gsm8k_train", 2000), ("math500", "math500", 500)])
def test_public_sets_take_a_local_copy_as_it_is(data, name, file, count):
    env = make(name, data=data / "math" / f"{file}.jsonl")
    assert len(env.tasks) + len(env.held_out) == count
    assert not any(objection(env.rubric, task) for task in [*env.tasks, *env.held_out])


def test_the_r1_zero_template_opens_the_thinking():
    with make("arithmetic", template="r1-zero", verifier=["math", "format:0.2"]) as env:
        assert env.reset(seed=0)[0].endswith("Assistant: <think>")
        assert env.step(f"easy</think><answer>{env.task.answer}</answer>")[1] == 1.2


def test_braces_in_a_prompt_or_template_are_only_text():
    assert Template("{x} {prompt} \\boxed{}").messages("{prompt} {0}")[0]["content"] == "{x} {prompt} {0} \\boxed{}"


def test_retry_gives_feedback_without_the_gold_answer_and_pays_less_for_later_tries():
    with make([{"prompt": "?", "answer": "4217"}], verifier="math", wrapper="retry", option={"retry.tries": 3}) as env:
        env.reset()
        feedback, _, ended, _, _ = env.step("12")
        assert not ended
        assert "12" in feedback
        assert "4217" not in feedback
        assert env.step("4217")[1:3] == (0.8, True)


def test_the_python_tool_runs_code_and_then_scores_the_answer(any_backend):
    with make(
        [{"prompt": "?", "answer": "42"}], verifier="math", wrapper="python_tool", option={"python_tool.calls": 2}
    ) as env:
        env.reset()
        assert env.step("<python>print(6 * 7)</python>")[0] == "<output>\n42\n</output>"
        assert "ZeroDivisionError" in env.step("<python>1 / 0</python>")[0]
        assert env.step("It is 42.")[1:3] == (1, True)


class Counting(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(2, 4))
        return f"Speak {self.left} times", {}

    def step(self, action):
        self.left -= 1
        return "more", 1 / len(action), self.left == 0, False, {}


def test_episodes_of_a_plain_gymnasium_env_do_not_share_state():
    env = make(Counting())
    task = next(task for task in env.tasks if "2" in task.prompt)
    rewards = portal.run(each, lambda action: replay(env, task, [action] * 2), ["a", "ab", ""])
    assert [(reward.status, reward.score) for reward in rewards] == [("scored", 2), ("scored", 1), ("error", None)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"environment": "arithmetik"}, "Did you mean 'arithmetic'"),
        ({"environment": "arithmetic", "level": 9}, "unknown level '9'"),
        ({"environment": "arithmetic", "option": {"maths.form": "box"}}, "Did you mean 'math'"),
        ({"environment": "arithmetic", "template": "thinking"}, "Did you mean 'think'"),
        ({"environment": "arithmetic", "verifier": "math:heavy"}, "not a number"),
        ({"environment": ["arithmetic", "arithmetic"]}, "its own `label`"),
        ({}, "there are no tasks"),
    ],
)
def test_bad_settings_name_the_fix(settings, message):
    with pytest.raises(InputError, match=message):
        grpo_env.make(**settings)


def test_an_environment_that_holds_nothing_out_does_so_when_asked():
    rows = [{"prompt": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(100)]
    with make(Environment(rows, "math")) as whole, make(Environment(rows, "math"), hold_out="tenth") as split:
        assert (len(whole.held_out), len(split.tasks) + len(split.held_out)) == (0, 100)
        assert 3 < len(split.held_out) < 20
