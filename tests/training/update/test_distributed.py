import os
import shutil
import subprocess

import pytest
import torch
import transformers
from safetensors.torch import load_file

from grpo_env import InputError, Run
from grpo_env.models.world import World, joined
from tests import families, loopback, tiny
from tests.needs import ROOT
from tests.training.update.ranks import CASES, custom_gradient, gradients

pytestmark = pytest.mark.slow


def torchrun(*arguments):
    command = [*loopback.TORCHRUN, *loopback.ANY_RENDEZVOUS, "--nproc-per-node=2", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | loopback.VARIABLES, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-6000:]
    return done.stdout


@pytest.fixture(scope="module")
def results(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("ranks")
    (out / "demonstrations.csv").write_text(
        "prompt,completion\n" + "".join(f"Show {n},{'a' * n}\n" for n in range(1, 9))
    )
    for name in ("mixtral", "gemma3"):
        families.save(name, out / name)
    torchrun(ROOT / "tests" / "training" / "update" / "ranks.py", model, out)
    return out


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_ranks_give_the_update_of_one_process(results, parallel, case):
    (theirs, their_metrics), (ours, our_metrics) = (
        torch.load(results / f"{parallel}.pt")[case],
        gradients(case, parallel),
    )
    assert (theirs - ours).norm() < 1e-3 * ours.norm()
    for name in ("loss", "grad_norm"):
        assert their_metrics[name] == pytest.approx(our_metrics[name], rel=1e-3, abs=1e-6)


def test_ddp_keeps_no_second_copy_of_the_gradients(results):
    _, metrics = torch.load(results / "ddp.pt")["both learn"]
    assert metrics["gradient_buffers"] == 1  # a tiny model fits in one bucket


@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_ranks_write_one_run_and_resume_it(results, parallel):
    resumed, unbroken = Run(results / f"{parallel}-resumed"), Run(results / f"{parallel}-unbroken")
    assert tiny.timeless(resumed) == tiny.timeless(unbroken)
    assert len({(row["step"], row["task_id"]) for row in tiny.rollouts(resumed)}) == 4 * 3
    assert max(row["sampler/gap"] for row in tiny.timeless(resumed)[1:]) < 1e-4
    assert transformers.AutoModelForCausalLM.from_pretrained(resumed.model).config.tie_word_embeddings


@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_ranks_give_the_warm_start_of_one(results, parallel, model, tmp_path):
    settings = {"warm_start": results / "demonstrations.csv", "warm_start_batch": 3, "warm_start_rate": 1e-3}
    runs = Run(results / f"{parallel}-unbroken"), tiny.train(model, tmp_path / "one", steps=0, **settings)
    theirs, ours = ([row["loss"] for row in run.warm_start.read_metrics()] for run in runs)
    assert len(ours) == 3
    assert theirs == pytest.approx(ours, rel=1e-3)


@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_ranks_give_a_custom_loss_the_gradient_of_one(results, parallel):
    theirs, ours = torch.load(results / f"{parallel}.pt")["custom"], custom_gradient()
    assert (theirs - ours).norm() < 1e-3 * ours.norm()


def test_sharded_experts_in_bf16_and_an_unused_vision_tower_train(results):
    for name in ("experts", "tower"):
        assert all(
            step["grad_norm"] > 0 and step["sampler/gap"] < 0.05 for step in Run(results / name).load_metrics()[1:]
        )


def test_one_process_goes_on_from_a_sharded_checkpoint_unless_it_is_cut_short(results, model, tmp_path):
    checkpoint = Run(shutil.copytree(results / "fsdp-unbroken", tmp_path / "copy")).checkpoint(4)
    assert tiny.train(model, tmp_path / "on", resume=checkpoint, steps=5).saved_steps() == [4, 5]
    moments = load_file(Run(tmp_path / "on").checkpoint(5) / "optimizer.safetensors")
    assert {value.item() for name, value in moments.items() if name.endswith("/step")} == {5}
    os.truncate(next(checkpoint.glob("optimizer/*.distcp")), 99)
    with pytest.raises(InputError, match="cut short"):
        tiny.train(model, tmp_path / "again", resume=checkpoint, steps=5)


def test_a_process_that_fails_leaves_at_once_without_closing_the_group(monkeypatch):
    monkeypatch.setattr(World, "close", lambda self: pytest.fail("under NCCL this waits for the others"))
    with pytest.raises(ZeroDivisionError), joined(torch.device("cpu")):
        raise ZeroDivisionError


def test_train_py_runs_under_torchrun_with_fewer_prompts_than_ranks(model, tmp_path):
    recipe = tiny.recipe(model, tmp_path / "job.toml", prompts_per_step=1)
    assert torchrun(ROOT / "train.py", recipe, "--out", tmp_path / "run") == f"{tmp_path / 'run'}\n"
    assert len(tiny.rollouts(Run(tmp_path / "run"))) == 2 * 4
