"""Decodes with nothing computed twice: prompts share their prefixes, and rows share a lane until they differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from grpo_env.models.attention import Layers, hidden_states, our_attention
from grpo_env.models.loading import Model
from grpo_env.models.samplers.torch.cache import Cache, Prefill
from grpo_env.models.samplers.torch.store import Context, Store
from grpo_env.models.samplers.torch.tokens import Row, TokenSampler


@dataclass(frozen=True)
class Lane:
    """Rows whose tokens have been the same so far."""

    rows: list[Row]
    prompt: int
    parent: int  # the slot that holds all but its last token


def decode(
    model: Model, groups: Sequence[list[Row]], token_sampler: TokenSampler, stretch: int, store: Store, common: int
) -> None:
    """Run every row of every group to its end, or for `stretch` tokens.

    The store then gets the rows that may go on, and the first `common` tokens, with which later groups start too.
    """
    head, prompts = model.get_output_embeddings(), [rows[0].context for rows in groups]
    with our_attention(model):
        prefill = Prefill(prompts, store, model.device)
        trie = prefill.trie
        last_rows = [int(path[-1]) - trie.known for path in trie.paths]
        hidden = hidden_states(model, trie.token_ids, trie.positions, prefill)[last_rows]
        cache = Cache(prefill, sum(map(len, groups)), stretch)
        keeping = _Keeping(prefill, prompts, common, any(rows[0].request.may_go_on for rows in groups))
        prefill.layers.clear()
        lanes = [Lane(rows, prompt, prompt) for prompt, rows in enumerate(groups)]
        for drawn in range(1, stretch + 1):
            token_sampler.extend(head(hidden), [lane.rows for lane in lanes])
            keeping.note_ends(lanes, cache, is_last=drawn == stretch)
            lanes = _branch(lanes)
            if drawn == stretch or not lanes:
                break
            cache.next_step([lane.parent for lane in lanes], [lane.prompt for lane in lanes])
            leaders = [lane.rows[0] for lane in lanes]
            newest = [(row.token_ids[-1], len(row.request.token_ids) + len(row.token_ids) - 1) for row in leaders]
            token_ids, positions = torch.tensor(newest, device=model.device).split(1, dim=1)
            hidden = hidden_states(model, token_ids, positions, cache)
    del cache
    if keeping.contexts:
        store.add(keeping.contexts, keeping.layers)


class _Keeping:
    """Gathers what is to be stored. A lane is copied as its rows end, since another then takes its slot."""

    def __init__(self, prefill: Prefill, prompts: Sequence[Context], common: int, may_go_on: bool) -> None:
        trie = prefill.trie
        self._paths = [prefill.in_store[path] for path in trie.paths]
        self._next_place = int(prefill.in_store[-1]) + 1
        self.contexts = {prompts[0][:common]: self._paths[0][:common]} if common else {}
        self.layers: list[Layers] = []
        if common or may_go_on:
            new = {
                layer: [part[:, trie.known :].contiguous() for part in parts] for layer, parts in prefill.layers.items()
            }
            self.layers.append(new)

    def note_ends(self, lanes: Sequence[Lane], cache: Cache, is_last: bool) -> None:
        slots = []
        for slot, lane in enumerate(lanes):
            if any(row.request.may_go_on and (row.finish or is_last) for row in lane.rows):
                own = self._next_place + np.arange(cache.length)
                self.contexts[lane.rows[0].context[:-1]] = np.concatenate([self._paths[lane.prompt], own])
                self._next_place += cache.length
                slots.append(slot)
        if slots:
            self.layers.append(cache.copy_of(slots))


def _branch(lanes: Sequence[Lane]) -> list[Lane]:
    """Split lanes by their newest token and drop finished rows. A lane keeps its slot where it can, to save a copy."""
    children = []
    for slot, lane in enumerate(lanes):
        by_token: dict[int, list[Row]] = {}
        for row in lane.rows:
            if not row.finish:
                by_token.setdefault(row.token_ids[-1], []).append(row)
        children += [Lane(rows, lane.prompt, slot) for rows in by_token.values()]
    staying = {child.parent: child for child in children if child.parent < len(children)}
    moving = (child for child in children if staying.get(child.parent) is not child)
    return [staying.get(slot) or next(moving) for slot in range(len(children))]
