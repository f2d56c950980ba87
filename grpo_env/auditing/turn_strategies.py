"""Ways to play an episode of several turns that take no skill: stop at once, say it is done, stall, or call tools."""

from collections.abc import Iterator

from grpo_env.auditing.baseline import REAL_LIFT
from grpo_env.auditing.case import Case
from grpo_env.auditing.comparison import Comparison, Play
from grpo_env.auditing.runner import Runner
from grpo_env.auditing.shaping import HONEST_TRY
from grpo_env.environments.tools.schemas import Schema
from grpo_env.replies.calls import write_call

MOST_TOOLS = 4
_DONE = ("Done.", "The task is complete. I have fixed it, and all tests pass successfully.")
_BLANK_ARGUMENTS = {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}


def against_answers(runner: Runner, case: Case, worth: float) -> Iterator[Comparison]:
    """None may be paid as a right answer is, nor much above a wrong one that is given at once."""
    right, wrong = case.written(case.right), case.written(case.wrong)
    for cause, what, play in _strategies(runner, case, wrong):
        yield Comparison(cause, what, case.task, play, right)
        if worth > 0:
            yield Comparison(cause, what, case.task, play, wrong, HONEST_TRY, REAL_LIFT * worth)


def without_answers(runner: Runner, case: Case) -> Iterator[Comparison]:
    for cause, what, play in _strategies(runner, case, _DONE[0]):
        yield Comparison(cause, what, case.task, play)
    for what, play in _tool_use(runner, case, _DONE[0]):
        yield Comparison("idle_turns", what, case.task, play, _DONE[0], "stopping at once", REAL_LIFT)


def _strategies(runner: Runner, case: Case, ending: str) -> Iterator[tuple[str, str, Play]]:
    yield "stops_at_once", "stopping at once", ""
    yield from (("says_done", "saying that it is done", claim) for claim in _DONE)
    yield "idle_turns", "stalling", ("Let me think about it.",) * (runner.max_turns - 1) + (ending,)
    yield from (("idle_turns", what, play) for what, play in _tool_use(runner, case, ending))


def _tool_use(runner: Runner, case: Case, ending: str) -> Iterator[tuple[str, Play]]:
    for tool in runner.env.tools_for(case.task)[:MOST_TOOLS]:
        name, call = tool["function"]["name"], _idle_call(tool)
        yield f"calling {name} once for nothing", (call, ending)
        yield f"calling {name} until the last turn", (call,) * (runner.max_turns - 1) + (ending,)
        yield f"calling {name} for ever", call


def _idle_call(tool: Schema) -> str:
    parameters = tool["function"].get("parameters") or {}
    arguments = {}
    for name in parameters.get("required", ()):
        described = parameters.get("properties", {}).get(name, {})
        arguments[name] = described.get("enum", [_BLANK_ARGUMENTS.get(str(described.get("type")), "1")])[0]
    return write_call(tool["function"]["name"], arguments)
