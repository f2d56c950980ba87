"""`GRPOTrainer`: checks its inputs, sets a run up, drives the loop in `loop.py`, and saves."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium

from grpo_env.environments.base import Environment
from grpo_env.environments.build import make
from grpo_env.errors import InputError, RunError
from grpo_env.evals.report.page import run_section, write_report
from grpo_env.runs import Run
from grpo_env.terminal import notice
from grpo_env.training import checkpoints, matmul, preflight, sinks
from grpo_env.training.codec import Codec
from grpo_env.training.collector import Collector
from grpo_env.training.config import GRPOConfig
from grpo_env.training.interrupts import Stopped, deferred_signals
from grpo_env.training.learner import Learner
from grpo_env.training.loop import Loop
from grpo_env.training.memory import keep_freed_memory, naming_the_setting
from grpo_env.training.models import Model, ModelSource, choose_device, choose_dtype, import_peft
from grpo_env.training.recorder import Recorder
from grpo_env.training.samplers.choice import choose_sampler, start_sampler
from grpo_env.training.weights import Weights
from grpo_env.training.world import World


class GRPOTrainer:
    """Trains `model`, which is a name, a folder or a loaded model, on an environment.

    Creating it checks all that can be checked without the weights. A loaded model is trained in place, in fp32.
    """

    def __init__(
        self,
        model: str | Path | Model,
        env: gymnasium.Env[Any, Any],
        config: GRPOConfig | None = None,
        *,
        tokenizer: Any = None,
        ref_model: str | Path | Model | None = None,
    ) -> None:
        config = GRPOConfig() if config is None else config
        if not isinstance(env, gymnasium.Env) or not isinstance(config, GRPOConfig):
            given = ", ".join(type(argument).__name__ for argument in (model, env, config))
            raise InputError(f"GRPOTrainer takes a model, an instance of gymnasium.Env and a GRPOConfig, not {given}.")
        self.env = env if isinstance(env, Environment) else make(env)
        preflight.drop_unusable_tasks(self.env, config)
        preflight.check_answers_are_found(self.env)
        if not config.steps and not (self.env.held_out and config.eval_tasks):
            raise InputError("there are no held-out tasks to evaluate. Give --eval-data.")
        sinks.check_installed(config)
        if config.lora_rank:
            import_peft()
        self._source = ModelSource(model, tokenizer)
        self._reference = (
            None if ref_model is None or not config.kl_coef else ModelSource(ref_model, self._source.tokenizer)
        )
        self._codec = Codec(self._source, self.env)
        self._longest_prompt = self._codec.check_lengths([*self.env.tasks, *self.env.held_out])
        self._device = choose_device(config)
        self._dtype = choose_dtype(config, self._device)
        sampler, self._sampler_reason = choose_sampler(config.sampler, self._device)
        self.config = config.replace(matmul=matmul.choose(config.matmul, self._device, self._dtype))
        self._sampler_name = sampler
        self.model: Model | None = None  # set once training has loaded it

    def train(self, resume: bool = False) -> Run:
        """Train, or with `resume` go on from the last checkpoint in `config.out`. Returns the run folder."""
        with contextlib.closing(World(self._device)) as world, contextlib.closing(self.env):
            run = Run(world.gather(self.config.out or _new_folder(self.env.name))[0])
            with self._open(run, world, resume) as loop:
                self._drive(loop, run)
                if self.config.steps:
                    loop.recorder.doing("saving the model")
                    with checkpoints.writing(run.model, world) as folder:
                        loop.learner.weights.export(folder)
                if world.is_writer:
                    loop.recorder.doing("writing the report")
                    write_report([run_section(run, loop.recorder.analyst.behaviours)], run.report)
                    notice(f"report: {run.report}")
        return run

    def _drive(self, loop: Loop, run: Run) -> None:
        config, logged = self.config, loop.progress.step
        if not logged:
            loop.recorder.metrics({"step": 0, **loop.evaluate()})
        with deferred_signals() as signals:
            try:
                for step in range(logged + 1, config.steps + 1):
                    metrics = {"step": step, **loop.step()}
                    if step == config.steps or _is_due(step, config.eval_every):
                        metrics |= loop.evaluate()
                    loop.recorder.metrics(metrics)
                    logged = step
                    signal = max(loop.world.gather(max(signals, default=0)))
                    if signal or step == config.steps or _is_due(step, config.checkpoint_every):
                        self._save(loop, run)
                    if signal and step < config.steps:
                        raise Stopped(f"stopped and saved at step {step}. {_how_to_resume(run)}", signal)
            except RunError as error:
                is_whole = (
                    loop.progress.step == logged and not loop.learner.is_mid_update and not loop.learner.is_sharded
                )
                if logged and is_whole and logged not in run.saved_steps():
                    with contextlib.suppress(RunError):
                        self._save(loop, run)
                raise RunError(f"{error} {_how_to_resume(run)}") from error

    def _save(self, loop: Loop, run: Run) -> None:
        loop.recorder.doing("saving a checkpoint")
        checkpoints.save(run, loop.learner, loop.progress, self.config.keep_checkpoints, loop.world)

    @contextlib.contextmanager
    def _open(self, run: Run, world: World, resume: bool) -> Iterator[Loop]:
        """Nothing is written until the model and the sampler are up, so a failed start leaves no half-made run."""
        config = self.config.replace(sampler=self._sampler_name)
        manifest, recipe = preflight.describe_run(self._source.name, self.env, self.config)
        say = notice if world.is_writer else lambda message: None
        with contextlib.ExitStack() as stack:
            if resume:
                preflight.check_resumable(run, manifest)
                if world.is_writer:
                    stack.enter_context(run.lock())
            else:
                run.check_new()
            world.gather(None)
            checkpoint = checkpoints.latest(run) if resume else None
            if checkpoint and run.saved_steps()[-1] > config.steps:
                raise InputError(f"{run.path} is already at step {run.saved_steps()[-1]}. Give a larger --steps.")

            say(f"{self.env.name}: {len(self.env.tasks):,} training tasks, {len(self.env.held_out):,} held out")
            if config.eval_tasks and not self.env.held_out:
                say("nothing is held out, so nothing will be evaluated. Give --eval-data, or more tasks")
            if config.audit and world.is_writer and not resume:
                preflight.quick_audit(self.env)
            say(f"sampler: {config.sampler} ({self._sampler_reason})")
            say(f"preparing {self._source.name or 'the model'} on {world.device}")
            learner = self._load(world, checkpoint)
            progress = checkpoints.restore(checkpoint, learner) if checkpoint else checkpoints.Progress()
            if obstacle := learner.architecture.obstacle:
                say(f"this model takes the plain, slower path, without shared prefixes: {obstacle}")
            longest = self._longest_episode()
            sampler = stack.enter_context(
                contextlib.closing(start_sampler(learner, config, self._dtype, world, longest))
            )

            if world.is_writer:
                if not resume:
                    stack.enter_context(run.lock())
                    run.check_new()
                preflight.write_description(run, manifest, recipe)
                run.rewind(progress.step or -1)
            say(_opening_words(run, progress.step, config.steps) if resume else f"writing to {run.path}")
            recorder = Recorder(run, self.env, config, world)
            stack.enter_context(recorder.open(progress.step + 1 if checkpoint else 0))
            collector = Collector(self.env, self._codec, sampler, config)
            yield Loop(self.env, config, world, learner, sampler, collector, recorder, progress)

    def _longest_episode(self) -> int:
        """An environment that overrides `advance` may add turns of any length."""
        if any(type(member).advance is not Environment.advance for member in self.env.members()):
            return self._codec.context
        return min(self._codec.context, self._longest_prompt + self.config.max_new_tokens)

    def _load(self, world: World, checkpoint: Path | None) -> Learner:
        if world.device.type == "cpu":
            keep_freed_memory()
        with naming_the_setting("loading the model", "the model's size, or use --lora-rank or --parallel fsdp"):
            weights = Weights(self._source, self.config, self._dtype)
            self.model = weights.model
            reference = self._reference and self._reference.load(weights.model.dtype)
            return Learner(weights, reference, self.config, self._dtype, world, checkpoint)


def _is_due(step: int, every: int) -> bool:
    return every > 0 and step % every == 0


def _opening_words(run: Run, saved: int, steps: int) -> str:
    if saved == steps:
        return f"{run.path} has done all its {steps} steps. To train further, give a larger --steps"
    return f"resuming after step {saved} in {run.path}" if saved else f"{run.path} has no checkpoint: starting it again"


def _how_to_resume(run: Run) -> str:
    return f"Go on with: grpo-env train --resume {run.path}"


def _new_folder(name: str) -> str:
    stem = f"runs/{Path(name).stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for path in candidates if not Path(path).exists())
