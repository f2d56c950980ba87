"""Measure a model's accuracy and behaviours on a whole benchmark or file, or on a run's held-out tasks.

The rollouts, a report and tasks.jsonl, with each task's pass rate, are kept in a run folder. For a run or a checkpoint,
the defaults are those of its run. With --eval-samples above 1, the temperature is 1 unless you set it.
It exits 1 if episodes failed, tasks could not be scored or many replies were cut off.
"""

import argparse

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.train import add_recipe_argument
from grpo_env.endpoint import API_KEY
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.evals.settings import EvalSettings, SubjectSettings
from grpo_env.measuring.evaluate import evaluate
from grpo_env.measuring.results import EvalResult, FlawedEvaluation
from grpo_env.terminal import notice
from grpo_env.training.recipe import KEYS

_OF_CHECKPOINTS = ("checkpoints", "start_model")
_SETTINGS = """out seed eval_split eval_tasks eval_samples eval_temperature max_new_tokens top_p stop cut_off max_turns
    max_episode_tokens chat_template_kwargs max_error_share device precision sampler sample_tokens vllm_memory_share
    server_timeout intervene max_cut_off_share waive"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env eval MODEL [RECIPE] [--SETTING VALUE ...]\n"
    parser.usage += "       grpo-env eval RUN|FOLDER --checkpoints all [--SETTING VALUE ...]\n"
    parser.usage += "       grpo-env eval URL --served-model NAME [RECIPE] [--SETTING VALUE ...]"
    parser.add_argument(
        "model",
        metavar="MODEL|URL",
        help="A name on the Hub, a folder, a run, a checkpoint, or an OpenAI-compatible endpoint.",
    )
    add_recipe_argument(parser)
    add_flags(parser, "checkpoints (the same command goes on after an interruption)", SubjectSettings, _OF_CHECKPOINTS)
    group = parser.add_argument_group(
        "an endpoint", f"Its key is ${API_KEY}. The same --out goes on after an interruption."
    )
    add_flags(
        parser, group, SubjectSettings, [name for name in SubjectSettings.model_fields if name not in _OF_CHECKPOINTS]
    )
    add_flags(
        parser,
        "environment",
        EnvironmentSettings,
        [name for name in EnvironmentSettings.model_fields if name != "pass_rate"],
    )
    add_flags(parser, "sampling", EvalSettings, only=_SETTINGS.split())


def run(args: argparse.Namespace) -> int:
    settings = given(args, {*KEYS, *SubjectSettings.model_fields} - {"model"})
    try:
        _show(evaluate(args.model, recipe=args.recipe, **settings))
    except FlawedEvaluation as flawed:
        _show(flawed.result)
        raise
    return 0


def _show(result: EvalResult) -> None:
    print(result)
    if result.run.tasks.exists():
        notice(f"pass rates: {result.run.tasks}")
