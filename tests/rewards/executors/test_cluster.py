"""A real Ray cluster of two nodes, on loopback."""

import contextlib
import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.needs import eventually, need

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


def end(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@pytest.fixture(scope="module")
def cluster():
    need("ray", importlib.util.find_spec("ray"), "Ray is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home, contextlib.ExitStack() as stack:
        # Without this file, Ray's head would ask the clouds' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        env = os.environ | {"HOME": home, "NODE_LOG": home, "RAY_ADDRESS": address, "RAY_USAGE_STATS_ENABLED": "0"}
        env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "disabled", "NODE_NAME": "driver"}
        start = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1", "--num-gpus=0"]
        start += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
        head = ["--head", f"--port={address.partition(':')[2]}", "--include-dashboard=false", f"--temp-dir={home}"]
        nodes = {}
        for name, flags in {"head": head, "second": [f"--address={address}"]}.items():
            log = stack.enter_context(Path(home, f"{name}.log").open("w"))
            own = env | {"NODE_NAME": name, "PYTHONUNBUFFERED": "1"}
            nodes[name] = subprocess.Popen([*start, *flags], env=own, stdout=log, stderr=log)
            stack.callback(end, nodes[name])
            eventually(lambda log=log: "runtime started" in Path(log.name).read_text(), 120)
        yield env, nodes, Path(home)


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


def test_code_gets_the_local_verdicts_though_a_node_is_killed(cluster, write, any_backend):
    env, nodes, home = cluster
    tests = {"inputs": ["2\n", "3\n" + " " * 20_000], "outputs": ["4\n", "6\n"]}
    programs = [f"import time\ntime.sleep(0.03)\nprint(int(input()) * {n % 3})  # {n}" for n in range(60)]
    rows = write(
        "rows.jsonl", [{"prompt": "Double it.", "input_output": tests, "completion": each} for each in programs]
    )
    flags = ["--plugin", write("plugin.py", PLUGIN), "--verifier", "code", "--verifier", "where"]
    running = score(rows, env, *flags, "--executor", "ray")
    eventually((home / "second").exists, 120)
    end(nodes["second"])
    theirs, err = verdicts(running)
    assert "was lost" in err
    assert theirs == verdicts(score(rows, env, *flags))[0]
    assert [each[0] for each in theirs] == [0, 0, 1] * 20
