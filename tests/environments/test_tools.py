import asyncio
import json
import math
import sqlite3
import threading
from typing import Literal

import pytest

import grpo_env
from grpo_env import InputError, make
from grpo_env.plugins.calculator import calculator
from grpo_env.replies.calls import ToolCall, read_calls


def add(a: int, b: int = 0):
    """Add two numbers.

    Args:
        a: The first.
    """
    return a + b


@grpo_env.verifier(in_host=True)
def results(messages):
    return grpo_env.Verdict(1, json.dumps([each["content"] for each in messages if each["role"] == "tool"]))


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def step(tools, action, **settings):
    with make(["Go."], verifier=results, tools=tools, **settings) as env:
        env.reset()
        return env.step(action)


def test_calls_are_answered_in_order_and_a_verifier_sees_the_results():
    async def shout(text: str, times: Literal[1, 2] = 1):
        await asyncio.sleep(0)
        return {"said": text.upper() * times}

    with make(["Go."], verifier=results, tools=[add, shout]) as env:
        prompt, _ = env.reset()
        assert '"a": {"type": "integer", "description": "The first."}' in prompt
        assert env.step(call("add", a=40, b="2") + " and " + call("shout", text="é"))[:3] == (
            '42\n\n{"said": "É"}',
            0,
            False,
        )
        assert json.loads(env.step("42")[4]["reason"]) == ["42", '{"said": "É"}']


@pytest.mark.parametrize(
    ("action", "phrase"),
    [
        ("<tool_call>{name: add}</tool_call>", "not valid JSON"),
        ('<tool_call>{"name": "add"', "never closed"),
        ("<tool_call>[1]</tool_call>", "names no tool"),
        ('<tool_call>{"name": "add", "arguments": [1]}</tool_call>', "JSON object"),
        ("<tool_call>" + "[" * 100_000 + "</tool_call>", "not valid JSON"),
        (call("sub", a=1), "The tools are: add, calculator"),
        (call("add"), "a: Field required"),
        (call("add", a="x"), "valid integer"),
        (call("add", a=1, c=2), "c: Extra"),
        (call("calculator", expression="1/0"), "ZeroDivisionError"),
        (call("add", a=1) * 99, "only 16 calls"),
    ],
    ids=lambda value: value[:40],
)
def test_what_the_model_did_wrong_goes_back_to_it(action, phrase):
    observation, reward, is_over, *_ = step([add, "calculator"], action)
    assert (phrase in observation, reward, is_over) == (True, 0, False)


def test_a_tool_that_is_down_makes_the_episode_an_error():
    def search(query: str):
        raise ConnectionError("refused")

    _, reward, is_over, _, info = step([search], call("search", query="a"))
    assert (math.isnan(reward), is_over, info["status"]) == (True, True, "error")
    assert "ConnectionError: refused (" in info["reason"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_is_an_error_unless_the_tool_says_otherwise(is_async):
    async def wait():
        await asyncio.sleep(30)

    slow = grpo_env.tool(wait if is_async else lambda: threading.Event().wait(30), name="slow", timeout=0.05)
    assert step([slow], call("slow"))[4]["status"] == "error"
    assert "timed out after 0.05 s" in step([slow], call("slow"), option={"slow.on_timeout": "message"})[0]


def test_output_is_limited():
    seen = step([lambda: "x" * 9998 + "z"], call("reward"), option=["reward.max_output=5"])[0]
    assert seen == ("xxx\n[9,994 characters are not shown]\nxz")


def test_each_episode_has_state_of_its_own_on_one_thread():
    def note(text: str, state, task):
        if not state:
            state["database"] = sqlite3.connect(":memory:")
            state["database"].execute("CREATE TABLE notes (text)")
        state["database"].execute("INSERT INTO notes VALUES (?)", [text])
        return f"{task.text} {state['database'].execute('SELECT COUNT(*) FROM notes').fetchone()[0]}"

    with make(["Go."], verifier=results, tools=[note]) as env:
        for _ in range(2):
            assert "state" not in env.reset()[0]
            assert [env.step(call("note", text="a"))[0] for _ in range(2)] == ["Go. 1", "Go. 2"]


def test_a_parameter_may_have_any_name():
    def weather(state: str, schema: int, copy: bool = False):
        return f"{state} {schema}"

    assert step([weather], call("weather", state="Ohio", schema=1))[0] == "Ohio 1"


def test_a_tools_column_chooses_each_tasks_tools_or_only_describes_them():
    described = {"name": "book", "description": "Book a table.", "parameters": {"type": "object", "properties": {}}}
    rows = [
        {"id": n, "prompt": f"Go {n}.", "tools": tools} for n, tools in enumerate([["calculator"], [described], None])
    ]
    with make(rows, verifier=results, tools=[add]) as env:
        assert [[tool["function"]["name"] for tool in env.tools_for(task)] for task in env.tasks] == [
            ["calculator"],
            ["book"],
            ["add"],
        ]
        env.reset(options={"task": "0"})
        assert "no tool named 'add'" in env.step(call("add", a=1))[0]
        env.reset(options={"task": "1"})
        assert env.step(call("book"))[1:3] == (1, True)
    with pytest.raises(InputError, match="Did you mean 'calculator'"):
        make([{"prompt": "Go.", "tools": ["calculater"]}], verifier=results, tools=[add])


def test_a_tools_column_that_names_no_tool_is_refused():
    with pytest.raises(InputError, match=r"'hammer'.*--plugin, or rename the column"):
        make([{"prompt": "Go.", "tools": "hammer, saw"}], verifier=results)


def test_the_python_tool_runs_in_the_sandbox(any_backend):
    assert step(["python"], call("python", code="print(6 * 7)"))[0] == "42"
    assert "ZeroDivisionError" in step(["python"], call("python", code="1 / 0"))[0]


@pytest.mark.parametrize(
    "reply",
    [
        '<think><tool_call>{}</tool_call></think><tool_call>\n{"name": "f", "arguments": {"a": "1"}}\n</tool_call>',
        '<tool_call>{"name": "f", "arguments": "{\\"a\\": \\"1\\"}"}</tool_call>',
        '<|python_tag|>{"name": "f", "parameters": {"a": "1"}}',
        "<tool_call>\n<function=f>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>",
    ],
)
def test_the_usual_forms_of_a_call_are_read(reply):
    assert read_calls(reply) == [ToolCall("f", {"a": "1"})]


def test_the_calculator_does_arithmetic_and_nothing_else():
    assert [calculator(text) for text in ("123 × 456", "0.1 + 0.2", "2^10 / -4")] == ["56088", "0.3", "-256"]
    for text in ("9 ** 9 ** 9", "__import__('os')", "'a' * 9", "-" * 600 + "1"):
        with pytest.raises(ValueError, match=r"too large|only numbers|longer"):
            calculator(text)
