"""Makes a verifier of a reward function that was written for TRL or verl, and calls it as that trainer would.

A plain one stays plain, so it runs on the main thread of a worker process. Math-Verify's alarm needs that.
"""

import contextlib
import functools
import inspect
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, SimpleNamespace
from typing import Any, SupportsFloat

from grpo_env.data.columns import USUAL_NAMES
from grpo_env.errors import InputError, describe_plugin_error
from grpo_env.registry.binding import INPUTS, parameters
from grpo_env.registry.foreign import written_for
from grpo_env.registry.hooks import Definition, name_of, verifier
from grpo_env.rewards.verdict import Verdict
from grpo_env.task import Message, Task, as_messages

_GIVEN_BY_TRL = ("prompts", "completions", "completion_ids", "trainer_state", "log_metric", "log_extra", "environments")
_GIVEN_BY_VERL = ("data_source", "solution_str", "ground_truth", "extra_info")

# From a verifier's arguments: the function's own, and what turns its result into a verifier's.
_Prepare = Callable[..., tuple[dict[str, Any], Callable[[Any], Any]]]


def adapted(definition: Definition) -> Definition:
    trainer = written_for(definition)
    if trainer is None:
        return definition
    return from_trl(definition) if trainer == "trl" else from_verl(definition)


def from_trl(
    function: Callable[..., Any],
    *,
    chat: bool | None = None,
    name: str | None = None,
    tokenizer: Any = None,
    group: bool = False,
) -> Definition:
    """A verifier that calls TRL's `function(prompts, completions, **columns)`. A result of None means `skipped`.

    It gets lists of messages if the prompts are messages, or if its code reads a "content"; `chat` overrules that. With
    a `tokenizer`, or the name of one, it also gets `completion_ids`. Both can be set as options, as can each of its own
    parameters that has a default. Give `group` for one that compares a task's replies, and so must wait for them all.
    """
    name, named = name or name_of(function), parameters(function)
    required = [each for each in named if named[each].default is inspect.Parameter.empty]
    constants = list(_constants(getattr(getattr(function, "func", function), "__code__", None)))
    reads_messages = "content" in constants
    required += ["completion_ids"] if "completion_ids" in constants else []  # which it takes from its **kwargs

    def prepare(
        completions: Sequence[str],
        tasks: Sequence[Task],
        messages: Sequence[Sequence[Message]],
        chat: bool | None = chat,
        tokenizer: Any = tokenizer,
        **options: Any,
    ) -> tuple[dict[str, Any], Callable[[Any], Any]]:
        logged: dict[str, list[float]] = defaultdict(list)
        arguments = _columns(tasks, required) | options
        arguments |= {"prompts": [task.prompt for task in tasks], "completions": list(completions)}
        if chat or (chat is None and (reads_messages or not isinstance(tasks[0].prompt, str))):
            arguments["prompts"] = [as_messages(task.prompt) for task in tasks]
            arguments["completions"] = list(map(_after_the_prompt, messages, tasks))
        if tokenizer:
            encoder = _tokenizer(tokenizer) if isinstance(tokenizer, str) else tokenizer
            arguments["completion_ids"] = [encoder.encode(text, add_special_tokens=False) for text in completions]
        arguments["trainer_state"] = SimpleNamespace(global_step=0, max_steps=1, epoch=0.0)
        arguments["log_metric"] = lambda metric, value: logged[metric].append(value)
        arguments["log_extra"] = lambda column, values: None
        for missing in (each for each in required if each not in arguments):
            raise InputError(_how_to_give(name, missing, tasks[0]))

        def read(scores: Any) -> Any:
            if not hasattr(scores, "__len__") or isinstance(scores, str | Mapping):
                return scores  # which is refused, as any batch verifier's would be
            metrics = {metric: statistics.fmean(values) for metric, values in logged.items()}
            return [Verdict.skipped() if score is None else _verdict(score, metrics) for score in scores]

        return arguments, read

    return verifier(_adapter(function, prepare, _GIVEN_BY_TRL, name), name=name, group=group)


def from_verl(function: Callable[..., Any], *, name: str | None = None) -> Definition:
    """A verifier that calls verl's `function(data_source, solution_str, ground_truth, extra_info)`.

    Where it gives a dict, the numbers beside `score` are logged. Its other parameters, verl's `reward_kwargs`, are
    options. One for a batch, which has those names in the plural, gets batches of one.
    """
    name, is_batch = name or name_of(function), "solution_strs" in parameters(function)
    names = [f"{each}s" if is_batch else each for each in _GIVEN_BY_VERL]

    def prepare(completion: str, task: Task, **options: Any) -> tuple[dict[str, Any], Callable[[Any], Any]]:
        nested = task.get("reward_model")
        truth = nested.get("ground_truth") if isinstance(nested, Mapping) else task.as_written("answer")
        extra = task.get("extra_info", {})
        given = task.get("data_source", ""), completion, truth, dict(extra) if isinstance(extra, Mapping) else extra
        return {key: [value] if is_batch else value for key, value in zip(names, given, strict=True)} | options, read

    def read(result: Any) -> Verdict:
        result = result[0] if is_batch else result
        if not isinstance(result, Mapping) or "score" not in result:
            return Verdict.of(result)
        return _verdict(result["score"], {key: value for key, value in result.items() if key != "score"})

    return verifier(_adapter(function, prepare, names, name), name=name)


