"""The attention kernels that a trie calls. Tensors are [1, heads, tokens, width], and keys may have fewer heads."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel, varlen

from grpo_env.terminal import warn

WIDEST_HEAD = 256  # that FlashAttention takes
_NOT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]  # it plans each new shape


def masked(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    return _attention(query, key, value, attn_mask=mask.to(query.dtype), scale=scale)


def causal(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """The queries belong to the last keys, and each sees all the keys up to its own."""
    if query.shape[2] == key.shape[2]:
        return _attention(query, key, value, is_causal=True, scale=scale)
    if query.is_cpu and key.shape[-1] == value.shape[-1]:
        output: Tensor = _AfterAPrefix.apply(query, key, value, scale)  # type: ignore[no-untyped-call]
        return output
    from torch.nn.attention.bias import causal_lower_right  # importing it takes a second

    return _attention(query, key, value, attn_mask=causal_lower_right(query.shape[2], key.shape[2]), scale=scale)


def _attention(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    if query.is_cpu:
        return functional.scaled_dot_product_attention(query, key, value, enable_gqa=True, **options)
    key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], 1) for part in (key, value))
    with sdpa_kernel(_NOT_CUDNN):
        return functional.scaled_dot_product_attention(query, key, value, **options)


class _AfterAPrefix(torch.autograd.Function):
    """Attention over a prefix and causal attention over the rest, joined by their log-sum-exps.

    The CPU's kernel has no mask for this case. Its backward pass works out each weight from the log-sum-exp that it
    is given, so with the joined one, each part's gradient is exact.
    """

    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        (early, early_sum), (late, late_sum) = (
            kernel(query, keys, values, 0.0, is_causal, scale=scale)
            for keys, values, is_causal in _prefix_and_rest(query, key, value)
        )
        log_sum = torch.logaddexp(early_sum, late_sum)
        late_share = (late_sum - log_sum).exp()[..., None]
        output = torch.lerp(early.to(log_sum.dtype), late.to(log_sum.dtype), late_share).to(query.dtype)
        context.save_for_backward(query, key, value, output, log_sum)
        context.scale = scale
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
        query, key, value, output, log_sum = context.saved_tensors
        early, late = (
            kernel(gradient, query, keys, values, output, log_sum, 0.0, is_causal, scale=context.scale)
            for keys, values, is_causal in _prefix_and_rest(query, key, value)
        )
        return early[0] + late[0], torch.cat([early[1], late[1]], 2), torch.cat([early[2], late[2]], 2), None


def _prefix_and_rest(query: Tensor, key: Tensor, value: Tensor) -> list[tuple[Tensor, Tensor, bool]]:
    start = key.shape[2] - query.shape[2]
    return [(key[:, :, :start], value[:, :, :start], False), (key[:, :, start:], value[:, :, start:], True)]


class Runs:
    """`causal` for many runs in one launch of FlashAttention. Run i has `sizes[i]` queries, and keys `paths[i]`."""

    def __init__(self, sizes: Sequence[int], paths: Sequence[NDArray[np.int64]], device: torch.device) -> None:
        lengths = list(map(len, paths))
        self._visible = torch.tensor(np.concatenate(paths), device=device)
        self._starts = [
            torch.tensor(np.cumsum([0, *each]), dtype=torch.int32, device=device) for each in (sizes, lengths)
        ]
        self._longest = max(sizes), max(lengths)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        queries = query[0].transpose(0, 1).contiguous()
        keys, values = (part[0].transpose(0, 1).index_select(0, self._visible) for part in (key, value))
        (query_starts, key_starts), (most_queries, most_keys) = self._starts, self._longest
        options: dict[str, Any] = {"scale": scale, "window_size": (-1, 0), "enable_gqa": True}
        output = varlen.varlen_attn(queries, keys, values, query_starts, key_starts, most_queries, most_keys, **options)
        assert isinstance(output, Tensor)
        return output.transpose(0, 1)[None]


def takes_all_runs(key: Tensor, value: Tensor) -> bool:
    width = key.shape[-1]
    has_kernel = value.is_cuda and value.dtype == torch.bfloat16 and width == value.shape[-1] <= WIDEST_HEAD
    return has_kernel and width % 8 == 0 and runs_agree(value.device, width)


@functools.cache
@torch.no_grad()
def runs_agree(device: torch.device, width: int) -> bool:
    """Tried once, since a build of torch may lack the kernel, or line a short run up with the start of its keys."""
    chance = torch.Generator().manual_seed(0)
    query, key, value = (
        torch.randn(1, heads, 9, width, generator=chance).to(device, torch.bfloat16) for heads in (4, 2, 2)
    )
    paths = [np.arange(6), np.array([0, 1, 2, 3, 6, 7, 8])]
    pieces = zip(query.split([6, 3], 2), paths, strict=True)
    expected = torch.cat([causal(own, key[:, :, path], value[:, :, path], 0.1) for own, path in pieces], 2)
    try:
        found = Runs([6, 3], paths, device).attend(query, key, value, 0.1)
        problem = None if torch.allclose(found, expected, atol=0.05) else "it gives other values"
    except RuntimeError as error:
        problem = str(error)
    if problem:
        warn(f"attention takes a launch for each reply, since torch's kernel for all of them fails here: {problem}")
    return not problem
