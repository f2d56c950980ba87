"""The training loop: sample, score, advantages, update, record."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from grpo_env.environments.environment import Environment
from grpo_env.runs.records import Split
from grpo_env.training.config import GRPOConfig
from grpo_env.training.monitor.metrics import Metrics
from grpo_env.training.monitor.recorder import Recorder
from grpo_env.training.monitor.timing import timed
from grpo_env.training.objective import group_advantages, shuffled
from grpo_env.training.rollouts.cut_off import rank_cut_offs_last
from grpo_env.training.rollouts.error_watch import ErrorWatch, TooManyErrors
from grpo_env.training.rollouts.intervention import intervene
from grpo_env.training.rollouts.player import Player
from grpo_env.training.rollouts.rollout import Group
from grpo_env.training.rollouts.task_order import TaskOrder, evaluation_tasks
from grpo_env.training.samplers.interface import Sampler
from grpo_env.training.update.checkpoints import Progress
from grpo_env.training.update.learner import Learner
from grpo_env.training.world import World


@dataclass
class Loop:
    env: Environment
    config: GRPOConfig
    world: World
    learner: Learner
    sampler: Sampler
    player: Player
    recorder: Recorder
    progress: Progress  # of the last step whose update is in the weights
    _sampler_step: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._errors = ErrorWatch(self.env, self.world, self.config.max_error_share, self.progress.set_aside)
        self._order = TaskOrder(self.env, self.config.seed, self.progress.tasks_drawn)

    def step(self) -> Metrics:
        step = self.progress.step + 1
        groups = self.sample(step)
        groups = self.score(groups, step)
        groups = self.advantages(groups)
        metrics = self.update(groups, step)
        return self.record(groups, metrics, step)

    @timed("sample", "sampling")
    def sample(self, step: int) -> list[Group]:
        """Play a group of episodes for each task. Under dapo, new tasks replace the groups that teach nothing."""
        self._refresh_sampler()
        self.player.waiting_seconds = 0.0
        seeds = self._seeds("train", step)
        groups = self._play(self.config.prompts_per_step, seeds)
        for _ in range(self.config.max_refills if self.learner.objective.refill else 0):
            idle = [at for at, group in enumerate(groups) if not group[0].replaced and not self._teaches(group)]
            if not (wanted := sum(self.world.gather(len(idle)))):
                break
            for at in idle:
                groups[at] = [replace(rollout, replaced=True) for rollout in groups[at]]
            groups += self._play(wanted, seeds)
        return groups

    @timed("score", "scoring")
    def score(self, groups: Sequence[Group], step: int, split: Split = "train") -> list[Group]:
        """Each episode got its verdict as it ended. Settle the cut-off ones, and stop if too many have no score."""
        ranked = rank_cut_offs_last(groups, self.env)
        try:
            self._errors.check(ranked, step, split, self._order.drawn)
        except TooManyErrors:
            self.recorder.rollouts(ranked, step, split)  # they show what went wrong
            raise
        return ranked

    def advantages(self, groups: Sequence[Group]) -> list[Group]:
        ranked = []
        for group in groups:
            rewards = [rollout.reward.score for rollout in group]
            if self.config.shuffle_rewards:
                rewards = shuffled(rewards, self._seeds(f"shuffle {group[0].episode.task.id}", self.progress.step))
            advantages = group_advantages(rewards, self.learner.objective.z_score)
            ranked.append([replace(rollout, advantage=each) for rollout, each in zip(group, advantages, strict=True)])
        return ranked

    @timed("update", "updating")
    def update(self, groups: Sequence[Group], step: int) -> Metrics:
        self.sampler.rest()
        self._sampler_step = None
        metrics = self.learner.update(list(itertools.chain(*groups)), step, self.sampler.is_exact)
        self.progress = Progress(step, self._order.drawn, sorted(self._errors.set_aside))
        return metrics

    def record(self, groups: Sequence[Group], of_update: Metrics, step: int) -> Metrics:
        with self.recorder.stopwatch.measuring("record"):
            of_rollouts = self.recorder.rollouts(groups, step, "train")
        return {"step": step} | of_rollouts | of_update | self.recorder.stopwatch.of_step(self.player.waiting_seconds)

    def evaluate(self) -> Metrics:
        """Always the same held-out tasks and seeds, so that two steps differ only in their weights."""
        config, step = self.config, self.progress.step
        if not (tasks := evaluation_tasks(self.env, config.eval_tasks)):
            return {}
        self.recorder.doing(f"evaluating on {len(tasks)} held-out tasks")
        with self.recorder.stopwatch.measuring("eval"):
            self._refresh_sampler()
            own = self.world.share(tasks)
            groups = self.player.play(own, config.eval_samples, config.eval_temperature, self._seeds("eval", 0))
            groups = self.score(groups, step, "eval")
            metrics = self.recorder.rollouts(groups, step, "eval")
            if config.intervene and step == config.steps:
                self.recorder.doing("answering from before each first reflection")
                rollouts = list(itertools.chain(*groups))
                codec = self.player.codec
                self.recorder.intervention(intervene(rollouts, self.env, codec, self.sampler, config.max_new_tokens))
        return metrics | {"time/eval": self.recorder.stopwatch.seconds["eval"]}

    def _play(self, count: int, seeds: random.Random) -> list[Group]:
        tasks = self.world.share(self._order.take(count, self._errors.set_aside))
        return self.player.play(tasks, self.config.group_size, self.config.temperature, seeds)

    def _teaches(self, group: Group) -> bool:
        [ranked] = self.advantages(rank_cut_offs_last([group], self.env))
        return any(rollout.advantage for rollout in ranked)

    def _refresh_sampler(self) -> None:
        if self._sampler_step != self.progress.step:
            self.sampler.load(self.learner.weights)
            self._sampler_step = self.progress.step

    def _seeds(self, purpose: str, step: int) -> random.Random:
        return random.Random(f"{self.config.seed}/{purpose}/{step}/{self.world.rank}")
