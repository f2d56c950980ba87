"""The training loop: sample, score, advantages, update, record."""

import itertools
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from grpo_env.environments.base import Environment
from grpo_env.task import Task
from grpo_env.training.checkpoints import Progress
from grpo_env.training.collector import Collector
from grpo_env.training.config import GRPOConfig
from grpo_env.training.learner import Learner
from grpo_env.training.objective import group_advantages
from grpo_env.training.recorder import Recorder
from grpo_env.training.records import Metrics
from grpo_env.training.rollout import Group, teaches
from grpo_env.training.samplers.interface import Sampler
from grpo_env.training.world import World


@dataclass
class Loop:
    env: Environment
    config: GRPOConfig
    world: World
    learner: Learner
    sampler: Sampler
    collector: Collector
    recorder: Recorder
    progress: Progress  # of the last step whose update is in the weights
    _sampler_step: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._drawn = self.progress.tasks_drawn
        self._tasks = itertools.islice(self.env.stream(self.config.seed), self._drawn, None)

    def step(self) -> Metrics:
        step = self.progress.step + 1
        started, self.collector.scoring_seconds = time.perf_counter(), 0.0

        self.recorder.doing(f"step {step}: sampling and scoring")
        self._refresh_sampler()
        groups = self._sample_groups(self._seeds("train", step))
        sampled = time.perf_counter()
        metrics = self.recorder.rollouts(groups, step, "train")
        recorded = time.perf_counter()

        self.recorder.doing(f"step {step}: updating")
        self.sampler.rest()
        self._sampler_step = None
        metrics |= self.learner.update([rollout for group in groups for rollout in group], step, self.sampler.is_exact)
        self.progress = Progress(step, self._drawn)

        scoring, updating = self.collector.scoring_seconds, time.perf_counter() - recorded
        seconds = {"sample": sampled - started - scoring, "score": scoring, "update": updating}
        seconds |= {"step": sum(seconds.values()), "record": recorded - sampled}
        return metrics | {f"time/{phase}": value for phase, value in seconds.items()}

    def evaluate(self) -> Metrics:
        """Always the same held-out tasks and seeds, so that two steps differ only in their weights."""
        if not (tasks := evaluation_tasks(self.env, self.config.eval_tasks)):
            return {}
        started = time.perf_counter()
        self.recorder.doing(f"evaluating on {len(tasks)} held-out tasks")
        self._refresh_sampler()
        count, temperature = self.config.eval_samples, self.config.eval_temperature
        groups = self.collector.collect(self.world.share(tasks), count, temperature, self._seeds("eval", 0))
        return self.recorder.rollouts(groups, self.progress.step, "eval") | {"time/eval": time.perf_counter() - started}

    def _sample_groups(self, seeds: random.Random) -> list[Group]:
        """The step's groups, with advantages. Under dapo, new tasks replace the groups that teach nothing."""
        groups = self._draw(self.config.prompts_per_step, seeds)
        for _ in range(self.config.max_refills if self.learner.objective.refill else 0):
            idle = [not teaches(group) and not group[0].replaced for group in groups]
            if not (wanted := sum(self.world.gather(sum(idle)))):
                break
            groups = [
                [replace(r, replaced=True) for r in g] if drop else g for g, drop in zip(groups, idle, strict=True)
            ]
            groups += self._draw(wanted, seeds)
        return groups

    def _draw(self, count: int, seeds: random.Random) -> list[Group]:
        tasks = self.world.share(list(itertools.islice(self._tasks, count)))
        self._drawn += count
        groups = self.collector.collect(tasks, self.config.group_size, self.config.temperature, seeds)
        return [self._with_advantages(group) for group in groups]

    def _with_advantages(self, group: Group) -> Group:
        advantages = group_advantages([rollout.reward.score for rollout in group], self.learner.objective.z_score)
        return [replace(rollout, advantage=advantage) for rollout, advantage in zip(group, advantages, strict=True)]

    def _refresh_sampler(self) -> None:
        if self._sampler_step != self.progress.step:
            self.sampler.load(self.learner.weights)
            self._sampler_step = self.progress.step

    def _seeds(self, purpose: str, step: int) -> random.Random:
        return random.Random(f"{self.config.seed}/{purpose}/{step}/{self.world.rank}")


def evaluation_tasks(env: Environment, most: int) -> Sequence[Task]:
    """A fixed draw from each member's held-out tasks: the same for every seed, so that runs compare."""
    draws = [random.Random(0).sample(member.held_out, min(most, len(member.held_out))) for member in env.members()]
    return [task for draw in draws for task in draw]
