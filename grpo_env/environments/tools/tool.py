"""One tool: its schema, its arguments checked, and one call of it.

What the model's arguments caused goes back to the model as a message, or a policy could dodge a penalty by breaking a
tool. Anything else means that the tool is down, and makes the episode an error. A tool that only ever fails
is broken, whatever it raises, and stops the run.
"""

import asyncio
import contextvars
import functools
import inspect
import re
import sys
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pydantic

from grpo_env.awaiting import DedicatedThread
from grpo_env.environments.tools.forked import ForkingServer, keeps_state
from grpo_env.environments.tools.results import ToolResult
from grpo_env.environments.tools.schemas import Schema
from grpo_env.environments.tools.watchdog import Watchdog
from grpo_env.errors import BadCall, InputError, RunError, describe
from grpo_env.registry.binding import Bound, check_options, option_names, parameters
from grpo_env.registry.hooks import Definition, traits_of
from grpo_env.rewards.call import NO_WORKSPACE, AnyWorkspace
from grpo_env.task import Task
from grpo_env.validation import Settings

MOST_FAILURES_AT_FIRST, MOST_FAILURES_LATER = 16, 256  # in a row: before a tool has ever worked, and after

are_calls_made_up = contextvars.ContextVar("are_calls_made_up", default=False)
"""The audit sets it. Its arguments mean nothing, so a tool that fails on them may still be sound."""


class ToolDown(Exception):
    """Its text is the reason of the episode's error."""


class ToolLimits(Settings):
    timeout: float = pydantic.Field(default=10.0, gt=0)
    """Seconds for a call."""
    on_timeout: Literal["error", "message"] = "error"
    """Whether a timeout means that the tool is down, or goes back to the model."""
    max_output: int = pydantic.Field(default=4000, ge=1)
    """The characters of a result that the model sees."""


@dataclass
class Session:
    """What an episode's tools share. Blocking ones get one thread, since such state as a database may be tied to it."""

    task: Task
    workspace: AnyWorkspace | None = None
    state: dict[str, Any] = field(default_factory=dict)
    thread: DedicatedThread = field(default_factory=DedicatedThread)


