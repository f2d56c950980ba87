"""The key-value cache of the shared sampler: what prompts share once, the rest of each once, and a part for each lane.

A lane is one distinct continuation. Live lanes fill the first slots, so attention reads slices and copies nothing.
Keys and scores stay in fp32 whatever the precision: a score can be in the hundreds, where bf16 is off by a whole nat.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from grpo_env.models.attention import Layers
from grpo_env.models.samplers.torch.store import Context, Store
from grpo_env.models.trie import Places, Trie

SHORTEST_SHARED = 64  # tokens, for a level of their own: each level takes more operations at every token
MOST_SHARED_LEVELS = 2  # such as a system message, and then each task's prompt


class Prefill:
    """Attends over a trie of prompts, after what the store holds of them. `layers` are [heads, places, width]."""

    def __init__(self, prompts: Sequence[Context], store: Store, device: torch.device) -> None:
        found = list(map(store.find, prompts))
        self.trie = trie = Trie(prompts, device, list(map(len, found)))
        self.in_store = (
            store.size - trie.known + np.arange(trie.known + trie.token_ids.numel())
        )  # as `Store.add` counts
        for path, places in zip(trie.paths, found, strict=True):
            known = path[: len(places)]
            self.in_store[known[known < trie.known]] = places[known < trie.known]
        self._stored, self._known = store.layers, torch.tensor(self.in_store[: trie.known], device=device)
        self.layers: Layers = {}

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        parts = [_as_scored(key, value)[0], value[0]]
        if self.trie.known:
            pairs = zip(self._stored[layer], parts, strict=True)
            parts = [torch.cat([stored.index_select(1, self._known), new], 1) for stored, new in pairs]
        self.layers[layer] = parts = [part.contiguous() for part in parts]
        return self.trie.attend(layer, query, parts[0][None], parts[1][None], scale)


class _Level:
    """One stretch of each prompt, as [stretches, heads, length, width]. Prompts that agree there have the same one."""

    def __init__(self, of_prompts: Sequence[Places], layers: Layers, device: torch.device) -> None:
        stretches = {own[-1]: torch.tensor(own, device=device) for own in of_prompts if len(own)}
        number = {last: at for at, last in enumerate(stretches)}
        self._stretch_of = [number[own[-1]] if len(own) else 0 for own in of_prompts]
        places = pad_sequence(list(stretches.values()), batch_first=True)
        self.length = places.shape[1]
        lengths = torch.tensor([[len(own)] for own in of_prompts], device=device)
        self._padding = torch.where(torch.arange(self.length, device=device) < lengths, 0.0, -torch.inf)
        self.layers = {
            layer: [part[:, places].transpose(0, 1).contiguous() for part in parts] for layer, parts in layers.items()
        }

    def seat(self, prompts: Sequence[int]) -> None:
        """Lane i belongs to prompt `prompts[i]`."""
        stretches, seats, seen = [self._stretch_of[prompt] for prompt in prompts], [], Counter[int]()
        for stretch in stretches:
            seats.append(seen[stretch])
            seen[stretch] += 1
        self._stretch, self._seat = torch.tensor([stretches, seats], device=self._padding.device)
        self._seats = max(seen.values())
        self.lane_padding = self._padding[list(prompts)][:, None, None]

    def product(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """Multiply each lane's rows by its stretch's matrix. Lanes sit side by side, so each matrix is read once."""
        _, heads, repeats, width = rows.shape
        seated = rows.new_zeros(len(matrices), heads, self._seats, repeats, width)
        seated[self._stretch, :, self._seat] = rows
        products: Tensor = (seated.flatten(2, 3) @ matrices).unflatten(2, (self._seats, repeats))
        return products[self._stretch, :, self._seat]


class Cache:
    def __init__(self, prefill: Prefill, slots: int, max_tokens: int) -> None:
        self._device = prefill.trie.token_ids.device
        self._levels = [_Level(each, prefill.layers, self._device) for each in _levels(prefill.trie.paths)]
        self._lanes = {
            layer: [part.new_empty(slots, len(part), max_tokens, part.shape[2]) for part in parts]
            for layer, parts in prefill.layers.items()
        }
        self.length = 0

    def next_step(self, parents: Sequence[int], prompts: Sequence[int]) -> None:
        """Lane i goes on from the lane in slot `parents[i]`, and belongs to prompt `prompts[i]`."""
        if self.length and (moves := [(slot, parent) for slot, parent in enumerate(parents) if slot != parent]):
            targets, sources = torch.tensor(moves, device=self._device).unbind(1)
            for parts in self._lanes.values():
                for part in parts:
                    part[targets, :, : self.length] = part[sources, :, : self.length]
        self.length += 1
        for level in self._levels:
            level.seat(prompts)

    def copy_of(self, slots: Sequence[int]) -> Layers:
        """Those lanes' own tokens, one lane after another, as [heads, places, width]."""
        return {
            layer: [torch.cat([part[slot, :, : self.length] for slot in slots], 1) for part in parts]
            for layer, parts in self._lanes.items()
        }

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        lanes, heads = key.shape[:2]
        keys, values = (part[:lanes, :, : self.length] for part in self._lanes[layer])
        keys[:, :, -1:], values[:, :, -1:] = _as_scored(key, value), value
        queries = (_as_scored(query, value) * scale).reshape(lanes, heads, -1, query.shape[-1])
        with torch.autocast(query.device.type, enabled=False):
            scores = [each.product(queries, each.layers[layer][0].mT) + each.lane_padding for each in self._levels]
            scores.append(queries @ keys.mT)
        weights = torch.cat(scores, -1).softmax(-1).to(values.dtype)
        *on_levels, on_own = weights.split([each.shape[-1] for each in scores], -1)
        output: Tensor = on_own @ values
        for level, on_level in zip(self._levels, on_levels, strict=True):
            output += level.product(on_level, level.layers[layer][1])
        return output.reshape(lanes, -1, 1, value.shape[-1])


def _levels(paths: Sequence[Places]) -> Iterator[Sequence[Places]]:
    """Cuts each path into stretches. Those that start with the same long stretch are cut where any of them parts."""
    for _ in range(MOST_SHARED_LEVELS):
        families: dict[int, list[Places]] = {}
        for path in paths:
            if len(path) >= SHORTEST_SHARED:
                families.setdefault(path[SHORTEST_SHARED - 1], []).append(path)
        if all(len(family) == 1 for family in families.values()):
            break
        lengths = {key: _common_length(family) for key, family in families.items()}
        cuts = [lengths[path[SHORTEST_SHARED - 1]] if len(path) >= SHORTEST_SHARED else 0 for path in paths]
        yield [path[:cut] for path, cut in zip(paths, cuts, strict=True)]
        paths = [path[cut:] for path, cut in zip(paths, cuts, strict=True)]
    if any(map(len, paths)):
        yield paths


def _common_length(paths: Sequence[Places]) -> int:
    """Paths that have parted never meet again."""
    shortest = min(map(len, paths))
    return int(min((path[:shortest] == paths[0][:shortest]).sum() for path in paths))


def _as_scored(part: Tensor, value: Tensor) -> Tensor:
    """Rounded as the update's attention takes it, and then widened, as that kernel does inside."""
    return part.to(value.dtype).float()
