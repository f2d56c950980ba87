"""The torch sampler: it runs in the trainer's process, on the trainer's own model unless that is sharded."""

from collections.abc import Iterator, Sequence

import torch

from grpo_env.models import matmul
from grpo_env.models.architecture import examine
from grpo_env.models.loading import Model, ModelSource, autocast
from grpo_env.models.memory import explain_out_of_memory
from grpo_env.models.samplers.torch import fused, plain, shared
from grpo_env.models.samplers.torch.cache import SHORTEST_SHARED
from grpo_env.models.samplers.torch.store import Store
from grpo_env.models.samplers.torch.tokens import Row, TokenSampler
from grpo_env.models.settings import ModelSettings
from grpo_env.models.trie import shared_length
from grpo_env.models.weights import Weights
from grpo_env.rollouts.sampling import Request, Sample, Sampling, Scheduling

MOST_ROWS = 256  # each holds a few vectors the size of the vocabulary
SHORTEST_STRETCH = 128


class TorchSampler:
    name = "torch"
    scheduling: Scheduling = "lockstep"

    def __init__(
        self, model: Model, source: ModelSource, config: ModelSettings, dtype: torch.dtype, is_exact: bool = True
    ) -> None:
        self._model, self._source, self._dtype, self._budget = model, source, dtype, config.sample_tokens
        self.is_exact = is_exact
        self._architecture, self._store = examine(model), Store(config.sample_tokens)
        self._kernel = matmul.choose(config.matmul, model.device, dtype)

    def load(self, weights: Weights) -> None:
        self.forget()
        if weights.model is not self._model:
            own = self._model.state_dict()
            for name, tensor in weights.tensors():
                own[name].copy_(tensor)

    def sample(self, requests: Sequence[Request], sampling: Sampling, seed: int) -> list[list[Sample]]:
        groups = [[Row(request) for _ in range(request.count)] for request in requests]
        token_sampler = TokenSampler(self._source, sampling, seed)
        can_fuse = self._kernel == fused.KERNEL and self._architecture.shares_prefixes and fused.fits(self._model)
        with (
            explain_out_of_memory("sampling", "--sample-tokens or --max-new-tokens"),
            torch.no_grad(),
            autocast(self._model.device, self._dtype),
            fused.decoding(self._model) if can_fuse else matmul.decoding(self._model, self._kernel),
        ):
            going = groups
            while going:
                self._decode(going, token_sampler)
                going = [[row] for rows in going for row in rows if not row.finish]
        if not any(request.may_go_on for request in requests):
            self.forget()
        return [[row.sample() for row in rows] for rows in groups]

    def _decode(self, groups: Sequence[list[Row]], token_sampler: TokenSampler) -> None:
        if not self._architecture.shares_prefixes:
            for wave, stretch in _waves(groups, self._budget, common=0):
                longest_padded = self._source.context - stretch if self._architecture.takes_padding else 0
                plain.decode(self._model, wave, token_sampler, stretch, longest_padded)
            return
        contexts = [rows[0].context for rows in groups]
        self._store.keep_only(contexts)
        common = shared_length(min(contexts), max(contexts))
        common = common if common >= SHORTEST_SHARED else 0
        waves = list(_waves(groups, self._budget, common))
        for number, (wave, stretch) in enumerate(waves):
            for_later_waves = common if number == 0 and len(waves) > 1 else 0
            shared.decode(self._model, wave, token_sampler, stretch, self._store, for_later_waves)

    def forget(self) -> None:
        self._store.clear()

    def rest(self) -> None:
        self.forget()

    def close(self) -> None:
        self.forget()


def _waves(groups: Sequence[list[Row]], budget: int, common: int) -> Iterator[tuple[list[list[Row]], int]]:
    """Runs of groups whose cache fits the budget, each with the most tokens that it draws. A large group is split.

    The `common` tokens that all start with are held once. However long a prompt is, its replies get some of the budget.
    """
    least_for_replies, budget = budget // 4, budget - common
    wave: list[list[Row]] = []
    stretch, rows, longest_reply = _stretch(groups, budget, common), 0, 0
    for group in sorted(groups, key=lambda group: len(group[0].context)):
        prompt, reply = len(group[0].context) - common, min(stretch, group[0].tokens_left)
        most = max(1, min(MOST_ROWS, max(budget - prompt, least_for_replies) // reply))
        for part in (group[start : start + most] for start in range(0, len(group), most)):
            cache = (len(wave) + 1) * prompt + (rows + len(part)) * max(longest_reply, reply)
            if wave and (rows + len(part) > MOST_ROWS or cache > budget):
                yield wave, longest_reply
                wave, rows, longest_reply = [], 0, 0
            wave.append(part)
            rows, longest_reply = rows + len(part), max(longest_reply, reply)
    if wave:
        yield wave, longest_reply


def _stretch(groups: Sequence[list[Row]], budget: int, common: int) -> int:
    """How far rows go before those that have not ended are gathered into new waves.

    Room for every row's whole budget would make waves small, and each would wait for its own longest row. A row that
    goes on is read again, so each stretch is three times all before it.
    """
    room = (budget - len(groups) * max(len(group[0].context) - common for group in groups)) // sum(map(len, groups))
    return max(room, SHORTEST_STRETCH, 3 * len(groups[0][0].token_ids))
