"""GRPO's update: from rollouts with advantages to new weights."""

import contextlib
import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from grpo_env.errors import RunError
from grpo_env.models.architecture import Architecture, examine
from grpo_env.models.kept_prefix import KeptPrefix
from grpo_env.models.loading import Model, autocast
from grpo_env.models.memory import explain_out_of_memory
from grpo_env.models.policy import Policy
from grpo_env.models.weights import Weights
from grpo_env.models.world import World
from grpo_env.runs.rollout import Rollout
from grpo_env.training import objective
from grpo_env.training.config import GRPOConfig
from grpo_env.training.objective import Objective, Tokens, Totals
from grpo_env.training.update import parallel
from grpo_env.training.update.batching import Batch
from grpo_env.training.update.updater import MicroBatch, Updater, examine_policy, is_sharded

STALE_ALLOWANCE = 10  # times max_logprob_gap: weights that are meant to be old differ more


@dataclasses.dataclass
class _Step:
    """What stays the same over the updates that are made on one step's rollouts."""

    batches: list[MicroBatch]
    totals: Totals
    exact_sampler: bool
    reference: dict[MicroBatch, Tensor]  # the frozen model's log-probs, where there is a KL term
    tokens: dict[MicroBatch, Tokens] = dataclasses.field(default_factory=dict)  # known after the first pass


