"""Train a model with GRPO. Every flag is also a recipe key; a flag beats the recipe, which beats the default."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grpo_env.cli.flags import add_flags, given
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError
from grpo_env.runs.folder import Run
from grpo_env.terminal import notice
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import DEFAULT_MODEL, KEYS, Recipe, built_in_names
from grpo_env.validation import Settings

if TYPE_CHECKING:
    from grpo_env.training.trainer import GRPOTrainer

_FIRST = "data verifier plugin environment out steps max_new_tokens group_size prompts_per_step learning_rate lora_rank"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env train [RECIPE] [--SETTING VALUE ...]\n       grpo-env train --resume RUN\n"
    parser.usage += "       grpo-env train --resume RUN/checkpoints/step-N --out NEW"
    add_recipe_argument(parser)
    parser.add_argument(
        "--resume", metavar="RUN", help="Go on with a run from its last checkpoint, or from the one named into --out."
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="Show a task as the model would see it, the split, the rubric and the memory estimate. Load no weights.",
    )
    first = parser.add_argument_group("the settings that matter most")
    first.add_argument(
        "--model", default=argparse.SUPPRESS, help=f"A name on the Hub, or a folder. (default: {DEFAULT_MODEL})"
    )
    kinds: dict[str, type[Settings]] = {"more of the environment": EnvironmentSettings, "more of training": GRPOConfig}
    for title, settings in kinds.items():
        add_flags(parser, first, settings, [name for name in _FIRST.split() if name in settings.model_fields])
        add_flags(parser, title, settings, [name for name in settings.model_fields if name not in _FIRST.split()])


def add_recipe_argument(parser: argparse.ArgumentParser) -> None:
    purpose = f"A .toml file, or one of: {', '.join(built_in_names())}. With no tasks given, arithmetic."
    parser.add_argument("recipe", nargs="?", metavar="RECIPE", help=purpose)


def load_recipe(name: str | None, overrides: dict[str, Any]) -> Recipe:
    if name:
        return Recipe.load(name, overrides)
    names_tasks = "data" in overrides or "environment" in overrides
    return Recipe.load(None if names_tasks else "arithmetic", overrides)


def run(args: argparse.Namespace) -> int:
    overrides = given(args, KEYS)
    if args.dry_run:
        if args.resume:
            raise InputError("--dry-run shows a new run. Give RUN/config.toml as the recipe, in place of --resume.")
        with _trainer(load_recipe(args.recipe, overrides)) as trainer:
            print(trainer.dry_run())
        return 0
    finished = train(*_resumed(args, overrides)) if args.resume else train(load_recipe(args.recipe, overrides))
    if os.environ.get("RANK", "0") == "0":
        print(finished.path)
    return 0


def train(recipe: Recipe, resume: bool | Path = False) -> Run:
    """What needs no torch is checked first, since importing it takes seconds."""
    if recipe.config.out and resume is not True:
        Run(recipe.config.out).check_new()
    with _trainer(recipe) as trainer:
        return trainer.train(resume)


@contextlib.contextmanager
def _trainer(recipe: Recipe) -> Iterator["GRPOTrainer"]:
    from grpo_env.environments.build import build

    with contextlib.closing(build(recipe.environment)) as env:
        if sys.stderr.isatty():
            notice("importing torch and transformers")
        from grpo_env.training.trainer import GRPOTrainer

        yield GRPOTrainer(recipe.model, env, recipe.config)


def _resumed(args: argparse.Namespace, overrides: dict[str, Any]) -> tuple[Recipe, bool | Path]:
    if args.recipe or "model" in overrides:
        raise InputError("--resume takes the recipe and the model from the run. Leave them out.")
    given = Path(args.resume)
    is_checkpoint = given.absolute().parent.name == "checkpoints" and not Run(given).manifest.exists()
    folder = Run.of_checkpoint(given)[0] if is_checkpoint else Run(given)
    if is_checkpoint != ("out" in overrides):
        raise InputError(
            "--resume RUN goes on in that folder, and takes no --out. "
            "--resume RUN/checkpoints/step-N goes on in a new one, and needs it."
        )
    if trainer := folder.description().trainer:
        raise InputError(f"{folder.path} holds the rollouts of {trainer}, and no checkpoint. Resume it in {trainer}.")
    if not folder.description().reruns_from_config:
        resume = repr(args.resume) if is_checkpoint else "True"
        raise InputError(
            f"{folder.path} was set up in Python. Run its script again with trainer.train(resume={resume})."
        )
    return Recipe.load(folder.config, {"out": args.resume} | overrides), given if is_checkpoint else True
