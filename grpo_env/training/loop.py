"""The training loop: sample, score, advantages, update, record."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from grpo_env.environments.environment import Environment
from grpo_env.evals.metrics import Metrics
from grpo_env.evals.recorder import Annotating
from grpo_env.models.samplers.interface import PolicySampler
from grpo_env.models.world import World
from grpo_env.rollouts.cut_off import rank_cut_offs_last
from grpo_env.rollouts.error_watch import ErrorWatch, TooManyErrors
from grpo_env.rollouts.play import Draw, play, start_playing
from grpo_env.rollouts.sampler_player import SamplerPlayer
from grpo_env.runs.rollout import Group
from grpo_env.training.config import GRPOConfig
from grpo_env.training.extensions import Extensions
from grpo_env.training.lookahead import Lookahead
from grpo_env.training.monitor.monitor import Monitor
from grpo_env.training.monitor.timing import timed
from grpo_env.training.objective import shuffled
from grpo_env.training.task_order import TaskOrder
from grpo_env.training.update.checkpoints import Progress
from grpo_env.training.update.learner import Learner


@dataclass
class Loop:
    env: Environment
    config: GRPOConfig
    world: World
    learner: Learner
    sampler: PolicySampler
    player: SamplerPlayer
    monitor: Monitor
    extensions: Extensions
    progress: Progress  # of the last step whose update is in the weights
    _sampler_step: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        config, progress = self.config, self.progress
        self._errors = ErrorWatch(self.env, self.world, config.max_error_share, progress.set_aside)
        self.order = TaskOrder(self.env, config.seed, progress.tasks_drawn, self.extensions.curriculum)
        self.lookahead = Lookahead(
            config.max_staleness,
            lambda: self.order.take(config.prompts_per_step, self._errors.set_aside),
            lambda tasks, step: start_playing(
                self.player, self.env, self.world.share(tasks), self._draw("train", step)
            ),
            list(map(self.order.find, progress.unplayed)),
        )

    def step(self) -> Metrics:
        step = self.progress.step + 1
        groups = self.sample(step)
        groups = self.score(groups, step)
        groups = self.advantages(groups)
        annotating = self.monitor.recorder.start(groups, step, "train")  # on other cores, during the update
        metrics = self.update(groups, step)
        return self.record(groups, annotating, metrics, step)

    @timed("sample", "sampling")
    def sample(self, step: int) -> list[Group]:
        """Play a group of episodes for each task. Under dapo, new tasks replace those that are all right or wrong."""
        self.refresh_sampler()
        self.player.waiting_seconds = 0.0
        groups = self.lookahead.groups(step, self.config.steps)
        draw = self._draw("refill", step)
        for _ in range(self.config.max_refills if self.learner.objective.refill else 0):
            idle = [
                at for at, group in enumerate(groups) if not group[0].replaced and not self._has_learning_signal(group)
            ]
            wanted = sum(self.world.gather(len(idle)))
            if not wanted:
                break
            for at in idle:
                groups[at] = [replace(rollout, replaced=True) for rollout in groups[at]]
            tasks = self.order.take(wanted, self._errors.set_aside)
            groups += play(self.player, self.env, self.world.share(tasks), draw)
        return groups

    @timed("score", "scoring")
    def score(self, groups: Sequence[Group], step: int) -> list[Group]:
        """Each episode got its verdict as it ended. Settle the cut-off ones, and stop if too many have no score."""
        ranked = rank_cut_offs_last(groups, self.env)
        try:
            self._errors.check(ranked, step, "train", self.order.drawn)
        except TooManyErrors:
            self.monitor.rollouts(ranked, step)  # they show what went wrong
            raise
        return ranked

    def advantages(self, groups: Sequence[Group]) -> list[Group]:
        ranked = []
        for group in groups:
            rewards = [rollout.reward.score for rollout in group]
            if self.config.shuffle_rewards:
                rewards = shuffled(rewards, self._rng(f"shuffle {group[0].episode.task.id}", self.progress.step))
            advantages = self.extensions.advantages(rewards, group)
            ranked.append([replace(rollout, advantage=each) for rollout, each in zip(group, advantages, strict=True)])
        return ranked

    @timed("update", "updating")
    def update(self, groups: Sequence[Group], step: int) -> Metrics:
        self.sampler.rest()
        self._sampler_step = None
        metrics = self.learner.update(list(itertools.chain(*groups)), step, self.sampler.is_exact)
        self.progress = Progress(step, self.order.drawn, sorted(self._errors.set_aside), self.lookahead.unplayed)
        return metrics

    def record(self, groups: Sequence[Group], annotating: Annotating, of_update: Metrics, step: int) -> Metrics:
        with self.monitor.stopwatch.measuring("record"):
            of_rollouts = self.monitor.rollouts(groups, step, annotating)
        self.order.observe(self.monitor.latest)
        waiting = 0.0 if self.config.max_staleness else self.player.waiting_seconds
        return {"step": step} | of_rollouts | of_update | self.monitor.stopwatch.of_step(waiting)

    def _draw(self, purpose: str, step: int) -> Draw:
        return Draw(self.config.group_size, self.config.temperature, self._rng(purpose, step))

    def _has_learning_signal(self, group: Group) -> bool:
        """Whether the group's correctness scores differ. With no such check, whether any advantage is not 0."""
        [ranked] = rank_cut_offs_last([group], self.env)
        rubric = self.env.owner(group[0].episode.task).rubric
        rewards = [rollout.reward for rollout in ranked if rollout.reward.score is not None]
        check = rubric and rubric.correctness_for(group[0].episode.task).name
        if check and all(check in reward.parts for reward in rewards):
            return len({reward.parts[check].score for reward in rewards} - {None}) > 1
        return any(rollout.advantage for rollout in self.advantages([ranked])[0])

    def refresh_sampler(self) -> None:
        if self._sampler_step != self.progress.step:
            self.learner.weights.step = self._sampler_step = self.progress.step
            self.sampler.load(self.learner.weights)

    def _rng(self, purpose: str, step: int) -> random.Random:
        return random.Random(f"{self.config.seed}/{purpose}/{step}/{self.world.rank}")
