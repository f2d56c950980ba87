"""Environments on public data sets. They load from the Hub, unless `--data` gives a copy."""

from grpo_env import TaskSet


def gsm8k() -> TaskSet:
    """GSM8K's grade-school word problems; its test split is held out."""
    return TaskSet("openai/gsm8k:main@train", ["math"], "openai/gsm8k:main@test", template="boxed")


def math500() -> TaskSet:
    """MATH-500's competition problems, with levels; a tenth is held out."""
    return TaskSet("HuggingFaceH4/MATH-500@test", ["math"], template="boxed")


def humaneval() -> TaskSet:
    """HumanEval's 164 functions to complete; a tenth is held out."""
    return TaskSet("openai/openai_humaneval@test", ["code"])


def mbpp() -> TaskSet:
    """MBPP's short Python problems; its test split is held out."""
    return TaskSet("google-research-datasets/mbpp:full@train", ["code"], "google-research-datasets/mbpp:full@test")
