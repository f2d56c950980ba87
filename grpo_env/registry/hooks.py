"""The hooks that a plugin can implement, and the decorators that are shorthand for them.

Every hook returns `{name: object}`. A decorator marks an object and returns it unchanged; the host collects the
marked objects of a module, as pytest collects fixtures.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, overload

import pluggy

Kind = Literal[
    "verifier",
    "environment",
    "wrapper",
    "tool",
    "behaviour",
    "probe",
    "reader",
    "constraint",
    "family",
    "advantage",
    "loss",
    "callback",
    "curriculum",
]
TRAINER_KINDS: tuple[Kind, ...] = ("advantage", "loss", "callback", "curriculum")
Definition = Callable[..., Any]
D = TypeVar("D", bound=Definition)

hookspec = pluggy.HookspecMarker("grpo_env")
hookimpl = pluggy.HookimplMarker("grpo_env")


@hookspec
def grpo_env_verifiers() -> Mapping[str, Definition]:
    """Functions or classes that score a completion: `(completion, task) -> bool | float | Verdict`."""
    raise NotImplementedError


@hookspec
def grpo_env_environments() -> Mapping[str, Definition]:
    """Factories that return a `TaskSet`, an `Environment` or any text `gymnasium.Env`."""
    raise NotImplementedError


@hookspec
def grpo_env_wrappers() -> Mapping[str, Definition]:
    """Classes or functions that change how an environment answers: `(inner, **options) -> Environment`."""
    raise NotImplementedError


@hookspec
def grpo_env_tools() -> Mapping[str, Definition]:
    """Functions that the model may call, or classes whose instances it may: `(a: int, b: int) -> result`."""
    raise NotImplementedError


@hookspec
def grpo_env_behaviours() -> Mapping[str, Definition]:
    """Detectors that find a behaviour in a completion: `(text) -> spans`."""
    raise NotImplementedError


@hookspec
def grpo_env_probes() -> Mapping[str, Definition]:
    """Cheats for the audit to try: `(case) -> completion`, several completions, or None where it does not apply."""
    raise NotImplementedError


@hookspec
def grpo_env_readers() -> Mapping[str, Definition]:
    """Readers of a code data set's rows: `(task) -> CodeTask`, or None for a row in another schema."""
    raise NotImplementedError


@hookspec
def grpo_env_constraints() -> Mapping[str, Definition]:
    """Kinds of instruction for the `instructions` verifier: `(text, **arguments) -> bool`."""
    raise NotImplementedError


@hookspec
def grpo_env_families() -> Mapping[str, Definition]:
    """Functions that say how a family of models marks its thinking and its calls: `() -> replies.Family`."""
    raise NotImplementedError


@hookspec
def grpo_env_advantages() -> Mapping[str, Definition]:
    """Functions from the rewards of one group to its advantages: `(rewards) -> list[float]`."""
    raise NotImplementedError


@hookspec
def grpo_env_losses() -> Mapping[str, Definition]:
    """Functions that give one micro-batch's share of a step's loss: `(logprobs, tokens, totals) -> Tensor`."""
    raise NotImplementedError


@hookspec
def grpo_env_callbacks() -> Mapping[str, Definition]:
    """Functions that see each step: `(step, metrics, rollouts, run) -> more metrics`. They may raise `StopTraining`."""
    raise NotImplementedError


@hookspec
def grpo_env_curricula() -> Mapping[str, Definition]:
    """Classes that learn which tasks to draw, with `observe(task, rewards)` and `weight(task) -> float`."""
    raise NotImplementedError


@dataclass(frozen=True)
class Mark:
    kind: Kind
    name: str
    traits: Mapping[str, Any] = field(default_factory=dict)


def mark_of(candidate: object) -> Mark | None:
    """The object's own mark: a subclass does not inherit its parent's name."""
    mark = getattr(candidate, "__dict__", {}).get("__grpo_env__")
    return mark if isinstance(mark, Mark) else None


def traits_of(candidate: object) -> Mapping[str, Any]:
    """What the object's decorator was given, besides its name."""
    return mark.traits if (mark := mark_of(candidate)) else {}


def name_of(definition: object) -> str:
    """The marked name, or else the object's own in snake case."""
    if mark := mark_of(definition):
        return mark.name
    name = getattr(definition, "__name__", type(definition).__name__).replace("<lambda>", "reward")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


class Decorator:
    """Marks a function or class, as `@verifier` or `@verifier(name="...", ...)`."""

    def __init__(self, kind: Kind, *traits: str) -> None:
        self.kind, self._traits = kind, traits

    @overload
    def __call__(self, target: D, /, *, name: str | None = None, **traits: Any) -> D: ...
    @overload
    def __call__(self, target: str | None = None, /, *, name: str | None = None, **traits: Any) -> Callable[[D], D]: ...
    def __call__(self, target: Any = None, /, *, name: str | None = None, **traits: Any) -> Any:
        if extra := traits.keys() - self._traits:
            raise TypeError(f"@{self.kind} takes {', '.join(['name', *self._traits])}, not {min(extra)!r}")
        if target is None or isinstance(target, str):
            return lambda definition: self(definition, name=name or target, **traits)
        target.__grpo_env__ = Mark(self.kind, name or name_of(target), traits)
        return target


verifier = Decorator("verifier", "timeout", "in_host", "concurrency", "on_timeout", "group", "metered", "portable")
environment = Decorator("environment")
wrapper = Decorator("wrapper")
tool = Decorator("tool", "timeout", "on_timeout", "max_output", "in_host")
behaviour = Decorator("behaviour", "asked_by", "whole", "languages")
probe = Decorator("probe")
reader = Decorator("reader")
constraint = Decorator("constraint")
family = Decorator("family")
advantage = Decorator("advantage")
loss = Decorator("loss")
callback = Decorator("callback")
curriculum = Decorator("curriculum")
