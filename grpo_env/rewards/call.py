"""One call of a verifier's function, with the arguments that it names, so that their order can never matter."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import anyio

from grpo_env import portal
from grpo_env.awaiting import is_being_cancelled
from grpo_env.errors import InputError, describe_plugin_error
from grpo_env.registry.binding import Bound, input_names, parameters
from grpo_env.registry.hooks import Definition, traits_of
from grpo_env.rewards.verdict import Cause, Verdict
from grpo_env.task import Message, Task, as_messages

Pair = tuple[str, Task]


NO_WORKSPACE = "it takes a `workspace`, and there is none. Play it in an episode, with --wrapper workspace"


class AnyWorkspace(Protocol):
    """What the core needs of an episode's `grpo_env.sandbox.Workspace`."""

    def new_shell(self) -> "AnyWorkspace": ...

    def close(self) -> None: ...


class Submission(NamedTuple):
    """What is put to a verifier. Without `messages`, the episode was just the task's prompt and the completion."""

    completion: str
    task: Task
    messages: Sequence[Message] | None = None
    workspace: AnyWorkspace | None = None

    @property
    def group(self) -> tuple[str, ...]:
        """Equal for the replies that are ranked together: those to one problem, unless a column tells them apart."""
        task = self.task
        return task.text or task.id, task.answer_text, str(task.get("step")), str(task.get("group"))

    def with_only(self, inputs: Container[str]) -> "Submission":
        """Without what the verifier does not read, which would only slow its way to another process."""
        messages = self.messages if "messages" in inputs else None
        return Submission(self.completion, self.task, messages, self.workspace if "workspace" in inputs else None)

    def own_shell(self) -> AnyWorkspace:
        """The episode's workspace, without the functions and variables that the model gave its shell."""
        if self.workspace is None:
            raise InputError(NO_WORKSPACE)
        return self.workspace.new_shell()

    def conversation(self) -> list[Message]:
        alone = [*as_messages(self.task.prompt), {"role": "assistant", "content": self.completion}]
        return [dict(message) for message in self.messages or alone]


@dataclass(frozen=True)
class Failure:
    """A call that gave no verdicts. Whose fault that is has not been decided yet."""

    cause: Cause
    reason: str = ""
    was_computing: bool = False  # it ran out of time while using the CPU, so it was not waiting for anything


Result = list[Verdict] | Failure

_VALUES: dict[str, Callable[[Submission], object]] = {
    "completion": lambda submission: submission.completion,
    "task": lambda submission: submission.task,
    "prompt": lambda submission: submission.task.prompt,
    "answer": lambda submission: submission.task.answer,
    "message": Submission.conversation,
    "workspace": Submission.own_shell,
}


class Call:
    """A verifier's definition and options, ready to run in this process. Nothing that it raises gets past here."""

    def __init__(self, definition: Definition, options: Mapping[str, Any], timeout: float) -> None:
        self._bound = Bound(definition, options)
        self.target, self.is_async = self._bound.target, self._bound.is_async
        self.inputs = input_names("verifier", definition)
        self.is_batch, self.is_group = "completions" in self.inputs, bool(traits_of(definition).get("group"))
        times_itself = bool(traits_of(definition).get("metered")) and "timeout" in parameters(definition)
        self._timeout = None if self.is_batch or times_itself else timeout

    def __call__(self, submissions: Sequence[Submission]) -> Result:
        """Score one submission, or for a batch verifier several, on this thread."""
        process = os.getpid()
        try:
            returned = self._bound(**self._arguments(submissions))
            if inspect.isawaitable(returned):
                return portal.run(self._within_timeout, lambda: returned, len(submissions))
            return self._read(returned, len(submissions))
        except (Exception, SystemExit) as error:
            return _raised(error)
        finally:
            if os.getpid() != process:  # the verifier forked, and its child must not answer too
                os._exit(0)

    async def awaited(self, submissions: Sequence[Submission]) -> Result:
        """The same for an async verifier, on the running event loop."""
        return await self._within_timeout(lambda: self._bound(**self._arguments(submissions)), len(submissions))

    async def _within_timeout(self, start: Callable[[], Awaitable[object]], count: int) -> Result:
        with anyio.move_on_after(self._timeout):
            try:
                return self._read(await start(), count)
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                    raise
                return _raised(error)
        return Failure(Cause.TIMEOUT)

    def _arguments(self, submissions: Sequence[Submission]) -> dict[str, object]:
        arguments: dict[str, object] = {}
        for name in self.inputs:
            value_of = _VALUES[name.removesuffix("s")]
            is_plural = self.is_batch and name.endswith("s")
            arguments[name] = list(map(value_of, submissions)) if is_plural else value_of(submissions[0])
        return arguments

    def _read(self, returned: object, count: int) -> list[Verdict]:
        return _read_batch(returned, count) if self.is_batch else [Verdict.of(returned)]


def _read_batch(returned: object, count: int) -> list[Verdict]:
    if not isinstance(returned, Iterable) or isinstance(returned, Mapping | Set | str | bytes):
        problem = f"returned a {type(returned).__name__}; return a list with one score for each completion, in order"
    elif len(scores := list(returned)) != count:
        problem = f"returned {len(scores)} scores for {count} completions"
    else:
        return [Verdict.of(score) for score in scores]
    return [Verdict.error(problem, Cause.BAD_RESULT)] * count


def _raised(error: BaseException) -> Failure:
    return Failure(
        Cause.RAISED, str(error) if isinstance(error, InputError) else f"raised {describe_plugin_error(error)}"
    )


def harmless_reply(task: Task) -> str:
    """A short, well-formed reply, to see whether a verifier or an environment works at all."""
    return f"<think>It is plain.</think>\n<answer>\\boxed{{{task.answer_text[:200] or 0}}}</answer>"
