"""Spreads a policy over several processes, with DDP or FSDP2."""

import contextlib

import torch
from torch import nn

from grpo_env.models.loading import decoder_layers
from grpo_env.models.policy import Policy
from grpo_env.models.world import World


def replicate(policy: Policy, world: World) -> nn.Module:
    """A whole copy on each process; gradients are averaged."""
    policy.to(world.device)
    if world.size == 1:
        return policy
    has_experts = any("experts" in name for name, _ in policy.named_parameters())
    return nn.parallel.DistributedDataParallel(
        policy, broadcast_buffers=False, gradient_as_bucket_view=True, find_unused_parameters=has_experts
    )


def shard(policy: Policy, world: World, dtype: torch.dtype) -> nn.Module:
    """Each process holds a slice of every layer, and they gather a layer only while they compute it, in `dtype`."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh(world.device.type, (world.size,))
    precision = MixedPrecisionPolicy(dtype, torch.float32, cast_forward_inputs=False)
    for layer in decoder_layers(policy.model):
        fully_shard(layer, mesh=mesh, mp_policy=precision)
    fully_shard(policy, mesh=mesh, mp_policy=precision, reshard_after_forward=True)
    return policy


def accumulating(module: nn.Module, is_last: bool) -> contextlib.AbstractContextManager[object]:
    """Under DDP, only the last micro-batch exchanges gradients."""
    is_ddp = isinstance(module, nn.parallel.DistributedDataParallel)
    return module.no_sync() if is_ddp and not is_last else contextlib.nullcontext()  # type: ignore[operator]
