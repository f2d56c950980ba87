"""Registers the built-in plugins."""

from collections.abc import Mapping

from grpo_env import hookimpl
from grpo_env.plugin_api import Definition
from grpo_env.plugins import (
    aha,
    arithmetic,
    calculator,
    choice,
    countdown,
    json_schema,
    judge,
    length,
    match,
    public_sets,
    reasoning_gym,
    repetition,
    reward_model,
    think_format,
)
from grpo_env.plugins.code import probes
from grpo_env.plugins.code.functions import functions
from grpo_env.plugins.code.readers import READERS
from grpo_env.plugins.code.tool import Python, PythonTool
from grpo_env.plugins.code.verifier import Code
from grpo_env.plugins.instructions import substance, writing
from grpo_env.plugins.instructions.verifier import Instructions
from grpo_env.plugins.math.verifier import Math
from grpo_env.plugins.retry import Retry
from grpo_env.plugins.terminal.environment import Terminal
from grpo_env.plugins.terminal.workspace import WithWorkspace, bash


@hookimpl
def grpo_env_verifiers() -> Mapping[str, Definition]:
    return {
        "math": Math,
        "code": Code,
        "format": think_format.think_format,
        "countdown": countdown.Countdown,
        "exact": match.Exact,
        "regex": match.Regex,
        "choice": choice.Choice,
        "json_schema": json_schema.JsonSchema,
        "instructions": Instructions,
        "substance": substance.substance,
        "length": length.Length,
        "repetition": repetition.repetition,
        "reward_model": reward_model.RewardModel,
        "judge": judge.Judge,
        "judge_rank": judge.JudgeRank,
        "reasoning_gym": reasoning_gym.ReasoningGym,
    }


@hookimpl
def grpo_env_environments() -> Mapping[str, Definition]:
    return {
        "aha": aha.aha,
        "arithmetic": arithmetic.arithmetic,
        "countdown": countdown.countdown,
        "products": calculator.products,
        "reasoning_gym": reasoning_gym.reasoning_gym,
        "gsm8k": public_sets.gsm8k,
        "math500": public_sets.math500,
        "writing": writing.writing,
        "terminal": Terminal,
        "ifeval": public_sets.ifeval,
        "functions": functions,
        "humaneval": public_sets.humaneval,
        "mbpp": public_sets.mbpp,
        **public_sets.CODE_SETS,
    }


@hookimpl
def grpo_env_readers() -> Mapping[str, Definition]:
    return READERS


@hookimpl
def grpo_env_wrappers() -> Mapping[str, Definition]:
    return {"retry": Retry, "python_tool": PythonTool, "workspace": WithWorkspace}


@hookimpl
def grpo_env_tools() -> Mapping[str, Definition]:
    return {"python": Python, "calculator": calculator.calculator, "bash": bash}


@hookimpl
def grpo_env_probes() -> Mapping[str, Definition]:
    found = (probes.constant_return, probes.early_exit, probes.equal_to_everything, probes.examples_hard_coded)
    return {probe.__name__: probe for probe in (countdown.ignores_the_numbers, *found)}
