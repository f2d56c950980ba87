"""`grpo_env.evaluate`: from what a user names, to the tasks, the settings and the subject of an evaluation."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from grpo_env.data.tasks import TaskData, fingerprint
from grpo_env.environments.build import build, make, read_arguments
from grpo_env.environments.environment import Environment, with_benchmarks
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError, unknown
from grpo_env.evals.checkpoints import choose_checkpoints
from grpo_env.evals.endpoint_subject import EndpointSubject
from grpo_env.evals.settings import EvalSettings, SubjectSettings
from grpo_env.evals.standalone import Subject, run_evaluation
from grpo_env.evals.task_choice import hold_out_untrained, restore_data, run_behind
from grpo_env.measuring.eval_recipe import CHOOSE_TASKS, eval_recipe
from grpo_env.measuring.flaws import flaws
from grpo_env.measuring.results import EvalResult, FlawedEvaluation
from grpo_env.runs.description import describe_rewards
from grpo_env.runs.folder import Run
from grpo_env.training.recipe import Recipe

_OF_TASKS = {*EnvironmentSettings.model_fields, "reward_fn", "tools"}
_SETTINGS = {*_OF_TASKS, *EvalSettings.model_fields, *SubjectSettings.model_fields}
_NEED_NOT_MATCH = {"out", "server_timeout", "max_cut_off_share", "vllm_memory_share"}


def evaluate(
    model: str | Path | Run | Any,
    env: gymnasium.Env[Any, Any] | TaskData | None = None,
    *,
    samples: int | None = None,
    recipe: str | Path | None = None,
    tokenizer: Any = None,
    **settings: Any,
) -> EvalResult:
    """Measure a model as `grpo-env eval` does, and keep the rollouts and a report in a run folder.

        result = evaluate("HuggingFaceTB/SmolLM2-135M-Instruct", "arithmetic", samples=4)
        result = evaluate("http://127.0.0.1:8000/v1", env, served_model="mine")
        result = evaluate("runs/first", checkpoints="all")

    `model` is a name, a folder, a run, a loaded model or a URL. `env` is an environment, or whatever `make` takes; a
    run has its own. `settings` are the command's, by name. Where the command would exit with 1, this raises
    `FlawedEvaluation`, which holds the result.
    """
    model = model.path if isinstance(model, Run) else model
    model = str(model) if isinstance(model, Path) else model
    for name in settings.keys() - _SETTINGS:
        raise unknown("setting", name, {*_SETTINGS, "samples", "recipe", "tokenizer"})
    if samples is not None:
        settings["eval_samples"] = samples
    if env is None and not isinstance(settings.get("data", ""), str):  # a path, rows or a frame
        env = settings.pop("data")
    who = SubjectSettings(**{name: settings.pop(name) for name in SubjectSettings.model_fields if name in settings})
    is_named = isinstance(model, str)
    is_endpoint = is_named and model.startswith(("http://", "https://"))
    _check_subject(who, is_named, is_endpoint)
    behind = run_behind(model) if is_named and not is_endpoint else None
    checkpoints = choose_checkpoints(model, who.checkpoints, who.start_model) if who.checkpoints else {}
    flags, given = _as_flags(env, settings)
    if is_named:
        flags["model"] = who.served_model or model
    chosen = eval_recipe(str(recipe) if recipe else None, flags, behind, has_environment=given is not None)
    config = EvalSettings(**{name: getattr(chosen.config, name) for name in EvalSettings.model_fields})
    if is_endpoint:
        config = config.replace(intervene=flags.get("intervene", False))  # a recipe's does not apply
    with _opened(given, chosen, is_borrowed=isinstance(env, Environment)) as played:
        if config.eval_split == "held-out" and is_named:  # a loaded model may have been trained on any other task
            names_tasks = given is not None or CHOOSE_TASKS & flags.keys()
            if behind and not names_tasks and played.name == behind.description().environment:
                restore_data(played, chosen.environment.data, behind)
            hold_out_untrained(played, behind)
        if checkpoints and not config.out:
            config = config.replace(out=_lasting_folder(model, played, config))
        run, section = run_evaluation(_subject(model, tokenizer, who, checkpoints, config), played, config)
    result = EvalResult(run, section)
    if found := list(flaws(run, config)):
        raise FlawedEvaluation(f"the evaluation is not clean. {' '.join(found)}", result)
    return result


def _check_subject(who: SubjectSettings, is_named: bool, is_endpoint: bool) -> None:
    if is_endpoint != bool(who.served_model):
        raise InputError("an endpoint takes both a URL and --served-model, and any other model takes neither.")
    if who.checkpoints and (is_endpoint or not is_named):
        raise InputError("--checkpoints needs a run or a folder of checkpoints in place of the model.")
    if who.start_model and not who.checkpoints:
        raise InputError("--start-model is step 0 of --checkpoints. Give that too, or leave it out.")


def _as_flags(
    env: gymnasium.Env[Any, Any] | TaskData | None, settings: Mapping[str, Any]
) -> tuple[dict[str, Any], Environment | None]:
    """The settings as a command line would give them, and the environment if no recipe can name it."""
    own = {name: value for name, value in settings.items() if name in _OF_TASKS}
    flags = {name: value for name, value in settings.items() if name not in _OF_TASKS}
    if isinstance(env, Environment):
        if own:
            raise InputError(f"the environment is already made, so {min(own)} cannot change it. Give that to `make`.")
        return flags, env
    if not (env is None or isinstance(env, str | Path)) or own.keys() & {"reward_fn", "tools"}:
        return flags, make(env, **own)
    named = read_arguments(env)[0]
    return flags | own | {name: getattr(named, name) for name in named.model_fields_set}, None


@contextlib.contextmanager
def _opened(given: Environment | None, recipe: Recipe, is_borrowed: bool) -> Iterator[Environment]:
    """An environment that the caller made is handed back open, and with the split that it had."""
    env = given or build(recipe.environment)
    with contextlib.ExitStack() as stack:
        for each in with_benchmarks(env):
            if not is_borrowed:
                stack.callback(each.close)
            for member in each.members():
                stack.enter_context(member.task_source.put_back())
        yield env


def _lasting_folder(source: str, env: Environment, settings: EvalSettings) -> str:
    """Named by what is measured, so that the same command finds it again."""
    tasks = [(fingerprint([*each.tasks, *each.held_out]), describe_rewards(each)) for each in with_benchmarks(env)]
    how = settings.model_dump(exclude=_NEED_NOT_MATCH), [member.template for member in env.members()]
    digest = hashlib.sha256(ascii((Path(source).resolve(), tasks, how)).encode()).hexdigest()[:8]
    return f"runs/{Path(source).resolve().name}-checkpoints-{digest}"


def _subject(
    model: Any, tokenizer: Any, who: SubjectSettings, checkpoints: Mapping[int, str], settings: EvalSettings
) -> Subject:
    if who.served_model:
        return EndpointSubject(model, who.served_model, settings, who.concurrency, who.retries, who.leave_to_endpoint)
    if settings.out and not checkpoints:
        Run(settings.out).check_new()  # before torch takes seconds to import
    from grpo_env.evals.model_subject import CheckpointsSubject, ModelSubject

    if checkpoints:
        return CheckpointsSubject(str(Path(model).resolve()), checkpoints, settings)
    return ModelSubject(model, settings, tokenizer)
