"""Finds out which shortcuts are exact for a model: from its config, and then by trying them."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from grpo_env.errors import describe
from grpo_env.models.attention import hidden_states, our_attention
from grpo_env.models.loading import Model, decoder_layers
from grpo_env.models.trie import Trie

TOLERANCE, PADDING = 1e-4, 3
_TRIAL = [(3, 1, 4, 1, 5, 9), (3, 1, 4, 2, 7, 8), (6, 2, 8, 3, 1, 8)]


@dataclass(frozen=True)
class Architecture:
    plain_head: bool  # the logits are the LM head of the decoder's output, with no scale or cap after it
    obstacle: str | None  # why prefixes cannot be shared
    takes_padding: bool = False  # padding on the left of a prompt changes nothing

    @property
    def shares_prefixes(self) -> bool:
        return self.obstacle is None


@torch.no_grad()
def examine(model: Model) -> Architecture:
    """The trials are in fp32. In bf16, two kernels that compute the same thing can differ by a third."""
    with _in_fp32(model):
        return _examine(model)


def _examine(model: Model) -> Architecture:
    config = model.config.get_text_config()
    token_ids = torch.tensor(_TRIAL, device=model.device)
    expected = model(input_ids=token_ids, use_cache=False).logits.float()
    head = model.get_output_embeddings()
    try:
        logits = head(model.base_model(input_ids=token_ids, use_cache=False).last_hidden_state).float()
        softcap = getattr(config, "final_logit_softcapping", None)
        plain_head = not softcap and torch.allclose(logits, expected, atol=1e-6)
    except (AttributeError, TypeError, RuntimeError):
        plain_head = False
    obstacle = _declared_obstacle(model) or (None if plain_head else "it rescales its logits")
    obstacle = obstacle or _obstacle_in_trial(model, expected)
    return Architecture(plain_head, obstacle, bool(obstacle) and _takes_padding(model, token_ids, expected))


@contextlib.contextmanager
def _in_fp32(model: Model) -> Iterator[None]:
    """Each decoder layer is widened only while it runs, so a large model needs little more room."""
    layers = decoder_layers(model)
    in_layers = {id(parameter) for layer in layers for parameter in layer.parameters()}
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as running:
        _widen((each for each in model.parameters() if id(each) not in in_layers), stack)
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(lambda own, _: _widen(own.parameters(), running)))
            stack.enter_context(layer.register_forward_hook(lambda *_: running.close()))
        yield


def _widen(parameters: Iterable[torch.nn.Parameter], undo: contextlib.ExitStack) -> None:
    for parameter in parameters:
        if parameter.dtype in (torch.bfloat16, torch.float16):
            undo.callback(setattr, parameter, "data", parameter.data)
            parameter.data = parameter.data.float()


def _declared_obstacle(model: Model) -> str | None:
    """A reason in the model's config why prefixes cannot be shared, which a short trial would miss."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    if other := kinds - {"full_attention"}:
        return f"it has {min(other).replace('_', ' ')} layers"
    if not kinds and getattr(config, "sliding_window", None):
        return "it has sliding attention layers"
    return "its positions are scaled by the length of the batch" if _scales_positions(config) else None


def _scales_positions(config: Any) -> bool:
    rope = str(getattr(config, "rope_parameters", ""))
    return bool(getattr(config, "use_dynamic_ntk", False)) or "dynamic" in rope or "longrope" in rope


def _takes_padding(model: Model, token_ids: torch.Tensor, expected: torch.Tensor) -> bool:
    """A recurrent layer would read the padding, and a model with no attention heads is made of those."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    if kinds - {"full_attention", "sliding_attention"} or _scales_positions(config):
        return False
    if not getattr(config, "num_attention_heads", None):
        return False
    mask = torch.nn.functional.pad(torch.ones_like(token_ids), (PADDING, 0))
    inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0), "use_cache": False}
    try:
        logits = model(input_ids=torch.nn.functional.pad(token_ids, (PADDING, 0)), **inputs).logits
    except (TypeError, RuntimeError):
        return False
    return _is_same(logits[:, PADDING:], expected)


def _is_same(logits: torch.Tensor, expected: torch.Tensor) -> bool:
    return bool((logits.float() - expected).norm() <= TOLERANCE * expected.norm())


def _obstacle_in_trial(model: Model, expected: torch.Tensor) -> str | None:
    trie = Trie(_TRIAL, model.device)
    try:
        with our_attention(model):
            hidden = hidden_states(model, trie.token_ids, trie.positions, trie)
    except Exception as error:
        return f"its attention cannot be replaced ({describe(error)[:80]})"
    logits = model.get_output_embeddings()(hidden[np.stack(trie.paths)])
    return None if _is_same(logits, expected) else "it has recurrent layers or positions of its own"
