"""Training through real vLLM, on a model with tied embeddings."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from grpo_env import Criterion, InputError, Rubric, Run, RunError, StopTraining, Task, make, verifier
from grpo_env.models.samplers.vllm.server import VllmServer
from grpo_env.models.weights import Weights
from grpo_env.rewards import reporting
from grpo_env.training.update.checkpoints import read_progress
from tests import families, gpu_guide, loopback, tiny
from tests.needs import eventually, need

TOKEN = "a-token-for-these-tests"
SETTINGS = {"top_p": 1.0, "temperature": 0.8, "steps": 4, "learning_rate": 1e-2, "precision": "fp32", "stop": "e"}


@pytest.fixture(scope="module", autouse=True)
def vllm():
    need("vllm", importlib.util.find_spec("vllm"), "vLLM is not installed")


@pytest.fixture(autouse=True)
def token(monkeypatch):
    for name in ("GRPO_ENV_SERVER_TOKEN", "GRPO_ENV_API_KEY", "GRPO_ENV_JUDGE_KEY"):
        monkeypatch.setenv(name, TOKEN)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """No padding rows: vLLM's log-probs come after those are ruled out, and here they would not be negligible."""
    return tiny.save(tmp_path_factory.mktemp("model"), vocab_size=len(tiny.tokenizer()), max_position_embeddings=1024)


