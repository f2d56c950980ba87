from collections import Counter

import pytest
import torch

from grpo_env import GRPOConfig
from grpo_env.models.loading import ModelSource
from grpo_env.models.samplers.torch.sampler import TorchSampler
from grpo_env.rollouts.sampling import Request, Sampling
from tests import tiny

PROMPTS = [(5, 6, 7, 8, 9), (5, 6, 20), (5, 6, 20), (30,), (5, 6, 7, 8, 9, 10, 11)]
VOCABULARY = len(tiny.tokenizer())


def sample(model, requests, temperature=0.7, top_p=0.9, seed=0, **settings):
    source = ModelSource(model, tiny.tokenizer())
    sampler = TorchSampler(model, source, GRPOConfig(**settings), torch.float32)
    return sampler.sample(requests, Sampling(temperature, top_p, source.end_ids), seed)


@torch.no_grad()
def logprobs_after(model, token_ids, temperature):
    return (model(input_ids=torch.tensor([token_ids]), use_cache=False).logits[0] / temperature).log_softmax(-1)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        *((name, {}) for name in tiny.ARCHITECTURES),
        *(("qwen2", {"matmul": kernel}) for kernel in ("default", "transposed")),
        ("llama", {"sample_tokens": 50}),
    ],
    ids=str,
)
def test_logprobs_are_after_temperature_and_before_top_p(architecture, settings):
    model = tiny.model(architecture, eos_token_id=list(range(0, 90, 9)), initializer_range=0.3)
    requests = [Request(prompt, 6, 9 + at) for at, prompt in enumerate(PROMPTS)]
    results = sample(model, requests, **settings)
    for request, samples in zip(requests, results, strict=True):
        assert len(samples) == 6
        for each in samples:
            true = logprobs_after(model, request.token_ids + each.token_ids, 0.7)[len(request.token_ids) - 1 : -1]
            assert each.logprobs == pytest.approx(true[range(len(true)), each.token_ids].tolist(), abs=5e-4)
            assert (each.finish == "stop") == (each.token_ids[-1] in range(0, 90, 9))  # any of several end tokens
            assert each.finish == "stop" or len(each.token_ids) == request.max_tokens
    assert {each.finish for samples in results for each in samples} == {"stop", "length"}


def nucleus(model, token_ids, top_p):
    probs = logprobs_after(model, token_ids, 1.3)[-1, :VOCABULARY].exp()
    values, order = (probs / probs.sum()).sort(descending=True)
    kept = values.cumsum(0) - values < top_p
    return dict(zip(order[kept].tolist(), (values[kept] / values[kept].sum()).tolist(), strict=True))


@pytest.mark.parametrize("top_p", [1, 0.6])
def test_rows_that_share_a_prefix_draw_independently_from_the_right_distribution(top_p):
    model, count = tiny.model(initializer_range=0.4), 6000
    [samples] = sample(model, [Request(PROMPTS[0], count, 2)], temperature=1.3, top_p=top_p)
    expected = {}
    for first, chance in nucleus(model, PROMPTS[0], top_p).items():
        seconds = (
            {(): 1} if first == tiny.END else {(t,): p for t, p in nucleus(model, (*PROMPTS[0], first), top_p).items()}
        )
        expected |= {(first, *second): count * chance * then for second, then in seconds.items()}
    seen = Counter(each.token_ids for each in samples)
    common = {pair: mean for pair, mean in expected.items() if mean > 10}
    chi_square = sum((seen[pair] - mean) ** 2 / mean for pair, mean in common.items())
    assert seen.keys() <= expected.keys()  # nothing outside the nucleus, and no padding row
    assert len(common) > 10
    assert chi_square < len(common) + 4 * (2 * len(common)) ** 0.5


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
def test_the_models_generation_config_changes_nothing(architecture):
    model, requests = tiny.model(architecture), [Request(PROMPTS[0], 4, 12)]
    before = sample(model, requests)
    model.generation_config.update(
        do_sample=True, top_k=1, temperature=0.1, repetition_penalty=9.0, suppress_tokens=[40], num_beams=2
    )
    assert sample(model, requests) == before != sample(model, requests, seed=1)
    assert model.generation_config.top_k == 1


def test_greedy_decoding_takes_the_likeliest_token():
    model = tiny.model()
    [[only]] = sample(model, [Request(PROMPTS[0], 1, 6)], temperature=0)
    assert (
        list(only.token_ids)
        == logprobs_after(model, PROMPTS[0] + only.token_ids, 1)[4:-1, :VOCABULARY].argmax(-1).tolist()
    )


def test_a_stop_string_of_several_tokens_ends_a_row():
    model, tokenizer = tiny.model(), tiny.tokenizer()
    [[free]] = sample(model, [Request(PROMPTS[0], 1, 12)])
    [[stopped]] = sample(model, [Request(PROMPTS[0], 1, 12, (tokenizer.decode(free.token_ids[2:5]),))])
    assert (stopped.token_ids, stopped.finish) == (free.token_ids[:5], "stop")


def test_each_distinct_prefix_is_computed_once_and_finished_rows_stop():
    model, computed = tiny.model(eos_token_id=list(range(0, 90, 5)), initializer_range=0.5), []
    source, requests = (
        ModelSource(model, tiny.tokenizer()),
        [Request(prompt, 16, 8) for prompt in set(PROMPTS) - {PROMPTS[4]}],
    )
    sampler = TorchSampler(model, source, GRPOConfig(), torch.float32)
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, output: computed.append(inputs[0].numel()))
    results = sampler.sample(requests, Sampling(1, 1, source.end_ids), 0)
    rows = [
        request.token_ids + each.token_ids
        for request, samples in zip(requests, results, strict=True)
        for each in samples
    ]
    assert sum(computed) == len({row[:end] for row in rows for end in range(1, len(row))})


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
def test_rows_that_outlast_their_wave_go_on_together_with_the_same_logprobs(architecture):
    model, passes = tiny.model(architecture, max_position_embeddings=512), []
    with model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1)):
        results = sample(model, [Request(prompt, 4, 300) for prompt in PROMPTS], 1, 1, sample_tokens=1500)
    rows = [(prompt, each) for prompt, samples in zip(PROMPTS, results, strict=True) for each in samples]
    assert 2 <= sum(len(each.token_ids) > 128 for _, each in rows) < 10
    one_group_a_wave = sum(max(len(each.token_ids) for each in samples) for samples in results)
    assert len(passes) < one_group_a_wave
    for prompt, each in rows:
        true = logprobs_after(model, prompt + each.token_ids, 1)[len(prompt) - 1 : -1]
        assert each.logprobs == pytest.approx(true[range(len(true)), each.token_ids].tolist(), abs=5e-4)
