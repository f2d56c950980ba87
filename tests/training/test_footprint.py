import dataclasses
import runpy
import shutil
import types

import pytest
import torch

from grpo_env import GRPOConfig, InputError
from grpo_env.training import footprint
from tests import tiny
from tests.needs import ROOT


@pytest.fixture(scope="module")
def long():
    return types.SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "long_rollouts.py")))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Qwen2.5-1.5B", "Qwen2.5-7B"])
def test_memory_is_linear_in_length_and_as_estimated_at_real_shapes(long, name):
    kept = {length: long.kept_for_backward(name, long.rollouts(length)) for length in (2048, 32768)}
    assert kept[32768] < 16.2 * kept[2048]
    assert long.job(name, 32768, "cpu").activations() == pytest.approx(kept[32768], rel=0.1)


def test_long_rollouts_that_share_a_prompt_take_about_what_they_take_apart(long):
    """Joining their attention's outputs makes one more copy of them, which is 3% of what a layer keeps."""
    one, two = (long.kept_for_backward("Qwen2.5-1.5B", long.rollouts(8192, count)) for count in (1, 2))
    assert two < 2.06 * one


def test_the_manuals_table_is_the_estimates(long):
    assert long.table() in (ROOT / "docs" / "scaling.md").read_text()


def test_it_says_which_setting_would_fit(long, monkeypatch, tmp_path):
    monkeypatch.setattr(footprint, "_memory_of", lambda device: 80e9)
    small = long.job("Qwen2.5-1.5B", 32768, "cuda")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1e12))
    assert "With --gradient-checkpointing it would" in footprint.check_room(small, tmp_path, True)[1]
    assert len(footprint.check_room(dataclasses.replace(small, longest=2048), tmp_path, True)) == 1
    with pytest.raises(InputError, match="--lora-rank 32"):
        footprint.check_room(long.job("Qwen2.5-7B", 2048, "cuda"), tmp_path, True)


def test_on_a_cpu_it_advises_only_what_would_help(long, monkeypatch, tmp_path):
    monkeypatch.setattr(footprint, "_memory_of", lambda device: 25e9)
    job = dataclasses.replace(
        long.job("Qwen2.5-7B", 47, "cpu"), config=GRPOConfig(sampler="torch"), dtype=torch.float32
    )
    with pytest.raises(InputError, match=r"With .*--lora-rank 32 --precision bf16 it would"):
        footprint.check_room(job, tmp_path, True)
    monkeypatch.setattr(footprint, "_memory_of", lambda device: 8e9)
    with pytest.raises(InputError, match=r"Even with .* GB\. Use a smaller model"):
        footprint.check_room(job, tmp_path, True)


def test_too_little_disk_is_refused_before_the_model_loads(model, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    monkeypatch.setattr("grpo_env.models.loading.ModelSource.load", lambda *_: pytest.fail("it loaded"))
    with pytest.raises(InputError, match="too little for one checkpoint"):
        tiny.train(model, tmp_path / "run")


def test_the_disk_estimate_is_what_a_run_takes(model, tmp_path):
    run = tiny.train(model, tmp_path, steps=1)
    job = footprint.Job(
        footprint.Shape.of(tiny.model().config), GRPOConfig(steps=1), torch.device("cpu"), torch.float32, 1, 9
    )
    assert job.footprint().disk == pytest.approx(
        sum(each.stat().st_size for each in run.path.rglob("*.safetensors")), rel=0.05
    )
