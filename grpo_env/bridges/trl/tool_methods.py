"""Turns a tool's JSON schema into a method, from whose type hints and docstring TRL makes the schema again."""

import inspect
import keyword
from collections.abc import Callable, Mapping
from typing import Any, Literal

from grpo_env.environments.tools.schemas import Schema
from grpo_env.errors import InputError

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict, "null": type(None)}


def as_method(tool: Schema, call: Callable[[Any, str, dict[str, Any]], str]) -> Callable[..., str]:
    """`call` is given the instance, the tool's name and the arguments."""
    name, schema = tool["function"]["name"], tool["function"].get("parameters") or {}
    properties, required = schema.get("properties", {}), schema.get("required", ())
    if odd := [each for each in properties if not each.isidentifier() or keyword.iskeyword(each) or each == "self"]:
        raise InputError(f"TRL cannot describe the tool {name}, whose parameter {odd[0]!r} is no Python name.")

    def method(self: Any, /, *values: Any, **arguments: Any) -> str:
        return call(self, name, dict(zip(properties, values, strict=False)) | arguments)

    kind, hints = inspect.Parameter, {each: _hint(described) for each, described in properties.items()}
    parameters = [kind("self", kind.POSITIONAL_OR_KEYWORD)]
    for each, hint in hints.items():
        default = kind.empty if each in required else properties[each].get("default")
        parameters.append(kind(each, kind.KEYWORD_ONLY, default=default, annotation=hint))
    meanings = (" ".join(str(described.get("description") or each).split()) for each, described in properties.items())
    lines = "".join(f"\n    {each}: {meaning}" for each, meaning in zip(properties, meanings, strict=True))
    method.__name__, method.__annotations__ = name, hints
    method.__doc__ = (tool["function"].get("description") or name) + (lines and f"\n\nArgs:{lines}")
    vars(method)["__signature__"] = inspect.Signature(parameters)
    return method


def _hint(schema: Mapping[str, Any]) -> Any:
    if choices := schema.get("enum"):
        return Literal[tuple(choices)]
    kind = schema.get("type", "object" if "$ref" in schema else None)
    if options := schema.get("anyOf") or (isinstance(kind, list) and [{"type": each} for each in kind]):
        first, *others = map(_hint, options)
        for other in others:
            first = first | other
        return first
    if kind == "array":
        return list.__class_getitem__(_hint(schema["items"])) if schema.get("items") else list
    return _TYPES.get(str(kind), Any)
