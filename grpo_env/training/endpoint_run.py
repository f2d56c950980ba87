"""Evaluates a model behind an OpenAI-compatible endpoint, into an ordinary run folder. It imports no torch."""

from grpo_env.endpoint import Endpoint
from grpo_env.environments.environment import Environment
from grpo_env.errors import InputError, RunError
from grpo_env.evals.report.page import write_report
from grpo_env.evals.report.section import run_section
from grpo_env.runs.folder import Run, new_folder
from grpo_env.runs.journal import Journal
from grpo_env.terminal import notice, warn
from grpo_env.training import identity, preflight
from grpo_env.training.config import GRPOConfig
from grpo_env.training.evaluation import Evaluation
from grpo_env.training.monitor.recorder import Recorder
from grpo_env.training.ranks import Ranks
from grpo_env.training.rollouts.endpoint_player import EndpointPlayer


def evaluate_endpoint(endpoint: Endpoint, calls_at_once: int, env: Environment, config: GRPOConfig) -> Run:
    """Into the folder of an earlier try with the same model and tasks, it goes on from what that one has paid for."""
    preflight.check_tasks(env, config)
    preflight.check_there_is_an_evaluation(env, config)
    run, (manifest, recipe) = (
        Run(config.out or new_folder(env.name)),
        identity.describe_run(endpoint.model, env, config),
    )
    earlier = run.description() if run.journal.exists() else None
    if not earlier:
        run.check_new()
    elif (earlier.model, earlier.tasks_hash) != (manifest.model, manifest.tasks_hash):
        other = "other tasks" if earlier.model == manifest.model else f"another model, {earlier.model}"
        raise InputError(f"{run.path} holds an evaluation of {other}. Choose a new --out.")
    if any(member.template.prefill or not member.template.chat for member in env.members()):
        warn(
            "an endpoint applies its own chat template, and the reply is not opened for it with the template's prefill"
        )
    with run.lock():
        run.describe(manifest, recipe)
        run.rewind(-1)
        journal, world = Journal(run.journal), Ranks()
        notice(f"going on in {run.path}, with what was already paid for" if len(journal) else f"writing to {run.path}")
        recorder = Recorder(run, env, config, world)

        def player_for(own: Environment) -> EndpointPlayer:
            rubric = identity.describe_run("", own, config)[0]
            return EndpointPlayer(own, endpoint, calls_at_once, journal, (rubric.rewards, rubric.plugins), config)

        way_on = f"To go on without paying twice, give the same command with --out {run.path}"
        try:
            with recorder.open(0):
                metrics = Evaluation(env, config, world, run, recorder, player_for)(0)
                recorder.metrics(
                    {"step": 0, **metrics, **{f"usage/endpoint/{k}": n for k, n in endpoint.usage.items()}}
                )
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"interrupted. {way_on}") from None
        except RunError as error:
            raise RunError(f"{str(error).rstrip('.')}. {way_on}") from None
        notice(endpoint.usage_as_text())
        if endpoint.refused:
            warn(f"the endpoint refuses {' and '.join(endpoint.refused)}, so it used its own")
        if failed := metrics.get("eval/errors"):
            if failed == metrics["eval/rollouts"]:
                raise RunError(f"no episode could be scored. {way_on}")
            warn(f"{failed:,} episodes have no score. The same command with --out {run.path} tries only those again")
        write_report([run_section(run, recorder.analyst.behaviours)], run.report)
        notice(f"report: {run.report}")
    return run
