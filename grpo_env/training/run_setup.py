"""A training run's folder before its first step: where it goes on from, and what it will record of its inputs.

Nothing is written until there is something to keep, so a failed start leaves no half-made run.
"""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from grpo_env.environments import preflight
from grpo_env.environments.environment import Environment, with_benchmarks
from grpo_env.environments.task_source import LeftOut
from grpo_env.errors import InputError, RunError
from grpo_env.ranks import Ranks
from grpo_env.runs.folder import Run, new_folder
from grpo_env.runs.manifest import Manifest
from grpo_env.runs.same_data import restore_split
from grpo_env.training import identity
from grpo_env.training.config import GRPOConfig
from grpo_env.training.quick_audit import audited
from grpo_env.training.resume import Origin, branch, latest, way_on


class RunSetup:
    """The trainer calls its methods in the order in which they stand. Each refuses the run, or adds to `manifest`."""

    def __init__(
        self,
        env: Environment,
        config: GRPOConfig,
        manifest: Manifest,
        recipe: str,
        world: Ranks,
        stack: contextlib.ExitStack,
    ) -> None:
        self._env, self._config, self._recipe, self._world, self._stack = env, config, recipe, world, stack
        self.run = Run(world.gather(config.out or new_folder(env.name))[0])
        self.manifest = manifest
        self.origin: Origin | None = None  # what it goes on from
        self.is_new_folder = True
        self._has_new_reward, self._is_locked = True, False
        self._left_out: list[LeftOut] = []

    @property
    def checkpoint(self) -> Path | None:
        return self.origin.checkpoint if self.origin else None

    @property
    def warmed_model(self) -> Path:
        return (self.origin.run if self.origin else self.run).warm_start.model

    def note(self, **fields: Any) -> None:
        self.manifest = dataclasses.replace(self.manifest, **fields)

    def find_origin(self, resume: bool | str | Path) -> None:
        """A run that goes on in its own folder is locked from here on."""
        if not resume:
            self.run.check_new()
        elif isinstance(resume, str | Path) and Path(resume).name.startswith("step-"):
            self.run.check_new()
            self.origin = branch(Path(resume))
        else:
            self.run.read_manifest()
            self.is_new_folder = False
            self._lock()
            self.origin = latest(self.run)
        if self.origin:
            identity.check_same_inputs(self.origin.run, self.manifest)
            if self.origin.step > self._config.steps:
                raise InputError(
                    f"{self.origin.run.path} is already at step {self.origin.step}. Give a larger --steps."
                )
        first_date = self.origin.run.description().date if self.origin else None
        self.note(date=self._world.gather(first_date or self.manifest.date)[0])

    def prepare_tasks(self) -> None:
        """Split the tasks as the run that this one goes on from did, and leave out those that cannot teach."""
        env, config = self._env, self._config
        if self.origin:
            tasks_hash = restore_split(env, self.origin.run, self.manifest.tasks_hash)
            if not tasks_hash:
                raise InputError(
                    f"the data has changed since {self.origin.run.path} began, so it cannot be resumed. "
                    f"Restore the data, or start a new run with --model {self.origin.run.checkpoints}/STEP."
                )
            rules = [member.task_source.rule for member in env.members() if member.task_source.rule]
            self.note(tasks_hash=tasks_hash, hold_out=rules[0] if rules else self.manifest.hold_out)
        checks_gold = "gold_answers" not in config.waive
        self._left_out = preflight.screen_tasks(env, config.steps > 0, checks_gold, verbose=self._world.is_writer)
        self.note(left_out=preflight.counted_by_kind(self._left_out))
        self._world.say(f"{env.name}: {len(env.tasks):,} training tasks, {len(env.held_out):,} held out")
        if config.steps and config.eval_tasks != 0 and not any(each.held_out for each in with_benchmarks(env)):
            advice = "more tasks" if env.task_source.rule else "--hold-out tenth"
            self._world.say(f"nothing is held out, so nothing will be evaluated. Give --eval-data, or {advice}")

    def compare_rewards(self) -> None:
        """Refuse a resume in place if the reward has changed. A branch may change it, and the manifest records that."""
        origin = self.origin
        if origin is None:
            return
        changes = identity.reward_changes(origin.run, self.manifest, self._env, self._config)
        parent = origin.run.description()
        if changes and not self.is_new_folder:
            raise InputError(
                f"the reward has changed since {origin.run.path} began: {'; '.join(changes)}. "
                f"Another reward is another run, so undo that, or add the same settings to this. {way_on(origin)}"
            )
        if changes:
            self.note(reward_changed_at=origin.step, reward_changes=changes)
        elif (parent.reward_changed_at or 0) > origin.step:
            raise InputError(f"{origin.checkpoint} is from before that run's reward changed. Branch from its parent.")
        else:
            inherited = ("is_audited", "is_audit_finished", "waived", "reward_changed_at", "reward_changes")
            self.note(**{name: getattr(parent, name) for name in inherited})
        self._has_new_reward = self.is_new_folder and self.manifest.reward_changed_at == origin.step

    def audit(self) -> None:
        """The writer audits a new reward, and every process stops if that fails."""
        if not (self._config.audit and self._config.steps and self._has_new_reward):
            return
        outcome: Manifest | RunError = self.manifest
        if self._world.is_writer:
            try:
                outcome = audited(self._env, self._config, self.manifest)
            except RunError as error:
                outcome = error
        outcome = self._world.gather(outcome)[0]
        if isinstance(outcome, RunError):
            raise outcome
        self.manifest = outcome

    def write_for_warm_start(self) -> None:
        if self.run.warm_start.saved_steps():
            identity.check_same_inputs(self.run, self.manifest)
        self._world.gather(None)
        if self._world.is_writer:
            self._lock()
            self.run.describe(self.manifest, self._recipe)

    def compare_weights(self) -> None:
        """Call it once the checksums of the frozen weights are noted."""
        if self.origin is None:
            return
        identity.check_same_inputs(self.origin.run, self.manifest)
        if not self.is_new_folder:
            before = self.run.description()
            if identity.differ(before.reference_checksum, self.manifest.reference_checksum):
                raise InputError(f"the reference model has changed since {self.run.path} began. {way_on(self.origin)}")
            self.manifest = identity.continued(before, self.manifest)

    def write(self) -> None:
        """Make the folder hold the run as it was at the step that it goes on from."""
        run, origin = self.run, self.origin
        step = origin.step if origin else 0
        if self._world.is_writer:
            self._lock()
            if origin and self.is_new_folder:
                run.copy_from(origin.run, step)
            run.describe(self.manifest, self._recipe)
            run.write_left_out(self._left_out)
            run.rewind(step or -1)
            if origin and self._has_new_reward:
                run.forget_evaluation(step)
        self._world.say(_resume_message(run, step, self._config.steps) if origin else f"writing to {run.path}")
        self._world.gather(None)

    def _lock(self) -> None:
        if self._world.is_writer and not self._is_locked:
            self._stack.enter_context(self.run.lock())
            self._is_locked = True
            if self.is_new_folder:
                self.run.check_new()  # another command may have finished there meanwhile


def _resume_message(run: Run, saved: int, steps: int) -> str:
    if saved == steps:
        return f"{run.path} has done all its {steps} steps. To train further, give a larger --steps"
    return f"resuming after step {saved} in {run.path}" if saved else f"{run.path} has no checkpoint: starting it again"
