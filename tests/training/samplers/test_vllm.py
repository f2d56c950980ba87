"""Training through real vLLM, on a model with tied embeddings."""

import importlib.util
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
import requests

from grpo_env import RunError
from grpo_env.runs import Run
from grpo_env.training.samplers.vllm.server import VllmServer
from tests import tiny
from tests.needs import eventually, need

SETTINGS = {"top_p": 1.0, "temperature": 0.8, "steps": 4, "learning_rate": 1e-2, "precision": "fp32", "stop": "e"}


@pytest.fixture(scope="module", autouse=True)
def vllm():
    need("vllm", importlib.util.find_spec("vllm"), "vLLM is not installed")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """No padding rows: vLLM's log-probs come after those are ruled out, and here they would not be negligible."""
    return tiny.save(tmp_path_factory.mktemp("model"), vocab_size=len(tiny.tokenizer()))


@pytest.fixture(scope="module")
def server(model):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "grpo_env",
        "serve",
        model,
        "--port",
        str(port),
        "--",
        "--dtype",
        "float32",
        "--enforce-eager",
    ]

    def is_up():
        assert process.poll() is None
        try:
            return requests.get(f"{process.url}/health", timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command, start_new_session=True) as process:
        process.url = f"http://127.0.0.1:{port}"
        try:
            eventually(is_up, seconds=400)
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def assert_in_step(run):
    steps = [row for row in run.read_metrics() if row["step"]]
    assert all(row["grad_norm"] > 0 for row in steps)
    assert max(row["sampler/max_gap"] for row in steps) < 1e-3
    assert all("e" not in row["completion"][:-1] for row in tiny.rollouts(run))


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_the_engine_in_the_trainers_process_follows_each_update(model, tmp_path, lora_rank):
    recipe = tiny.recipe(model, tmp_path / "job.toml", **SETTINGS, sampler="vllm", lora_rank=lora_rank)
    done = subprocess.run(
        [sys.executable, "-m", "grpo_env", "train", recipe, "--out", tmp_path / "run"],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    assert done.stdout == f"{tmp_path / 'run'}\n"
    assert_in_step(Run(tmp_path / "run"))


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_server_follows_each_update_and_a_resume(model, server, tmp_path, lora_rank):
    settings = SETTINGS | {"sampler": server.url, "lora_rank": lora_rank}
    tiny.train(model, tmp_path / "a", **settings)
    tiny.train(model, tmp_path / "other", **settings | {"seed": 1})  # leaves other weights on the server
    assert_in_step(tiny.train(model, tmp_path / "a", resume=True, **settings | {"steps": 6}))


def test_top_p_is_allowed_for(model, server, tmp_path):
    assert_in_step(tiny.train(model, tmp_path, **SETTINGS | {"sampler": server.url, "top_p": 0.7}))


def test_withheld_weights_stop_the_run(model, server, tmp_path, monkeypatch):
    load, loads = VllmServer.load, []
    monkeypatch.setattr(VllmServer, "load", lambda self, weights: loads or loads.append(load(self, weights)))
    with pytest.raises(RunError, match="stale weights"):
        tiny.train(model, tmp_path, **SETTINGS, sampler=server.url)


def test_a_server_that_stops_answering_leaves_a_run_that_resumes(model, server, tmp_path):
    run, settings = Run(tmp_path), SETTINGS | {"sampler": server.url, "checkpoint_every": 0}

    def freeze():
        eventually(lambda: len(list(run.read_metrics())) > 2)
        os.killpg(server.pid, signal.SIGSTOP)

    threading.Thread(target=freeze).start()
    with pytest.raises(RunError, match=r"does not answer.*--resume"):
        tiny.train(model, tmp_path, **settings | {"steps": 999, "server_timeout": 3})
    os.killpg(server.pid, signal.SIGCONT)
    [saved] = run.saved_steps()
    tiny.train(model, tmp_path, resume=True, **settings | {"steps": saved + 2})
    assert [row["step"] for row in run.read_metrics()] == list(range(saved + 3))
