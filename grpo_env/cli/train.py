"""Train a model with GRPO. Every flag is also a recipe key; a flag beats the recipe, which beats the default."""

import argparse
import contextlib
import os
import sys
from typing import Any

from grpo_env.cli.flags import add_flags, given
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError
from grpo_env.runs import Run
from grpo_env.terminal import notice
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import DEFAULT_MODEL, KEYS, Recipe, built_in_names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env train [RECIPE] [--SETTING VALUE ...]\n       grpo-env train --resume RUN"
    add_recipe_argument(parser)
    parser.add_argument("--resume", metavar="RUN", help="Go on with a run from its last checkpoint.")
    parser.add_argument(
        "--model", default=argparse.SUPPRESS, help=f"A name on the Hub, or a folder. (default: {DEFAULT_MODEL})"
    )
    add_flags(parser, "environment", EnvironmentSettings)
    add_flags(parser, "training", GRPOConfig)


def add_recipe_argument(parser: argparse.ArgumentParser) -> None:
    purpose = f"A .toml file, or one of: {', '.join(built_in_names())}. With no tasks given, arithmetic."
    parser.add_argument("recipe", nargs="?", metavar="RECIPE", help=purpose)


def load_recipe(name: str | None, overrides: dict[str, Any]) -> Recipe:
    return Recipe.load(name or (None if {"data", "environment"} & overrides.keys() else "arithmetic"), overrides)


def run(args: argparse.Namespace) -> int:
    overrides = given(args, KEYS)
    recipe = _resumed(args, overrides) if args.resume else load_recipe(args.recipe, overrides)
    finished = train(recipe, resume=bool(args.resume))
    if os.environ.get("RANK", "0") == "0":
        print(finished.path)
    return 0


def train(recipe: Recipe, resume: bool = False) -> Run:
    """What needs no torch is checked first, since importing it takes seconds."""
    if recipe.config.out and not resume:
        Run(recipe.config.out).check_new()
    from grpo_env.environments.build import build

    with contextlib.closing(build(recipe.environment)) as env:
        if sys.stderr.isatty():
            notice("importing torch and transformers")
        from grpo_env.training.trainer import GRPOTrainer

        return GRPOTrainer(recipe.model, env, recipe.config).train(resume)


def _resumed(args: argparse.Namespace, overrides: dict[str, Any]) -> Recipe:
    if args.recipe or {"out", "model"} & overrides.keys():
        raise InputError("--resume takes the recipe, the model and the folder from the run. Leave them out.")
    folder = Run(args.resume)
    if not folder.read_manifest()["reruns_from_config"]:
        raise InputError(f"{folder.path} was set up in Python. Run its script again with trainer.train(resume=True).")
    return Recipe.load(folder.config, overrides | {"out": args.resume})
