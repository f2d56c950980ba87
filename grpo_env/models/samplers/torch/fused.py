"""Decoder layers of Llama's shape in fewer operations, for sampling on a CPU.

With a decoding step's few rows, the calls between matrix products cost a quarter to a half of its time. Here products
that read the same input are one product, and queries and keys are rotated together.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from grpo_env.models import matmul
from grpo_env.models.attention import Attention, given_attention
from grpo_env.models.loading import Model

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
KERNEL: matmul.Kernel = "onednn"  # it copies the weights anyway, so joining them takes no more memory


def fits(model: Model) -> bool:
    """Whether the layers are their family's own: an adapter, a hook or a patch on them would be skipped."""
    if model.config.model_type not in FAMILIES or model.config.hidden_act != "silu":
        return False
    return not any(
        part._forward_hooks
        or part._forward_pre_hooks
        or "forward" in vars(part)
        or (name.endswith("_proj") and type(part) is not nn.Linear)
        for name, part in model.base_model.layers.named_modules()
    )


@contextlib.contextmanager
def decoding(model: Model) -> Iterator[None]:
    """In place of `matmul.decoding`, for a model that `fits` and runs under `our_attention`."""
    with (
        matmul.decoding(model.get_output_embeddings(), KERNEL),
        contextlib.ExitStack() as stack,
        torch.inference_mode(),
    ):
        for layer in model.base_model.layers:
            stack.enter_context(matmul.replaced(layer, _Layer(layer, model.config)))
        yield


class _Layer:
    def __init__(self, layer: Any, config: Any) -> None:
        self._attention = attention = layer.self_attn
        self._norms, self._epsilon = (layer.input_layernorm, layer.post_attention_layernorm), config.rms_norm_eps
        self._query_key_value = _joined(attention.q_proj, attention.k_proj, attention.v_proj)
        self._gate_up = _joined(layer.mlp.gate_proj, layer.mlp.up_proj)
        self._output, self._down = _joined(attention.o_proj), _joined(layer.mlp.down_proj)
        self._heads = query_heads, key_heads = config.num_attention_heads, config.num_key_value_heads
        self._signs = torch.tensor([-1.0, 1.0]).repeat_interleave(attention.head_dim // 2)
        self._head_scales = None
        if hasattr(attention, "q_norm"):  # Qwen3 normalises each head
            scales = [attention.q_norm.weight] * query_heads + [attention.k_norm.weight] * key_heads
            self._head_scales = torch.stack(scales)[:, None]

    def __call__(self, hidden: Tensor, *, position_embeddings: tuple[Tensor, Tensor], **options: Any) -> Tensor:
        before_attention, before_mlp = self._norms
        attended = self._attend(
            self._normed(hidden, before_attention.weight), *position_embeddings, given_attention(options)
        )
        hidden = self._output(attended).add_(hidden)
        gate, up = self._gate_up(self._normed(hidden, before_mlp.weight)).chunk(2, -1)
        return self._down(functional.silu(gate).mul_(up)).add_(hidden)

    def _attend(self, hidden: Tensor, cos: Tensor, sin: Tensor, attention: Attention) -> Tensor:
        width, (_, key_heads) = self._attention.head_dim, self._heads
        heads = self._query_key_value(hidden).unflatten(-1, (-1, width)).transpose(1, 2)
        rotating, value = heads.split([sum(self._heads), key_heads], 1)
        if self._head_scales is not None:
            rotating = self._normed(rotating, None).mul_(self._head_scales)
        rotated = (rotating * cos[:, None]).addcmul_(rotating.roll(width // 2, -1), sin[:, None] * self._signs)
        query, key = rotated.split(list(self._heads), 1)
        return attention.attend(self._attention, query, key, value, self._attention.scaling).transpose(1, 2).flatten(2)

    def _normed(self, hidden: Tensor, weight: Tensor | None) -> Tensor:
        return functional.rms_norm(hidden, [hidden.shape[-1]], weight, self._epsilon)


def _joined(*parts: nn.Linear) -> matmul.Product:
    """One product whose output is the parts' outputs side by side."""
    weight = torch.cat([part.weight for part in parts]) if len(parts) > 1 else parts[0].weight
    return matmul.product(KERNEL, weight, None if parts[0].bias is None else torch.cat([part.bias for part in parts]))
