"""Calls a plugin's function with the arguments that it names, so that their order can never matter."""

import asyncio
import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from grpo_env.errors import InputError, describe_theirs, unknown
from grpo_env.hooks import Definition, Kind
from grpo_env.task import Task
from grpo_env.verdict import Verdict

Pair = tuple[str, Task]

INPUTS: dict[str, Callable[[str, Task], object]] = {
    "completion": lambda completion, task: completion,
    "task": lambda completion, task: task,
    "prompt": lambda completion, task: task.prompt,
    "answer": lambda completion, task: task.answer,
}
BATCH_INPUTS = {f"{name}s": value for name, value in INPUTS.items()}


def parameters(definition: Definition) -> dict[str, inspect.Parameter]:
    """The parameters that can be given by name."""
    found = inspect.signature(definition).parameters.items()
    return {name: p for name, p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def option_names(definition: Definition) -> list[str]:
    return [name for name in parameters(definition) if name not in INPUTS and name not in BATCH_INPUTS]


def check_signature(kind: Kind, name: str, definition: Definition) -> None:
    if not callable(definition):
        raise InputError(f"{kind} {name!r} is a {type(definition).__name__}. Register a function or a class.")
    if kind in ("behaviour", "probe"):
        try:
            inspect.signature(definition).bind(None)
        except TypeError:
            expected = "text" if kind == "behaviour" else "case"
            raise InputError(f"{kind} {name!r} must take one argument: def {name}({expected}).") from None
    if kind == "verifier":
        is_class = inspect.isclass(definition)
        named = parameters(_scoring_function(definition))
        if is_class:
            named.pop("self", None)
        inputs = BATCH_INPUTS if "completions" in named else INPUTS
        stray = [key for key, p in named.items() if key not in inputs and p.default is p.empty]
        stray = [key for key in stray if is_class or named[key].kind is not inspect.Parameter.KEYWORD_ONLY]
        if stray or not {"completion", "completions"} & named.keys():
            raise InputError(
                f"verifier {name!r} takes ({', '.join(named)}), but arguments are passed by name. Write "
                f"(completion, task), or (completions, tasks) for a batch; `prompt` and `answer` are also offered, "
                f"and options go after a `*` or have defaults."
            )


def check_options(owner: str, definition: Definition, options: Mapping[str, Any]) -> dict[str, Any]:
    """Check options against the parameters and annotations of a definition, and convert text from a flag."""
    named = {name: parameters(definition)[name] for name in option_names(definition)}
    for name in options.keys() - named.keys():
        raise unknown(f"option of {owner}", name, named)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(f"{owner} needs the option {name!r}. Give it with --option {owner}.{name}=VALUE.")
    if not options:
        return {}
    from grpo_env.validation import convert

    try:
        source = getattr(definition, "func", definition)
        hints = typing.get_type_hints(source.__init__ if inspect.isclass(source) else source)
    except (NameError, TypeError):
        hints = {}
    for name, parameter in named.items():
        if type(parameter.default) in (bool, int, float):
            hints.setdefault(name, bool if type(parameter.default) is bool else int | float)
    return {name: convert(f"option {owner}.{name}", value, hints.get(name, Any)) for name, value in options.items()}


def _scoring_function(target: Any) -> Definition:
    if hasattr(target, "score_batch"):
        return typing.cast(Definition, target.score_batch)
    return typing.cast(Definition, target.__call__ if inspect.isclass(target) else target)


class Call:
    """A verifier's definition and options, ready to run in this process."""

    def __init__(self, definition: Definition, options: Mapping[str, Any]) -> None:
        is_class = inspect.isclass(definition)
        self.target = definition(**options) if is_class else definition
        self._options = {} if is_class else options
        self._function = _scoring_function(self.target)
        named = parameters(self._function)
        self.is_batch = "completions" in named
        self.is_async = any(map(inspect.iscoroutinefunction, (self._function, type(self._function).__call__)))
        offered = BATCH_INPUTS if self.is_batch else INPUTS
        self._inputs = {name: value for name, value in offered.items() if name in named}
        self._loop: asyncio.Runner | None = None

    def __call__(self, pairs: Sequence[Pair], timeout: float) -> list[Verdict]:
        """One verdict for each pair. Whatever the verifier raises becomes an `error` verdict."""
        if not self.is_batch:
            return self._call_each(pairs, timeout)
        try:
            lists = {name: [value(*pair) for pair in pairs] for name, value in self._inputs.items()}
            results = self._function(**lists, **self._options)
            results = list(self._wait(results) if inspect.isawaitable(results) else results)
        except (Exception, SystemExit) as error:
            if len(pairs) == 1:
                return [_raised(error)]
            return [self([pair], timeout)[0] for pair in pairs]  # one bad row must not cost the others their scores
        if len(results) != len(pairs):
            return [Verdict.error(f"returned {len(results)} scores for {len(pairs)} completions")] * len(pairs)
        return [Verdict.of(result) for result in results]

    def _call_each(self, pairs: Sequence[Pair], timeout: float) -> list[Verdict]:
        results = [self._call_one(pair) for pair in pairs]
        if any(map(inspect.isawaitable, results)):
            results = self._wait(_gather(results, timeout))
        return [Verdict.of(result) for result in results]

    def _call_one(self, pair: Pair) -> Any:
        try:
            return self._function(**{name: value(*pair) for name, value in self._inputs.items()}, **self._options)
        except (Exception, SystemExit) as error:
            return _raised(error)

    def _wait(self, pending: Any) -> Any:
        """Await on one lasting loop, which clients cache; in a thread, since a notebook's own loop is running."""
        self._loop = self._loop or asyncio.Runner()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._loop.run, pending).result()


async def _gather(results: Sequence[Awaitable[object] | object], timeout: float) -> list[object]:
    async def settle(result: Awaitable[object] | object) -> object:
        try:
            async with asyncio.timeout(timeout) as clock:
                return await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            return Verdict.timeout(timeout) if clock.expired() else _raised(error)

    return await asyncio.gather(*map(settle, results))


def _raised(error: BaseException) -> Verdict:
    return Verdict.error(str(error) if isinstance(error, InputError) else f"raised {describe_theirs(error)}")
