"""Estimates a run's memory and disk from the model's shape, before any weights load, and says what would fit."""

import copy
import dataclasses
import math
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from grpo_env.errors import InputError
from grpo_env.models.policy import rows_at_once
from grpo_env.training.config import GRPOConfig
from grpo_env.training.update.batching import pass_tokens

GB = 1e9
HEADROOM = 0.95  # of a device's memory: the allocator cannot use all of it
SUGGESTED_RANK = 32


@dataclass(frozen=True)
class Shape:
    parameters: int
    linear_widths: int  # inputs and outputs of all linear layers but the head: LoRA's parameters at rank 1
    layers: int
    hidden: int
    queries: int  # the width of all query heads together
    keys: int
    feed_forward: int  # the width that one token passes through, over all the experts that it uses
    vocabulary: int

    @classmethod
    def of(cls, config: Any) -> "Shape":
        with torch.device("meta"):
            model = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(config))
        text, head = config.get_text_config(), model.get_output_embeddings()
        linear = (each for each in model.modules() if isinstance(each, torch.nn.Linear) and each is not head)
        heads = getattr(text, "num_attention_heads", 1)
        width = getattr(text, "head_dim", None) or text.hidden_size // heads
        inner = getattr(text, "moe_intermediate_size", None) or getattr(text, "intermediate_size", None)
        expert_width = inner if isinstance(inner, int) else 4 * text.hidden_size
        experts_per_token = getattr(text, "num_experts_per_tok", 0) or 1
        return cls(
            parameters=sum(parameter.numel() for parameter in model.parameters()),
            linear_widths=sum(each.in_features + each.out_features for each in linear),
            layers=text.num_hidden_layers,
            hidden=text.hidden_size,
            queries=heads * width,
            keys=(getattr(text, "num_key_value_heads", None) or heads) * width,
            feed_forward=expert_width * experts_per_token,
            vocabulary=text.vocab_size,
        )


@dataclass(frozen=True)
class Footprint:
    """Memory and disk in bytes, for each process.

    `held` stays allocated throughout. `passing` is transient: the larger of what the update and sampling need.
    """

    held: float
    passing: float
    checkpoint: float
    disk: float

    @property
    def memory(self) -> float:
        return self.held + self.passing


