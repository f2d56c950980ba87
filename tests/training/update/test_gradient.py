"""The loss and gradient of the fast path against a naive, padded version that shares no code with it."""

import copy
import dataclasses
import random

import pytest
import torch

from grpo_env import Episode, GRPOConfig, Reward, RunError, Task
from grpo_env.models import policy, trie
from grpo_env.models.loading import ModelSource
from grpo_env.models.samplers.torch.sampler import TorchSampler
from grpo_env.models.world import World
from grpo_env.rollouts.sampling import Request, Sampling
from grpo_env.runs.rollout import Rollout
from grpo_env.training.objective import PRESETS, group_advantages
from grpo_env.training.update.learner import Learner
from grpo_env.training.update.updater import weights_to_train
from tests import tiny

REWARDS = [[1.0, 0.0, 0.5, None], [0.3, 0.3, 0.3, 0.3], [0.0, 0.0, 1.0, 0.0], [None, None, 1.0, None]]
BUDGET, TEMPERATURE = 12, 0.7


def make_groups(preset="grpo"):
    """Shared prompts, shared and identical replies, observations between turns, errors, and equal rewards."""
    source, groups = random.Random(0), []
    for rewards in REWARDS:
        prompt = [5, 6, 7, *source.choices(range(3, 99), k=source.randint(1, 6))]
        replies = [source.choices([10, 11], k=source.randint(1, BUDGET)) for _ in range(3)]
        advantages = group_advantages(rewards, PRESETS[preset].z_score)
        groups.append([])
        for reply, reward, advantage in zip([*replies, replies[0]], rewards, advantages, strict=True):
            mask = [False] * len(prompt) + [at not in (2, 3) for at in range(len(reply))]
            outcome = Reward(reward, status="error" if reward is None else "scored")
            groups[-1].append(
                Rollout(
                    Episode(Task()),
                    outcome,
                    advantage=advantage,
                    token_ids=(*prompt, *reply),
                    loss_mask=tuple(mask),
                    sampler_logprobs=(-4.5,) * sum(mask),
                )
            )
    return groups


def naive_logprobs(model, rollouts):
    width = max(len(rollout.token_ids) for rollout in rollouts)
    ids = torch.tensor([[*r.token_ids, *[0] * (width - len(r.token_ids))] for r in rollouts])
    logits = model(input_ids=ids, use_cache=False).logits[:, :-1] / TEMPERATURE
    picked = logits.log_softmax(-1).gather(-1, ids[:, 1:, None])[..., 0]
    return [row[: len(r.loss_mask) - 1][torch.tensor(r.loss_mask[1:])] for row, r in zip(picked, rollouts, strict=True)]


def naive_loss(config, model, old_model, reference, groups, corrected=False):
    rollouts, advantages = [], []
    for group in groups:
        scored = [rollout for rollout in group if rollout.reward.score is not None]
        rewards = torch.tensor([rollout.reward.score for rollout in scored], dtype=torch.float64)
        centred = rewards - rewards.mean()
        if len(set(rewards.tolist())) == 1:
            centred = centred * 0
        elif config.preset not in ("plain", "dr_grpo"):
            centred = centred / (rewards.std() + 1e-8)
        rollouts, advantages = rollouts + scored, advantages + centred.tolist()
    with torch.no_grad():
        olds, refs = naive_logprobs(old_model, rollouts), naive_logprobs(reference, rollouts)
    low, high = {"dapo": (0.8, 1.28), "gspo": (1 - 3e-4, 1 + 4e-4)}.get(config.preset, (0.8, 1.2))
    total, all_tokens = 0, sum(map(len, olds))
    for new, old, ref, advantage in zip(naive_logprobs(model, rollouts), olds, refs, advantages, strict=True):
        ratio, x = (new - old).exp(), new - ref
        kl = {"k1": x, "k3": (-x).exp() + x - 1, "ratio_k3": ratio * ((-x).exp() + x - 1)}[config.kl_estimator]
        if config.preset == "plain":
            total += (-(new - old).sum().exp() * advantage + config.kl_coef * kl.sum()) / len(rollouts)
            continue
        if config.preset == "gspo":
            ratio = (new - old).mean().exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(low, high) * advantage)
        if config.preset == "cispo":
            gain = ratio.clamp(max=5).detach() * advantage * new
        if corrected:
            gain = gain * (old + 4.5).exp().clamp(max=2)
        divisor = {"dr_grpo": len(rollouts) * BUDGET, "dapo": all_tokens, "cispo": all_tokens}.get(
            config.preset, len(rollouts) * len(new)
        )
        total += (config.kl_coef * kl - gain).sum() / divisor
    return total


