"""The wrapper that gives an environment tools."""

import dataclasses
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.environments.tools.schemas import Schema, as_schema, with_types
from grpo_env.environments.tools.tool import Session, Tool, ToolDown
from grpo_env.environments.wrapper import Wrapper
from grpo_env.errors import BadCall, InputError, unknown
from grpo_env.registry.hooks import Definition, name_of
from grpo_env.registry.host import PluginHost
from grpo_env.replies.calls import ToolCall
from grpo_env.rewards.verdict import Cause, Reward
from grpo_env.task import Message, Task
from grpo_env.terminal import one_line

MOST_CALLS_A_TURN = 16


class Toolbox(Wrapper):
    """Answers a reply's calls in order, each with a `tool` message. A reply without any goes to the inner environment.

    A task's `tools` column replaces `offered`. A call of a tool that the column only describes is a final answer.
    """

    def __init__(self, inner: Environment, tools: Mapping[str, Tool], offered: Sequence[str]) -> None:
        super().__init__(inner)
        self.tools, self._offered = tools, offered
        self._sessions: weakref.WeakKeyDictionary[Episode, Session] = weakref.WeakKeyDictionary()

    def tools_for(self, task: Task) -> list[Schema]:
        return [as_schema(item) or self.tools[_name(item)].schema for item in _column(task) or self._offered]

    async def respond(self, episode: Episode) -> Outcome:
        schemas = {tool["function"]["name"]: tool for tool in self.tools_for(episode.task)}
        turn, names = len(episode.actions) - 1, list(schemas)
        calls = episode.read_calls(episode.actions[-1]) if names else ()
        if not calls or any(call.name in names and call.name not in self.tools for call in calls):
            return await super().respond(episode)
        session = self._sessions.setdefault(episode, Session(episode.task, episode.workspace))
        results: list[Message] = []
        for call in calls[:MOST_CALLS_A_TURN]:
            arguments = with_types(call.arguments, schemas[call.name]) if call.name in schemas else call.arguments
            call = dataclasses.replace(call, arguments=arguments, turn=turn)
            try:
                result, failure = await self._call(call, names, session), ""
            except BadCall as error:
                result, failure = f"Error: {error}", str(error)
            except ToolDown as error:
                episode.tool_calls.append(dataclasses.replace(call, failure=one_line(str(error))))
                return Reward(None, one_line(str(error), 400), status="error", cause=Cause.TOOL)
            episode.tool_calls.append(dataclasses.replace(call, failure=one_line(failure)))
            results.append({"role": "tool", "content": result})
        if len(calls) > MOST_CALLS_A_TURN:
            results.append({"role": "tool", "content": f"Error: only {MOST_CALLS_A_TURN} calls are made in a turn."})
        return results

    async def end_episode(self, episode: Episode) -> None:
        if session := self._sessions.pop(episode, None):
            session.thread.close()

    def close(self) -> None:
        super().close()
        for tool in self.tools.values():
            tool.close()

    async def _call(self, call: ToolCall, names: Sequence[str], session: Session) -> str:
        if call.name and call.name not in names:
            raise BadCall(f"there is no tool named {one_line(call.name, 60)!r}. The tools are: {', '.join(names)}")
        if call.failure and not call.arguments:  # one with arguments is a stored call, and is tried again
            raise BadCall(call.failure)
        return await self.tools[call.name].call(call.arguments, session)


def with_tools(
    env: Environment,
    given: Iterable[str | Definition],
    host: PluginHost,
    options_of: Callable[[str], Mapping[str, Any]],
    sandbox: str | None,
) -> Environment:
    """`env` with the tools that are given, and those that its tasks' `tools` column names, if there are any."""
    definitions: dict[str, Definition] = {}
    for item in given:
        if not isinstance(item, str) and not callable(item):
            raise InputError(f"a tool is a function or the name of one, not {type(item).__name__}.")
        definition = host.find("tool", item) if isinstance(item, str) else item
        if definitions.setdefault(_name(item), definition) is not definition:
            raise InputError(f"two tools are named {_name(item)!r}. Rename one, with @grpo_env.tool(name=...).")
    offered, registered = list(definitions), host.names("tool")
    for task in (*env.tasks, *env.held_out):
        for item in _column(task):
            if callable(item):
                definitions.setdefault(_name(item), item)
            elif as_schema(item) or _name(item) in definitions:
                continue
            elif item in registered:
                definitions[item] = host.find("tool", item)
            else:
                advice = "Load its plugin with --plugin, or rename the column 'tools' if it means something else."
                raise unknown(f"tool of task {task.id}:", str(item)[:80], {*definitions, *registered}, advice)
    tools = {name: Tool(name, definition, options_of(name), sandbox) for name, definition in definitions.items()}
    return Toolbox(env, tools, offered) if tools else env


def _column(task: Task) -> Sequence[Any]:
    cell = task.get("tools") or []
    return cell if isinstance(cell, list | tuple) else [name.strip() for name in str(cell).split(",")]


def _name(item: object) -> str:
    if isinstance(item, str) or not callable(item):
        return str(item)
    return name_of(getattr(item, "func", item))
