"""Run under torchrun by test_distributed.py: updates on fixed rollouts, and then a run that is resumed."""

import sys
from pathlib import Path

import torch

from grpo_env.training.world import World, gather_full_tensor
from tests import tiny
from tests.training.update.test_gradient import make_groups, make_learner

CASES = {
    "both learn": ({"kl_coef": 0.1, "preset": "dapo"}, [0, 2, 1, 3]),
    "one rank has nothing to learn": ({"kl_coef": 0}, [0, 1, 2, 3]),
    "lora": ({"kl_coef": 0.1, "lora_rank": 4, "gradient_checkpointing": True}, [0, 2, 1]),
}


def gradients(case, parallel):
    settings, order = CASES[case]
    learner, config = make_learner(
        tiny.model(), parallel=parallel, micro_batch_tokens=20, learning_rate=1e-4, **settings
    )
    groups = [make_groups(config.preset)[at] for at in order]
    for step in (1, 2):
        metrics = learner.update(
            [rollout for group in World(torch.device("cpu")).share(groups) for rollout in group], step
        )
    return torch.cat(
        [gather_full_tensor(parameter.grad).flatten() for parameter in learner.weights.trainable().values()]
    ), metrics


if __name__ == "__main__":
    model, out = map(Path, sys.argv[1:])
    world = World(torch.device("cpu"))
    for parallel in ("ddp", "fsdp"):
        results = {case: gradients(case, parallel) for case in CASES}
        if world.is_writer:
            torch.save(results, out / f"{parallel}.pt")
        settings = {"parallel": parallel, "kl_coef": 0.1, "prompts_per_step": 3, "eval_every": 2}
        settings |= {"warm_start": out / "demonstrations.csv", "warm_start_batch": 3, "warm_start_rate": 1e-3}
        tiny.train(model, out / f"{parallel}-unbroken", steps=4, **settings)
        tiny.train(model, out / f"{parallel}-resumed", steps=2, **settings)
        tiny.train(model, out / f"{parallel}-resumed", steps=4, resume=True, **settings)
    world.close()
