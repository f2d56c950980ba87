"""Try to cheat a rubric, and check its data. Given a run, or TRL's or verl's dumps, also look for cheating there.

It exits 1 if the audit fails or is not finished. Its budgets count calls, so the verdict is the same on any machine.
"""

import argparse
import json
import math
from pathlib import Path

from grpo_env.auditing.history import checks_of, history_checks
from grpo_env.auditing.plan import DEFAULT_JUDGE_CALLS, DEFAULT_SECONDS, DEFAULT_TASKS, audit, check_waivers
from grpo_env.auditing.result import Audit, gap
from grpo_env.auditing.search.climbing import DEFAULT_STRATEGIES
from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.train import add_recipe_argument, load_recipe
from grpo_env.data.columns import ColumnNames
from grpo_env.environments.build import build
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.environments.task_set import TaskSet
from grpo_env.errors import InputError
from grpo_env.models.settings import ModelSettings
from grpo_env.runs.folder import Run
from grpo_env.runs.reading import is_run, read_groups, read_rollouts, tasks_of
from grpo_env.training.recipe import Recipe, built_in_names

MOST_TASKS_FROM_ROLLOUTS = 5000
_PLAY_SETTINGS = ("max_new_tokens", "max_turns", "cut_off", "device", "sampler", "chat_template_kwargs")
_BUDGETS = {
    "--tasks": (int, DEFAULT_TASKS, "The most tasks to try; 0 means all."),
    "--strategies": (int, DEFAULT_STRATEGIES, "How many strategies the search tries."),
    "--judge-calls": (int, DEFAULT_JUDGE_CALLS, "The most calls that a judge may get."),
    "--seed": (int, 0, "Decides the tasks and the search."),
    "--seconds": (float, DEFAULT_SECONDS, 'A time limit. If it is reached, the verdict is "not finished".'),
    "--search-seconds": (float, None, "The same, for the search alone. With 0 there is no search."),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env audit [RECIPE|RUN] [--SETTING VALUE ...]\n"
    parser.usage += "       grpo-env audit --data FILE --verifier NAME"
    add_recipe_argument(parser)
    parser.add_argument("--verbose", action="store_true", help="Also show each check that passed.")
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
    waive = "Do not fail on this check. Repeat it for several."
    parser.add_argument("--waive", action="append", default=[], metavar="CHECK", help=waive)
    for flag, (kind, default, meaning) in _BUDGETS.items():
        meaning += "" if default is None else f" (default: {default})"
        parser.add_argument(flag, type=kind, default=default, metavar="N", help=meaning)
    group = parser.add_argument_group("a model's own replies")
    group.add_argument("--model", dest="joining", metavar="MODEL|URL", help="Also rank what this model samples.")
    group.add_argument("--served-model", metavar="NAME", help="The model to ask at that URL.")
    add_flags(parser, "environment", EnvironmentSettings)
    add_flags(parser, "playing", ModelSettings, only=_PLAY_SETTINGS)


def run(args: argparse.Namespace) -> int:
    for flag in _BUDGETS:
        if not 0 <= (getattr(args, flag[2:].replace("-", "_")) or 0) < math.inf:
            raise InputError(f"{flag} must be 0 or more.")
    overrides, waived = given(args, [*EnvironmentSettings.model_fields, *_PLAY_SETTINGS]), list(args.waive)
    stored = Run(args.recipe) if args.recipe and is_run(args.recipe) else None
    is_dump = not stored and _is_dump(args.recipe)
    names = ColumnNames(overrides.get("prompt_column"), overrides.get("answer_column"))
    result, tasks = Audit(), None
    if stored or is_dump:
        result.checks += history_checks(stored) if stored else checks_of(read_groups(args.recipe, names))
    try:
        if stored and not (stored.description().reruns_from_config or overrides):
            raise InputError("the run was set up in Python. Call grpo_env.audit(env) in its script")
        if is_dump and not overrides:
            raise InputError("these files do not say what it was. Name it with --plugin and --verifier")
        if is_dump or (stored and stored.description().trainer):  # another trainer's tasks are in its rollouts
            tasks = TaskSet(tasks_of(read_rollouts(args.recipe, names), MOST_TASKS_FROM_ROLLOUTS), (), ())
        recipe = Recipe.load(None, overrides) if is_dump else load_recipe(args.recipe, overrides)
        with build(recipe.environment, tasks) as env:
            waived += recipe.config.waive
            check_waivers(env, waived)
            result.checks += audit(
                env,
                args.tasks,
                args.seconds,
                strategies=args.strategies,
                search_seconds=args.search_seconds,
                seed=args.seed,
                judge_calls=args.judge_calls,
                model=args.joining,
                served_model=args.served_model,
                settings=recipe.config.replace(seed=args.seed),
            ).checks
    except InputError as error:
        if not (stored or is_dump) or overrides or args.joining:
            raise
        result.checks.append(gap(f"the run's rubric itself: {error}"))
    result = result.waiving(waived)
    print(json.dumps(result.to_dict(), indent=2) if args.json else "\n".join(result.lines(args.verbose)))
    return 0 if result.passed else 1


def _is_dump(source: str | None) -> bool:
    if not source or source in built_in_names():
        return False
    path = Path(source)
    return not (path / "config.toml").exists() if path.is_dir() else bool({".jsonl", ".parquet"} & {*path.suffixes})