def make_learner(model, reference=None, **settings):
    defaults = {"max_new_tokens": BUDGET, "temperature": TEMPERATURE, "learning_rate": 3e-3, "max_grad_norm": 1e9}
    config = GRPOConfig(**defaults | {"max_logprob_gap": 99} | settings)
    weights = weights_to_train(ModelSource(model, tiny.tokenizer()), config, torch.float32)
    return Learner(weights, reference, config, torch.float32, World(torch.device("cpu"))), config


def flat_gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.requires_grad])


def check(architecture, corrected=False, steps_behind=0, prepare=lambda model: None, **settings):
    """Two updates, so that the second has a ratio away from 1 and is clipped."""
    model, reference = tiny.model(architecture), tiny.model(architecture, seed=1)
    prepare(model)
    learner, config = make_learner(model, reference, updates_per_batch=2, **settings)
    groups, seen = make_groups(config.preset), []
    learner.updater.optimizer.register_step_pre_hook(
        lambda *_: seen.append((copy.deepcopy(model), flat_gradient(model).clone()))
    )
    rollouts = [rollout for group in groups for rollout in group]
    if steps_behind:
        rollouts = [dataclasses.replace(each, drawn_at=(0,) * sum(each.loss_mask)) for each in rollouts]
    metrics = learner.update(rollouts, 1 + steps_behind, exact_sampler=not corrected)
    losses = []
    for snapshot, gradient in seen:
        snapshot.zero_grad()
        losses.append(naive_loss(config, snapshot, seen[0][0], reference, groups, corrected))
        losses[-1].backward()
        assert gradient.norm() > 1e-3
        assert (gradient - flat_gradient(snapshot)).norm() < 2e-4 * gradient.norm()
    assert len(losses) == 2
    assert metrics["loss"] == pytest.approx(sum(losses).item() / 2, rel=1e-3, abs=1e-5)
    return learner, metrics


@pytest.mark.parametrize("kl_coef", [0, 0.1])
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt2", "mistral"])
def test_every_preset_equals_the_naive_version(architecture, preset, kl_coef):
    learner, metrics = check(architecture, preset=preset, kl_coef=kl_coef, micro_batch_tokens=40)
    assert learner.architecture.shares_prefixes == (architecture != "mistral")
    assert metrics["clipped_share"] > 0 or preset == "cispo"


@pytest.mark.parametrize("tokens", [1, 17, 33, 10_000])
@pytest.mark.parametrize("preset", PRESETS)
def test_the_split_into_micro_batches_changes_nothing(preset, tokens):
    check("llama", preset=preset, kl_coef=0.1, micro_batch_tokens=tokens)


@pytest.mark.parametrize(
    "settings",
    [
        {"kl_estimator": "k1"},
        {"kl_estimator": "k3"},
        {"gradient_checkpointing": True},
        {"corrected": True},
        {"matmul": "default"},
        {"matmul": "onednn"},
        {"matmul": "onednn", "gradient_checkpointing": True},
    ],
    ids=str,
)
def test_other_settings_keep_the_gradient(settings):
    check("qwen2", kl_coef=0.1, **settings)


@pytest.mark.parametrize("kernel", ["default", "transposed"])
def test_sampling_with_a_kernel_keeps_the_log_probs_and_the_next_gradient(kernel):
    def sample_first(model):
        for layer in model.model.layers:
            torch.nn.init.normal_(layer.self_attn.q_proj.bias)
        config = GRPOConfig(matmul=kernel)
        sampler = TorchSampler(model, ModelSource(model, tiny.tokenizer()), config, torch.float32)
        [[drawn]] = sampler.sample([Request((5, 6, 7), 1, 6)], Sampling(TEMPERATURE, 1.0, frozenset()), 0)
        mask = (False,) * 3 + (True,) * 6
        rollout = dataclasses.replace(make_groups()[0][0], token_ids=(5, 6, 7, *drawn.token_ids), loss_mask=mask)
        assert drawn.logprobs == pytest.approx(naive_logprobs(model, [rollout])[0].tolist(), abs=1e-4)
        assert not any("forward" in vars(layer) for layer in model.modules())

    check("qwen2", kl_coef=0.1, prepare=sample_first)


