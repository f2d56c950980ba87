"""Environments on public data sets. They load from the Hub, unless `--data` gives a copy."""

from collections.abc import Callable

from grpo_env import TaskSet


def gsm8k() -> TaskSet:
    """GSM8K's grade-school word problems; its test split is held out."""
    return TaskSet("openai/gsm8k:main@train", ["math"], "openai/gsm8k:main@test", template="boxed")


def math500() -> TaskSet:
    """MATH-500's competition problems, with levels: a test set."""
    return TaskSet("HuggingFaceH4/MATH-500@test", ["math"], template="boxed", is_test_set=True)


def ifeval() -> TaskSet:
    """IFEval's 541 prompts with checkable instructions: a test set."""
    return TaskSet("google/IFEval@train", ["instructions"], is_test_set=True)


def humaneval() -> TaskSet:
    """HumanEval's 164 functions to complete: a test set."""
    return TaskSet("openai/openai_humaneval@test", ["code"], is_test_set=True)


def mbpp() -> TaskSet:
    """MBPP's short Python problems; its test split is held out."""
    return TaskSet("google-research-datasets/mbpp:full@train", ["code"], "google-research-datasets/mbpp:full@test")


def _code_set(summary: str, tasks: str, held_out: str | None = None) -> Callable[[], TaskSet]:
    def factory() -> TaskSet:
        return TaskSet(tasks, ["code"], held_out)

    factory.__doc__ = f"{summary}; {'its test split' if held_out else 'a tenth'} is held out."
    return factory


def _code_test_set(summary: str, tasks: str) -> Callable[[], TaskSet]:
    def factory() -> TaskSet:
        return TaskSet(tasks, ["code"], is_test_set=True)

    factory.__doc__ = f"{summary}: a test set."
    return factory


_CODEFORCES = "open-r1/codeforces:verifiable"  # verifiable-prompts has each problem twice, once for C++
CODE_SETS = {
    "apps": _code_set("APPS's contest problems", "hf://datasets/codeparrot/apps/train.jsonl"),
    "taco": _code_set("TACO's problems that have a verified solution", "likaixin/TACO-verified@train"),
    "code_contests": _code_set("CodeContests", "deepmind/code_contests@train", "deepmind/code_contests@test"),
    "livecodebench": _code_test_set(
        "LiveCodeBench's first 400", "hf://datasets/livecodebench/code_generation_lite/test.jsonl"
    ),
    "deepcoder": _code_set("DeepCoder's TACO part", "agentica-org/DeepCoder-Preview-Dataset:taco@train"),
    "codeforces": _code_set("open-r1's Codeforces problems", f"{_CODEFORCES}@train", f"{_CODEFORCES}@test"),
    "kodcode": _code_set("10,000 of KodCode's tasks with pytest files", "KodCode/KodCode-Light-RL-10K@train"),
    "acecode": _code_set("AceCode's functions with asserts", "TIGER-Lab/AceCode-87K@train"),
    "leetcode": _code_set("LeetCodeDataset", "newfacade/LeetCodeDataset@train", "newfacade/LeetCodeDataset@test"),
    "bigcodebench": _code_test_set("BigCodeBench's tasks for libraries", "bigcode/bigcodebench@v0.1.4"),
    "humaneval_plus": _code_test_set("HumanEval with EvalPlus's tests", "evalplus/humanevalplus@test"),
    "mbpp_plus": _code_test_set("MBPP with EvalPlus's tests", "evalplus/mbppplus@test"),
}
