"""Describes the public interface of the installed grpo-env. `python tests/released/surface.py` prints it as JSON."""

import argparse
import inspect
import json
from importlib import import_module

import grpo_env
from grpo_env import sandbox, testing
from grpo_env.cli import COMMANDS


def parameters(function):
    """Each parameter as [name, kind, default]."""
    listed = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in listed]


def is_ours(owner):
    return owner.__module__.startswith("grpo_env")


def functions():
    """The parameters of every public function, class and method, and None for a property or a constant."""
    public = {f"grpo_env.{name}": getattr(grpo_env, name) for name in grpo_env.__all__}
    public |= {f"grpo_env.sandbox.{name}": getattr(sandbox, name) for name in sandbox.__all__}
    public |= {f"grpo_env.testing.{name}": getattr(testing, name) for name in TESTING}
    found = {}
    for path, value in public.items():
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        found[path] = None if is_error or value is grpo_env.GRPOConfig else parameters(value)
        for owner in filter(is_ours, value.__mro__) if inspect.isclass(value) else ():
            for name in (name for name in vars(owner) if not name.startswith(("_", "model_"))):
                member = getattr(value, name)
                found[f"{path}.{name}"] = parameters(member) if inspect.isroutine(member) else None
    return found


def flags():
    """How each command's flags and positional arguments take their values."""
    found = {}
    for command in COMMANDS:
        import_module(f"grpo_env.cli.{command.replace('-', '_')}").configure(parser := argparse.ArgumentParser())
        for action in parser._actions:
            found |= {f"{command} {flag}": action.nargs for flag in action.option_strings or [action.dest]}
    return found


def settings():
    return {name: repr(value) for name, value in grpo_env.GRPOConfig()}


def plugins():
    """The parameters of each built-in verifier, environment, wrapper, behaviour and probe."""
    with grpo_env.make(["A prompt."], verifier="format") as env:
        built_in = [entry for entry in env.host.entries if entry.origin == "built-in"]
    return {f"{entry.kind} {entry.name}": parameters(entry.definition) for entry in built_in}


TESTING = ("verdict", "assert_score", "assert_passes_audit")
PARTS = {part.__name__: part for part in (functions, flags, settings, plugins)}

if __name__ == "__main__":
    rows = (
        f'"{name}": {{\n' + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in part().items()) + "\n}"
        for name, part in PARTS.items()
    )
    print("{" + ",\n".join(rows) + "}")
