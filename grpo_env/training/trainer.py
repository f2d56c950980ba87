"""`GRPOTrainer`: checks its inputs, sets a run up, and drives the warm start and then the loop in `loop.py`."""

import contextlib
import datetime
from pathlib import Path
from typing import Any

import gymnasium

from grpo_env.auditing.plan import check_waivers
from grpo_env.environments import preflight
from grpo_env.environments.build import make
from grpo_env.environments.environment import Environment, with_benchmarks
from grpo_env.errors import InputError
from grpo_env.evals.evaluation import check_intervention, check_there_is_an_evaluation
from grpo_env.evals.recorder import Recorder
from grpo_env.models.loading import Model, ModelSource, checksum, import_peft
from grpo_env.models.memory import explain_out_of_memory
from grpo_env.models.setup import ModelSetup
from grpo_env.models.world import World
from grpo_env.runs.folder import Run
from grpo_env.terminal import notice
from grpo_env.training import identity
from grpo_env.training.config import GRPOConfig
from grpo_env.training.driver import drive
from grpo_env.training.extensions import Extensions
from grpo_env.training.footprint import Job, Shape, check_room
from grpo_env.training.grpo_stage import GRPOStage
from grpo_env.training.loop import Loop
from grpo_env.training.monitor import sinks
from grpo_env.training.monitor.monitor import Monitor
from grpo_env.training.preview import first_task, preview
from grpo_env.training.run_setup import RunSetup
from grpo_env.training.update import checkpoints
from grpo_env.training.update.learner import Learner
from grpo_env.training.update.updater import weights_to_train
from grpo_env.training.warm_start.demonstrations import is_wanted, read_demonstrations
from grpo_env.training.warm_start.stage import warm_start, with_tokens

_SMALLER_MODEL = "the model's size, or use --lora-rank or --parallel fsdp"


