"""A real Ray cluster of two nodes, on loopback."""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from grpo_env import Run
from tests import gpu_guide
from tests.needs import backend_or_skip, eventually, need

pytestmark = pytest.mark.slow

PLUGIN = """
import os, grpo_env

@grpo_env.verifier(timeout=1)
def moody(completion):
    while completion == "spin":
        pass
    return 1 / len(completion)

@grpo_env.verifier
def where(completion):
    with open(os.path.join(os.environ["NODE_LOG"], os.environ["NODE_NAME"]), "a") as file:
        file.write("scored\\n")
    return 0
"""
NODES = """
import os, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for name in ("head", "second"):
    os.environ["NODE_NAME"] = name
    node = cluster.add_node(num_cpus=1, include_dashboard=False)
print(cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
"""


def kill(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [process := psutil.Process(pid), *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()


@pytest.fixture(scope="module")
def cluster():
    need("ray", importlib.util.find_spec("ray"), "Ray is not installed")
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file, Ray's head would ask the clouds' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        env = os.environ | {"HOME": home, "NODE_LOG": home, "NODE_NAME": "driver", "RAY_USAGE_STATS_ENABLED": "0"}
        env["RAY_TMPDIR"] = home
        env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # it keeps every node on loopback
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", NODES], env=env, **pipes) as nodes:
            try:
                address, second = nodes.stdout.readline().split()
                yield env | {"RAY_ADDRESS": address}, int(second), Path(home)
            finally:
                kill(nodes.pid)


def score(rows, env, *flags):
    command = [sys.executable, "-m", "grpo_env", "score", rows, *flags]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def verdicts(process):
    out, err = process.communicate(timeout=300)
    assert out, err
    return [(row["score"], row["status"], row["reason"]) for row in map(json.loads, out.splitlines())], err


def test_a_plugin_file_times_out_and_fails_as_it_does_here(cluster, write):
    rows = write("rows.jsonl", [{"completion": text} for text in ("ab", "spin", "", "abcd")])
    flags = ["--plugin", write("plugin.py", PLUGIN), "--verifier", "moody"]
    theirs, _ = verdicts(score(rows, cluster[0], *flags, "--executor", "ray"))
    assert theirs == verdicts(score(rows, cluster[0], *flags))[0]
    assert [each[:2] for each in theirs] == [(0.5, "scored"), (0, "scored"), (None, "error"), (0.25, "scored")]


def test_a_task_goes_to_a_node_once(cluster, write):
    program = """
import grpo_env
from grpo_env.rewards.executors import cluster

class Counting(cluster.Node):
    def keep(self, digest, task, large):
        assert digest not in self._tasks
        super().keep(digest, task, large)

cluster.Node = Counting
rows = [{"prompt": f"Task {n}", "tests": "x" * 99999} for n in range(3)]
with grpo_env.make(rows, lambda completion, task: len(task["tests"]), executor="ray") as env:
    print({reward.score for _ in range(3) for reward in env.score(["a"] * 60, env.tasks * 20)})
"""
    done = subprocess.run([sys.executable, "-c", program], env=cluster[0], capture_output=True, text=True, timeout=200)
    assert (done.stdout, "lost" in done.stderr) == ("{99999.0}\n", False), done.stderr


def test_the_gpu_guide_trains_on_it(cluster, tmp_path, any_backend):
    there = gpu_guide.furnish(tmp_path)
    there["env"] |= cluster[0]
    [command] = gpu_guide.commands(needing="ray", addresses={"10.0.0.1:6379": cluster[0]["RAY_ADDRESS"]})
    subprocess.run(command, check=True, timeout=400, **there)
    [run] = (tmp_path / "runs").iterdir()
    assert {row["status"] for row in Run(run).load_rollouts("train")} == {"scored"}


def test_workspaces_spread_over_the_nodes_and_a_lost_one_makes_its_episodes_errors(cluster):
    backend_or_skip("bubblewrap")
    program = """
import os, signal, grpo_env
from grpo_env import Episode, portal
from grpo_env.environments import turns

with grpo_env.make("terminal", executor="ray", sandbox="bubblewrap") as env:
    episodes = [Episode(task) for task in env.tasks[:4]]
    for episode in episodes:
        assert portal.run(turns.start, env, episode) is None
        episode.workspace.run(episode.task["solution"])
        episode.actions.append("Done.")
    nodes = [episode.workspace.machine._connection._node for episode in episodes]
    os.kill(nodes[0].ray.get(nodes[0].actor.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
    rewards = [portal.run(turns.answer, env, episode) for episode in episodes]
    print(sorted((node is nodes[0], reward.status, reward.score) for node, reward in zip(nodes, rewards)))
"""
    done = subprocess.run([sys.executable, "-c", program], env=cluster[0], capture_output=True, text=True, timeout=200)
    assert str([(False, "scored", 1.0)] * 2 + [(True, "error", None)] * 2) in done.stdout, done.stderr


def test_code_gets_the_local_verdicts_though_a_node_is_killed(cluster, write, any_backend):
    env, second, home = cluster
    tests = {"inputs": ["2\n", "3\n" + " " * 20_000], "outputs": ["4\n", "6\n"]}
    programs = [f"import time\ntime.sleep(0.03)\nprint(int(input()) * {n % 3})  # {n}" for n in range(60)]
    rows = write(
        "rows.jsonl", [{"prompt": "Double it.", "input_output": tests, "completion": each} for each in programs]
    )
    flags = ["--plugin", write("plugin.py", PLUGIN), "--verifier", "code", "--verifier", "where"]
    running = score(rows, env, *flags, "--executor", "ray")
    eventually((home / "second").exists, 120)
    kill(second)
    theirs, err = verdicts(running)
    assert "was lost" in err
    assert theirs == verdicts(score(rows, env, *flags))[0]
    assert [each[0] for each in theirs] == [0, 0, 1] * 20
