"""Measure a model's accuracy and behaviours on a whole benchmark or file, or on a run's held-out tasks.

The rollouts, a report and tasks.jsonl, with each task's pass rate, are kept in a run folder. For a run or a checkpoint,
the defaults are those of its run. With --eval-samples above 1, the temperature is 1 unless you set it.
It exits 1 if episodes failed, tasks could not be scored or many replies were cut off.
"""

import argparse
import contextlib
from collections.abc import Iterator, Sequence

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.train import add_recipe_argument
from grpo_env.endpoint import API_KEY
from grpo_env.environments.build import build
from grpo_env.environments.environment import with_benchmarks
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError, RunError
from grpo_env.evals.analysis import behaviours
from grpo_env.evals.endpoint_subject import EndpointSubject
from grpo_env.evals.report.section import run_section
from grpo_env.evals.settings import EvalSettings
from grpo_env.evals.standalone import Subject, run_evaluation
from grpo_env.evals.statistics.coverage import Coverage
from grpo_env.evals.statistics.intervention import effect_as_text
from grpo_env.evals.statistics.pass_rates import spread_as_text
from grpo_env.evals.statistics.text import as_text
from grpo_env.evals.task_choice import hold_out_untrained, restore_data, run_behind
from grpo_env.rewards.metric_means import as_lines
from grpo_env.rewards.verdict import Cause
from grpo_env.rollouts.endpoint_player import LEAVABLE
from grpo_env.runs.folder import Run
from grpo_env.terminal import notice
from grpo_env.training.eval_recipe import CHOOSE_TASKS, eval_recipe
from grpo_env.training.recipe import KEYS

FEWEST_CALLS_TO_BLAME = 5
_SETTINGS = """out seed eval_split eval_tasks eval_samples eval_temperature max_new_tokens top_p stop cut_off max_turns
    chat_template_kwargs max_error_share device precision sampler sample_tokens vllm_memory_share server_timeout
    intervene max_cut_off_share waive"""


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
    group.add_argument(
        "--leave-to-endpoint",
        action="append",
        default=[],
        choices=LEAVABLE,
        help="Do not send this setting, for an endpoint that refuses it. The run records that. Repeat it for several.",
    )
    add_flags(
        parser,
        "environment",
        EnvironmentSettings,
        [name for name in EnvironmentSettings.model_fields if name != "pass_rate"],
    )
    add_flags(parser, "sampling", EvalSettings, only=_SETTINGS.split())


def run(args: argparse.Namespace) -> int:
    is_endpoint = args.model.startswith(("http://", "https://"))
    if is_endpoint != bool(args.served_model):
        raise InputError("an endpoint takes both a URL and --served-model, and any other model takes neither.")
    flags = given(args, KEYS)
    behind = None if is_endpoint else run_behind(args.model)
    flags["model"] = args.served_model or args.model
    recipe = eval_recipe(args.recipe, flags, behind)
    settings = EvalSettings(**{name: getattr(recipe.config, name) for name in EvalSettings.model_fields})
    if is_endpoint:
        settings = settings.replace(intervene=flags.get("intervene", False))  # a recipe's does not apply
    with contextlib.ExitStack() as stack:
        env = build(recipe.environment)
        for each in with_benchmarks(env):
            stack.callback(each.close)
        if settings.eval_split == "held-out":
            if behind and not CHOOSE_TASKS & flags.keys() and env.name == behind.description().environment:
                restore_data(env, recipe.environment.data, behind)
            hold_out_untrained(env, behind)
        finished = run_evaluation(_subject(args, recipe.model, settings), env, settings)
    section = run_section(finished, behaviours(env.resolved.plugins()))
    for benchmark in section.coverage:
        print(benchmark, *as_lines(benchmark.verdict_metrics), sep="\n")
    print(*section.caveats, *as_text(section.summary), sep="\n")
    if section.effect:
        print(*effect_as_text(section.effect), sep="\n")
    if section.spread:
        print(*spread_as_text(section.spread), sep="\n")
        notice(f"pass rates: {finished.tasks}")
    if problems := list(_problems(finished, section.coverage, settings)):
        raise RunError(f"the evaluation is not clean. {' '.join(problems)}")
    return 0


def _problems(finished: Run, benchmarks: Sequence[Coverage], config: EvalSettings) -> Iterator[str]:
    runs = (finished, *finished.benchmarks())
    for each in benchmarks:
        if each.errors:
            first = next(r.reward.reason for run in runs for r in run.read_rollouts() if r.reward.status == "error")
            again = f" The same command with --out {finished.path} tries only those again."
            again = again if finished.journal.exists() else ""
            yield f"{each.errors:,} episodes of {each.name} have no score. The first: {first.rstrip('.')}.{again}"
        if each.unscorable_tasks:
            yield f"{each.unscorable_tasks:,} tasks of {each.name} cannot be scored: see {finished.left_out}."
        ungraded = (r for run in runs for r in run.read_rollouts() if r.reward.cause is Cause.CUT_OFF)
        if each.cut_off_share > config.max_cut_off_share and config.cut_off != "score" and any(ungraded):
            yield (
                f"{each.cut_off_share:.0%} of the replies to {each.name} were cut off, more than --max-cut-off-share "
                f"{config.max_cut_off_share:g}, so the figure measures the budget. Raise --max-new-tokens, which is "
                f"{config.max_new_tokens}, or --max-turns."
            )
    [metrics] = finished.load_metrics()
    for name, calls in metrics.items():
        if not name.endswith("/calls"):
            continue
        failures = metrics.get(name.removesuffix("/calls") + "/failures")
        if calls >= FEWEST_CALLS_TO_BLAME and calls == failures:
            yield f"All {calls:,} calls of the tool {name.split('/')[-2]} failed."


def _subject(args: argparse.Namespace, model: str, settings: EvalSettings) -> Subject:
    if args.served_model:
        options = args.concurrency, args.retries, args.leave_to_endpoint
        return EndpointSubject(args.model, args.served_model, settings, *options)
    if settings.out:
        Run(settings.out).check_new()  # before torch takes seconds to import
    from grpo_env.evals.model_subject import ModelSubject

    return ModelSubject(model, settings)
