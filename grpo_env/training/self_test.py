"""Proves a machine with a small random model and no download, through the code that a real run would use."""

import dataclasses
import random
import resource
import string
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import torch
import transformers

from grpo_env.environments.build import make
from grpo_env.environments.episode import Episode
from grpo_env.models.loading import Model, ModelSource, choose_dtype, quietly
from grpo_env.models.trie import BLOCK
from grpo_env.models.world import World, gather_full_tensor
from grpo_env.registry.hooks import verifier
from grpo_env.rewards.verdict import Reward
from grpo_env.runs.folder import Run
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Task
from grpo_env.training.config import GRPOConfig
from grpo_env.training.trainer import GRPOTrainer
from grpo_env.training.update.learner import Learner
from grpo_env.training.update.updater import weights_to_train

STEPS = 4
_JOB = {"group_size": 8, "max_new_tokens": 32, "cut_off": "score", "top_p": 1.0, "learning_rate": 1e-3, "kl_coef": 0.01}
_JOB |= {"eval_tasks": 0, "audit": False, "vllm_memory_share": 0.2}
_GRADIENT_ERROR = {torch.float32: 1e-3, torch.bfloat16: 5e-2}
_LOGPROB_GAP = {torch.float32: 1e-3, torch.bfloat16: 3e-2}


class Finding(NamedTuple):
    topic: str
    text: str
    passed: bool | None = None  # None for a measurement


def prove(config: GRPOConfig, folder: Path, world: World) -> Iterator[Finding]:
    """All processes call it, with one `folder` that they all see."""
    dtype = choose_dtype(config, world.device)
    if world.is_writer:
        save_small_model(folder / "model")
    world.gather(None)
    error = _gradient_error(config, folder / "model", dtype, world)
    yield Finding("gradient", f"differs from a plain fp32 one by {error:.1e}", error < _GRADIENT_ERROR[dtype])

    config = config.replace(**_JOB, prompts_per_step=4 * world.size, out=folder / "run")
    _train(folder, config.replace(steps=STEPS // 2, sampler="torch"), resume=False)  # so only one vLLM starts
    run = _train(folder, config.replace(steps=STEPS), resume=True)
    world.gather(None)
    steps = run.load_metrics()[1:]
    gap = max(step["sampler/gap"] for step in steps)
    yield Finding("log-probs", f"the sampler's differ from the trainer's by {gap:.1e}", gap < _LOGPROB_GAP[dtype])
    kl_before_resume = steps[STEPS // 2 - 1]["kl"]
    kl_after_resume = steps[STEPS // 2]["kl"]  # it would be 0 if the resume had gone back to the first weights
    is_whole = [step["step"] for step in steps] == list(range(1, STEPS + 1)) and kl_after_resume > kl_before_resume > 0
    yield Finding("resume", f"saved at step {STEPS // 2}, and went on from those weights to step {STEPS}", is_whole)

    step = steps[-1]
    sampled = step["length/mean"] * step["rollouts"] / step["time/sample"]
    updated = step["update/tokens"] / step["time/update"]
    yield Finding("speed", f"{sampled:,.0f} tokens a second sampled, and {updated:,.0f} in the update")
    yield Finding("memory", f"{_peak_bytes(world.device) / 1e9:.2f} GB at the peak")


@verifier(in_host=True)
def _letters(completion: str) -> float:
    return sum(map(str.islower, completion)) / 32


def _train(folder: Path, config: GRPOConfig, resume: bool) -> Run:
    env = make([f"Say something about the number {number}." for number in range(200)], _letters)
    return GRPOTrainer(folder / "model", env, config).train(resume)


def save_small_model(folder: Path, **changes: int) -> None:
    vocabulary = {text: at for at, text in enumerate(["<|im_end|>", *string.printable[:97]])}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.decoder = tokenizers.decoders.Fuse()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|im_end|>"
    ).save_pretrained(folder)
    shape: dict[str, Any] = {
        "hidden_size": 256,
        "intermediate_size": 512,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
    }
    shape |= {"num_key_value_heads": 2, "vocab_size": len(vocabulary), "eos_token_id": 0, "bos_token_id": 0}
    config = transformers.AutoConfig.for_model(
        "llama", **shape | changes, tie_word_embeddings=True, initializer_range=0.05
    )
    with torch.random.fork_rng(devices=[]), quietly():
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def _gradient_error(config: GRPOConfig, folder: Path, dtype: torch.dtype, world: World) -> float:
    """Replies of both kinds that the trie treats apart, longer and shorter than a block, after one prompt."""
    source, rollouts = random.Random(0), []
    prompt = source.choices(range(1, 90), k=20)
    for length in (5, 30, BLOCK + 40, BLOCK + 90) * world.size:
        token_ids = (*prompt, *source.choices(range(1, 90), k=length))
        mask = (False,) * 20 + (True,) * length
        rollout = Rollout(Episode(Task()), Reward(1.0), advantage=source.uniform(-1, 1))
        rollouts.append(
            dataclasses.replace(rollout, token_ids=token_ids, loss_mask=mask, sampler_logprobs=(0.0,) * length)
        )
    config = config.replace(kl_coef=0.0, learning_rate=0.0, max_grad_norm=1e9, max_logprob_gap=1e9)
    learner = Learner(weights_to_train(ModelSource(folder), config, dtype), None, config, dtype, world)
    learner.update(world.share(rollouts), 1)
    ours = [
        gather_full_tensor(each.grad).cpu() for each in learner.weights.trainable().values() if each.grad is not None
    ]
    plain = weights_to_train(ModelSource(folder), config, torch.float32)
    torch.stack([_plain_loss(plain.model, rollout) for rollout in rollouts]).mean().backward()
    theirs = torch.cat([each.grad.flatten() for each in plain.trainable().values() if each.grad is not None])
    return float((torch.cat([each.flatten() for each in ours]) - theirs).norm() / theirs.norm())


def _plain_loss(model: Model, rollout: Rollout) -> Any:
    """One sequence, on the CPU, through the model's own attention."""
    token_ids = torch.tensor(rollout.token_ids)
    logprobs = model(input_ids=token_ids[None]).logits[0, :-1].log_softmax(-1).gather(1, token_ids[1:, None])
    return -(rollout.advantage or 0.0) * logprobs[torch.tensor(rollout.loss_mask[1:])].mean()


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