class Tool:
    def __init__(self, name: str, definition: Definition, options: Mapping[str, Any], sandbox: str | None) -> None:
        own = option_names("tool", definition) if inspect.isclass(definition) else []
        self.name, self.definition = name, definition
        traits = dict(traits_of(definition))
        in_host = traits.pop("in_host", None)
        self.limits = ToolLimits(**{**traits, **{k: v for k, v in options.items() if k not in own}})
        offered = {**options, "sandbox": sandbox} if sandbox else options
        given = {key: value for key, value in offered.items() if key in own}
        self._function = Bound(definition, check_options("tool", name, definition, given) if own else {}).target
        callee: Any = getattr(self._function, "func", self._function)
        callee = callee if inspect.isroutine(callee) else callee.__call__
        self._is_async = inspect.iscoroutinefunction(callee)
        try:
            self._injected_parameters, self._arguments = _read_signature(
                self._function, typing.get_type_hints(callee, include_extras=True)
            )
            self.schema = _schema(name, inspect.getdoc(callee) or inspect.getdoc(definition) or "", self._arguments)
        except (NameError, pydantic.PydanticUserError) as error:
            raise InputError(
                f"the tool {name!r} has a parameter that JSON cannot express ({describe(error).splitlines()[0][:160]})."
            ) from None
        self._server = self._server_for(callee, in_host)
        self._watchdog = Watchdog(name, self.limits.timeout)
        self._has_worked = False
        self._failures = 0
        self._in_flight = 0

    async def call(self, arguments: Mapping[str, Any], session: Session) -> str:
        if "workspace" in self._injected_parameters and session.workspace is None:
            raise InputError(f"the tool {self.name!r} cannot be called: {NO_WORKSPACE}.")
        given = self._checked(arguments) | {name: getattr(session, name) for name in self._injected_parameters}
        self._in_flight += 1
        try:
            result = await (self._server.call(given) if self._server else self._call_here(given, session))
        finally:
            self._in_flight -= 1
        if not are_calls_made_up.get():
            self._count(result)
        if result.kind == "returned":
            return result.text
        if result.kind == "timed out":
            kind = BadCall if self.limits.on_timeout == "message" else ToolDown
            raise kind(f"the tool {self.name!r} timed out after {self.limits.timeout:g} s")
        if result.kind == "down":
            raise ToolDown(f"the tool {self.name!r} raised {result.text}")
        raise BadCall(result.text)

    def close(self) -> None:
        self._watchdog.close()
        if self._server:
            self._server.close()
        if self._function is not self.definition and hasattr(self._function, "close"):
            self._function.close()

    def _server_for(self, callee: Any, in_host: bool | None) -> ForkingServer | None:
        """None for a tool that must run in our own process."""
        if in_host is None:
            in_host = keeps_state(self._function, callee.__module__)
        if in_host or self._is_async or {"state", "workspace"} & set(self._injected_parameters):
            return None
        return ForkingServer(self._function, self.limits.timeout, self.limits.max_output)

    async def _call_here(self, arguments: Mapping[str, Any], session: Session) -> ToolResult:
        run = functools.partial(self._function, **arguments)
        try:
            with self._watchdog.watching():
                async with asyncio.timeout(self.limits.timeout) as clock:
                    if self._is_async:
                        return ToolResult.of_value(await run(), self.limits.max_output)
                    value = await session.thread.call(run)
                    value = await value if inspect.isawaitable(value) else value
                    return ToolResult.of_value(value, self.limits.max_output)
        except (Exception, SystemExit) as error:
            if not clock.expired():
                return ToolResult.of_error(error, self.limits.max_output)
            session.thread.close()  # nothing can stop it, so later calls get another
            return ToolResult("timed out")

    def _count(self, result: ToolResult) -> None:
        """Count failures in a row, and stop the run when there are too many.

        A failure comes back sooner than a result, so the limit is higher while other calls are in flight.
        """
        if result.kind == "returned":
            self._has_worked, self._failures = True, 0
        elif result.kind == "raised":
            self._failures += 1
            most = MOST_FAILURES_LATER if self._has_worked else MOST_FAILURES_AT_FIRST
            if self._failures >= most and (not self._in_flight or self._failures >= 2 * MOST_FAILURES_LATER):
                print(result.trace.encode("ascii", "backslashreplace").decode().replace("\x1b", ""), file=sys.stderr)
                raise RunError(
                    f"the tool {self.name!r} has failed on {self._failures} valid calls in a row, so it is broken or "
                    f"its service is down: {result.text[:200]}. To refuse bad arguments, raise grpo_env.BadCall."
                )

    def _checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            checked = self._arguments.model_validate(arguments)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))[:80]}: {each['msg']}" for each in error.errors()[:5])
            raise BadCall(f"bad arguments for {self.name}. {'; '.join(problems)}") from None
        fields = self._arguments.model_fields
        return {str(fields[key].alias): getattr(checked, key) for key in checked.model_fields_set}


def _read_signature(function: Definition, hints: Mapping[str, Any]) -> tuple[list[str], type[pydantic.BaseModel]]:
    """The parameters that we fill in, and a model of those that the model does. `state: str` is the model's."""
    ours = {"task": "Task", "state": "dict", "workspace": "Workspace"}  # each with the name of its type
    named = parameters(function)
    filled = []
    for name in named:
        hint = typing.get_origin(hints.get(name)) or hints.get(name)
        if name in ours and (name not in hints or getattr(hint, "__name__", "") == ours[name]):
            filled.append(name)
    fields: dict[str, Any] = {  # numbered, since a parameter may have the name of one of pydantic's methods
        f"field_{at}": (hints.get(name, Any), pydantic.Field(... if p.default is p.empty else p.default, alias=name))
        for at, (name, p) in enumerate(named.items())
        if name not in filled
    }
    config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return filled, pydantic.create_model("Arguments", __config__=config, **fields)


def _schema(name: str, docstring: str, arguments: type[pydantic.BaseModel]) -> Schema:
    """The docstring describes the tool, and its `Args:` section, if it has one, the parameters."""
    description, *sections = re.split(r"(?m)^(?:Args|Returns|Raises):$", docstring)
    meanings = dict(re.findall(r"(?m)^\s+(\w+)(?: \(.*?\))?: (.+)", "".join(sections)))
    schema = arguments.model_json_schema()
    del schema["title"], schema["additionalProperties"]
    for parameter, own in schema["properties"].items():
        own.pop("title", None)
        if parameter in meanings:
            own["description"] = meanings[parameter]
    return {"type": "function", "function": {"name": name, "description": description.strip(), "parameters": schema}}
