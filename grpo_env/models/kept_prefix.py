"""Keeps a long prefix's keys and values from one pass of the update to the next, with the same gradient.

Passes that share a prefix follow each other. All but the last read its keys and values as constants, and add up their
gradients. The last computes the prefix itself, and those sums join its backward pass. So the prefix costs one more
forward pass, however many passes share it.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from grpo_env.models.attention import Attention, Layers, hidden_states
from grpo_env.models.loading import Model, autocast
from grpo_env.models.trie import Trie, shared_length


@dataclass(frozen=True)
class _AfterPrefix:
    """The attention of one pass. `owed` holds the gradients that earlier passes left for its new tokens at `rows`."""

    trie: Trie
    prefix: Layers
    owed: Layers
    rows: Tensor

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        for part, gradient in zip((key, value), self.owed.get(layer, ()), strict=False):
            if part.requires_grad:
                part.register_hook(functools.partial(self._with_owed, gradient))
        if self.trie.known:
            pairs = zip(self.prefix[layer], (key, value), strict=True)
            key, value = (torch.cat([kept.to(new.dtype), new], 2) for kept, new in pairs)
        return self.trie.attend(layer, query, key, value, scale)

    def _with_owed(self, owed: Tensor, gradient: Tensor) -> Tensor:
        return gradient.index_add(2, self.rows, owed.to(gradient.dtype))


class _Extending:
    """Attends after a prefix, and notes the longer prefix that results. It is kept in at least fp32, for its sums."""

    def __init__(self, trie: Trie, prefix: Layers) -> None:
        self._trie, self.layers = trie, dict(prefix)

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        parts = [part.to(torch.promote_types(part.dtype, torch.float32)) for part in (key, value)]
        if self._trie.known:
            parts = [torch.cat(pair, 2) for pair in zip(self.layers[layer], parts, strict=True)]
        self.layers[layer] = parts
        return self._trie.attend(layer, query, parts[0], parts[1].to(value.dtype), scale)


class KeptPrefix:
    """Make one for each round of passes, and use it under `Policy.running`."""

    def __init__(self, model: Model, device: torch.device, dtype: torch.dtype) -> None:
        self._model, self._device, self._dtype = model, device, dtype
        self._token_ids: tuple[int, ...] = ()
        self._layers: Layers = {}

    def attention_for(self, trie: Trie | None, prefix: tuple[int, ...]) -> Attention | None:
        """`prefix` is the trie's known part. What the pass before it knew must be a prefix of its last sequence."""
        if trie is None:
            return None
        common = shared_length(self._token_ids, prefix)
        rows = torch.tensor(trie.paths[-1][common : len(self._token_ids)] - trie.known, device=self._device)
        gradients = {
            layer: [part.grad for part in parts if part.grad is not None] for layer, parts in self._layers.items()
        }
        if prefix != self._token_ids:
            self._layers = self._extended(_sliced(self._layers, slice(common)), common, prefix) if prefix else {}
            self._token_ids = prefix
            self._track_gradients(_sliced(gradients, slice(common)))
        return _AfterPrefix(trie, self._layers, _sliced(gradients, slice(common, None)) if len(rows) else {}, rows)

    @torch.no_grad()
    def _extended(self, layers: Layers, known: int, prefix: tuple[int, ...]) -> Layers:
        if known == len(prefix):
            return layers
        trie = Trie([prefix], self._device, [known])
        with autocast(self._device, self._dtype):  # its own, or the pass would reuse casts that have no gradient
            hidden_states(self._model, trie.token_ids, trie.positions, extending := _Extending(trie, layers))
        return extending.layers

    def _track_gradients(self, so_far: Layers) -> None:
        for layer, parts in self._layers.items() if torch.is_grad_enabled() else ():
            for part in parts:
                part.requires_grad_().grad = torch.zeros_like(part)
            for part, gradient in zip(parts, so_far.get(layer, ()), strict=False):
                assert part.grad is not None
                part.grad[:, :, : gradient.shape[2]] = gradient


def _sliced(layers: Mapping[nn.Module, list[Tensor]], tokens: slice) -> Layers:
    return {layer: [part.detach()[:, :, tokens] for part in parts] for layer, parts in layers.items()}
