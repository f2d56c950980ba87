"""Packs sequences into a trie of tokens, so that a prefix which several share is computed once.

Each sequence adds one run of nodes, after a prefix that earlier ones have laid. Some prefixes may be known: their keys
and values are at hand, so they are attended to and not computed. On a GPU, all the runs go through one kernel.
Elsewhere each long run goes through a causal kernel, and short ones are gathered into blocks, each with a small mask.
Either way, memory is linear in length.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from grpo_env.models import kernels

BLOCK = 256
MOST_COPIES = 16  # the kernel for all runs gives each a copy of its prefix's keys: on average, this many of a node's

Places = NDArray[np.int64]


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    for at, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return at
    return min(len(first), len(second))


@dataclass(frozen=True)
class _Piece:
    """Neighbouring new nodes. `visible` holds their ancestors and themselves. Without a mask, it is one path."""

    size: int
    visible: Tensor
    mask: Tensor | None


class Trie:
    """`paths[s][t]` is the place of token t of sequence s. The first `known` places are known, and the rest are new.

    `token_ids` and `positions` are those of the new places. The last token of each sequence is always new.
    """

    def __init__(self, sequences: Sequence[tuple[int, ...]], device: torch.device, known: Sequence[int] = ()) -> None:
        """The first `known[s]` tokens of sequence s need not be computed."""
        self._device = device
        token_ids, depths, paths = _depth_first(sequences)
        self._ends = _subtree_ends(depths)
        is_known = np.zeros(len(depths), bool)
        for path, length in zip(paths, known, strict=False):
            is_known[path[:length]] = True
        for path in paths:
            is_known[path[-1] : self._ends[path[-1]]] = False
        self._new = np.flatnonzero(~is_known)
        self.known = len(depths) - len(self._new)
        self._place = np.argsort(np.concatenate([np.flatnonzero(is_known), self._new]))
        self.paths: list[Places] = [self._place[path] for path in paths]
        self.token_ids = torch.tensor(np.array(token_ids)[None, self._new], device=device)
        self.positions = torch.tensor(np.array(depths)[None, self._new], device=device)
        self._runs: list[tuple[int, Places]] = []  # how many new places each sequence adds, at the end of its path
        laid = self.known
        for path in sorted(self.paths, key=lambda path: path[-1]):
            if path[-1] >= laid:
                self._runs.append((int(path[-1]) + 1 - laid, path))
                laid = int(path[-1]) + 1

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """There is a query for each new place, and a key and a value for every place."""
        query, key = query.to(value.dtype), key.to(value.dtype)  # under autocast, rotating them has made them fp32
        if kernels.takes_all_runs(key, value) and self._all_runs:
            return self._all_runs.attend(query, key, value, scale)
        outputs = []
        for queries, piece in zip(query.split([each.size for each in self._pieces], dim=2), self._pieces, strict=True):
            keys, values = (part.index_select(2, piece.visible) for part in (key, value))
            if piece.mask is None:
                outputs.append(kernels.causal(queries, keys, values, scale))
            else:
                outputs.append(kernels.masked(queries, keys, values, piece.mask, scale))
        return torch.cat(outputs, dim=2) if len(outputs) > 1 else outputs[0]

    @functools.cached_property
    def _all_runs(self) -> kernels.Runs | None:
        sizes, paths = zip(*self._runs, strict=True)
        is_affordable = sum(map(len, paths)) <= MOST_COPIES * len(self._place)
        return kernels.Runs(sizes, paths, self._device) if is_affordable else None

    @functools.cached_property
    def _pieces(self) -> list[_Piece]:
        pieces, done, start = list[_Piece](), 0, 0
        for size, path in self._runs:
            if size > BLOCK:
                pieces += self._blocks(self._new[done:start])
                pieces.append(_Piece(size, torch.tensor(path, device=self._device), None))
                done = start + size
            start += size
        return [*pieces, *self._blocks(self._new[done:])]

    def _blocks(self, nodes: Places) -> Iterator[_Piece]:
        """A block also sees the known nodes between its own, so those count towards its size."""
        while len(nodes):
            size = min(BLOCK, int(np.searchsorted(nodes, nodes[0] + 2 * BLOCK)))
            own, nodes = nodes[:size, None], nodes[size:]
            seen = np.flatnonzero(self._ends[: own.max() + 1] > own.min())
            is_ancestor = torch.tensor((seen <= own) & (own < self._ends[seen]), device=self._device)
            visible = torch.tensor(self._place[seen], device=self._device)
            yield _Piece(size, visible, torch.where(is_ancestor, 0.0, -torch.inf))


def _depth_first(sequences: Sequence[tuple[int, ...]]) -> tuple[list[int], list[int], list[Places]]:
    """Each node's token and depth, and each sequence's nodes."""
    token_ids: list[int] = []
    depths: list[int] = []
    paths: dict[int, Places] = {}
    previous: tuple[int, ...] = ()
    path = np.arange(0)
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = shared_length(previous, sequence)
        path = np.concatenate([path[:shared], len(depths) + np.arange(len(sequence) - shared)])
        token_ids += sequence[shared:]
        depths += range(shared, len(sequence))
        paths[index], previous = path, sequence
    return token_ids, depths, [paths[index] for index in range(len(sequences))]


def _subtree_ends(depths: Sequence[int]) -> Places:
    """Node j is an ancestor of node i exactly when j ≤ i < end[j]."""
    ends = [len(depths)] * len(depths)
    path: list[int] = []
    for node, depth in enumerate(depths):
        while len(path) > depth:
            ends[path.pop()] = node
        path.append(node)
    return np.array(ends)
