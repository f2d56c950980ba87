"""Readers for the sets that trainers have repackaged, with a contest set's tests inside columns of their own."""

import re
from collections.abc import Mapping
from dataclasses import replace

from grpo_env import Task
from grpo_env.plugins.code import output
from grpo_env.plugins.code.readers.cases import any_tests
from grpo_env.plugins.code.readers.cells import decoded, is_compressed, references
from grpo_env.plugins.code.readers.unit_tests import bigcodebench, kodcode
from grpo_env.plugins.code.task import CodeTask, Functions, Stdio

_VERL_SOURCES = ("taco", "apps", "codecontests", "codeforces", "code", "leetcode", "livecodebench")


def deepcoder(task: Task) -> CodeTask | None:
    """DeepCoder, and rllm's copies of other sets: `tests`."""
    if not isinstance(tests := task.get("tests"), list | dict | str):
        return None
    known = references(task, "solutions", "solution", "canonical_solution")
    return CodeTask(
        any_tests(tests, task),
        None,
        task.get("starter_code", ""),
        known,
        seconds=12,
        has_usual_imports=True,
        packages=["numpy"],
    )


def verification_info(task: Task) -> CodeTask | None:
    """PrimeIntellect's verifiable-coding-problems, and open-r1's copies."""
    info = decoded(task.get("verification_info"), "verification_info")
    if not isinstance(info, Mapping) or "test_cases" not in info:
        return None
    return CodeTask(
        any_tests(info["test_cases"], task),
        prompt=None if task.text else task.get("problem_statement"),
        references=references(task, "gold_standard_solution"),
        language=info.get("language") or "python",
        seconds=5,
        has_usual_imports=True,
        packages=["numpy"],
    )


def verl(task: Task) -> CodeTask | None:
    """verl's Parquet files, such as Eurus-2: the tests are the reward model's `ground_truth`."""
    ability, is_nested = task.get("ability"), "reward_model" in task.columns
    is_code = is_nested and (ability == "code" or (not ability and task.get("data_source") in _VERL_SOURCES))
    if not is_code and not _are_tests(task.answer):  # its dumps, and its reward functions, are not told the ability
        return None
    return CodeTask(
        any_tests(decoded(task["reward_model"])["ground_truth"] if is_nested else task.answer, task),
        seconds=5,
        has_usual_imports=True,
        packages=["numpy"],
    )


def _are_tests(truth: object) -> bool:
    if isinstance(truth, str):
        return bool(re.match(r'\s*\{\s*"(?:inputs|outputs|fn_name)"', truth)) and '"outputs"' in truth
    return isinstance(truth, Mapping) and truth.get("inputs") is not None and truth.get("outputs") is not None


def nemo_gym(task: Task) -> CodeTask | None:
    """NeMo Gym: `verifier_metadata.unit_tests`, or BigCodeBench's columns inside `verifier_metadata`."""
    metadata = task.get("verifier_metadata")
    if isinstance(metadata, Mapping) and "test" in metadata and "unit_tests" not in metadata:
        inner = replace(task, columns={"code_prompt": "", **metadata})
        found = bigcodebench(inner) if metadata.get("code_prompt") else kodcode(inner)
        return found and replace(found, prompt=task.get("responses_create_params", {}).get("input"))
    if not isinstance(metadata, Mapping) or "unit_tests" not in metadata:
        return None
    prompt = task.get("responses_create_params", {}).get("input")
    return CodeTask(
        _as_livecodebench(any_tests(metadata["unit_tests"], task)), prompt, seconds=10, has_usual_imports=True
    )


def sandbox_fusion(task: Task) -> CodeTask | None:
    """SandboxFusion's copy of LiveCodeBench: a compressed `test`."""
    if not is_compressed(task.get("test")):
        return None
    tests = _as_livecodebench(any_tests(decoded(task["test"], "test")["input_output"], task))
    return CodeTask(tests, task.get("content"), seconds=6, has_usual_imports=True)


def _as_livecodebench(tests: Stdio | Functions) -> Stdio | Functions:
    """These sets store tests as APPS does, and grade them with LiveCodeBench's code."""
    return replace(tests, is_same=output.same_decimals) if isinstance(tests, Stdio) else tests
