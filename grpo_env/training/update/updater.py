"""From a loss on token log-probs to new weights, whatever that loss is: GRPO's, or the warm start's cross-entropy."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from grpo_env.environments.episode import Episode
from grpo_env.errors import RunError
from grpo_env.models import matmul
from grpo_env.models.architecture import Architecture, examine
from grpo_env.models.kept_prefix import KeptPrefix
from grpo_env.models.loading import ModelSource, autocast
from grpo_env.models.memory import explain_out_of_memory
from grpo_env.models.policy import Policy
from grpo_env.models.weights import Weights
from grpo_env.models.world import World, gather_full_tensor
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Task
from grpo_env.terminal import warn
from grpo_env.training.config import GRPOConfig
from grpo_env.training.update import parallel
from grpo_env.training.update.batching import Batch, packed_batches, padded_batches, pass_tokens

MOST_BAD_GRADIENTS_IN_A_ROW = 3
_FILLER = Rollout(Episode(Task()), token_ids=(0, 0), loss_mask=(False, True), sampler_logprobs=(0.0,))


@dataclasses.dataclass(frozen=True, eq=False)
class MicroBatch:
    batch: Batch
    is_filler: bool = False  # it only keeps the processes in step, and has no part in the loss


class Updater:
    """Owns the policy and its optimiser. With a `checkpoint`, it reads the weights there before it shards them."""

    def __init__(
        self,
        weights: Weights,
        architecture: Architecture,
        config: GRPOConfig,
        dtype: torch.dtype,
        world: World,
        temperature: float,
        checkpoint: Path | None = None,
    ) -> None:
        self.weights, self.architecture = weights, architecture
        self._config, self._dtype, self._world = config, dtype, world
        self.is_sharded = is_sharded(config, world)
        self.kernel = matmul.choose(config.matmul, world.device, dtype)
        if checkpoint:
            weights.restore(checkpoint)
        self.policy = Policy(weights.model, architecture, temperature)
        self._parallel = (
            parallel.shard(self.policy, world, dtype) if self.is_sharded else parallel.replicate(self.policy, world)
        )
        self._parameters = list(weights.trainable().values())
        self.optimizer = torch.optim.AdamW(self._parameters, weight_decay=config.weight_decay, fused=True)
        self.is_mid_update = False  # true while the weights belong to no whole step
        self._bad_gradients = 0

    def micro_batches(self, rollouts: Sequence[Rollout]) -> list[MicroBatch]:
        packed, device = self.architecture.shares_prefixes, self._world.device
        budget = pass_tokens(self._config, device)
        if packed:  # sharded processes must make the same passes, so none can make one more for a prefix
            batches = list(map(MicroBatch, packed_batches(rollouts, budget, device, may_keep=not self.is_sharded)))
        else:
            batches = list(map(MicroBatch, padded_batches(rollouts, budget, device)))
        most = max(self._world.gather(len(batches)))
        while len(batches) < most and (self.is_sharded or not batches):
            batches.append(MicroBatch(Batch([_FILLER], packed, device), is_filler=True))
        return batches

    def backward(self, batches: Sequence[MicroBatch], loss_of: Callable[[MicroBatch, Tensor], Tensor]) -> float:
        """Leave the gradient of the summed losses in `.grad`, and return this process's share of that sum.

        With nothing to learn the gradient is 0, and momentum still moves the weights.
        """
        is_replicated = self._world.size > 1 and not self.is_sharded
        self.optimizer.zero_grad(set_to_none=not is_replicated)  # DDP's are views of its buckets, and not a copy
        prefix = KeptPrefix(self.weights.model, self._world.device, self._dtype)
        total = 0.0
        for micro in batches:
            with (
                explain_out_of_memory(
                    "the update", "--micro-batch-tokens, or use --gradient-checkpointing or --lora-rank"
                ),
                self.policy.running(self.kernel, self._config.gradient_checkpointing),
                parallel.accumulating(self._parallel, is_last=micro is batches[-1]),
            ):
                attention = prefix.attention_for(micro.batch.trie, micro.batch.prefix)
                with autocast(self._world.device, self._dtype):
                    logprobs = self._parallel(micro.batch, attention)
                loss = loss_of(micro, logprobs) * (0.0 if micro.is_filler else 1.0)
                (loss * self._world.size).backward()  # processes average their gradients, and we want the sum
            total += loss.item()
        for parameter in self._parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return total

    def step(self, learning_rate: float) -> float:
        """Clip the gradient and apply it. Returns its norm before clipping."""
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        total = torch.nn.utils.get_total_norm(gradients, foreach=self._world.device.type == "cpu" or None)
        norm = gather_full_tensor(total).item()
        self._bad_gradients = 0 if math.isfinite(norm) else self._bad_gradients + 1
        if self._bad_gradients >= MOST_BAD_GRADIENTS_IN_A_ROW:
            raise RunError(f"the gradient was not finite {self._bad_gradients} times in a row. Lower --learning-rate.")
        if self._bad_gradients:
            warn("the gradient is not finite, so this update is skipped")
            return norm
        if norm > self._config.max_grad_norm:
            torch.nn.utils.clip_grads_with_norm_(self._parameters, self._config.max_grad_norm, total)
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.is_mid_update = True
        with explain_out_of_memory("the optimiser", "the model's size, or use --lora-rank or --parallel fsdp"):
            self.optimizer.step()
        return norm


def is_sharded(config: GRPOConfig, world: World) -> bool:
    return config.parallel == "fsdp" and world.size > 1


def examine_policy(weights: Weights, config: GRPOConfig, world: World) -> Architecture:
    """A model that will be sharded may not fit on one device, so it is examined where it was loaded."""
    return examine(weights.model if is_sharded(config, world) else weights.model.to(world.device))


def weights_to_train(source: ModelSource, config: GRPOConfig, dtype: torch.dtype) -> Weights:
    """Only what is trained needs fp32, so the frozen base under an adapter is loaded in `dtype`."""
    return Weights(source, dtype if config.lora_rank else torch.float32, config.lora_rank, config.seed)
