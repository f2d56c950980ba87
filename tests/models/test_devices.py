import pytest
import torch

import grpo_env
from grpo_env import GRPOConfig, InputError
from grpo_env.models import loading
from grpo_env.models.architecture import examine
from grpo_env.models.setup import ModelSetup
from tests import tiny
from tests.models.samplers.test_turns import FourTurns


@pytest.mark.parametrize("name", tiny.ARCHITECTURES)
def test_rounding_never_decides_a_models_path(name):
    model = tiny.model(name, initializer_range=1.0).bfloat16()
    before = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    found = examine(model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert found == examine(model.float())
    assert found.shares_prefixes == (name not in ("mistral", "gemma2", "mamba"))
    assert found.takes_padding == (name in ("mistral", "gemma2"))


def test_a_gpu_that_torch_cannot_use_stops_the_run(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match=r"has a GPU, but torch .* --device cpu"):
        loading.choose_device(GRPOConfig())
    assert loading.choose_device(GRPOConfig(device="cpu")).type == "cpu"


@pytest.mark.parametrize(("setting", "tokens"), [(None, 32768), (50_000, 50_000), (10**6, 131072)])
def test_an_episode_gets_less_than_a_very_long_context(setting, tokens):
    model, config = tiny.model(max_position_embeddings=131072), GRPOConfig(max_episode_tokens=setting)
    assert ModelSetup(model, tiny.tokenizer(), FourTurns(["Hi"]), config).source.context == tokens


def test_an_episode_that_outgrows_its_tokens_is_cut_off(model, tmp_path):
    env = grpo_env.make(FourTurns(tiny.PROMPTS, tiny.letters))
    run = tiny.train(model, tmp_path, env, max_episode_tokens=30, steps=1, eval_tasks=0)
    assert max(len(each.episode.actions) for each in run.read_rollouts()) == 1
