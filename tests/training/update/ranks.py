"""Run under torchrun by test_distributed.py: updates on fixed rollouts, and then a run that is resumed."""

import runpy
import sys
from pathlib import Path

import torch

from grpo_env.models.world import World, gather_full_tensor
from tests import tiny
from tests.needs import ROOT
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
    if parallel == "ddp":
        buffers = {each.grad.untyped_storage().data_ptr() for each in learner.weights.trainable().values()}
        metrics["gradient_buffers"] = len(buffers)
    return torch.cat(
        [gather_full_tensor(parameter.grad).flatten() for parameter in learner.weights.trainable().values()]
    ), metrics


def custom_loss(objective, logprobs, tokens, totals):
    """A policy gradient with a term for each completion, and one that does not depend on the advantage."""
    lengths = tokens.completion_index.bincount()[tokens.completion_index]
    gain = tokens.advantage[tokens.completion_index] * logprobs / lengths
    return -gain.sum() / totals.completions + 0.1 * logprobs.exp().sum() / totals.tokens


def custom_gradient(**settings):
    learner, _ = make_learner(tiny.model(), kl_coef=0, loss="custom", **settings)
    learner._loss = custom_loss
    learner.update([rollout for group in World(torch.device("cpu")).share(make_groups()) for rollout in group], 1)
    return torch.cat([gather_full_tensor(each.grad).flatten() for each in learner.weights.trainable().values()])


if __name__ == "__main__":
    model, out = map(Path, sys.argv[1:])
    world = World(torch.device("cpu"))
    for parallel in ("ddp", "fsdp"):
        results = {case: gradients(case, parallel) for case in CASES}
        results["custom"] = custom_gradient(parallel=parallel, micro_batch_tokens=20)
        if world.is_writer:
            torch.save(results, out / f"{parallel}.pt")
        settings = {
            "parallel": parallel,
            "kl_coef": 0.1,
            "prompts_per_step": 3,
            "eval_every": 2,
            "curriculum": runpy.run_path(str(ROOT / "examples" / "teaching.py"))["Teaching"],
        }
        settings |= {"warm_start": out / "demonstrations.csv", "warm_start_batch": 3, "warm_start_rate": 1e-3}
        tiny.train(model, out / f"{parallel}-unbroken", steps=4, **settings)
        tiny.train(model, out / f"{parallel}-resumed", steps=2, **settings)
        tiny.train(model, out / f"{parallel}-resumed", steps=4, resume=True, **settings)
    experts = {"parallel": "fsdp", "precision": "bf16", "lora_rank": 4, "learning_rate": 3e-2}
    tiny.train(out / "mixtral", out / "experts", **experts)
    tiny.train(out / "gemma3", out / "tower", steps=3)
    world.close()
