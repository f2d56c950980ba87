"""The `instructions` verifier."""

import dataclasses
import re
import statistics
from collections.abc import Callable, Mapping
from typing import Any

import pydantic

from grpo_env import Task, Verdict
from grpo_env.plugin_api import Definition, describe_plugin_error, unknown
from grpo_env.plugins.instructions.rows import Instruction, column, instructions_of
from grpo_env.replies import after_thinking

_VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff]")
_TRIAL_REPLY = "A reply to try the arguments on."


class Instructions:
    """1 if the reply follows every checkable instruction of its task, as in IFEval. With `partial`, the share followed.

    The host gives `plugin_constraints`: each kind of instruction, by name.
    """

    metric_names = ("prompt_strict", "prompt_loose", "instruction_strict", "instruction_loose")

    def __init__(self, plugin_constraints: Mapping[str, Definition], partial: bool | None = None) -> None:
        self._kinds, self._partial = plugin_constraints, partial
        self._validated: dict[str, Callable[..., Any]] = {}

    def claims(self, task: Task) -> bool:
        try:
            return instructions_of(task) is not None
        except ValueError:  # they are instructions, and `check_task` says what is wrong with them
            return True

    def adopt(self, task: Task) -> Task:
        """NeMo Gym's newer rows have no `prompt` column."""
        request = task.get("responses_create_params")
        prompt = request.get("input") if isinstance(request, Mapping) else None
        inner = task.get("verifier_metadata")
        prompt = prompt or (inner.get("prompt") if isinstance(inner, Mapping) else None)
        return dataclasses.replace(task, prompt=prompt) if prompt and not task.text and self.claims(task) else task

    def reference(self, task: Task) -> str | None:
        """A `ground_truth` holds instructions, and is no reply."""
        return str(task.get("reference", "")) or None

    def check_task(self, task: Task) -> None:
        self._is_partial(task)
        for instruction in _required(task):
            self._follows(_TRIAL_REPLY, instruction)

    def __call__(self, completion: str, task: Task) -> Verdict:
        try:
            self.check_task(task)
        except ValueError as error:
            return Verdict.error(str(error))
        is_about_the_marker = "</think>" in task.text  # then a reply may hold it, with no thinking before it
        instructions, text = _required(task), after_thinking(completion, not is_about_the_marker).replace("\r\n", "\n")
        strict = [self._follows(text, each) for each in instructions]
        loose = [
            is_followed or any(self._follows(variant, each) for variant in _loose_readings(text))
            for each, is_followed in zip(instructions, strict, strict=True)
        ]
        broken = ", ".join(each.kind for each, is_followed in zip(instructions, strict, strict=True) if not is_followed)
        return Verdict(
            statistics.fmean(strict) if self._is_partial(task) else all(strict),
            f"follows {sum(strict)} of {len(strict)}" + (f"; not {broken}" if broken else ""),
            feedback=f"These instructions were not followed: {broken}." if broken else "",
            metrics=_metrics(instructions, strict, loose),
        )

    def cut_off_metrics(self, task: Task) -> dict[str, float]:
        """It follows none. To leave it out of the figures would flatter a model that runs on."""
        instructions = instructions_of(task) or []
        return _metrics(instructions, [False] * len(instructions), [False] * len(instructions)) if instructions else {}

    def _is_partial(self, task: Task) -> bool:
        mode = column(task, "grading_mode") or "binary"
        if mode not in ("binary", "fraction"):
            raise unknown("grading_mode", str(mode), ("binary", "fraction"))
        return mode == "fraction" if self._partial is None else self._partial

    def _follows(self, text: str, instruction: Instruction) -> bool:
        kind, arguments = instruction
        if kind not in self._kinds:
            raise unknown("kind of instruction", kind, self._kinds, "Add one with @grpo_env.constraint.")
        if kind not in self._validated:
            self._validated[kind] = pydantic.validate_call(self._kinds[kind])
        if not _VISIBLE.search(text):
            return False
        try:
            is_followed = self._validated[kind](text.strip(), **arguments)
        except pydantic.ValidationError as error:
            problems = "; ".join(f"{each['loc'][0]}: {each['msg'].lower()}" for each in error.errors())
            raise ValueError(f"{kind} has bad arguments ({problems})") from None
        except ValueError as error:
            is_ours = self._kinds[kind].__module__.startswith("grpo_env.")
            raise ValueError(f"{kind}: {error if is_ours else describe_plugin_error(error)}") from error
        if is_followed not in (True, False):
            raise ValueError(f"{kind} returned {is_followed!r}. A constraint returns True or False")
        return bool(is_followed)


def _required(task: Task) -> list[Instruction]:
    if (instructions := instructions_of(task)) is None:
        raise ValueError("the task has no instructions. Give it the columns `instruction_id_list` and `kwargs`")
    return instructions


def _loose_readings(text: str) -> list[str]:
    """IFEval's allowance for a line of greeting, a line of farewell, and markdown's asterisks."""
    lines = text.strip().split("\n")
    trimmed = ["\n".join(part) for part in (lines[1:], lines[:-1], lines[1:-1])]
    return [*trimmed, *(each.replace("*", "") for each in (text, *trimmed))]


def _metrics(instructions: list[Instruction], strict: list[bool], loose: list[bool]) -> dict[str, float]:
    """IFEval's four figures and one for each kind. A share has a count, so that each instruction weighs the same."""
    metrics: dict[str, float] = {"prompt_strict": all(strict), "prompt_loose": all(loose)}
    outcomes = {"instruction_strict": strict, "instruction_loose": loose}
    for instruction, is_followed in zip(instructions, strict, strict=True):
        outcomes.setdefault(instruction.kind, []).append(is_followed)
    for name, own in outcomes.items():
        metrics[name] = statistics.fmean(own)
        if len(own) > 1:
            metrics[f"{name}/count"] = len(own)
    return metrics
