"""`to_trl_environment`, used as TRL uses it. `test_real_trl.py` has TRL itself."""

import inspect
import pickle
from typing import Literal

import pytest
from transformers.utils import get_json_schema

import grpo_env
from grpo_env import InputError, to_trl_environment
from grpo_env.sandbox import SandboxError
from tests.needs import ROOT, backend_or_skip
from tests.terminal import SORTING, save

SUM = [{"id": "sum", "prompt": "What is 40 + 2?", "answer": "42"}]


def add(numbers: list[int], how: Literal["fast", "slow"] = "fast", note: str | None = None) -> int:
    """Add numbers.

    Args:
        numbers: Those to add.
    """
    if note == "down":
        raise ConnectionError("the service is down")
    return sum(numbers)


def tools_of(one):
    members = inspect.getmembers(type(one), inspect.isfunction)
    return [name for name, _ in members if not name.startswith("_") and name not in ("reset", "get_reward")]


def test_tools_become_methods_that_transformers_can_describe():
    one = to_trl_environment(grpo_env.make(SUM, verifier="math", tools=[add]))()
    described = get_json_schema(one.add)["function"]
    assert (tools_of(one), described["description"]) == (["add", "reply"], "Add numbers.")
    assert described["parameters"]["required"] == ["numbers"]
    numbers, how, note = described["parameters"]["properties"].values()
    assert numbers == {"type": "array", "items": {"type": "integer"}, "description": "Those to add."}
    assert (how["enum"], note["type"]) == (["fast", "slow"], "string")


def test_an_object_is_used_again_and_an_outage_has_no_reward():
    factory = to_trl_environment(SUM, verifier="math", tools=[add])
    one, [row] = pickle.loads(pickle.dumps(factory))(), factory.dataset()
    assert one.reset(**row) is None
    assert (one.add(numbers=[40, 2]), one.add(numbers="many")[:6]) == ("42", "Error:")
    assert (one.reply(text="It is 42."), one.get_reward(), one.get_reward()) == ("The episode has ended.", 1, 1)
    one.reset(**row)
    assert one.get_reward() == 0
    one.reset(prompt="What is 1 + 1?", answer="2")
    one.reply(text="2")
    assert one.get_reward() == 1
    one.reset(**row)
    one.add(numbers=[1], note="down")
    assert one.get_reward() is None
    with pytest.raises(InputError, match="task 'other'"):
        one.reset(task_id="other")


def test_without_a_data_set_a_batch_shares_one_task():
    factory = to_trl_environment("arithmetic")
    batch = [factory() for _ in range(3)]
    first, second = ({one.reset(prompt=[{"role": "user", "content": ""}]) for one in batch} for _ in range(2))
    assert (len(first), len(second), first != second) == (1, 1, True)


def test_a_game_is_played_through_the_reply_tool():
    one = to_trl_environment("guess_the_number", plugin=ROOT / "examples/guess_the_number.py")()
    one.reset(task_id="seed-0")
    assert one.reply(text="-5") != "The episode has ended."
    assert one.get_reward() == 0


def test_a_workspace_is_graded_and_then_released(tmp_path):
    data = save(tmp_path / "sort", SORTING)
    factory = to_trl_environment("terminal", data=data, sandbox=backend_or_skip("bubblewrap"), out=tmp_path / "run")
    one = factory()
    assert tools_of(one) == ["bash"]
    for ending in (lambda: one.reset(task_id="sort"), one.get_reward):
        one.reset(task_id="sort")
        workspace = one._stepper.episode.workspace
        assert one.bash(command="sort in.log > out.log; echo '</tool_call>'") == "</tool_call>\n"
        ending()
        with pytest.raises(SandboxError, match="closed"):
            workspace.run("true")
    [rollout] = grpo_env.Run(tmp_path / "run").read_rollouts()
    assert (one.get_reward(), rollout.episode.tool_calls[0].name) == (1, "bash")