def test_tokens_that_old_weights_drew_are_weighed_and_not_clipped_for_it():
    check("qwen2", kl_coef=0.1, corrected=True, steps_behind=1, max_staleness=1, sampler="http://127.0.0.1:1")


@pytest.mark.parametrize("architecture", ["gemma2", "mamba"])
def test_capped_logits_and_recurrent_layers_fall_back(architecture):
    learner, _ = check(architecture, kl_coef=0.1)
    assert learner.architecture.obstacle


def test_many_attention_blocks_and_logit_chunks_keep_the_gradient(monkeypatch):
    monkeypatch.setattr(trie, "BLOCK", 7)
    monkeypatch.setattr(policy, "LOGITS_AT_ONCE", 5 * tiny.ROWS)
    learner, _ = check("llama", kl_coef=0.1)
    rows = []
    learner.weights.model.lm_head.register_forward_hook(lambda _, inputs, logits: rows.append(len(logits)))
    learner.update(make_groups()[0], 2)
    assert max(rows) == 5


def test_shared_prefixes_and_equal_groups_cost_nothing():
    teaching, equal, *_ = make_groups()

    def cost(rollouts):
        return make_learner(tiny.model(), kl_coef=0)[0].update(rollouts, 1)["update/tokens"]

    assert cost(equal) == 0
    assert cost(teaching + equal) == cost(teaching + teaching) == cost(teaching)
    assert cost(teaching) == len(
        {r.token_ids[:end] for r in teaching if r.advantage for end in range(1, len(r.token_ids))}
    )


def test_a_step_with_nothing_to_learn_is_still_an_optimiser_step():
    teaching, equal, *_ = make_groups()
    ends = []
    for kl_coef in (0, 1e-30):  # the second cannot skip the group, and has no other effect
        learner, _ = make_learner(model := tiny.model(), kl_coef=kl_coef)
        learner.update([rollout for rollout in teaching if rollout.advantage], 1)
        learner.update(equal, 2)
        ends.append(model.lm_head.weight)
    torch.testing.assert_close(*ends)


def test_replaced_groups_leave_the_loss_and_its_denominator():
    teaching, equal, *_ = make_groups()
    replaced = [dataclasses.replace(rollout, replaced=True) for rollout in equal]
    norms = [
        make_learner(tiny.model(), kl_coef=0)[0].update(teaching + rest, 1)["grad_norm"]
        for rest in ([], replaced, equal)
    ]
    assert norms == pytest.approx([norms[0], norms[0], norms[0] * 3 / 7])


def test_a_gradient_that_is_not_finite_never_reaches_the_weights():
    learner, _ = make_learner(model := tiny.model(), kl_coef=0)
    poisoned = [dataclasses.replace(rollout, advantage=float("nan")) for rollout in make_groups()[0]]
    learner.update(poisoned, 1)
    learner.update(poisoned, 2)
    with pytest.raises(RuntimeError, match="not finite 3 times"):
        learner.update(poisoned, 3)
    assert torch.equal(model.lm_head.weight, tiny.model().lm_head.weight)


def test_the_gradient_is_clipped_and_its_norm_reported_before_that():
    learner, _ = make_learner(model := tiny.model(), kl_coef=0, max_grad_norm=0.01)
    assert learner.update(make_groups()[0], 1)["grad_norm"] > 0.1
    assert flat_gradient(model).norm().item() == pytest.approx(0.01, rel=1e-3)


def test_only_tokens_that_old_weights_drew_may_differ_more_from_the_sampler():
    learner, _ = make_learner(tiny.model(), max_staleness=1, sampler="http://127.0.0.1:1", max_logprob_gap=0.1)

    def update(step, drawn_at):
        rollouts = []
        for rollout, now in zip(group := make_groups()[0], naive_logprobs(learner.weights.model, group), strict=True):
            off = tuple((now - 0.5).tolist())
            rollouts.append(dataclasses.replace(rollout, sampler_logprobs=off, drawn_at=(drawn_at,) * len(off)))
        return learner.update(rollouts, step, exact_sampler=False)

    with pytest.raises(RunError, match="before any update"):
        update(1, drawn_at=0)
    with pytest.raises(RunError, match="stale weights"):
        update(2, drawn_at=1)
    assert update(2, drawn_at=0)["sampler/gap"] == pytest.approx(0.5, abs=1e-3)
