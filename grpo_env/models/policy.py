"""A model as a policy: the log-prob of each scored token, after temperature and over the whole vocabulary."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from grpo_env.models import matmul
from grpo_env.models.architecture import Architecture
from grpo_env.models.attention import Attention, hidden_states, our_attention
from grpo_env.models.loading import Model, decoder_layers
from grpo_env.models.trie import Trie

LOGITS_AT_ONCE = 1 << 25
TIMES_MORE_ON_A_GPU = 8


class Inputs(Protocol):
    """N tokens to score. Token n is `targets[n]`, predicted at input position `rows[row_of_token[n]]`."""

    token_ids: Tensor  # [1, nodes] of a trie, or [sequences, length] padded on the right
    trie: Trie | None
    rows: Tensor  # counted among `token_ids`
    row_of_token: Tensor  # [N]
    targets: Tensor  # [N]
    tokens_by_row: Tensor  # [N] the tokens, in the order of their rows
    row_starts: Sequence[int]  # where each row's begin in that order, and then N. On the host, so a GPU never waits


class Policy(nn.Module):
    """One module with one `forward`, so that DDP and FSDP can wrap all that a step computes."""

    def __init__(self, model: Model, architecture: Architecture, temperature: float) -> None:
        super().__init__()
        self.model, self._architecture, self._temperature = model, architecture, temperature

    @contextlib.contextmanager
    def running(self, kernel: matmul.Kernel = "default", recompute: bool = False) -> Iterator[None]:
        """Hold this over forward and backward passes. The model is left as it was found."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(matmul.training(self.model, kernel))
            if self._architecture.shares_prefixes:
                stack.enter_context(our_attention(self.model))
            # transformers' own checkpointing works only in train mode, which would turn dropout on.
            for layer in decoder_layers(self.model) if recompute else ():
                layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)
                stack.callback(delattr, layer, "forward")
            yield

    def forward(self, batch: Inputs, attention: Attention | None = None) -> Tensor:
        """A trie with a known prefix needs the `attention` that holds it."""
        if batch.trie:
            states = hidden_states(self.model, batch.token_ids, batch.trie.positions, attention or batch.trie)
        elif self._architecture.plain_head:
            states = self.model.base_model(input_ids=batch.token_ids, use_cache=False).last_hidden_state.flatten(0, 1)
        else:
            return self._in_chunks(nn.Identity(), self._own_logits(batch), batch)
        return self._in_chunks(self.model.get_output_embeddings(), states[batch.rows], batch)

    def _own_logits(self, batch: Inputs) -> Tensor:
        """For a model that scales or caps its logits. Its head is given only the rows that are scored."""

        def scored_rows(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0].flatten(0, 1)[None, batch.rows]

        with self.model.get_output_embeddings().register_forward_pre_hook(scored_rows):
            logits: Tensor = self.model(input_ids=batch.token_ids, use_cache=False).logits.flatten(0, 1)
        return logits if len(logits) == len(batch.rows) else logits[batch.rows]  # some never call their head

    def _in_chunks(self, head: nn.Module, states: Tensor, batch: Inputs) -> Tensor:
        """Logits exist for one chunk of rows at a time: all but the last are computed again going backward."""
        size = rows_at_once(self.model.config.get_text_config().vocab_size, states.device)
        logprobs = states.new_empty(len(batch.targets), dtype=torch.promote_types(states.dtype, torch.float32))
        for stop in reversed(range(len(states), 0, -size)):
            start = max(0, stop - size)
            tokens = batch.tokens_by_row[batch.row_starts[start] : batch.row_starts[stop]]
            chunk = (head, states[start:stop], batch.row_of_token[tokens] - start, batch.targets[tokens])
            is_last = stop == len(states)
            logprobs[tokens] = self._pick(*chunk) if is_last else checkpoint(self._pick, *chunk, use_reentrant=False)
        return logprobs

    def _pick(self, head: nn.Module, states: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        return log_softmax(head(states), self._temperature)[rows, targets]


def rows_at_once(vocabulary: int, device: torch.device) -> int:
    return max(1, LOGITS_AT_ONCE * (TIMES_MORE_ON_A_GPU if device.type == "cuda" else 1) // vocabulary)


def log_softmax(logits: Tensor, temperature: float) -> Tensor:
    """Log-probs after temperature, in at least fp32. The trainer and the torch sampler both use this."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return (logits if temperature == 1 else logits / temperature).log_softmax(-1)