@contextlib.contextmanager
def serving(command, port, env=os.environ, cwd=None):
    def is_up():
        assert process.poll() is None
        try:
            return httpx.get(f"{process.url}/health", timeout=5).is_success
        except httpx.TransportError:
            return False

    environment = env | {"GRPO_ENV_SERVER_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, cwd=cwd, start_new_session=True) as process:
        process.url = f"http://127.0.0.1:{port}"
        try:
            eventually(is_up, seconds=400)
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def server(model):
    port = loopback.free_port()
    command = [sys.executable, "-m", "grpo_env", "serve", model, "--port", str(port)]
    with serving([*command, "--", "--dtype", "float32", "--enforce-eager"], port) as process:
        yield process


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


def test_the_gpu_guides_two_nodes_train_through_its_server(tmp_path):
    there, port = gpu_guide.furnish(tmp_path), loopback.free_port()
    addresses = {
        "10.0.0.1:29400": f"127.0.0.1:{loopback.free_port()}",
        "10.0.0.9:8000": f"127.0.0.1:{port}",
        "--host 10.0.0.9": f"--host 127.0.0.1 --port {port}",
        "--tensor-parallel-size 2": "--dtype float32 --enforce-eager",
    }
    serve, train = gpu_guide.commands(needing="a server", addresses=addresses)
    with serving(serve, port, **there), ThreadPoolExecutor() as nodes:
        list(nodes.map(lambda _: subprocess.run(train, check=True, timeout=400, **there), range(2)))
    steps = Run(tmp_path / "shared" / "run").load_metrics()[1:]
    assert [step["staleness/max"] for step in steps] == [0, 1]


def test_one_engine_measures_every_checkpoint_and_another_starts_after_it(model, tmp_path):
    run = tiny.train(model, tmp_path / "run", **SETTINGS, checkpoint_every=2)
    script = f"""
import grpo_env
from tests import tiny
env = grpo_env.make(tiny.PROMPTS, tiny.letters)
def replies(sampler, out, **more):
    settings = dict(max_new_tokens=8, cut_off="score", precision="fp32", sampler=sampler, out={str(tmp_path)!r} + out)
    return [row["completion"] for row in grpo_env.evaluate({str(run.path)!r}, env, **settings, **more).rollouts]
both = replies("vllm", "/a", checkpoints="all")
assert both == replies("torch", "/b", checkpoints="all")
assert both[len(both) // 2 :] == replies("vllm", "/c")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_server_follows_each_update_and_a_resume(model, server, tmp_path, lora_rank):
    settings = SETTINGS | {"sampler": server.url, "lora_rank": lora_rank}
    tiny.train(model, tmp_path / "a", **settings)
    tiny.train(model, tmp_path / "other", **settings | {"seed": 1})  # leaves other weights on the server
    assert_in_step(tiny.train(model, tmp_path / "a", resume=True, **settings | {"steps": 6}))


@pytest.mark.parametrize(
    ("method", "path"), [("POST", "/collective_rpc"), ("PUT", "/grpo_env/weights/0"), ("POST", "/v1/completions")]
)
def test_a_server_does_nothing_without_its_token(server, method, path):
    assert httpx.request(method, server.url + path, json={}).status_code == 401


def test_a_wrong_token_is_named(model, server, tmp_path, monkeypatch):
    monkeypatch.setenv("GRPO_ENV_SERVER_TOKEN", "another-token")
    with pytest.raises(InputError, match="GRPO_ENV_SERVER_TOKEN"):
        tiny.train(model, tmp_path, **SETTINGS, sampler=server.url)


def test_top_p_is_allowed_for(model, server, tmp_path):
    assert_in_step(tiny.train(model, tmp_path, **SETTINGS | {"sampler": server.url, "top_p": 0.7}))


def test_withheld_weights_stop_the_run(model, server, tmp_path, monkeypatch):
    load, loads = VllmServer.load, []
    monkeypatch.setattr(VllmServer, "load", lambda self, weights: loads or loads.append(load(self, weights)))
    with pytest.raises(RunError, match="stale weights"):
        tiny.train(model, tmp_path, **SETTINGS, sampler=server.url)


def test_a_parameter_that_gets_no_weights_stops_the_run(model, server, tmp_path, monkeypatch):
    whole = Weights.as_in_checkpoints
    monkeypatch.setattr(
        Weights, "as_in_checkpoints", lambda self: (each for each in whole(self) if "model.norm" not in each[0])
    )
    with pytest.raises(RunError, match=r"no weights for 1 .* model\.norm"):
        tiny.train(model, tmp_path, **SETTINGS, sampler=server.url)


def test_more_stop_strings_than_vllm_takes(model, server, tmp_path):
    run = tiny.train(model, tmp_path, **SETTINGS | {"sampler": server.url, "stop": list("!#$%abcde")})
    assert_in_step(run)
    assert any(row["completion"].endswith(tuple("abcde")) and not row["cut_off"] for row in tiny.rollouts(run))


@pytest.mark.parametrize("depth", [1, 2])
def test_overlap_is_bounded_drops_nothing_and_resumes(model, server, tmp_path, depth):
    def slow_for_some(completion):
        time.sleep(0.2 * (len(completion) > 6))
        return tiny.letters(completion)

    def stop_at_3(step):
        if step == 3:
            raise StopTraining

    def train(out, **more):
        env = make(tiny.PROMPTS, verifier(slow_for_some, in_host=True, concurrency=32))
        settings = SETTINGS | {"sampler": server.url, "steps": 7, "eval_tasks": 0, "learning_rate": 1e-3}
        return tiny.train(model, tmp_path / out, env, **settings | more)

    stopped = train("ahead", max_staleness=depth, callback=stop_at_3)
    assert len(read_progress(stopped.checkpoint(3)).unplayed) == depth
    runs = train("ahead", max_staleness=depth, resume=True), train("in-step")
    ahead, in_step = ([(row["step"], row["task_id"]) for row in tiny.rollouts(run)] for run in runs)
    assert ahead == in_step
    assert [max(step["staleness/max"] for step in run.load_metrics()[1:]) for run in runs] == [depth, 0]
    ahead, in_step = (max(step["sampler/gap"] for step in run.load_metrics()[1:]) for run in runs)
    assert ahead > 10 * in_step  # the log-probs are those of the weights that drew each token


def test_the_judge_and_an_evaluation_reach_a_real_server(model, server, cli, write):
    asked = {"url": server.url, "model": str(model), "criteria": "Be kind.", "retries": 0}
    with Rubric(Criterion("judge", options=asked)) as rubric:
        [reward] = rubric.score(["Hi"], [Task("a", "Hi")])
        assert (reward.status, reporting.usage([rubric])["judge/calls"]) == ("error", 1), (
            reward.reason
        )  # a random model's words
    data = ["--data", write("a.csv", "prompt,answer\nOne?,1\nTwo?,2\n"), "--verifier", "math", "--eval-split", "all"]
    data += ["--max-cut-off-share", 1]
    result = cli(
        "eval", server.url, "--served-model", model, *data, "--eval-samples", 3, "--max-new-tokens", 8, "--out", "run"
    )
    [metrics] = Run("run").load_metrics()
    assert (result.status, metrics["eval/rollouts"], metrics["eval/errors"]) == (0, 6, 0)
    assert 1 <= metrics["eval/length/mean"] <= 8


@pytest.mark.parametrize("family", os.environ.get("GRPO_ENV_FAMILIES", "mixtral:fp32").split())
def test_a_family_follows_each_update(family, tmp_path):
    """Starting vLLM is slow, so by default this tries the family whose weights are laid out most differently there."""
    name, precision = family.split(":")
    settings = SETTINGS | {"sampler": "vllm", "precision": precision, "lora_rank": 4 * (precision == "bf16")}
    recipe = tiny.recipe(families.save(name, tmp_path / "model"), tmp_path / "job.toml", **settings)
    subprocess.run([sys.executable, "-m", "grpo_env", "train", recipe, "--out", tmp_path / "run"], check=True)
    gaps = [step["sampler/gap"] for step in Run(tmp_path / "run").load_metrics()[1:]]
    assert max(gaps) < (1e-3 if precision == "fp32" else 0.05)


def test_a_server_that_stops_answering_leaves_a_run_that_resumes(model, server, tmp_path):
    run, settings = Run(tmp_path), SETTINGS | {"sampler": server.url, "checkpoint_every": 0}

    def freeze():
        eventually(lambda: len(list(run.read_metrics())) > 2)
        os.killpg(server.pid, signal.SIGSTOP)

    threading.Thread(target=freeze).start()
    with pytest.raises(RunError, match=r"does not answer.*resume"):
        tiny.train(model, tmp_path, **settings | {"steps": 999, "server_timeout": 3})
    os.killpg(server.pid, signal.SIGCONT)
    [saved] = run.saved_steps()
    tiny.train(model, tmp_path, resume=True, **settings | {"steps": saved + 2})
    assert [row["step"] for row in run.read_metrics()] == list(range(saved + 3))
