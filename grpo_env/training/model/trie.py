"""Packs sequences into a trie of tokens, so that a prefix which several share is computed once.

Nodes are laid out depth first. Node j is then an ancestor of node i exactly when j ≤ i < end[j], and a block of
neighbouring nodes sees only itself and one path to the root. So masks and attention cost tokens × depth, as they do
for separate sequences, and never tokens².
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCK = 256


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )


class Trie:
    """`paths[s][t]` is the node that holds token t of sequence s."""

    def __init__(self, sequences: Sequence[tuple[int, ...]], device: torch.device) -> None:
        token_ids: list[int] = []
        positions: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]
        previous: tuple[int, ...] = ()
        path: list[int] = []
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence = sequences[index]
            shared = shared_length(previous, sequence)
            path = [*path[:shared], *range(len(token_ids), len(token_ids) + len(sequence) - shared)]
            token_ids += sequence[shared:]
            positions += range(shared, len(sequence))
            self.paths[index], previous = path, sequence
        self.token_ids = torch.tensor([token_ids], device=device)
        self.positions = torch.tensor([positions], device=device)
        ends = torch.tensor(_subtree_ends(positions), device=device)
        self._blocks = [_block(ends, start, min(start + BLOCK, len(ends))) for start in range(0, len(ends), BLOCK)]

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        repeats = query.shape[1] // key.shape[1]
        outputs = []
        for queries, (visible, mask) in zip(query.split(BLOCK, dim=2), self._blocks, strict=True):
            keys, values = (part.index_select(2, visible).repeat_interleave(repeats, dim=1) for part in (key, value))
            outputs.append(
                functional.scaled_dot_product_attention(queries, keys, values, mask.to(query.dtype), scale=scale)
            )
        return torch.cat(outputs, dim=2)


def _subtree_ends(depths: Sequence[int]) -> list[int]:
    ends = [len(depths)] * len(depths)
    path: list[int] = []
    for node, depth in enumerate(depths):
        while len(path) > depth:
            ends[path.pop()] = node
        path.append(node)
    return ends


def _block(ends: Tensor, start: int, stop: int) -> tuple[Tensor, Tensor]:
    """The nodes that any of start..stop can see, and an additive mask over them that all layers share."""
    visible = (ends[:stop] > start).nonzero().flatten()
    nodes = torch.arange(start, stop, device=ends.device)[:, None]
    return visible, torch.where((visible <= nodes) & (nodes < ends[visible]), 0.0, -torch.inf)
