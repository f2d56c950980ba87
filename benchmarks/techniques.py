"""What each speed technique contributes, and how near sampling and the update come to this machine's limits.

One step's work is timed with a technique on and off by turns, so that a machine whose speed drifts favours neither.
"""

import argparse
import contextlib
import dataclasses
import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import workloads

from grpo_env import GRPOConfig
from grpo_env.models import matmul
from grpo_env.models.architecture import Architecture
from grpo_env.models.loading import ModelSource, choose_device
from grpo_env.models.memory import keep_freed_memory
from grpo_env.models.samplers.torch import cache, fused, shared
from grpo_env.models.samplers.torch.sampler import TorchSampler
from grpo_env.models.samplers.torch.store import Store
from grpo_env.models.samplers.torch.tokens import TokenSampler
from grpo_env.models.world import World
from grpo_env.rollouts.play import Draw, play
from grpo_env.rollouts.sampler_player import SamplerPlayer
from grpo_env.training.objective import group_advantages
from grpo_env.training.update import batching
from grpo_env.training.update.learner import Learner
from grpo_env.training.update.updater import weights_to_train

Patch = tuple[Any, str, Any]


class Step:
    """The same rollouts and the same update, again and again: the learning rate is 0."""

    def __init__(self, model: str, workload: str, data: Path | None) -> None:
        self.config = config = GRPOConfig(**workloads.WORKLOADS[workload]).replace(learning_rate=0)
        source = ModelSource(model, workloads.tokenizer_for(workload, model))
        env = workloads.environment(workload, data, source.tokenizer)
        weights = weights_to_train(source, config, torch.float32)
        self.model, self.learner = (
            weights.model,
            Learner(weights, None, config, torch.float32, World(choose_device(config))),
        )
        self.sampler = TorchSampler(self.model, source, config, torch.float32)
        self._player = SamplerPlayer(source, self.sampler, config)
        self._env = env
        self._tasks = list(itertools.islice(env.stream(0), 4, 4 + config.prompts_per_step))
        self.passes: list[int] = []  # the tokens in each forward pass of sampling
        with self.model.get_input_embeddings().register_forward_hook(
            lambda _, ids, __: self.passes.append(ids[0].numel())
        ):
            groups = self.sampling()
        self.rollouts = [
            dataclasses.replace(rollout, advantage=advantage)
            for group in groups
            for rollout, advantage in zip(group, group_advantages([r.reward.score for r in group], True), strict=True)
        ]
        self.update_tokens = self.update()["update/tokens"]

    def sampling(self) -> Any:
        return play(self._player, self._env, self._tasks, Draw(self.config.group_size, 1.0, random.Random(0)))

    def update(self) -> dict[str, float]:
        return self.learner.update(self.rollouts, 1)


def separate_lanes(lanes: list[shared.Lane]) -> list[shared.Lane]:
    return [
        shared.Lane([row], lane.prompt, slot) for slot, lane in enumerate(lanes) for row in lane.rows if not row.finish
    ]


def sorted_draw(token_sampler: Any, probs: torch.Tensor, lane_of_row: torch.Tensor) -> torch.Tensor:
    values, order = probs[lane_of_row].sort(descending=True)
    values[values.cumsum(-1) - values >= token_sampler._sampling.top_p] = 0
    return order.gather(1, torch.multinomial(values, 1)).flatten()


