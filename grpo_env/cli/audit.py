"""Try to cheat a rubric with completions built from its own tasks, and check the data. Exits 1 if the audit fails."""

import argparse

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.train import add_recipe_argument, load_recipe
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env audit [RECIPE] [--SETTING VALUE ...]\n       grpo-env audit --data FILE --verifier NAME"
    add_recipe_argument(parser)
    parser.add_argument(
        "--tasks", type=int, default=1000, metavar="N", help="The most tasks to probe; 0 means all. (default: 1000)"
    )
    add_flags(parser, "environment", EnvironmentSettings)


def run(args: argparse.Namespace) -> int:
    from grpo_env.auditing.checks import audit
    from grpo_env.environments.build import build

    if args.tasks < 0:
        raise InputError("--tasks must be 0 or more.")
    with build(load_recipe(args.recipe, given(args, EnvironmentSettings.model_fields)).environment) as env:
        result = audit(env, args.tasks)
    print(result)
    return 0 if result.passed else 1