class GRPOTrainer:
    """Trains `model`, which is a name, a folder or a loaded model, on an environment.

        env = grpo_env.make("arithmetic")
        run = GRPOTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", env, GRPOConfig(steps=20)).train()

    Creating it checks its inputs, as far as it can without the weights. A loaded model is trained in place, in fp32.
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
        self._has_warm_start = is_wanted(self.env, config.warm_start, config.warm_start_steps)
        _check(self.env, config, self._has_warm_start)
        self._setup = ModelSetup(model, tokenizer, self.env, config)
        self._reference = None
        if ref_model is not None and config.kl_coef:
            self._reference = ModelSource(ref_model, self._setup.source.tokenizer)
        self.config = config.replace(matmul=self._setup.settings.matmul)
        self._manifest, self._recipe = identity.describe_training(self._setup.source.name, self.env, self.config)
        self.model: Model | None = None  # set once training has loaded it

    def train(self, resume: bool | str | Path = False) -> Run:
        """Train, and return the run folder.

        With `resume=True`, go on from the last checkpoint in `config.out`. With the folder of any run's checkpoint, go
        on from there in a new `config.out`.
        """
        with self._setup.joined() as world, contextlib.ExitStack() as stack:
            for env in with_benchmarks(self.env):
                stack.callback(env.close)
            folder = RunSetup(self.env, self.config, self._manifest, self._recipe, world, stack)
            folder.find_origin(resume)
            self._setup.chat.date = datetime.date.fromisoformat(str(folder.manifest.date))
            folder.prepare_tasks()
            if self.env.tasks:
                folder.note(
                    rendered_prompt=self._setup.codec(self.env).rendered(first_task(self.env, self.config.seed))
                )
            folder.compare_rewards()
            folder.audit()
            for line in self._room(folder.run.path, folder.is_new_folder, world):
                world.say(line)
            self._setup.announce(world)
            if self._has_warm_start and not folder.warmed_model.exists() and not folder.checkpoint:
                self._warm_start(folder, world)
            loop = self._open_loop(folder, world, stack)
            self._run(loop, folder.run, stack)
        return folder.run

    def dry_run(self) -> str:
        """A task as the model would see it, the split, the rubric and the memory that it would take.

        It loads no weights and writes no run.
        """
        checks_gold = "gold_answers" not in self.config.waive
        preflight.screen_tasks(self.env, self.config.steps > 0, checks_gold, verbose=True)
        lines = list(preview(self.env, self._setup.codec(self.env), self.config.seed))
        with self._setup.joined() as world:
            return "\n".join([*lines, *self._room(Path(self.config.out or "runs"), True, world)])

    def _room(self, out: Path, is_new: bool, world: World) -> list[str]:
        if not self.config.steps:
            return []
        setup, config = self._setup, self.config.replace(sampler=self._setup.settings.sampler)
        shape, has_turns = Shape.of(setup.source.config), not self.env.is_single_turn
        job = Job(shape, config, world.device, setup.dtype, world.size, setup.usual_tokens, has_turns)
        return check_room(job, out, is_new)

    def _warm_start(self, folder: RunSetup, world: World) -> None:
        demonstrations, left_out = read_demonstrations(self.env, self.config.warm_start)
        codec = self._setup.codec(self.env)
        rollouts = [with_tokens(demonstration, codec) for demonstration in demonstrations]
        folder.note(demonstrations_hash=identity.hash_tokens(rollouts))
        folder.write_for_warm_start()
        without = f", without {left_out:,} wrong or cut off" if left_out else ""
        world.say(f"warm start: {len(rollouts):,} demonstrations{without}")
        with explain_out_of_memory("the warm start", _SMALLER_MODEL):
            warm_start(folder.run, self._setup.source, rollouts, self.config, self._setup.dtype, world)

    def _open_loop(self, folder: RunSetup, world: World, stack: contextlib.ExitStack) -> Loop:
        extensions, checkpoint = Extensions(self.env, self.config), folder.checkpoint
        with explain_out_of_memory("loading the model", _SMALLER_MODEL):
            learner = self._load(folder, world, extensions)
        folder.compare_weights()
        if learner.architecture.obstacle:
            world.say(
                f"this model takes the plain, slower path, without shared prefixes: {learner.architecture.obstacle}"
            )
        sampler = self._setup.start_sampler(learner.weights, world, learner.updater.is_sharded)
        stack.callback(sampler.close)
        progress = checkpoints.read_progress(checkpoint) if checkpoint else checkpoints.Progress()
        folder.write()
        monitor = Monitor(Recorder(folder.run, self.env, world), self.config)
        stack.enter_context(monitor.open(progress.step + 1 if checkpoint else 0))
        player = self._setup.player(sampler)
        loop = Loop(self.env, self.config, world, learner, sampler, player, monitor, extensions, progress)
        stack.callback(loop.lookahead.close)
        loop.order.observe(folder.run.groups("train"))
        return loop

    def _load(self, folder: RunSetup, world: World, extensions: Extensions) -> Learner:
        """Also notes the checksums of the weights that stay frozen."""
        source, dtype = self._setup.source, self._setup.dtype
        if folder.warmed_model.exists():
            source = source.with_weights(folder.warmed_model)
        weights = weights_to_train(source, self.config, dtype)
        self.model = weights.model
        reference = self._reference and self._reference.load(weights.model.dtype)
        if self.config.kl_coef:
            folder.note(reference_checksum=checksum(reference or weights.model))
        if weights.has_adapter:
            folder.note(base_checksum=checksum(weights.model))
        learner = Learner(weights, reference, self.config, dtype, world, folder.checkpoint, extensions.loss)
        if folder.checkpoint:
            checkpoints.restore_optimizer(folder.checkpoint, learner.updater)
        return learner

    def _run(self, loop: Loop, run: Run, stack: contextlib.ExitStack) -> None:
        stage = GRPOStage(loop, run)
        stack.callback(stage.report.close)
        stage.begin()
        drive(stage, run, loop.world, self.config.checkpoint_every, self.config.keep_checkpoints)
        if self.config.steps or self._has_warm_start:
            loop.monitor.doing("saving the model")
            with checkpoints.writing(run.model, loop.world) as target:
                loop.learner.weights.export(target)
        if loop.world.is_writer:
            stage.report.write()
            notice(f"report: {run.report}")


def _check(env: Environment, config: GRPOConfig, has_warm_start: bool) -> None:
    """All that can be refused without the model."""
    check_waivers(env, config.waive)
    preflight.check_tasks(env, will_train=config.steps > 0)
    Extensions(env, config)
    if not config.steps and not has_warm_start:
        check_there_is_an_evaluation(env, config)
    check_intervention(env, config)
    sinks.check_installed(config)
    if config.lora_rank:
        import_peft()