class Learner:
    """Gives the updater GRPO's loss, and holds the frozen reference model for its KL term."""

    def __init__(
        self,
        weights: Weights,
        reference: Model | None,
        config: GRPOConfig,
        dtype: torch.dtype,
        world: World,
        checkpoint: Path | None = None,
        loss: Callable[[Objective, Tensor, Tokens, Totals], Tensor] = objective.loss,
    ) -> None:
        self.weights, self.objective, self._loss = weights, Objective.of(config), loss
        self._config, self._dtype, self._world = config, dtype, world
        self.architecture = examine_policy(weights, config, world)
        if config.kl_coef and reference is not None:
            self.architecture = _common_architecture(self.architecture, examine(reference.eval()))
        self._reference = self._freeze(reference) if config.kl_coef else None
        self.updater = Updater(weights, self.architecture, config, dtype, world, config.temperature, checkpoint)

    def update(self, rollouts: Sequence[Rollout], step: int, exact_sampler: bool = True) -> dict[str, float]:
        """Take `updates_per_batch` optimiser steps, and return the metrics."""
        rate = objective.learning_rate(self._config, step)
        prepared = self._prepare(rollouts, exact_sampler)
        passes: list[dict[str, float]] = []
        for _ in range(self._config.updates_per_batch):
            metrics = self._backward(prepared)
            if not passes:
                self._check_sampler(metrics, rollouts, step)
            passes.append(metrics | {"grad_norm": self.updater.step(rate)})
        self.updater.is_mid_update = False
        first = {name: value for name, value in passes[0].items() if name.startswith("sampler/") or name == "kl"}
        means = {name: sum(each[name] for each in passes) / len(passes) for name in passes[-1]}
        return means | first | {"learning_rate": rate}

    def _freeze(self, reference: Model | None) -> Policy | None:
        if reference is None and self.weights.has_adapter:
            return None  # the policy itself, with its adapter off
        model = (copy.deepcopy(self.weights.model) if reference is None else reference).requires_grad_(False).eval()
        frozen = Policy(model, self.architecture, self._config.temperature)
        if is_sharded(self._config, self._world):
            parallel.shard(frozen, self._world, self._dtype)
        else:
            frozen.to(self._world.device)
        return frozen

    def _prepare(self, rollouts: Sequence[Rollout], exact_sampler: bool) -> _Step:
        counted = [rollout for rollout in rollouts if rollout.counts]
        # In a preset's loss without a KL term, an advantage of 0 adds exactly nothing. It still counts in the totals.
        active = [rollout for rollout in counted if rollout.advantage or self._config.kl_coef or self._config.loss]
        if not active and not exact_sampler:
            active = counted[:1]  # enough to measure the sampler's gap
        own_tokens = sum(len(rollout.sampler_logprobs) for rollout in counted)
        completions, tokens = map(sum, zip(*self._world.gather((len(counted), own_tokens)), strict=True))
        batches = self.updater.micro_batches(active)
        reference = self._reference_logprobs(batches) if self._config.kl_coef else {}
        return _Step(batches, Totals(completions, tokens, self._config.max_new_tokens), exact_sampler, reference)

    def _backward(self, step: _Step) -> dict[str, float]:
        sums: Counter[str] = Counter()
        widest_gaps = [0.0]

        def loss_of(micro: MicroBatch, logprobs: Tensor) -> Tensor:
            if micro not in step.tokens:
                step.tokens[micro] = self._tokens(micro, logprobs.detach(), step)
            tokens = step.tokens[micro]
            if not micro.is_filler:
                top_p = 1.0 if step.exact_sampler else self._config.top_p
                gap = objective.sampler_gap(tokens.old_logprobs, micro.batch.sampler_logprobs, top_p)
                sums.update(self._measure(micro.batch, tokens, gap, logprobs.detach()))
                widest_gaps.append(gap.max().item())
            return self._loss(self.objective, logprobs, tokens, step.totals)

        loss = self.updater.backward(step.batches, loss_of)
        sums_by_rank, widest_by_rank = zip(*self._world.gather(({**sums, "loss": loss}, max(widest_gaps))), strict=True)
        return _averaged(sums_by_rank) | ({"sampler/max_gap": max(widest_by_rank)} if step.batches else {})

    def _tokens(self, micro: MicroBatch, old: Tensor, step: _Step) -> Tokens:
        """The first pass's own log-probs are the old ones, so no extra forward pass is needed.

        The ratio to the sampler's is a weight, and outside the clip. Where older weights drew the tokens, clipping it
        would silence just those that the last update moved the right way.
        """
        batch, cap = micro.batch, self._config.importance_cap
        importance = None if step.exact_sampler else objective.importance_weights(old, batch.sampler_logprobs, cap)
        return Tokens(batch.completion_index, batch.advantage.to(old.dtype), old, step.reference.get(micro), importance)

    def _reference_logprobs(self, batches: Sequence[MicroBatch]) -> dict[MicroBatch, Tensor]:
        frozen = self._reference or self.updater.policy
        prefix, logprobs = KeptPrefix(frozen.model, self._world.device, self._dtype), {}
        with (
            explain_out_of_memory("the reference model's pass", "--micro-batch-tokens"),
            frozen.running(self.updater.kernel),
            contextlib.nullcontext() if self._reference else self.weights.without_adapter(),
            torch.no_grad(),
        ):
            for micro in batches:
                attention = prefix.attention_for(micro.batch.trie, micro.batch.prefix)
                with autocast(self._world.device, self._dtype):
                    logprobs[micro] = frozen(micro.batch, attention)
        return logprobs

    def _measure(self, batch: Batch, tokens: Tokens, gap: Tensor, logprobs: Tensor) -> dict[str, float]:
        ratio = objective.policy_ratio(self.objective, logprobs, tokens)
        advantage = tokens.advantage[tokens.completion_index]
        low, high = self.objective.clip
        clipped = ((ratio > 1 + high) & (advantage > 0)) | ((ratio < 1 - low) & (advantage < 0))
        per_token = {"clipped_share": clipped, "sampler/gap": gap}
        if tokens.reference_logprobs is not None:
            per_token["kl"] = objective.kl("k3", logprobs, tokens.reference_logprobs, tokens.old_logprobs)
        sums = {name: values.sum().item() for name, values in per_token.items()}
        return sums | {"tokens": len(logprobs), "update/tokens": batch.token_ids.numel()}

    def _check_sampler(self, metrics: dict[str, float], rollouts: Sequence[Rollout], step: int) -> None:
        is_behind = any(self._world.gather(any(min(r.drawn_at, default=step) < step - 1 for r in rollouts)))
        allowed = self._config.max_logprob_gap * (STALE_ALLOWANCE if is_behind else 1)
        if (gap := metrics.get("sampler/gap", 0.0)) <= allowed:
            return
        differ = f"its log-probs differ from the trainer's by {gap:.3g} a token, above the {allowed:g} allowed"
        if step == 1:
            raise RunError(
                f"the sampler disagrees before any update: {differ}. Check that it runs the same model. If that gives "
                "probability to rows beyond its tokenizer, as a random one does, raise --max-logprob-gap."
            )
        raise RunError(
            f"the sampler has stale weights: {differ} by --max-logprob-gap. Check that it runs the same model and "
            f"takes each update{', or lower the learning rate' if is_behind else ''}."
        )


def _common_architecture(ours: Architecture, theirs: Architecture) -> Architecture:
    """The policy and its reference read the same micro-batches, so both take the path that the plainer one needs."""
    if theirs.shares_prefixes:
        return ours
    return dataclasses.replace(theirs, plain_head=theirs.plain_head and ours.plain_head)


def _averaged(sums_by_rank: Sequence[dict[str, float]]) -> dict[str, float]:
    sums = {name: sum(rank.get(name, 0) for rank in sums_by_rank) for name in set().union(*sums_by_rank)}
    tokens = sums.pop("tokens", 0)
    totals = {name: sums.pop(name, 0) for name in ("loss", "update/tokens")}
    return {**totals, **{name: sums[name] / tokens for name in sorted(sums)}}
