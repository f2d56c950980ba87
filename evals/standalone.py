"""An evaluation that stands alone, into a run folder of its own. Its subject is a model, checkpoints or an endpoint."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, Protocol

from grpo_env.auditing.plan import check_waivers
from grpo_env.environments import preflight
from grpo_env.environments.environment import Environment
from grpo_env.evals.evaluation import Evaluation, check_intervention, check_there_is_an_evaluation
from grpo_env.evals.metrics import Metrics
from grpo_env.evals.recorder import Recorder
from grpo_env.evals.report.page import write_report
from grpo_env.evals.report.section import Section, recorded_section
from grpo_env.evals.settings import EvalSettings
from grpo_env.ranks import Ranks
from grpo_env.rollouts.play import Player
from grpo_env.runs.description import describe_run
from grpo_env.runs.folder import Run, new_folder
from grpo_env.runs.manifest import Manifest
from grpo_env.terminal import notice


class Subject(Protocol):
    """What is measured. Its methods are called in this order."""

    last_step: int

    def prepare(self, env: Environment, stack: contextlib.ExitStack) -> tuple[str, Ranks, dict[str, Any]]:
        """Check what is quick to check. Returns its name, the processes that share the work, and its settings."""

    def claim(self, run: Run, manifest: Manifest, recipe: str) -> Manifest:
        """Refuse a folder that it may not write in. Returns the manifest with what only it knows."""

    def load(self, run: Run, stack: contextlib.ExitStack) -> None:
        """Get ready to play. Nothing has been written yet, so a failure leaves no half-made run."""

    def playing(self, run: Run) -> contextlib.AbstractContextManager[Iterator[tuple[int, Player]]]:
        """Each step that is to be evaluated, with its player."""

    def finish(self, run: Run) -> Metrics:
        """Note in the run what playing has shown. Returns metrics of its own."""


def run_evaluation(subject: Subject, env: Environment, settings: EvalSettings) -> tuple[Run, Section]:
    """The folder, and what its report shows."""
    check_waivers(env, settings.waive)
    preflight.check_tasks(env, will_train=False)
    check_there_is_an_evaluation(env, settings)
    check_intervention(env, settings)
    with contextlib.ExitStack() as stack:
        name, ranks, applied = subject.prepare(env, stack)
        run = Run(ranks.gather(settings.out or new_folder(env.name))[0])
        manifest, recipe = describe_run(name, env, {"steps": 0, "warm_start_steps": 0, **applied})
        manifest = subject.claim(run, manifest, recipe)
        left_out = preflight.screen_tasks(env, False, "gold_answers" not in settings.waive, verbose=ranks.is_writer)
        subject.load(run, stack)
        ranks.gather(None)
        if ranks.is_writer:
            stack.enter_context(run.lock())
            subject.claim(run, manifest, recipe)  # another command may have finished there meanwhile
            run.describe(dataclasses.replace(manifest, left_out=preflight.counted_by_kind(left_out)), recipe)
            run.write_left_out(left_out)
        ranks.gather(None)

        recorder = Recorder(run, env, ranks)
        evaluation = Evaluation(env, settings, recorder, in_training=False)
        with subject.playing(run) as players:
            for step, player in players:
                metrics = evaluation.evaluate(player, step, is_last=step == subject.last_step, announce=ranks.say)
                if ranks.is_writer:
                    run.forget_evaluation(step)  # an earlier try, in which episodes failed
                recorder.metrics({"step": step, **metrics, **subject.finish(run)}, is_late=True)
        recorder.pass_on_notes(is_end=True)
        ranks.gather(None)
        section = recorded_section(run, recorder.analyst.behaviours)
        if ranks.is_writer:
            write_report([section], run.report)
            notice(f"report: {run.report}")
    return run, section
