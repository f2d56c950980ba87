"""What each speed technique contributes, and how near sampling and the update come to this machine's limits.

One step's work from the untrained model is timed with every technique on, and then with each turned off.
"""

import argparse
import dataclasses
import itertools
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import workloads

from grpo_env import GRPOConfig
from grpo_env.training import learner as learning
from grpo_env.training.architecture import Architecture
from grpo_env.training.codec import Codec
from grpo_env.training.collector import Collector
from grpo_env.training.memory import keep_freed_memory
from grpo_env.training.models import ModelSource, choose_device
from grpo_env.training.objective import group_advantages
from grpo_env.training.samplers import drawing, embedded, plain, shared
from grpo_env.training.weights import Weights
from grpo_env.training.world import World


def best_of(repeats: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times)


def separate_lanes(lanes: list[shared.Lane]) -> list[shared.Lane]:
    return [
        shared.Lane([row], lane.prompt, slot) for slot, lane in enumerate(lanes) for row in lane.rows if not row.finish
    ]


def sorted_draw(drawer: Any, probs: torch.Tensor) -> torch.Tensor:
    values, order = probs.sort(descending=True)
    values[values.cumsum(-1) - values >= drawer._sampling.top_p] = 0
    return order.gather(1, torch.multinomial(values, 1)).flatten()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads.WORKLOADS)
    parser.add_argument("--data", type=Path, help="a folder with math/gsm8k_train.jsonl; default: the Hub")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    config, env = GRPOConfig(**workloads.WORKLOADS[args.workload]), workloads.environment(args.workload, args.data)
    config, source, world = config.replace(learning_rate=0), ModelSource(workloads.MODEL), World(choose_device(config))
    learner = learning.Learner(weights := Weights(source, config, torch.float32), None, config, torch.float32, world)
    sampler = embedded.TorchSampler(weights.model, source, config, torch.float32)
    collector = Collector(env, Codec(source, env), sampler, config)
    tasks = list(itertools.islice(env.stream(0), 4, 4 + config.prompts_per_step))

    def sample() -> Any:
        return collector.collect(tasks, config.group_size, 1.0, random.Random(0))

    rows: list[int] = []
    with weights.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: rows.append(ids[0].numel())):
        groups = sample()
    rollouts = [
        dataclasses.replace(rollout, advantage=advantage)
        for group in groups
        for rollout, advantage in zip(group, group_advantages([each.reward.score for each in group], True), strict=True)
    ]
    work = {"sampling": sample, "update": lambda: learner.update(rollouts, 1)}
    tokens = work["update"]()["update/tokens"]
    fresh_memory = {phase: best_of(args.repeats, each) for phase, each in work.items()}
    keep_freed_memory()
    base = {phase: best_of(args.repeats + 1, each) for phase, each in work.items()}
    print(
        f"{args.workload}: sampling {base['sampling']:.2f} s, update {base['update']:.2f} s. A step takes "
        "longer without:"
    )

    def report(name: str, seconds: dict[str, float]) -> None:
        print(
            f"  {name:44}{sum(seconds[phase] - base[phase] for phase in seconds) / sum(base.values()):+6.0%}",
            flush=True,
        )

    def without(name: str, phase: str, *patch: Any) -> None:
        with mock.patch.object(*patch):
            report(name, {phase: best_of(args.repeats, work[phase])})

    report("keeping freed memory", fresh_memory)
    without("shared prompts and dropping finished rows", "sampling", sampler, "_decode", plain.decode)
    without("decoding identical rows once", "sampling", shared, "_branch", separate_lanes)
    without("top-p with no sort", "sampling", drawing.Drawer, "_draw", sorted_draw)
    without("the measured kernel, in sampling", "sampling", sampler, "_kernel", "default")
    without("the measured kernel, in the update", "update", learner, "_kernel", "default")
    without("the fused optimiser", "update", learner, "optimizer", torch.optim.AdamW(weights.model.parameters(), lr=0))
    padded = Architecture(plain_head=True, obstacle="turned off")
    with (
        mock.patch.object(learner._policy, "_architecture", padded),
        mock.patch.object(learner._reference or learner._policy, "_architecture", padded),
    ):
        without("the trie in the update", "update", learner, "architecture", padded)
    taught = [dataclasses.replace(rollout, advantage=rollout.advantage or 1e-9) for rollout in rollouts]
    report("skipping groups of equal reward", {"update": best_of(args.repeats, lambda: learner.update(taught, 1))})

    square, parameters = torch.ones(2048, 2048, device=world.device), list(weights.model.parameters())
    size = sum(parameter.numel() for parameter in parameters)
    rate = 2 * 2048**3 / best_of(5, lambda: square @ square)
    bandwidth = 4 * size / best_of(5, lambda: [parameter.detach().sum() for parameter in parameters])
    floors = {
        "sampling": sum(max(4 * size / bandwidth, 2 * size * count / rate) for count in rows),
        "update": (8 if config.kl_coef else 6) * size * tokens / rate + 7 * 4 * size / bandwidth,
    }
    print(
        f"this machine: {rate / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.1f} GB/s; {len(rows)} passes over "
        f"{sum(rows)} tokens to sample, {tokens:.0f} to update"
    )
    for phase, floor in floors.items():
        print(f"  {phase} cannot take less than {floor:.2f} s, so it runs at {floor / base[phase]:.0%} of the limit")


if __name__ == "__main__":
    main()
