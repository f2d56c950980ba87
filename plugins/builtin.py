"""Registers the built-in plugins."""

from collections.abc import Mapping

from grpo_env.hooks import Definition, hookimpl
from grpo_env.plugins import arithmetic, countdown, public_sets, think_format
from grpo_env.plugins.math.verifier import Math
from grpo_env.plugins.retry import Retry


@hookimpl
def grpo_env_verifiers() -> Mapping[str, Definition]:
    return {
        "math": Math,
        "format": think_format.think_format,
        "countdown": countdown.Countdown,
    }


@hookimpl
def grpo_env_environments() -> Mapping[str, Definition]:
    return {
        "arithmetic": arithmetic.arithmetic,
        "countdown": countdown.countdown,
        "gsm8k": public_sets.gsm8k,
        "math500": public_sets.math500,
    }


@hookimpl
def grpo_env_wrappers() -> Mapping[str, Definition]:
    return {"retry": Retry}
