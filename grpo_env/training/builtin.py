"""Registers the presets' advantages and losses, as anyone's are. Listing them imports no torch."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from grpo_env.registry.hooks import Definition, hookimpl
from grpo_env.training.config import Preset


def z_score(rewards: Sequence[float]) -> list[float]:
    """Each reward less the group's mean, over their standard deviation."""
    from grpo_env.training.objective import group_advantages

    return group_advantages(rewards, z_score=True)


def centred(rewards: Sequence[float]) -> list[float]:
    """Each reward less the group's mean."""
    from grpo_env.training.objective import group_advantages

    return group_advantages(rewards, z_score=False)


def _loss_of(preset: str) -> Definition:
    def preset_loss(logprobs: Any, tokens: Any, totals: Any, objective: Any) -> Any:
        from grpo_env.training.objective import PRESETS, loss

        settings = {name: getattr(objective, name) for name in ("clip", "kl_coef", "kl_estimator")}
        return loss(dataclasses.replace(PRESETS[preset], **settings), logprobs, tokens, totals)

    preset_loss.__doc__ = f"The loss of the {preset} preset."
    return preset_loss


_LOSSES = {preset: _loss_of(preset) for preset in get_args(Preset)}


@hookimpl
def grpo_env_advantages() -> Mapping[str, Definition]:
    return {"z_score": z_score, "centred": centred}


@hookimpl
def grpo_env_losses() -> Mapping[str, Definition]:
    return _LOSSES
