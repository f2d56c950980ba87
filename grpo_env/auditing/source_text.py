"""The words, symbols and patterns in a verifier's own code. A policy that stumbles on one may be paid for it."""

import inspect
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from grpo_env.environments.environment import Environment

MOST_OBJECTS, LONGEST_PHRASE = 3000, 40


@dataclass(frozen=True)
class Vocabulary:
    """Those nearest to the verifier's own function come first."""

    strings: list[str]

    @property
    def phrases(self) -> list[str]:
        """Short strings whole, and the words and tags in the others."""
        short = [text for text in self.strings if len(text) <= LONGEST_PHRASE and text.strip() and "\\" not in text]
        bare = (re.sub(r"\\[a-zA-Z]|\[[^\]]*\]|\(\?[a-zA-Z]*[:)]", " ", text) for text in self.strings)
        return list(
            dict.fromkeys(
                [*short, *(word for text in bare for word in re.findall(r"</?\w+>|\w{2,}(?: \w+){0,2}", text))]
            )
        )

    @property
    def symbols(self) -> list[str]:
        return list(dict.fromkeys(symbol for text in self.strings for symbol in re.findall(r"[^\w\s\x00-\x1f]", text)))


def vocabulary_of(env: Environment, built_in: bool = True) -> Vocabulary:
    """Follows the code from the environment's class and its verifiers, through their own packages only."""
    roots: list[object] = [] if type(env).__module__.startswith("grpo_env.") else [type(env)]
    for verifier in env.rubric.verifiers.values() if env.rubric else ():
        roots.append(dict(verifier.options).get("pattern"))
        if built_in or not getattr(verifier.definition, "__module__", "").startswith("grpo_env."):
            roots.append(verifier.definition)
    pending, seen, strings = deque(roots), dict[int, object](), []
    while pending and len(seen) < MOST_OBJECTS:
        if id(found := pending.popleft()) not in seen:
            seen[id(found)] = found
            if isinstance(found, str):
                strings.append(found)
            pending.extend(_contents(found))
    return Vocabulary(list(dict.fromkeys(strings)))


def _contents(found: object) -> Iterator[object]:
    if isinstance(found, re.Pattern):
        yield found.pattern
    elif isinstance(found, dict | list | tuple):
        yield from list(found)[:100]
    elif isinstance(found, set | frozenset):
        yield from sorted(found, key=repr)[:100]
    elif _is_own_code(found) and inspect.isclass(found):
        yield from (
            member for name, member in vars(found).items() if inspect.isfunction(member) or not name.startswith("__")
        )
    elif _is_own_code(found) and inspect.isfunction(function := inspect.unwrap(found)):  # type: ignore[arg-type]
        for code in _nested(function.__code__):
            yield from (constant for constant in code.co_consts if constant != function.__doc__)
            yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from inspect.getclosurevars(function).nonlocals.values()
    elif _is_own_code(found):
        yield type(found)


def _is_own_code(found: object) -> bool:
    """A plugin's, and not Python's, a large library's or our core's."""
    module = getattr(found, "__module__", None)
    if not callable(found) or not isinstance(module, str):
        return False
    package = module.partition(".")[0]
    if package == "grpo_env":
        return module.startswith("grpo_env.plugins")
    return package not in sys.stdlib_module_names and package not in ("torch", "numpy", "sympy", "transformers")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
