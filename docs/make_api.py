"""Prints docs/api.md from the code. `make settings` runs it."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from grpo_env.registry import hooks
from grpo_env.registry.host import HOOKS
from grpo_env.validation import Settings

MODULES = ("grpo_env", "grpo_env.replies", "grpo_env.sandbox", "grpo_env.testing", "grpo_env.plugin_api")
OPENING = """\
# Python interface

<!-- Made from the code by `make settings`. -->

This page is for looking up a function or a class. The guides show them in use, and [Settings](settings.md) lists the
arguments of `make`, `GRPOConfig`, `evaluate` and `analyze`.
"""
_EXAMPLE = re.compile(r"[\w.]+[(\[.]|[\w, ]+ = |(?:with|raise|class|def|async|for) |@")


def parameters(function: Any) -> str:
    """Without annotations, which name private types and crowd out the names."""
    plain = (each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values())
    shown = inspect.Signature([each for each in plain if each.name != "self" and not each.name.startswith("_")])
    return re.sub(r"<function (\S+) at \w+>", r"\1", str(shown)).replace("<factory>", "...")


def prose(definition: Any) -> Iterator[str]:
    """Its own docstring, with examples as code."""
    text = inspect.cleandoc(definition.__doc__ or "")
    if dataclasses.is_dataclass(definition) and text.startswith(f"{definition.__name__}("):
        return
    for paragraph in filter(None, text.split("\n\n")):
        is_code = paragraph.startswith(" ") or (_EXAMPLE.match(paragraph) and not paragraph.endswith("."))
        yield textwrap.indent(textwrap.dedent(paragraph), "    ") if is_code else paragraph


def methods(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        if not name.startswith("_") and inspect.isfunction(member) and member.__doc__:
            yield f"- `{name}{parameters(member)}`: {' '.join(next(prose(member)).split())}"


def entry(name: str, member: Any) -> Iterator[str]:
    if isinstance(member, hooks.Decorator):
        yield from (f"### {name}", f"A decorator, for these. {getattr(hooks, HOOKS[member.kind]).__doc__}")
    elif inspect.isfunction(member) or inspect.isclass(member):
        yield f"### {name}"
        if inspect.isfunction(member) or ("__init__" in vars(member) and not issubclass(member, Settings)):
            yield f"`{name}{parameters(member)}`"
        yield from prose(member)
        if inspect.isclass(member) and (listed := list(methods(member))):
            yield "\n".join(listed)


def section(name: str) -> Iterator[str]:
    module = import_module(name)
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == name]
    yield f"## {name}"
    for key in sorted(getattr(module, "__all__", own), key=str.lower):
        yield from entry(key, getattr(module, key))


if __name__ == "__main__":
    print(OPENING, "\n\n".join(part for name in MODULES for part in section(name)), sep="\n")
