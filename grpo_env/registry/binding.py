"""Gives a plugin of any kind its arguments, always by name, so that their order can never matter.

Each parameter is an *input*, which we pass at every call, or an *option*, which the user may set. A class takes its
options in `__init__`, and its instance takes the inputs.
"""

import inspect
import typing
from collections.abc import Iterable, Mapping
from typing import Any

from grpo_env.credentials import resolved
from grpo_env.errors import InputError, unknown
from grpo_env.registry.hooks import Definition, Kind, traits_of

_OF_ONE_REPLY = ("completion", "task", "prompt", "answer", "messages", "workspace")
_OF_A_BATCH = ("completions", "tasks", "prompts", "answers", "messages")
_OF_A_GROUP = (*_OF_A_BATCH, "task", "prompt", "answer")
INPUTS: dict[Kind, tuple[str, ...]] = {
    "verifier": tuple(dict.fromkeys(_OF_ONE_REPLY + _OF_A_BATCH)),
    "advantage": ("rewards", "rollouts"),
    "loss": ("logprobs", "tokens", "totals", "objective"),
    "callback": ("step", "metrics", "rollouts", "run"),
}
_ONLY_ARGUMENT = {"behaviour": "text", "probe": "case", "reader": "task"}


class Bound:
    """A plugin with its options, which `check_options` has checked.

    near = Bound(near_definition, {"within": 0.01})
    near(completion="98", task=task)
    """

    def __init__(self, definition: Definition, options: Mapping[str, Any]) -> None:
        is_class = inspect.isclass(definition)
        self.target: Any = definition(**options) if is_class else definition
        self._options = {} if is_class else options
        self.function = entry_point(self.target)

    @property
    def is_async(self) -> bool:
        return any(map(inspect.iscoroutinefunction, (self.function, type(self.function).__call__)))

    def __call__(self, /, **inputs: Any) -> Any:
        return self.function(**inputs, **self._options)


def entry_point(target: Any) -> Definition:
    """The function of a plugin, or of its instance, that takes the inputs."""
    if hasattr(target, "score_batch"):
        return typing.cast(Definition, target.score_batch)
    return typing.cast(Definition, target.__call__ if inspect.isclass(target) else target)


def parameters(definition: Definition) -> dict[str, inspect.Parameter]:
    """The parameters that can be given by name."""
    found = inspect.signature(definition).parameters.items()
    return {name: p for name, p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def input_names(kind: Kind, definition: Definition) -> list[str]:
    """The inputs that the plugin asks for, of those that its kind is offered."""
    named = parameters(entry_point(definition))
    offered: Iterable[str] = INPUTS.get(kind, ())
    if kind == "verifier" and traits_of(definition).get("group"):
        offered = _OF_A_GROUP
    elif kind == "verifier":
        offered = _OF_A_BATCH if "completions" in named else _OF_ONE_REPLY
    return [name for name in offered if name in named]


def option_names(kind: Kind, definition: Definition) -> list[str]:
    inputs = () if inspect.isclass(definition) else INPUTS.get(kind, ())
    return [name for name in parameters(definition) if name not in inputs]


def check_signature(kind: Kind, name: str, definition: Definition) -> None:
    """Refuse a plugin that could not be called, and say what to write."""
    if not callable(definition):
        raise InputError(f"{kind} {name!r} is a {type(definition).__name__}. Register a function or a class.")
    if kind in _ONLY_ARGUMENT:
        try:
            inspect.signature(definition).bind(None)
        except TypeError:
            raise InputError(f"{kind} {name!r} must take one argument: def {name}({_ONLY_ARGUMENT[kind]}).") from None
    if kind in INPUTS:
        _check_inputs(kind, name, definition)


def _check_inputs(kind: Kind, name: str, definition: Definition) -> None:
    is_class = inspect.isclass(definition)
    named, inputs = parameters(entry_point(definition)), input_names(kind, definition)
    if is_class:
        named.pop("self", None)
    required = [each for each in named.values() if each.name not in inputs and each.default is each.empty]
    has_stray = any(is_class or each.kind is not each.KEYWORD_ONLY for each in required)
    complaint = f"{kind} {name!r} takes ({', '.join(named)}), but arguments are passed by name."
    if kind != "verifier":
        if has_stray:
            raise InputError(
                f"{complaint} Take any of ({', '.join(INPUTS[kind])}); options go after a `*` or have defaults."
            )
    elif traits_of(definition).get("group") and "completions" not in inputs:
        raise InputError(f"verifier {name!r} scores whole groups, so it must take (completions, task).")
    elif has_stray or not {"completion", "completions", "messages", "workspace"} & set(inputs):
        raise InputError(
            f"{complaint} Write (completion, task), or (completions, tasks) for a batch; `prompt`, `answer`, "
            "`messages` and `workspace` are also offered, and options go after a `*` or have defaults."
        )


def check_options(kind: Kind, name: str, definition: Definition, options: Mapping[str, Any]) -> dict[str, Any]:
    """Check options against the plugin's parameters and annotations, and convert those that a flag gave as text."""
    named = {option: parameters(definition)[option] for option in option_names(kind, definition)}
    for option in options.keys() - named.keys():
        raise unknown(f"option of {name}", option, named)
    for option, parameter in named.items():
        if parameter.default is parameter.empty and option not in options:
            raise InputError(f"{name} needs the option {option!r}. Give it with --option {name}.{option}=VALUE.")
    if not options:
        return {}
    from grpo_env.validation import convert  # pydantic is slow to import, and a worker process never needs it

    types = _option_types(definition, named)
    return {
        option: convert(f"option {name}.{option}", resolved(f"{name}.{option}", value), types.get(option, Any))
        for option, value in options.items()
    }


def _option_types(definition: Definition, named: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    """From the annotations, and otherwise from a default that is a number or a bool."""
    try:
        source = getattr(definition, "func", definition)
        types = typing.get_type_hints(source.__init__ if inspect.isclass(source) else source)
    except (NameError, TypeError):
        types = {}
    for option, parameter in named.items():
        if type(parameter.default) in (bool, int, float):
            types.setdefault(option, bool if type(parameter.default) is bool else int | float)
    return types
