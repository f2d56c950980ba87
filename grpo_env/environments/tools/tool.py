"""One tool: its schema, its arguments checked, and one call of it.

What the model's arguments caused goes back to the model as a message, or a policy could dodge a penalty by breaking a
tool. Anything else means that the tool is down, and makes the episode an error.
"""

import asyncio
import dataclasses
import functools
import inspect
import itertools
import json
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pydantic

from grpo_env.concurrency import JobThread
from grpo_env.environments.tools.calls import Schema
from grpo_env.errors import InputError, describe, describe_plugin_error
from grpo_env.registry.hooks import Definition, traits_of
from grpo_env.registry.signatures import check_options, option_names, parameters
from grpo_env.task import Task
from grpo_env.validation import Settings

CAUSED_BY_ARGUMENTS = (ValueError, TypeError, LookupError, ArithmeticError, SyntaxError, FileNotFoundError)


class BadCall(Exception):
    """Its text is shown to the model."""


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
    state: dict[str, Any] = field(default_factory=dict)
    thread: JobThread | None = None


class Tool:
    def __init__(self, name: str, definition: Definition, options: Mapping[str, Any], sandbox: str | None) -> None:
        own = option_names(definition) if inspect.isclass(definition) else []
        self.name, self.definition = name, definition
        self.limits = ToolLimits(**{**traits_of(definition), **{k: v for k, v in options.items() if k not in own}})
        self._function: Any = definition
        if inspect.isclass(definition):
            given = {**options, "sandbox": sandbox} if sandbox else options
            self._function = definition(**check_options(name, definition, {k: given[k] for k in own if k in given}))
        callee: Any = getattr(self._function, "func", self._function)
        callee = callee if inspect.isroutine(callee) else callee.__call__
        self._is_async = inspect.iscoroutinefunction(callee)
        try:
            self._ours, self._arguments = _read_signature(
                self._function, typing.get_type_hints(callee, include_extras=True)
            )
            self.schema = _schema(name, inspect.getdoc(callee) or inspect.getdoc(definition) or "", self._arguments)
        except (NameError, pydantic.PydanticUserError) as error:
            raise InputError(
                f"the tool {name!r} has a parameter that JSON cannot express ({describe(error).splitlines()[0][:160]})."
            ) from None

    async def call(self, arguments: Mapping[str, Any], session: Session) -> str:
        run = functools.partial(
            self._function, **self._checked(arguments), **{n: getattr(session, n) for n in self._ours}
        )
        try:
            async with asyncio.timeout(self.limits.timeout) as clock:
                if self._is_async:
                    return self._shown(await run())
                session.thread = session.thread or JobThread()
                result = await asyncio.wrap_future(session.thread.submit(run))
                return self._shown(await result if inspect.isawaitable(result) else result)
        except CAUSED_BY_ARGUMENTS as error:
            raise BadCall(self._shown(describe(error))) from None
        except (Exception, SystemExit) as error:
            if not clock.expired():
                raise ToolDown(f"the tool {self.name!r} raised {describe_plugin_error(error)}") from None
            session.thread = None  # nothing can stop it, so later calls get another
            kind = BadCall if self.limits.on_timeout == "message" else ToolDown
            raise kind(f"the tool {self.name!r} timed out after {self.limits.timeout:g} s") from None

    def close(self) -> None:
        if self._function is not self.definition and hasattr(self._function, "close"):
            self._function.close()

    def _checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            checked = self._arguments.model_validate(arguments)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))[:80]}: {each['msg']}" for each in error.errors()[:5])
            raise BadCall(f"bad arguments for {self.name}. {'; '.join(problems)}") from None
        fields = self._arguments.model_fields
        return {str(fields[key].alias): getattr(checked, key) for key in checked.model_fields_set}

    def _shown(self, result: object) -> str:
        result = list(itertools.islice(result, self.limits.max_output)) if inspect.isgenerator(result) else result
        if dataclasses.is_dataclass(result) and not isinstance(result, type):
            result = dataclasses.asdict(result)
        is_data = isinstance(result, dict | list | tuple | bool | None)
        try:
            text = json.dumps(result, ensure_ascii=False, default=str) if is_data else str(result)
        except TypeError:  # keys that JSON does not allow
            text = str(result)
        most = self.limits.max_output
        text = text if len(text) <= most else f"{text[:most]}\n[{len(text) - most:,} more characters are not shown]"
        return text.encode(errors="replace").decode()


def _read_signature(function: Definition, hints: Mapping[str, Any]) -> tuple[list[str], type[pydantic.BaseModel]]:
    """The parameters that we fill in, and a model of those that the model does. `state: str` is the model's."""
    ours = {"task": Task, "state": dict}
    named = parameters(function)
    filled = [n for n in named if n in ours and (typing.get_origin(hints.get(n)) or hints.get(n, ours[n])) is ours[n]]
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
