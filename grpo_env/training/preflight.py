"""What is checked before the model loads, and what identifies a run's inputs."""

import contextlib
import json
import platform
from importlib import metadata
from typing import Any

from grpo_env import __version__
from grpo_env.auditing.checks import audit
from grpo_env.data.tasks import fingerprint
from grpo_env.environments.base import Environment
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.environments.wrapper import Wrapper
from grpo_env.errors import InputError
from grpo_env.runs import FORMAT_VERSION, Run, atomically
from grpo_env.task import prompt_text
from grpo_env.terminal import notice, warn
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import Recipe

_PACKAGES = ("torch", "transformers", "sympy", "vllm", "peft")
_FIXED_FOR_A_RUN = ("seed", "lora_rank")
_SHOWN = 5
QUICK_AUDIT_TASKS, QUICK_AUDIT_SECONDS = 12, 60


def drop_unusable_tasks(env: Environment, config: GRPOConfig) -> None:
    """Tasks that nothing could be scored on are reported and left out. Too many of them is bad input."""
    total = len(env.tasks) + len(env.held_out)
    if not (dropped := env.drop_unusable()):
        return
    if len(dropped) > config.max_error_share * total or not all(member.tasks for member in env.members()):
        task, why = dropped[0]
        raise InputError(
            f"{len(dropped):,} of {total:,} tasks cannot be scored. Task {task.id}: {why}. "
            "Fix the data, or check --verifier and --answer-column; `grpo-env audit` lists them all."
        )
    warn(f"{len(dropped):,} of {total:,} tasks cannot be scored and are left out; `grpo-env audit` lists them all")
    for task, why in dropped[:_SHOWN]:
        warn(f"task {task.id}: {why}")


def check_answers_are_found(env: Environment) -> None:
    """A function that reads the answer would otherwise compare every reply with None."""
    for member in env.members():
        code = getattr(member.rubric.correctness.definition, "__code__", None)
        reads_answer = code and {"answer", "answers", "answer_text"} & {
            *code.co_names,
            *code.co_varnames[: code.co_argcount],
        }
        if reads_answer and all(task.answer is None for task in member.tasks):
            columns = ", ".join(map(repr, member.tasks[0].columns))
            warn(f"the verifier reads the answer, and no task has one. Name it with --answer-column, from: {columns}")


def quick_audit(env: Environment) -> None:
    notice("auditing the rubric")
    result = audit(env, QUICK_AUDIT_TASKS, QUICK_AUDIT_SECONDS)
    if result.failures:
        warn("the audit found faults. `grpo-env audit` with the same settings shows more, and --no-audit skips this")
    for failure in result.failures[:_SHOWN]:
        warn(f"{failure.summary}. {failure.examples[0] if failure.examples else ''}")
    for gap in (check for check in result.checks if check.is_gap and result.passed):
        notice(f"not audited: {gap.summary}")


def describe_run(model: str, env: Environment, config: GRPOConfig) -> tuple[dict[str, Any], str]:
    """The contents of run.json and of config.toml."""
    recipe, reruns = Recipe(model, EnvironmentSettings(), config).to_toml(), False
    with contextlib.suppress(TypeError):
        if env.settings and model:
            recipe, reruns = Recipe(model, env.settings, config).to_toml(), True
    packages = {"grpo-env": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            packages[name] = metadata.version(name)
    manifest = {
        "format_version": FORMAT_VERSION,
        "packages": packages,
        "plugins": env.host.versions if env.host else {},
        "tasks_hash": fingerprint([*env.tasks, *env.held_out]),
        "model": model,
        "environment": env.name,
        "verifiers": sorted({name for member in env.members() for name in member.rubric.verifiers}),
        "instructions": "\n".join(_instructions(member) for member in env.members()),
        "reruns_from_config": reruns,
        **{name: getattr(config, name) for name in _FIXED_FOR_A_RUN},
    }
    note = "" if reruns else "# This run's model or environment was made in Python, so its script reruns it.\n"
    return manifest, note + recipe


def _instructions(env: Environment) -> str:
    """What the model is told beyond the task, so that a report can say which behaviours were asked for."""
    shown = prompt_text(env.template.messages("")) + env.template.prefill
    return f"{shown} ({type(env).__name__})" if isinstance(env, Wrapper) else shown


def check_resumable(run: Run, manifest: dict[str, Any]) -> None:
    before = run.read_manifest()
    if before["tasks_hash"] != manifest["tasks_hash"]:
        raise InputError(
            f"the data has changed since {run.path} began, so it cannot be resumed. "
            f"Restore the data, or start a new run with --model {run.checkpoints}/STEP."
        )
    for name in _FIXED_FOR_A_RUN:
        if before[name] != manifest[name]:
            raise InputError(f"{run.path} began with {name} = {before[name]}, and a resume cannot change that.")
    for origin, version in before["plugins"].items():
        if origin != "built-in" and manifest["plugins"].get(origin, version) != version:
            warn(f"the plugin {origin} has changed since this run began, so rewards may differ")


def write_description(run: Run, manifest: dict[str, Any], recipe: str) -> None:
    """run.json goes last and only once, since it is what makes the folder a run."""
    with atomically(run.config) as path:
        path.write_text(recipe, "utf-8")
    if not run.manifest.exists():
        with atomically(run.manifest) as path:
            path.write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