@dataclass(frozen=True)
class Job:
    shape: Shape
    config: GRPOConfig  # with its sampler resolved
    device: torch.device
    dtype: torch.dtype
    processes: int
    longest: int  # tokens of an episode
    has_turns: bool = False

    def footprint(self, capacity: float = 0.0) -> Footprint:
        """`capacity` is the device's memory, a share of which vLLM takes."""
        shape, config, size = self.shape, self.config, self.dtype.itemsize
        shards = self.processes if config.parallel == "fsdp" else 1
        trained = config.lora_rank * shape.linear_widths if config.lora_rank else shape.parameters
        if config.lora_rank:
            frozen = size * shape.parameters  # the base model
        elif config.kl_coef:
            frozen = 4 * shape.parameters  # the fp32 reference model
        else:
            frozen = 0
        held = (16 * trained + frozen) / shards  # fp32 weights, gradients and AdamW's two moments
        # Autocast keeps a bf16 copy of each fp32 weight that it meets. Sharded ones are gathered in bf16 instead.
        cast = 2 * trained if size == 2 and shards == 1 else 0
        sampling = 0.0
        if config.sampler == "torch":
            if shards > 1:  # the sampler keeps an unsharded copy
                held += size * shape.parameters
            sampling = cast + self._cached_tokens() * shape.layers * shape.keys * (4 + size)
        elif config.sampler == "vllm":
            sampling = config.vllm_memory_share * capacity
        saves = math.ceil(config.steps / config.checkpoint_every) if config.checkpoint_every else 1
        models = 1 + bool(config.keep_best) + bool(config.warm_start or config.warm_start_steps)
        disk = 12 * trained * min(saves, config.keep_checkpoints + 1) + 4 * shape.parameters * models
        return Footprint(held, max(cast + self.activations(), sampling), 12 * trained, disk)

    def _cached_tokens(self) -> int:
        config = self.config
        episodes = max(
            config.prompts_per_step * config.group_size,
            (200 if config.eval_tasks is None else config.eval_tasks) * config.eval_samples,
        )
        copies = 2 if self.has_turns else 1  # what is kept from turn to turn
        return copies * min(max(config.sample_tokens, self.longest), episodes * self.longest)

    def activations(self) -> float:
        """What the longest pass keeps for its backward pass. Each factor is the bytes of the tensors of that width."""
        shape, config = self.shape, self.config
        budget = pass_tokens(config, self.device)
        tokens = max(self.longest, budget, self.longest - config.max_new_tokens + budget // 2)
        if self.dtype == torch.float32:
            layer = 24 * shape.hidden + 20 * shape.queries + 16 * shape.feed_forward
        else:
            layer = (18 if config.lora_rank else 26) * shape.hidden + 10 * shape.queries + 8 * shape.feed_forward
        stream = shape.hidden * (self.dtype.itemsize if config.lora_rank else 4)
        kept = shape.layers * stream + 1.5 * layer if config.gradient_checkpointing else shape.layers * layer
        logits = 12 * shape.vocabulary * min(tokens, rows_at_once(shape.vocabulary, self.device))
        head_gradient = 0 if config.lora_rank else 6 * shape.vocabulary * shape.hidden
        return tokens * (kept + 4 * stream) + logits + head_gradient


def check_room(job: Job, out: Path, is_new: bool) -> list[str]:
    """Refuses what cannot work at all. Returns the estimate in words, and then warnings of what may not fit."""
    capacity = _memory_of(job.device)
    needs = job.footprint(capacity)
    existing_folder = next(filter(Path.exists, (out, *out.absolute().parents)))
    free = shutil.disk_usage(existing_folder).free
    memory, disk = (f"{size / GB:.1f} GB" if size > 0.1 * GB else "under 0.1 GB" for size in (needs.memory, needs.disk))
    lines = [f"expect {memory} of memory ({job.device.type} has {capacity / GB:.0f}), and {disk} of disk"]
    if needs.held > capacity:
        raise InputError(
            f"the weights and the optimiser alone take {needs.held / GB:.0f} GB, and {job.device.type} has "
            f"{capacity / GB:.0f}. {_what_fits(job, capacity)}"
        )
    if needs.memory > HEADROOM * capacity:
        lines.append(
            f"warning: that may not fit, with episodes of up to {job.longest:,} tokens. {_what_fits(job, capacity)}"
        )
    less_disk = "Free some, choose another --out, or use --keep-checkpoints 1 or --lora-rank"
    if is_new and needs.checkpoint + 4 * job.shape.parameters > free:
        raise InputError(
            f"{out} has {free / GB:.1f} GB free: too little for one checkpoint and the model. {less_disk}."
        )
    if is_new and needs.disk > free:
        lines.append(f"warning: {out} has only {free / GB:.1f} GB free. {less_disk}")
    return lines


def _what_fits(job: Job, capacity: float) -> str:
    """Advice on the flags that would make the job fit. It tries first those that do not change what is learned."""
    changes: list[tuple[str, Any]] = [("gradient_checkpointing", True), ("micro_batch_tokens", min(job.longest, 2048))]
    if job.processes > 1:
        changes.append(("parallel", "fsdp"))
    changes += [("lora_rank", min(job.config.lora_rank or SUGGESTED_RANK, SUGGESTED_RANK)), ("precision", "bf16")]
    smaller_caches = [("sample_tokens", max(job.longest, job.config.sample_tokens // part)) for part in (2, 4, 16)]
    flags, needs = {}, job.footprint(capacity)
    for change in changes:
        for name, value in (change, *smaller_caches):
            dtype = torch.bfloat16 if name == "precision" else job.dtype
            changed = dataclasses.replace(job, config=job.config.replace(**{name: value}), dtype=dtype)
            if (less := changed.footprint(capacity)).memory < 0.98 * needs.memory:
                job, needs = changed, less
                flags[name] = f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")
            if flags and needs.memory <= HEADROOM * capacity:
                return f"With {' '.join(flags.values())} it would take about {needs.memory / GB:.0f} GB."
    still = f"Even with {' '.join(flags.values())} it would take {needs.memory / GB:.0f} GB. " if flags else ""
    shorter = "a lower --max-new-tokens, " if needs.held < HEADROOM * capacity else ""
    return f"{still}Use {shorter}a smaller model, or several GPUs with --parallel fsdp."


def _memory_of(device: torch.device) -> float:
    if device.type == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