class _Adapter:
    """Its signature is that of `prepare`, with the function's own options."""

    def __init__(self, function: Callable[..., Any], prepare: _Prepare, given: Sequence[str], name: str) -> None:
        self.foreign_function, self._prepare, self._name = function, prepare, name
        self._named, ours = parameters(function), parameters(prepare)
        self._takes_all = any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())
        takes_columns = given is _GIVEN_BY_TRL
        options = [
            each
            for key, each in self._named.items()
            if key not in (*given, *ours, *INPUTS["verifier"]) and not (takes_columns and each.default is each.empty)
        ]
        offered = [each.replace(kind=each.KEYWORD_ONLY, annotation=each.empty) for each in (*ours.values(), *options)]
        self.__signature__ = inspect.Signature(offered)
        self.__doc__, self.__annotations__ = function.__doc__, {"chat": bool | None}

    def __call__(self, **inputs: Any) -> Any:
        arguments, read = self._prepare(**inputs)
        with self._advising():
            return read(self._call(arguments))

    def _call(self, arguments: Mapping[str, Any]) -> Any:
        return self.foreign_function(
            **{key: value for key, value in arguments.items() if self._takes_all or key in self._named}
        )

    @contextlib.contextmanager
    def _advising(self) -> Iterator[None]:
        try:
            yield
        except TypeError as error:
            if "string indices" not in str(error) or "chat" not in self.__signature__.parameters:
                raise
            advice = f"If it wants lists of messages, give --option {self._name}.chat=true"
            raise InputError(f"raised {describe_plugin_error(error)}. {advice}") from None


class _AsyncAdapter(_Adapter):
    async def __call__(self, **inputs: Any) -> Any:
        arguments, read = self._prepare(**inputs)
        with self._advising():
            return read(await self._call(arguments))


def _adapter(function: Callable[..., Any], prepare: _Prepare, given: Sequence[str], name: str) -> Definition:
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return (_AsyncAdapter if is_async else _Adapter)(function, prepare, given, name)


def _columns(tasks: Sequence[Task], required: Sequence[str]) -> dict[str, Any]:
    """As the file has them. A function that asks for the gold answer by another usual name gets it too."""
    names = {"id", "answer", *(column for task in tasks for column in task.columns)}
    columns = {name: [task.as_written(name) for task in tasks] for name in names}
    has_answers = any(task.answer is not None for task in tasks)
    return {name: columns["answer"] for name in required if has_answers and name in USUAL_NAMES["answer"]} | columns


def _after_the_prompt(messages: Sequence[Message], task: Task) -> list[Message]:
    """The model's replies, and what lies between them. A prompt may hold replies too, as examples."""
    is_reply = [message["role"] == "assistant" for message in messages]
    last_of_prompt = as_messages(task.prompt)[-1]["content"]
    asked = (at for at, each in enumerate(messages) if not is_reply[at] and last_of_prompt in each["content"])
    return list(messages[is_reply.index(True, next(asked, len(messages) - 1)) :])


def _verdict(score: Any, others: Mapping[str, Any]) -> Verdict:
    verdict = Verdict.of(score)
    numbers = {name: value for name, value in others.items() if isinstance(value, SupportsFloat)}
    metrics = {name: float(value) for name, value in numbers.items() if Verdict.of(value).score is not None}
    return Verdict(verdict.score, verdict.reason, metrics=metrics) if verdict.score is not None else verdict


def _how_to_give(name: str, missing: str, task: Task) -> str:
    if missing == "completion_ids":
        return f"{name} needs `completion_ids`. Give --option {name}.tokenizer=MODEL, or from_trl(..., tokenizer=...)"
    return f"{name} needs a column {missing!r}, and the rows have: {', '.join(['prompt', 'answer', *task.columns])}"


def _constants(code: CodeType | None) -> Iterator[object]:
    for constant in code.co_consts if code else ():
        yield from _constants(constant) if isinstance(constant, CodeType) else [constant]


@functools.cache
def _tokenizer(name: str) -> Any:
    import transformers

    return transformers.AutoTokenizer.from_pretrained(name)
