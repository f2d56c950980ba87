"""Keeps the keys and values of contexts that will be asked for again, such as an episode's at its next turn."""

import bisect
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch

from grpo_env.models.attention import Layers
from grpo_env.models.trie import Places, shared_length

Context = tuple[int, ...]


class Store:
    """It holds at most `budget` tokens, and a prefix that contexts share only once. What does not fit is read again."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self.clear()

    def clear(self) -> None:
        self.layers: Layers = {}  # each [heads, places, width]
        self.size = 0
        self._hold({})

    def find(self, context: Context) -> Places:
        """The places of the longest prefix of `context` that is here."""
        at = bisect.bisect(self._sorted, context)
        neighbours = self._sorted[max(0, at - 1) : at + 1]
        return max(
            (self._places[each][: shared_length(each, context)] for each in neighbours), key=len, default=np.arange(0)
        )

    def keep_only(self, contexts: Iterable[Context]) -> None:
        """Forget what none of these starts with. Its room is free at the next `add`."""
        found = ((context, self.find(context)) for context in contexts)
        self._hold({context[: len(places)]: places for context, places in found})

    def add(self, contexts: Mapping[Context, Places], more: Sequence[Layers]) -> None:
        """Places from `size` on are those of `more`, one after another."""
        is_used = np.zeros(self.size + sum(next(iter(each.values()))[0].shape[1] for each in more), bool)
        for places in self._places.values():
            is_used[places] = True
        room, added = self._budget - is_used.sum(), {}
        for context, places in contexts.items():
            if (needed := (~is_used[places]).sum()) <= room:
                room, is_used[places], added[context] = room - needed, True, places
        if not added:
            return
        used = np.flatnonzero(is_used)
        for layer in more[0]:
            pieces = zip(*(each[layer] for each in (self.layers, *more) if layer in each), strict=True)
            self.layers[layer] = [torch.cat(parts, 1)[:, used] for parts in pieces]
        self.size = len(used)
        self._hold({context: np.searchsorted(used, places) for context, places in (self._places | added).items()})

    def _hold(self, places: dict[Context, Places]) -> None:
        self._places, self._sorted = places, sorted(places)
