"""The gradient of episodes of several turns, whose system message and prompts are longer than a pass."""

import random

import pytest
import torch

from grpo_env import Episode, Reward, Task
from grpo_env.models import kernels, trie
from grpo_env.runs.rollout import Rollout
from grpo_env.training.objective import PRESETS, group_advantages
from tests import tiny
from tests.training.update import test_gradient
from tests.training.update.test_gradient import check, flat_gradient, make_learner


def episodes(preset="grpo"):
    source, groups = random.Random(0), []
    system = source.choices(range(3, 99), k=90)
    for own_length in (80, 3, 70, 0):
        prompt, rewards = [*system, *source.choices(range(3, 99), k=own_length)], [1.0, 0.0, 0.5, 0.2]
        groups.append([])
        for reward, advantage in zip(rewards, group_advantages(rewards, PRESETS[preset].z_score), strict=True):
            ids, mask = list(prompt), [False] * len(prompt)
            for is_reply in (True, False, True, False, True):
                ids += source.choices([10, 11, 12], k=(length := source.randint(1, 7)))
                mask += [is_reply] * length
            tokens = {"token_ids": tuple(ids), "loss_mask": tuple(mask), "sampler_logprobs": (-4.5,) * sum(mask)}
            groups[-1].append(Rollout(Episode(Task()), Reward(reward), advantage=advantage, **tokens))
    return groups


@pytest.fixture(autouse=True)
def long_episodes(monkeypatch):
    monkeypatch.setattr(test_gradient, "make_groups", episodes)


@pytest.mark.parametrize("tokens", [1, 50, 150, 400])
@pytest.mark.parametrize("block", [7, 256])
@pytest.mark.parametrize(
    "settings", [{}, {"gradient_checkpointing": True}, {"preset": "gspo"}], ids=["plain", "checkpointing", "gspo"]
)
def test_a_prefix_that_is_kept_across_passes_keeps_the_gradient(monkeypatch, tokens, block, settings):
    monkeypatch.setattr(trie, "BLOCK", block)
    check("qwen2", kl_coef=0.1, micro_batch_tokens=tokens, **settings)


def gradient(**settings):
    learner, _ = make_learner(model := tiny.model(), kl_coef=0.1, **settings)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.constant_(parameter, 0.05)
    metrics = learner.update([each for group in episodes() for each in group], 1)
    return flat_gradient(model), metrics["update/tokens"]


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_small_passes_compute_little_more_than_one_large_one(lora_rank):
    (small, cost), (large, least) = (gradient(micro_batch_tokens=each, lora_rank=lora_rank) for each in (50, 10_000))
    assert (small - large).norm() < 2e-4 * large.norm()
    assert cost < 1.1 * least


def test_runs_are_laid_out_as_the_gpus_kernel_wants_them(monkeypatch):
    """The stand-in does what FlashAttention documents. `runs_agree` tries the real one on a GPU."""

    def run_by_run(query, key, value, query_starts, key_starts, most_queries, most_keys, *, scale, **options):
        assert options == {"window_size": (-1, 0), "enable_gqa": True}
        sizes, lengths = query_starts.diff().tolist(), key_starts.diff().tolist()
        assert (max(sizes), max(lengths)) == (most_queries, most_keys)
        outputs = []
        for queries, keys, values in zip(query.split(sizes), key.split(lengths), value.split(lengths), strict=True):
            mask = torch.ones(len(queries), len(keys), dtype=bool).tril(len(keys) - len(queries))
            heads_first = (part.transpose(0, 1) for part in (queries, keys, values))
            attend = torch.nn.functional.scaled_dot_product_attention
            outputs.append(attend(*heads_first, mask, scale=scale, enable_gqa=True).transpose(0, 1))
        calls.append(len(sizes))
        return torch.cat(outputs)

    calls = []
    assert not kernels.runs_agree.__wrapped__(torch.device("cpu"), 16)
    monkeypatch.setattr(kernels.varlen, "varlen_attn", run_by_run)
    assert kernels.runs_agree.__wrapped__(torch.device("cpu"), 16)
    monkeypatch.setattr(kernels, "takes_all_runs", lambda *_: True)
    check("qwen2", kl_coef=0.1, micro_batch_tokens=150)
    assert max(calls) > 2


def test_torchs_own_kernel_takes_our_arguments_and_has_a_backward_pass():
    query, key = (torch.empty(1, heads, 9, 64, device="meta", requires_grad=True) for heads in (4, 2))
    runs = kernels.Runs([6, 3], trie.Trie([(1,) * 6, (1,) * 4 + (2,) * 3], "cpu").paths, torch.device("meta"))
    runs.attend(query, key, key, 0.1).sum().backward()
    assert key.grad.shape == key.shape


def test_a_model_that_caps_its_logits_computes_them_only_where_there_is_a_loss():
    learner, _ = make_learner(model := tiny.model("gemma2"), kl_coef=0)
    rows, rollouts = [], episodes()[0]
    model.lm_head.register_forward_hook(lambda _, inputs, logits: rows.append(logits.shape[-2]))
    learner.update(rollouts, 1)
    assert sum(rows) == sum(sum(each.loss_mask) for each in rollouts)
