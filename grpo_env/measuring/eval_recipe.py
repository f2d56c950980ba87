"""The recipe that `eval` uses: from its flags, and from the training run that the model came from, if one did."""

from collections.abc import Mapping
from typing import Any

from grpo_env.environments.benchmarks import eval_sources
from grpo_env.errors import InputError
from grpo_env.registry.host import PluginHost
from grpo_env.runs.folder import Run
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import Recipe, built_in_names

_NO_TRAINING = {"steps": 0, "max_staleness": 0, "pass_rate": None}  # a run's own would be at odds with `eval`'s flags
CHOOSE_TASKS = {"data", "environment", "eval_data", "level", "eval_split", "hold_out"}


def eval_recipe(name: str | None, flags: Mapping[str, Any], run: Run | None, has_environment: bool) -> Recipe:
    """If the caller `has_environment`, only the other settings of the recipe count."""
    overrides = {**flags, **_NO_TRAINING}
    if str(overrides.get("eval_samples", 1)) != "1":
        overrides.setdefault("eval_temperature", 1.0)
    if has_environment or name in built_in_names() or CHOOSE_TASKS & flags.keys():
        overrides.setdefault("eval_tasks", None)  # a sample that suited training is not the benchmark
    if name:
        return Recipe.load(name, overrides)
    if run:
        overrides = {"sampler": "auto", "matmul": "auto"} | overrides
        if {"data", "environment"} & flags.keys():
            overrides = {"eval_data": None, "hold_out": "auto"} | overrides
        if run.description().reruns_from_config and "environment" not in flags and not has_environment:
            return Recipe.load(run.config, overrides)
        run_settings = {key: value for key, value in run.read_config().items() if key in GRPOConfig.model_fields}
        overrides = run_settings | overrides
    if has_environment or {"data", "environment"} & flags.keys():
        return Recipe.load(None, overrides)
    sources = eval_sources(flags.get("eval_data"), PluginHost(flags.get("plugin", ())).names("environment"))
    if files := [each.source for each in sources if not each.is_environment]:
        return Recipe.load(None, {"data": files[0], "verifier": "math"} | overrides)
    if sources:
        return Recipe.load(None, overrides | {"environment": sources[0].source, "eval_data": flags["eval_data"][1:]})
    why = f"{run.path} was set up in Python. " if run else ""
    raise InputError(f"{why}Say what to evaluate on, with a recipe, --environment, --eval-data or --data.")
