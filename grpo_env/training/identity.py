"""What identifies a training run's inputs, and what a resume says when they have changed."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from grpo_env.credentials import FROM_VARIABLE, recorded
from grpo_env.environments.environment import Environment
from grpo_env.errors import InputError
from grpo_env.registry.hooks import Definition, Kind, name_of
from grpo_env.runs.description import OPTIONS_THAT_PAY_THE_SAME, code_hash, describe_run
from grpo_env.runs.folder import Run
from grpo_env.runs.manifest import FORMAT_VERSION, Manifest
from grpo_env.runs.rollout import Rollout
from grpo_env.training.config import GRPOConfig

_SETTINGS_OF_A_CURVE = ("cut_off", "max_new_tokens", "max_turns", "max_episode_tokens", "eval_temperature")
_ONE_PLUGIN: tuple[Kind, ...] = ("advantage", "loss", "curriculum")


def describe_training(model: str, env: Environment, config: GRPOConfig) -> tuple[Manifest, str]:
    """The contents of run.json, but for the checksums of weights, and of config.toml."""
    plugins = {kind: given for kind in _ONE_PLUGIN if (given := getattr(config, kind))}
    settings = dict(config) | {kind: _name(given) for kind, given in plugins.items()}
    settings["callback"] = list(map(_name, config.callback))
    settings["clip_ratio"], settings["clip_ratio_high"] = config.clip_range()
    are_named = all(isinstance(given, str) for given in (*plugins.values(), *config.callback))
    manifest, recipe = describe_run(model, env, settings, are_named)
    rewards = {**(manifest.rewards or {}), **dict(_trainer_plugins(env, config))}
    return dataclasses.replace(manifest, rewards=rewards, is_audited=False if config.steps else None), recipe


def check_same_inputs(run: Run, now: Manifest) -> None:
    """Refuse the changes that a checkpoint makes no sense under."""
    before = run.description()
    for name in ("seed", "lora_rank"):
        if (value := getattr(before, name)) != getattr(now, name):
            raise InputError(f"{run.path} began with {name} = {value}, and a resume cannot change that.")
    if differ(before.demonstrations_hash, now.demonstrations_hash):
        raise InputError(
            f"the demonstrations have changed in the middle of the warm start of {run.path}. Restore them."
        )
    if differ(before.base_checksum, now.base_checksum):
        raise InputError(
            f"the base model {now.model} has changed since {run.path} began, so its LoRA adapter no longer fits. "
            "Restore that model."
        )


def reward_changes(run: Run, now: Manifest, env: Environment, config: GRPOConfig) -> list[str]:
    """How the reward differs from the one that the run was trained and measured with."""
    before, found = run.description(), []
    by_name = {Path(origin).name: version for origin, version in now.plugins.items()}  # its folder may have moved
    for origin, version in before.plugins.items():
        is_a_file = version.startswith("sha256:")
        if is_a_file and now.plugins.get(origin, by_name.get(Path(origin).name, version)) != version:
            found.append(f"the plugin {origin} has changed")
    if before.instructions != now.instructions:
        found.append("the template has changed")
    settings = run.read_config()
    for name in _SETTINGS_OF_A_CURVE:
        if settings.get(name, value := getattr(config, name)) != value:
            found.append(f"{name} was {settings[name]}, and is {value}")
    if before.rewards is None or now.rewards is None:
        if set(before.verifiers) - {"return"} != set(now.verifiers) - {"return"}:
            found.append(f"the verifiers were {before.verifiers}, and are {now.verifiers}")
        return found
    for part in sorted(before.rewards.keys() | now.rewards.keys()):
        then, today = (_reward_settings(each.get(part)) for each in (before.rewards, now.rewards))
        if then and today and before.format_version < 3:  # a verifier did not yet keep its environment's options
            today = {
                key: value for key, value in today.items() if key in then or f"{part}.{key}" in env.resolved.options
            }
        if then != today:
            found.append(f"{part} was {_in_words(then)}, and is {_in_words(today)}")
    return found


def _reward_settings(described: str | None) -> dict[str, Any] | None:
    if described is None:
        return None
    settings = recorded("", json.loads(described))
    return {
        name: value
        for name, value in settings.items()
        if name not in OPTIONS_THAT_PAY_THE_SAME and not str(value).startswith(FROM_VARIABLE)
    }


def _in_words(settings: dict[str, Any] | None) -> str:
    return "absent" if settings is None else json.dumps(settings)


def continued(before: Manifest, now: Manifest) -> Manifest:
    """A run's first description in today's format. What it did not record is taken as it is now."""
    missing = {name: value for name, value in vars(now).items() if getattr(before, name) is None}
    missing.pop("is_audited", None)
    current = {name: getattr(now, name) for name in ("tasks_hash", "rewards", "hold_out", "left_out")}
    return dataclasses.replace(before, **missing | current, format_version=FORMAT_VERSION)


def hash_tokens(rollouts: Iterable[Rollout]) -> str:
    return hashlib.sha256(ascii([rollout.token_ids for rollout in rollouts]).encode()).hexdigest()


def differ(before: object, now: object) -> bool:
    return None not in (before, now) and before != now


def _trainer_plugins(env: Environment, config: GRPOConfig) -> Iterator[tuple[str, str]]:
    for kind in _ONE_PLUGIN:
        if given := getattr(config, kind):
            definition = env.resolved.plugins().find(kind, given) if isinstance(given, str) else given
            own = {key: value for key, value in env.resolved.options.items() if key.startswith(f"{_name(given)}.")}
            settings = {"name": _name(given), "code": code_hash(definition)}
            settings |= {key: recorded(key, value) for key, value in own.items()}
            yield f"the {kind}", json.dumps(settings, default=str)


def _name(given: str | Definition) -> str:
    return given if isinstance(given, str) else name_of(given)
