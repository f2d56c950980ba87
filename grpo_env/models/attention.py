"""Lets us decide which tokens attend to which, through transformers' attention interface.

The model's own code computes everything else, so one implementation serves every architecture whose layers are
plain causal attention. `architecture.py` finds out whether a model's are.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import transformers
from torch import Tensor, nn

from grpo_env.models.loading import Model

_NAME = "grpo_env"

Layers = dict[nn.Module, list[Tensor]]
"""The keys and the values of each attention layer."""


class Attention(Protocol):
    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """All tensors are [batch, heads, tokens, width]; key and value may have fewer heads."""


def given_attention(options: Mapping[str, Any]) -> Attention:
    """The attention that `hidden_states` was called with, from the keyword arguments that reach a layer."""
    attention: Attention = options[_NAME]
    return attention


def _dispatch(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    for feature in ("sliding_window", "softcap", "s_aux", "position_bias"):
        if options.get(feature) is not None:
            raise NotImplementedError(f"its attention uses {feature}")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return given_attention(options).attend(layer, query, key, value, scale).transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(_NAME, _dispatch)


@contextlib.contextmanager
def our_attention(model: Model) -> Iterator[None]:
    """Hold this over the backward pass too, since gradient checkpointing runs layers again."""
    before = model.config._attn_implementation
    model.config._attn_implementation = _NAME
    try:
        yield
    finally:
        model.config._attn_implementation = before


def hidden_states(model: Model, token_ids: Tensor, positions: Tensor, attention: Attention) -> Tensor:
    """The decoder's output for [batch, tokens] ids, as [batch × tokens, hidden]. Needs `our_attention`."""
    output = model.base_model(input_ids=token_ids, position_ids=positions, use_cache=False, **{_NAME: attention})
    hidden: Tensor = output.last_hidden_state
    return hidden.flatten(0, 1)
