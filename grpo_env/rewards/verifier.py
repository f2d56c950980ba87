"""A verifier as the host holds it: its definition and options, and the executor that suits it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, cast

from pydantic import Field, PositiveFloat

from grpo_env import portal
from grpo_env.awaiting import Batcher
from grpo_env.data.spreadsheet_damage import spreadsheet_damage
from grpo_env.errors import InputError, RunError, describe
from grpo_env.limits import MAX_REPLY_CHARACTERS
from grpo_env.registry.binding import check_options, check_signature, option_names
from grpo_env.registry.hooks import Definition, traits_of
from grpo_env.rewards.call import Call, Pair, Submission
from grpo_env.rewards.dispatch import Dispatcher, OnTimeout
from grpo_env.rewards.executors.choice import Needs, choose_executor
from grpo_env.rewards.executors.processes import WorkerPool
from grpo_env.rewards.executors.worker import Packed
from grpo_env.rewards.methods import VerifierMethods, WithDefaults
from grpo_env.rewards.verdict import Verdict
from grpo_env.task import Task
from grpo_env.terminal import stdout_to_stderr
from grpo_env.validation import convert

TaskCheck = Literal["check_task", "try_task", "check_teaching"]

DEFAULT_TIMEOUT = 10.0
# How a verifier is run. The decorator and the options both set these, unless it has a parameter of the same name.
RUN_OPTIONS: dict[str, Any] = {
    "timeout": PositiveFloat,
    "concurrency": Annotated[int, Field(ge=1, le=256)],
    "on_timeout": OnTimeout,
    "fallback_for": str,
    "fallback_when": Literal["undecided", "wrong"],
}


class Verifier:
    def __init__(
        self, name: str, definition: Definition, options: Mapping[str, Any], timeout: float | None, pool: WorkerPool
    ) -> None:
        check_signature("verifier", name, definition)
        self.name, self.definition = name, definition
        traits, accepted = traits_of(definition), option_names("verifier", definition)
        self.is_metered = bool(traits.get("metered"))
        own = {key: value for key, value in options.items() if key in accepted or key not in RUN_OPTIONS}
        for_us = {key: value for key, value in options.items() if key not in own}
        if timeout and self.is_metered and "timeout" in accepted:
            own.setdefault("timeout", timeout)
        self.options = check_options("verifier", name, definition, own)

        how = _run_options(name, {**traits, "timeout": timeout or traits.get("timeout"), **for_us})
        self.timeout: float = how.get("timeout", DEFAULT_TIMEOUT)
        self.fallback_for: str | None = how.get("fallback_for")
        self.doubts_wrong = how.get("fallback_when") == "wrong"
        self._call = call = self._set_up()
        self.is_group, self.inputs = call.is_group, call.inputs
        self.methods = cast(VerifierMethods, WithDefaults(call.target))

        in_host, concurrency = traits.get("in_host", False), how.get("concurrency")
        if takes_workspace := "workspace" in self.inputs:  # which only this process can reach, wherever it runs
            in_host, concurrency = True, concurrency or pool.size
        needs = Needs(
            call,
            pack=functools.partial(Packed, name, definition, self.options, self.timeout),
            pack_for_a_node=functools.partial(Packed, name, Verifier, name, definition, options, timeout),
            timeout=self.timeout,
            in_host=in_host,
            is_portable=traits.get("portable", not in_host) and not takes_workspace,
            concurrency=concurrency,
            # A verifier in the host declares its concurrency for one machine, so only the user's holds for a cluster.
            concurrency_in_a_cluster=concurrency if "concurrency" in for_us or not in_host else None,
        )
        self.executor = choose_executor(needs, pool)
        self._dispatcher = Dispatcher(name, self.executor, call, self.timeout, how.get("on_timeout", "zero"))
        self._batcher = Batcher[Submission, Verdict]()

    async def verdicts(self, submissions: Sequence[Submission]) -> list[Verdict]:
        """Episodes that end at the same moment reach a batch verifier in one call."""
        refusals = list(map(_refusal, submissions))
        asked = [
            each.with_only(self.inputs) for each, refusal in zip(submissions, refusals, strict=True) if not refusal
        ]
        if len(asked) == 1 and self._call.is_batch and not self.is_group:
            given = iter([await self._batcher.join(asked[0], self._dispatcher.verdicts)])
        else:
            given = iter(await self._dispatcher.verdicts(asked) if asked else ())
        return [refusal or next(given) for refusal in refusals]

    def score(self, pairs: Sequence[Pair]) -> list[Verdict]:
        """As `verdicts`, for blocking code."""
        return portal.run(self.verdicts, [Submission(*pair) for pair in pairs])

    def defines(self, method: str) -> bool:
        return callable(getattr(self._call.target, method, None))

    def objection(self, task: Task, check: TaskCheck = "check_task") -> str | None:
        """What that method of the verifier holds against the task, or None."""
        try:
            with stdout_to_stderr():
                getattr(self.methods, check)(task)
        except RunError:
            raise
        except Exception as error:
            return str(error) if isinstance(error, ValueError) else describe(error)
        return None

    def notes(self) -> list[str]:
        return [*self.methods.notes(), *self.executor.notes()]

    def close(self) -> None:
        """End the processes. Scoring again starts new ones."""
        self.executor.close()
        self.methods.close()

    def _set_up(self) -> Call:
        try:
            with stdout_to_stderr():
                return Call(self.definition, self.options, self.timeout)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"verifier {self.name!r} could not be set up: {describe(error)}") from error


def _run_options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {key: given[key] for key in RUN_OPTIONS if given.get(key) is not None}
    return {key: convert(f"option {name}.{key}", value, RUN_OPTIONS[key]) for key, value in chosen.items()}


def _refusal(submission: Submission) -> Verdict | None:
    """The verdict on what is never put to a verifier."""
    if len(submission.completion) > MAX_REPLY_CHARACTERS:
        return Verdict(0, f"the reply is longer than the limit of {MAX_REPLY_CHARACTERS:,} characters")
    if damage := spreadsheet_damage(submission.task):
        return Verdict.error(damage)
    return None
