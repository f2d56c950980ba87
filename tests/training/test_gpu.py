import importlib.util

import pytest
import torch

from grpo_env import Run
from grpo_env.models import kernels
from tests import tiny
from tests.models.samplers.test_turns import PROMPTS, FourTurns
from tests.needs import need
from tests.training.update.test_distributed import torchrun

ON_GPU = {"device": "cuda", "steps": 20, "group_size": 8, "kl_coef": 0.001}


@pytest.fixture(autouse=True)
def gpu():
    need("gpu", torch.cuda.is_available(), "there is no CUDA GPU")


def assert_learned(run):
    steps = tiny.timeless(run)[1:]
    assert sum(row["reward/mean"] for row in steps[-3:]) > sum(row["reward/mean"] for row in steps[:3]) + 0.6
    assert max(row["sampler/gap"] for row in steps if "sampler/gap" in row) < 0.05


@pytest.mark.parametrize(
    "settings",
    [{"precision": "fp32"}, {}, {"lora_rank": 8, "learning_rate": 1e-2, "gradient_checkpointing": True}],
    ids=str,
)
def test_it_learns_and_resumes(model, tmp_path, settings):
    tiny.train(model, tmp_path, **ON_GPU | settings | {"steps": 10})
    assert_learned(tiny.train(model, tmp_path, resume=True, **ON_GPU | settings))


@pytest.mark.parametrize(
    "flags", [[], ["--precision", "fp32"], ["--lora-rank", 8, "--gradient-checkpointing"]], ids=str
)
def test_the_doctor_proves_it(cli, flags):
    result = cli("doctor", "--train", "--sampler", "torch", *flags)
    assert (result.status, "cuda" in result.out) == (0, True), result.out


@pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is not installed")
def test_auto_picks_vllm_which_sleeps_and_wakes_and_can_start_again(model, tmp_path, capsys):
    settings = ON_GPU | {"sampler": "auto", "vllm_memory_share": 0.2}
    tiny.train(model, tmp_path, **settings | {"steps": 10})
    assert_learned(tiny.train(model, tmp_path, resume=True, **settings))
    assert "sampler: vllm" in capsys.readouterr().err


@pytest.mark.parametrize("width", [64, 128])
def test_one_kernel_takes_all_of_a_tries_runs(width):
    assert kernels.runs_agree(torch.device("cuda"), width)


def test_kept_keys_agree_with_the_update_over_several_turns(model, tmp_path):
    settings = ON_GPU | {"steps": 2, "micro_batch_tokens": 128}
    steps = tiny.timeless(tiny.train(model, tmp_path, FourTurns(PROMPTS), **settings))[1:]
    assert max(row["sampler/gap"] for row in steps) < 0.05


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")
@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_gpus_learn(model, tmp_path, parallel):
    torchrun(
        "-m",
        "grpo_env",
        "train",
        tiny.recipe(model, tmp_path / "job.toml", **ON_GPU, parallel=parallel),
        "--out",
        tmp_path / "run",
    )
    assert_learned(Run(tmp_path / "run"))
