"""What identifies a run's inputs, and what a resume says when they have changed."""

import contextlib
import dataclasses
import datetime
import hashlib
import inspect
import json
import platform
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from grpo_env import __version__
from grpo_env.data.since_format_1 import is_read_differently
from grpo_env.data.tasks import fingerprint
from grpo_env.environments.environment import Environment
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.environments.tools.toolbox import Toolbox
from grpo_env.environments.wrapper import Wrapper
from grpo_env.errors import InputError
from grpo_env.registry.hooks import Definition, Kind, name_of
from grpo_env.runs.folder import Run
from grpo_env.runs.manifest import FORMAT_VERSION, Manifest
from grpo_env.task import prompt_text
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import Recipe
from grpo_env.training.rollouts.rollout import Rollout

_PACKAGES = ("torch", "transformers", "sympy", "vllm", "peft")
_OPTIONS_THAT_PAY_THE_SAME = ("workers", "sandbox", "plugin_readers", "concurrency", "retries")
_ONE_PLUGIN: tuple[Kind, ...] = ("advantage", "loss", "curriculum")


def describe_run(model: str, env: Environment, config: GRPOConfig) -> tuple[Manifest, str]:
    """The contents of run.json, but for the checksums of weights, and of config.toml."""
    named = {kind: _name(given) for kind in _ONE_PLUGIN if (given := getattr(config, kind))}
    by_name = config.replace(**named, callback=list(map(_name, config.callback)))
    recipe, reruns = Recipe(model, EnvironmentSettings(), by_name).to_toml(), False
    with contextlib.suppress(TypeError):
        if env.settings and model:
            recipe, reruns = Recipe(model, env.settings, config).to_toml(), True
    packages = {"grpo-env": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            packages[name] = metadata.version(name)
    manifest = Manifest(
        FORMAT_VERSION,
        packages,
        plugins=env.host.versions if env.host else {},
        tasks_hash=fingerprint([*env.tasks, *env.held_out]),
        model=model,
        environment=env.name,
        verifiers=sorted({name for member in env.members() if member.rubric for name in member.rubric.verifiers}),
        instructions="\n".join(_instructions(member) for member in env.members()),
        reruns_from_config=reruns,
        seed=config.seed,
        lora_rank=config.lora_rank,
        rewards=dict(_rewards(env)) | dict(_trainer_plugins(env, config)),
        date=datetime.date.today().isoformat(),
    )
    note = "" if reruns else "# This run's model or environment was made in Python, so its script reruns it.\n"
    return manifest, note + recipe


def check_same_inputs(run: Run, now: Manifest) -> None:
    """Refuse the changes that a checkpoint makes no sense under."""
    before = run.description()
    if before.tasks_hash != now.tasks_hash and not _was_misread(run):
        raise InputError(
            f"the data has changed since {run.path} began, so it cannot be resumed. "
            f"Restore the data, or start a new run with --model {run.checkpoints}/STEP."
        )
    for name in ("seed", "lora_rank"):
        if (value := getattr(before, name)) != getattr(now, name):
            raise InputError(f"{run.path} began with {name} = {value}, and a resume cannot change that.")
    if _differ(before.demonstrations_hash, now.demonstrations_hash):
        raise InputError(
            f"the demonstrations have changed in the middle of the warm start of {run.path}. Restore them."
        )
    if _differ(before.base_checksum, now.base_checksum):
        raise InputError(
            f"the base model {now.model} has changed since {run.path} began, so its LoRA adapter no longer fits. "
            "Restore that model."
        )


def _was_misread(run: Run) -> bool:
    if run.description().format_version > 1:
        return False
    config = run.read_config()
    tables = [config, *(each for each in config.get("environment", ()) if isinstance(each, dict))]
    return any(is_read_differently(table[key]) for table in tables for key in ("data", "eval_data") if key in table)


def changes(before: Manifest, now: Manifest) -> Iterator[str]:
    """The changes that a run can go on under, which the user must hear of."""
    if before.tasks_hash != now.tasks_hash:
        yield "this run's data is read more correctly than when it began, so its tasks differ, and were not checked"
    by_name = {Path(origin).name: version for origin, version in now.plugins.items()}  # its folder may have moved
    for origin, version in before.plugins.items():
        if origin != "built-in" and now.plugins.get(origin, by_name.get(Path(origin).name, version)) != version:
            yield f"the plugin {origin} has changed since this run began, so rewards may differ"
    if _differ(before.reference_checksum, now.reference_checksum):
        yield "the reference model has changed since this run began, so the KL term now pulls towards other weights"
    if before.rewards is None or now.rewards is None:
        if set(before.verifiers) - {"return"} != set(now.verifiers) - {"return"}:
            yield f"the rubric has changed since this run began, from {before.verifiers} to {now.verifiers}"
        yield "this run is in format 1, so changes to its reference model and its rubric's settings were not checked"
        return
    for part in sorted(before.rewards.keys() | now.rewards.keys()):
        if (then := before.rewards.get(part, "absent")) != (today := now.rewards.get(part, "absent")):
            yield f"the rubric has changed since this run began: {part} was {then}, and is {today}"


def upgraded(before: Manifest, now: Manifest) -> Manifest:
    """A run's first description in today's format. What it did not record is taken as it is now."""
    missing = {name: value for name, value in vars(now).items() if getattr(before, name) is None}
    return dataclasses.replace(before, **missing, tasks_hash=now.tasks_hash, format_version=FORMAT_VERSION)


def hash_tokens(rollouts: Iterable[Rollout]) -> str:
    return hashlib.sha256(ascii([rollout.token_ids for rollout in rollouts]).encode()).hexdigest()


def _differ(before: object, now: object) -> bool:
    return None not in (before, now) and before != now


def _instructions(env: Environment) -> str:
    """What the model is told beyond the task, so that a report can say which behaviours were asked for."""
    shown = prompt_text(env.template.messages("")) + env.template.prefill
    return f"{shown} ({type(env).__name__})" if isinstance(env, Wrapper) else shown


def _rewards(env: Environment) -> Iterator[tuple[str, str]]:
    for member in env.members():
        prefix = f"{member.name}/" if len(env.members()) > 1 else ""
        layer = member
        while isinstance(layer, Wrapper):
            numbers = {name: value for name, value in vars(layer).items() if isinstance(value, int | float)}
            yield f"{prefix}{type(layer).__name__}", json.dumps(numbers, sort_keys=True)
            for name, tool in layer.tools.items() if isinstance(layer, Toolbox) else ():
                yield f"{prefix}the tool {name}", json.dumps({"code": _code_hash(tool.definition), **dict(tool.limits)})
            layer = layer.inner
        if code := _code_hash(type(layer)):
            yield f"{prefix}environment", json.dumps({"code": code})
        if not (rubric := member.rubric):
            continue
        for criterion in rubric.criteria:
            verifier = rubric.verifiers[criterion.name]
            settings = {
                "weight": float(criterion.weight),
                "gate": float(criterion.gate),
                "code": _code_hash(verifier.definition),
            }
            settings |= {k: v for k, v in verifier.options.items() if k not in _OPTIONS_THAT_PAY_THE_SAME}
            shown = {name: value for name, value in settings.items() if value or name not in ("gate", "code")}
            yield prefix + criterion.name, json.dumps(shown, default=lambda value: type(value).__name__)


def _trainer_plugins(env: Environment, config: GRPOConfig) -> Iterator[tuple[str, str]]:
    for kind in _ONE_PLUGIN:
        if given := getattr(config, kind):
            definition = env.host.find(kind, given) if env.host and isinstance(given, str) else given
            options = {key: value for key, value in env.options.items() if key.startswith(f"{_name(given)}.")}
            yield (
                f"the {kind}",
                json.dumps({"name": _name(given), "code": _code_hash(definition), **options}, default=str),
            )


def _name(given: str | Definition) -> str:
    return given if isinstance(given, str) else name_of(given)


def _code_hash(definition: Definition) -> str | None:
    """Only for a user's own code: the built-in ones have the package's version."""
    with contextlib.suppress(OSError, TypeError, AttributeError):
        if not definition.__module__.startswith("grpo_env."):
            captured = inspect.getclosurevars(definition).nonlocals if inspect.isfunction(definition) else {}
            numbers = {name: value for name, value in captured.items() if isinstance(value, int | float | str)}
            return hashlib.sha256(ascii((inspect.getsource(definition), numbers)).encode()).hexdigest()[:8]
    return None
