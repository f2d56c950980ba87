"""Sample a model on an environment's held-out tasks, and measure its accuracy and behaviours.

The rollouts and a report are kept in a run folder. For a run or a checkpoint, the defaults are those of its run.
With --eval-samples above 1, the temperature is 1 unless you set it.
"""

import argparse
from pathlib import Path

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.train import add_recipe_argument, load_recipe, train
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError
from grpo_env.evals.analysis import behaviours
from grpo_env.evals.report.section import run_section
from grpo_env.evals.statistics.intervention import effect_as_text
from grpo_env.evals.statistics.text import as_text
from grpo_env.evals.traces import is_run
from grpo_env.registry.host import PluginHost
from grpo_env.runs.folder import Run
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import KEYS

_SETTINGS = (
    "out seed eval_tasks eval_samples eval_temperature max_new_tokens top_p stop cut_off max_turns max_error_share"
)
_SETTINGS += " device precision sampler sample_tokens vllm_memory_share intervene"
_NO_TRAINING = {"steps": 0, "kl_coef": 0.0, "lora_rank": 0, "audit": False, "log_to": [], "parallel": "ddp"}
_NO_TRAINING |= {"warm_start_steps": 0}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env eval MODEL [RECIPE] [--SETTING VALUE ...]"
    parser.add_argument("model", metavar="MODEL", help="A name on the Hub, a folder, a run or a checkpoint.")
    add_recipe_argument(parser)
    add_flags(parser, "environment", EnvironmentSettings)
    add_flags(parser, "sampling", GRPOConfig, only=_SETTINGS.split())


def run(args: argparse.Namespace) -> int:
    overrides = given(args, KEYS) | _NO_TRAINING
    if overrides.get("eval_samples", "1") != "1":
        overrides.setdefault("eval_temperature", 1.0)
    name = args.recipe
    home = next(filter(is_run, (Path(args.model), *Path(args.model).absolute().parents[:2])), None)
    if not name and home and Path(args.model).exists() and not {"data", "environment"} & overrides.keys():
        if not Run(home).description().reruns_from_config:
            raise InputError(
                f"{home} was set up in Python. Say what to evaluate on, with a recipe, --environment or --data."
            )
        name, overrides = str(Run(home).config), {"sampler": "auto", "matmul": "auto"} | overrides
    recipe = load_recipe(name, overrides)
    finished = train(recipe)
    section = run_section(finished, behaviours(PluginHost(recipe.environment.plugin)))
    print(*as_text(section.summary), *(effect_as_text(section.effect) if section.effect else ()), sep="\n")
    return 0
