import shutil

import pytest
import torch

import grpo_env
from grpo_env.evals.evaluation import Evaluation
from grpo_env.models.loading import ModelSource
from grpo_env.models.setup import ModelSetup
from tests import tiny

SETTINGS = {"max_new_tokens": 8, "cut_off": "score", "samples": 2}


@pytest.fixture(scope="module", params=[0, 2], ids=["whole", "lora"])
def run(model, tmp_path_factory, request):
    from grpo_env.cli import main

    folder = tmp_path_factory.mktemp("trained")
    settings = {"steps": 4, "checkpoint_every": 2, "learning_rate": 0.03, "lora_rank": request.param}
    assert main(["train", str(tiny.recipe(model, folder / "job.toml", **settings)), "--out", str(folder / "run")]) == 0
    return grpo_env.Run(folder / "run")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replies(result, step):
    return [row["completion"] for row in result.rollouts if row["step"] == step]


def test_one_sampler_gives_each_checkpoints_own_replies(run, monkeypatch):
    alone = {step: grpo_env.evaluate(run.checkpoint(step), **SETTINGS) for step in (2, 4)}
    started, start = [], ModelSetup.start_sampler
    monkeypatch.setattr(ModelSetup, "start_sampler", lambda *given: started.append(1) or start(*given))
    result = grpo_env.evaluate(run, checkpoints="all", **SETTINGS)
    assert len(started) == 1
    assert [row.step for row in result.curves if row.measure == "accuracy"] == [0, 2, 4]
    assert all(replies(result, step) == replies(alone[step], 0) for step in (2, 4))
    assert replies(result, 0) != replies(result, 2) != replies(result, 4)


def test_the_same_command_goes_on_after_an_interruption(run, cli, monkeypatch, tmp_path):
    played, evaluate = [], Evaluation.evaluate

    def interrupted_once(self, player, step, **options):
        played.append(step)
        if played == [0, 2]:
            raise KeyboardInterrupt
        return evaluate(self, player, step, **options)

    monkeypatch.setattr(Evaluation, "evaluate", interrupted_once)
    assert cli("eval", run.path, "--checkpoints", "all").status == 130
    assert cli("eval", run.path, "--checkpoints", "all").status == 0
    assert "Step 4 against step 0" in cli("eval", run.path, "--checkpoints", "all").out
    assert played == [0, 2, 2, 4]
    [out] = (tmp_path / "runs").iterdir()
    cli("eval", run.path, "--checkpoints", "all", "--out", out, "--seed", 5).assert_refused("other settings (seed)")


def test_another_trainers_checkpoints_are_found_in_order_of_step(model, cli, tmp_path):
    tiny.recipe(model, tmp_path / "job.toml")
    for name in ("checkpoint-10", "checkpoint-9", "global_step_100/actor/huggingface"):
        shutil.copytree(model, tmp_path / "theirs" / name)
    command = ["eval", "theirs", "job.toml", "--out", "out", "--checkpoints"]
    assert cli(*command, "10,100").status == cli(*command, "all", "--start-model", model).status == 0
    assert [row["step"] for row in grpo_env.Run("out").load_metrics()] == [0, 9, 10, 100]
    cli(*command, "11").assert_refused("no such step", "9, 10, 100")
    other = tiny.model()
    other.get_input_embeddings().weight.data += 1
    other.save_pretrained(tmp_path / "theirs" / "checkpoint-9")
    cli(*command, "all").assert_refused("other weights at step 9")
    tiny.save(tmp_path / "theirs" / "checkpoint-9", num_hidden_layers=3)
    cli(*command, "all").assert_refused("are different models")
    (tmp_path / "theirs" / "global_step_200" / "actor").mkdir(parents=True)
    (tmp_path / "theirs" / "global_step_200" / "actor" / "model_world_size_2_rank_0.pt").touch()
    cli(*command, "all").assert_refused("global_step_200", "model_merger")


def test_a_checkpoint_without_a_tokenizer_takes_that_of_its_base_or_of_the_start(model, tmp_path):
    import peft

    lora = peft.get_peft_model(ModelSource(model).load(torch.float32), peft.LoraConfig(target_modules="all-linear"))
    lora.save_pretrained(tmp_path / "lora" / "checkpoint-2")
    tiny.model().save_pretrained(tmp_path / "whole" / "checkpoint-2")
    env, settings = grpo_env.make(tiny.PROMPTS[:2], tiny.letters), SETTINGS | {"checkpoints": "all"}
    assert len(grpo_env.evaluate("lora", env, **settings).rollouts) == 4
    assert len(grpo_env.evaluate("whole", env, start_model=model, **settings).rollouts) == 8
