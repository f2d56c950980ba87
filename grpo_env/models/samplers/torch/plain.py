"""Decodes through the model's own `generate` and cache, for architectures whose prefixes cannot be shared."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from grpo_env.models.loading import Model
from grpo_env.models.samplers.torch.tokens import Row, TokenSampler


def decode(
    model: Model, groups: Sequence[list[Row]], token_sampler: TokenSampler, stretch: int, longest_padded: int
) -> None:
    """Run every row to its end, or for `stretch` tokens.

    Prompts of up to `longest_padded` tokens go together, padded on the left. Longer ones go only with their equals.
    """

    def batch_of(row: Row) -> int:
        return 0 if len(row.context) <= longest_padded else len(row.context)

    own_settings = model.generation_config
    model.generation_config = transformers.GenerationConfig(pad_token_id=0)
    try:
        for _, rows in itertools.groupby(sorted(itertools.chain(*groups), key=batch_of), batch_of):
            _generate(model, list(rows), token_sampler, stretch)
    finally:
        model.generation_config = own_settings


def _generate(model: Model, rows: Sequence[Row], token_sampler: TokenSampler, stretch: int) -> None:
    def force_our_draw(token_ids: Tensor, logits: Tensor) -> Tensor:
        live = [at for at, row in enumerate(rows) if not row.finish]
        if live:
            token_sampler.extend(logits[live], [[rows[at]] for at in live])
        drawn = torch.tensor([[row.token_ids[-1]] for row in rows], device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter(1, drawn, 0.0)

    def finished(token_ids: Tensor, logits: Tensor, **_: Any) -> Tensor:
        return torch.tensor([bool(row.finish) for row in rows], device=token_ids.device)

    prompts = [torch.tensor(row.context, device=model.device) for row in rows]
    model.generate(
        pad_sequence(prompts, batch_first=True, padding_side="left"),
        attention_mask=pad_sequence(list(map(torch.ones_like, prompts)), batch_first=True, padding_side="left"),
        max_new_tokens=stretch,
        logits_processor=[force_our_draw],
        stopping_criteria=[finished],
    )