def switches(step: Step) -> Iterator[tuple[str, str, list[Patch]]]:
    """Each technique's name, its phase, and the patches that turn it off."""
    sampler, learner, padded = (
        step.sampler,
        step.learner,
        Architecture(plain_head=True, obstacle="turned off", takes_padding=True),
    )
    yield "shared prompts and dropping finished rows", "sampling", [(sampler, "_architecture", padded)]
    yield "keeping keys from turn to turn", "sampling", [(Store, "add", lambda *_: None)]
    yield "attending to shared stretches once", "sampling", [(cache, "MOST_SHARED_LEVELS", 0)]
    yield "keeping a prefix across passes", "update", [(batching, "SHORTEST_KEPT", math.inf)]
    yield "decoding identical rows once", "sampling", [(shared, "_branch", separate_lanes)]
    yield "drawing with no sort", "sampling", [(TokenSampler, "_draw", sorted_draw)]
    yield "fused layers", "sampling", [(fused, "FAMILIES", ())]
    yield "fused layers and the measured matrix kernel", "sampling", [(sampler, "_kernel", "default")]
    yield "the measured matrix kernel in the update", "update", [(learner.updater, "kernel", "default")]
    yield (
        "the fused optimiser",
        "update",
        [(learner.updater, "optimizer", torch.optim.AdamW(step.model.parameters(), lr=0))],
    )
    policies = [(policy, "_architecture", padded) for policy in (learner.updater.policy, learner._reference) if policy]
    yield "the trie in the update", "update", [(learner.updater, "architecture", padded), *policies]
    if not step.config.kl_coef:
        taught = [dataclasses.replace(rollout, advantage=rollout.advantage or 1e-9) for rollout in step.rollouts]
        yield "skipping groups of equal reward", "update", [(step, "rollouts", taught)]


def seconds(work: Callable[[], object], patches: list[Patch] | None = None) -> float:
    with contextlib.ExitStack() as stack:
        for patch in patches or ():
            stack.enter_context(mock.patch.object(*patch))
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - started


def best_of(repeats: int, work: Callable[[], object]) -> float:
    return min(seconds(work) for _ in range(repeats))


def compare_with_limits(step: Step, base: dict[str, float]) -> None:
    square, parameters = torch.ones(2048, 2048, device=step.model.device), list(step.model.parameters())
    size = sum(parameter.numel() for parameter in parameters)
    product = matmul.product(step.learner.updater.kernel, square, None)
    rate = 2 * 2048**3 / best_of(20, lambda: product(square))
    bandwidth = 4 * size / best_of(20, lambda: [parameter.detach().sum() for parameter in parameters])
    floors = {
        "sampling": sum(max(4 * size / bandwidth, 2 * size * count / rate) for count in step.passes),
        "update": (8 if step.config.kl_coef else 6) * size * step.update_tokens / rate + 7 * 4 * size / bandwidth,
    }
    print(f"this machine: {rate / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.1f} GB/s")
    print(f"{len(step.passes)} passes over {sum(step.passes)} tokens to sample, {step.update_tokens:.0f} to update")
    for phase, floor in floors.items():
        print(f"  {phase} takes {base[phase]:.2f} s, and {floor:.2f} s at those rates: {floor / base[phase]:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads.WORKLOADS)
    parser.add_argument("--data", type=Path, help="a folder with math/gsm8k_train.jsonl; default: the Hub")
    parser.add_argument("--model", default=workloads.MODEL, help="a trained model repeats itself more")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--only", action="append", default=[], metavar="WORD", help="the techniques with this in their name"
    )
    args = parser.parse_args()
    step = Step(args.model, args.workload, args.data)
    work = {"sampling": step.sampling, "update": step.update}
    fresh_memory = sum(best_of(args.repeats, each) for each in work.values())
    keep_freed_memory()  # it cannot be undone, so this one is not timed by turns
    base = {phase: best_of(args.repeats, each) for phase, each in work.items()}
    compare_with_limits(step, base)
    print(f"a step takes longer without:\n  {'keeping freed memory':44}{fresh_memory / sum(base.values()) - 1:+6.0%}")
    for name, phase, patches in switches(step):
        if args.only and not any(word in name for word in args.only):
            continue
        ratio = statistics.median(seconds(work[phase], patches) / seconds(work[phase]) for _ in range(args.repeats))
        print(f"  {name:44}{(ratio - 1) * base[phase] / sum(base.values()):+6.0%}", flush=True)


if __name__ == "__main__":
    main()
