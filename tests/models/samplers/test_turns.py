"""The torch sampler over several turns: what it keeps changes nothing but the work."""

import dataclasses
import random
from collections import Counter

import pytest
import torch

from grpo_env import Environment, GRPOConfig, Reward
from grpo_env.models.loading import ModelSource
from grpo_env.models.samplers.torch.sampler import TorchSampler
from grpo_env.rollouts.play import Draw, play
from grpo_env.rollouts.sampler_player import SamplerPlayer
from grpo_env.rollouts.sampling import Request, Sampling
from tests import tiny
from tests.models.samplers.test_torch import logprobs_after, nucleus

SYSTEM = "Keep to the rules of the house, which are many and long. " * 2
PROMPTS = [f"{SYSTEM}{number}: " + "and so on, " * 8 * (number % 2) for number in range(3)]


class FourTurns(Environment):
    async def respond(self, episode):
        is_over = len(episode.actions) == 4 or episode.actions[-1].startswith(tuple("abcdefghij"))
        return Reward(1.0) if is_over else f"Turn {len(episode.actions)}."


def played(model, **settings):
    config, source = GRPOConfig(max_new_tokens=6, cut_off="score", **settings), ModelSource(model, tiny.tokenizer())
    sampler, env, computed = TorchSampler(model, source, config, torch.float32), FourTurns(PROMPTS), []
    with model.get_input_embeddings().register_forward_hook(lambda _, given, __: computed.append(given[0].numel())):
        groups = play(SamplerPlayer(source, sampler, config), env, env.tasks, Draw(4, 0.7, random.Random(0)))
    return [rollout for group in groups for rollout in group], sum(computed)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        *((name, {}) for name in ("llama", "qwen3", "gpt2", "mistral", "mamba")),
        *(("llama", {"sample_tokens": tokens}) for tokens in (40, 200, 500)),
    ],
    ids=str,
)
def test_every_turns_logprobs_are_those_of_the_whole_context(architecture, settings):
    model = tiny.model(architecture, initializer_range=0.3, eos_token_id=list(range(0, 90, 9)))
    rollouts, _ = played(model, **settings)
    assert max(len(rollout.episode.actions) for rollout in rollouts) >= 3
    for rollout in rollouts:
        ids, mask = torch.tensor(rollout.token_ids[1:]), torch.tensor(rollout.loss_mask[1:])
        true = logprobs_after(model, rollout.token_ids[:-1], 0.7).gather(1, ids[:, None])[mask, 0]
        assert rollout.sampler_logprobs == pytest.approx(true.tolist(), abs=1e-3)


def test_no_token_of_any_turn_or_task_is_computed_twice():
    rollouts, computed = played(tiny.model(initializer_range=0.3, eos_token_id=list(range(0, 90, 9))))
    assert computed == len({each.token_ids[:end] for each in rollouts for end in range(1, len(each.token_ids))})


def test_a_later_turn_draws_from_the_right_distribution_and_new_weights_are_not_met_with_old_keys():
    model, count = tiny.model(initializer_range=0.4), 4000
    source = ModelSource(model, tiny.tokenizer())
    sampler, sampling = TorchSampler(model, source, GRPOConfig(), torch.float32), Sampling(1.3, 1.0, frozenset())
    first = Request(tuple(range(5, 90)), 1, 3, may_go_on=True)
    [[reply]] = sampler.sample([first], sampling, 0)
    second = Request((*first.token_ids, *reply.token_ids, 7, 8), count, 1, may_go_on=True)
    seen = Counter(each.token_ids[0] for each in sampler.sample([second], sampling, 1)[0])
    means = {token: count * p for token, p in nucleus(model, second.token_ids, 1).items() if count * p > 10}
    chi_square = sum((seen[token] - mean) ** 2 / mean for token, mean in means.items())
    assert len(means) > 5
    assert chi_square < len(means) + 4 * (2 * len(means)) ** 0.5
    sampler.rest()
    model.model.layers[0].self_attn.v_proj.weight.data *= 2
    [[fresh]] = sampler.sample([dataclasses.replace(second, count=1)], sampling, 2)
    true = logprobs_after(model, second.token_ids, 1.3)[-1, fresh.token_ids[0]]
    assert fresh.logprobs[0] == pytest.approx(true.item(), abs=1e-3)
