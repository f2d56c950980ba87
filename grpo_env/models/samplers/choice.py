"""Picks and starts the sampler that the settings ask for."""

import importlib.util

import torch

from grpo_env.errors import InputError
from grpo_env.models.samplers.interface import PolicySampler
from grpo_env.models.samplers.torch.sampler import TorchSampler
from grpo_env.models.samplers.vllm.client import check_reachable
from grpo_env.models.samplers.vllm.engine import VllmEngine
from grpo_env.models.samplers.vllm.server import VllmServer
from grpo_env.models.settings import ModelSettings
from grpo_env.models.weights import Weights
from grpo_env.models.world import World

_WITHOUT_VLLM = 'many times slower on a GPU than vLLM, which is not installed. To get it: pip install ".[vllm]"'


def choose_sampler(setting: str, device: torch.device) -> tuple[str, str]:
    """The sampler's name or URL, and why it is that one."""
    installed = importlib.util.find_spec("vllm") is not None
    if setting == "vllm" and not installed:
        raise InputError(
            'vLLM is not installed. Run pip install ".[vllm]" in the grpo-env checkout, or use --sampler torch.'
        )
    if setting.startswith("http"):
        check_reachable(setting)
    if setting != "auto":
        return setting, "as asked"
    if device.type != "cuda":
        return "torch", "no CUDA GPU"
    return ("vllm", "installed, and there is a GPU") if installed else ("torch", _WITHOUT_VLLM)


def start_sampler(
    weights: Weights, config: ModelSettings, dtype: torch.dtype, world: World, longest: int, is_sharded: bool = False
) -> PolicySampler:
    """`config.sampler` must be resolved. `longest` is the most tokens that any episode can hold."""
    if config.sampler == "vllm":
        return VllmEngine(weights.source, config, dtype, world, longest)
    if config.sampler != "torch":
        return VllmServer(weights.source, config, world)
    if is_sharded:  # ranks decode for different lengths, so they cannot gather layers together
        return TorchSampler(weights.source.blank(dtype).to(world.device), weights.source, config, dtype, is_exact=False)
    return TorchSampler(weights.model, weights.source, config, dtype)
