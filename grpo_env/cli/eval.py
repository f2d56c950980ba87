"""Measure a model's accuracy and behaviours on an environment's held-out tasks, or on all of them.

The rollouts, a report and tasks.jsonl, with each task's pass rate, are kept in a run folder. For a run or a checkpoint,
the defaults are those of its run. With --eval-samples above 1, the temperature is 1 unless you set it.
"""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.train import add_recipe_argument, load_recipe, train
from grpo_env.endpoint import API_KEY, Endpoint
from grpo_env.environments.benchmarks import eval_sources
from grpo_env.environments.build import build
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError
from grpo_env.evals.analysis import behaviours
from grpo_env.evals.report.section import run_section
from grpo_env.evals.statistics.intervention import effect_as_text
from grpo_env.evals.statistics.pass_rates import spread_as_text
from grpo_env.evals.statistics.text import as_text
from grpo_env.evals.traces import is_run
from grpo_env.registry.host import PluginHost
from grpo_env.runs.folder import Run
from grpo_env.terminal import notice
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import KEYS, Recipe

_SETTINGS = """out seed eval_split eval_tasks eval_samples eval_temperature max_new_tokens top_p stop cut_off max_turns
    chat_template_kwargs max_error_share device precision sampler sample_tokens vllm_memory_share server_timeout
    intervene"""
_NO_TRAINING: dict[str, Any] = {"steps": 0, "warm_start_steps": 0, "kl_coef": 0.0, "lora_rank": 0, "max_staleness": 0}
_NO_TRAINING |= {"audit": False, "log_to": [], "callback": [], "parallel": "ddp"}
_NO_TRAINING |= dict.fromkeys(("advantage", "loss", "curriculum", "keep_best", "pass_rate"))
EVERY_TASK = 10**9


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env eval MODEL [RECIPE] [--SETTING VALUE ...]\n"
    parser.usage += "       grpo-env eval URL --served-model NAME [RECIPE] [--SETTING VALUE ...]"
    parser.add_argument(
        "model",
        metavar="MODEL|URL",
        help="A name on the Hub, a folder, a run, a checkpoint, or an OpenAI-compatible endpoint.",
    )
    add_recipe_argument(parser)
    group = parser.add_argument_group(
        "an endpoint", f"Its key is ${API_KEY}. The same --out goes on after an interruption."
    )
    group.add_argument("--served-model", metavar="NAME", help="The model to ask there.")
    group.add_argument("--concurrency", type=int, default=16, metavar="N", help="The most calls at once. (default: 16)")
    group.add_argument("--retries", type=int, default=5, metavar="N", help="For each call that fails. (default: 5)")
    add_flags(
        parser,
        "environment",
        EnvironmentSettings,
        [name for name in EnvironmentSettings.model_fields if name != "pass_rate"],
    )
    add_flags(parser, "sampling", GRPOConfig, only=_SETTINGS.split())


def run(args: argparse.Namespace) -> int:
    is_endpoint = args.model.startswith(("http://", "https://"))
    if is_endpoint != bool(args.served_model):
        raise InputError("an endpoint takes both a URL and --served-model, and any other model takes neither.")
    recipe = _recipe(args)
    finished = _evaluate_endpoint(args, recipe) if is_endpoint else train(recipe)
    section = run_section(finished, behaviours(PluginHost(recipe.environment.plugin)))
    print(*as_text(section.summary), *(effect_as_text(section.effect) if section.effect else ()), sep="\n")
    for name, (_, accuracy) in section.benchmarks.items():
        print(f"{name}: accuracy {accuracy:.1%}")
    if section.spread:
        print(*spread_as_text(section.spread), sep="\n")
        notice(f"pass rates: {finished.tasks}")
    return 0


def _recipe(args: argparse.Namespace) -> Recipe:
    overrides, name = given(args, KEYS) | _NO_TRAINING, args.recipe
    if overrides.get("eval_samples", "1") != "1":
        overrides.setdefault("eval_temperature", 1.0)
    if overrides.get("eval_split", "held-out") != "held-out":
        overrides.setdefault("eval_tasks", EVERY_TASK)
    if name or {"data", "environment"} & overrides.keys():
        return load_recipe(name, overrides)
    if "eval_data" in overrides:  # a budget that suits another set's replies would cut these off
        overrides.setdefault("max_new_tokens", GRPOConfig().max_new_tokens)
    home = next(filter(is_run, (Path(args.model), *Path(args.model).absolute().parents[:2])), None)
    if home and Path(args.model).exists():
        if not Run(home).description().reruns_from_config:
            raise InputError(
                f"{home} was set up in Python. Say what to evaluate on, with a recipe, --environment or --data."
            )
        return load_recipe(str(Run(home).config), {"sampler": "auto", "matmul": "auto"} | overrides)
    sources = eval_sources(overrides.get("eval_data"), PluginHost(overrides.get("plugin", ())).names("environment"))
    if files := [each.source for each in sources if not each.is_environment]:
        overrides = {"data": files[0], "verifier": "math"} | overrides
    elif sources:
        overrides |= {"environment": sources[0].source, "eval_data": overrides["eval_data"][1:]}
    return load_recipe(None, overrides)


def _evaluate_endpoint(args: argparse.Namespace, recipe: Recipe) -> Run:
    from grpo_env.training.endpoint_run import evaluate_endpoint

    if getattr(args, "intervene", False):
        raise InputError("--intervene has the model go on from the middle of its reply, which an endpoint cannot do.")
    endpoint = Endpoint(
        args.model, args.served_model, API_KEY, args.concurrency, recipe.config.server_timeout, args.retries
    )
    with contextlib.ExitStack() as stack:
        env = build(recipe.environment)
        for each in (env, *env.benchmarks.values()):
            stack.callback(each.close)
        return evaluate_endpoint(endpoint, args.concurrency, env, recipe.config.replace(intervene=False))
