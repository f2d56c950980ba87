"""Splits a step's rollouts into micro-batches by token budget, packed as a trie or padded."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from grpo_env.models.trie import Trie, shared_length
from grpo_env.runs.rollout import Rollout
from grpo_env.training.config import GRPOConfig

CPU_PASS_TOKENS, GPU_PASS_TOKENS = 768, 2048  # on a CPU, more costs memory and gains no speed
SHORTEST_KEPT = 64  # a prefix: to compute a shorter one again is as quick as to keep it


class Batch:
    """Some rollouts as a policy's `Inputs`, with what the loss needs to know of each scored token.

    The first `kept` tokens of the first rollout are not computed here: `prefix` holds them, for a `KeptPrefix`.
    """

    def __init__(self, rollouts: Sequence[Rollout], packed: bool, device: torch.device, kept: int = 0) -> None:
        inputs = [rollout.token_ids[:-1] for rollout in rollouts]  # the last token predicts nothing
        self.prefix = inputs[0][:kept]
        self.trie = Trie(inputs, device, [kept]) if packed else None
        if self.trie:
            self.token_ids = self.trie.token_ids
            paths = [path - kept for path in self.trie.paths]
        else:  # padded on the right, where a causal model cannot see it
            self.token_ids = pad_sequence([torch.tensor(ids, device=device) for ids in inputs], batch_first=True)
            paths = list(np.arange(self.token_ids.numel()).reshape(self.token_ids.shape))
        scored = [np.flatnonzero(rollout.loss_mask) for rollout in rollouts]
        completions = np.repeat(np.arange(len(rollouts)), list(map(len, scored)))
        predicted_at = np.concatenate([path[own - 1] for path, own in zip(paths, scored, strict=True)])
        targets = np.concatenate([np.array(each.token_ids)[own] for each, own in zip(rollouts, scored, strict=True)])
        rows, row_of_token, counts = np.unique(predicted_at, return_inverse=True, return_counts=True)
        self.completion_index = torch.tensor(completions, device=device)
        self.targets = torch.tensor(targets, device=device)
        self.rows = torch.tensor(rows, device=device)
        self.row_of_token = torch.tensor(row_of_token, device=device)
        self.tokens_by_row = torch.tensor(row_of_token.argsort(), device=device)
        self.row_starts: Sequence[int] = [0, *counts.cumsum().tolist()]
        self.advantage = torch.tensor([rollout.advantage or 0.0 for rollout in rollouts], device=device)
        self.sampler_logprobs = torch.tensor([each for r in rollouts for each in r.sampler_logprobs], device=device)


def pass_tokens(config: GRPOConfig, device: torch.device) -> int:
    return config.micro_batch_tokens or (CPU_PASS_TOKENS if device.type == "cpu" else GPU_PASS_TOKENS)


def padded_batches(rollouts: Sequence[Rollout], budget: int, device: torch.device) -> list[Batch]:
    """Each costs at most `budget` tokens. A rollout that is longer goes alone."""
    runs: list[list[Rollout]] = []
    for rollout in sorted(rollouts, key=lambda rollout: len(rollout.token_ids)):
        if not runs or len(rollout.token_ids) * (len(runs[-1]) + 1) > budget:
            runs.append([])
        runs[-1].append(rollout)
    return [Batch(run, False, device) for run in runs]


def packed_batches(rollouts: Sequence[Rollout], budget: int, device: torch.device, may_keep: bool) -> list[Batch]:
    """Tries, in the order in which they must be run: a prefix that several share is computed in the last of them.

    Each computes at most `budget` tokens, or a long prompt and half that many. A rollout that is longer goes alone.
    """
    runs: list[tuple[list[Rollout], int]] = []
    previous: tuple[int, ...] = ()
    room = kept = 0
    for rollout in sorted(rollouts, key=lambda rollout: rollout.token_ids[:-1]):
        inputs = rollout.token_ids[:-1]
        shared = shared_length(previous, inputs)
        unscored = rollout.loss_mask.index(True) - 1  # the inputs before the first that predicts a scored token
        room -= len(inputs) - shared
        if not runs or room < 0 or unscored < kept:
            kept = min(shared, unscored) if may_keep and min(shared, unscored) >= SHORTEST_KEPT else 0
            room = max(budget, unscored - kept + budget // 2) - (len(inputs) - kept)
            runs.append(([], kept))
        runs[-1][0].append(rollout)
        previous = inputs
    return [Batch(run, True, device, kept) for run, kept in reversed(runs)]
