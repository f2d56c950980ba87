import contextlib
import gzip
import hashlib
import http.server
import io
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import tarfile
import threading

import docker
import psutil
import pytest

from grpo_env import Criterion, Rubric, Task
from grpo_env.sandbox import Limits, Sandbox, SandboxError, SandboxMissing
from grpo_env.sandbox.docker_backend import LABEL, Docker
from tests.needs import backend_or_skip, eventually, is_gone


@pytest.fixture
def engine():
    backend_or_skip("docker")
    with contextlib.closing(docker.from_env()) as client:
        yield client


def containers(engine):
    return {container["Id"] for container in engine.api.containers(all=True, filters={"label": LABEL})}


@contextlib.contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


def test_a_dead_container_is_replaced_and_the_program_tried_again(engine):
    before = containers(engine)
    with Sandbox("docker", workers=1) as sandbox:
        [ours] = containers(engine) - before
        threading.Timer(0.3, engine.api.kill, [ours]).start()
        assert sandbox.run("import time\ntime.sleep(1)\nprint('done')").stdout == "done\n"
    eventually(lambda: containers(engine) <= before)


def test_a_dead_engine_is_an_error_and_never_zero(engine, tmp_path, monkeypatch):
    real, stopped = os.environ["DOCKER_HOST"].removeprefix("unix://"), threading.Event()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as far, contextlib.suppress(OSError):
                far.connect(real)
                while not stopped.is_set():
                    for end in select.select([self.request, far], [], [], 0.02)[0]:
                        if stopped.is_set() or not (chunk := end.recv(1 << 16)):
                            return
                        (far if end is self.request else self.request).sendall(chunk)

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/relay")
    task = Task(columns={"test_list": ["assert f() == 1"]})
    with (
        serving(socketserver.ThreadingUnixStreamServer(f"{tmp_path}/relay", Relay)),
        Rubric(Criterion("code", options={"sandbox": "docker"})) as rubric,
    ):
        assert rubric.score(["f = lambda: 1"], [task])[0].score == 1
        stopped.set()
        [reward] = rubric.score(["f = lambda: 2 - 1"], [task])
        assert (reward.status, reward.score) == ("error", None)
        assert "its engine does not answer" in reward.reason
        stopped.clear()
        assert rubric.score(["f = lambda: 2 - 1"], [task])[0].score == 1


def test_nothing_outlives_a_host_that_is_killed(backend, request):
    engine = request.getfixturevalue("engine") if backend == "docker" else None
    before = containers(engine) if engine else set()
    program = "import os, time\\nos.fork() and os.fork()\\ntime.sleep(25)"
    script = (
        f"from grpo_env.sandbox import Sandbox\nbox = Sandbox({backend!r})\nprint(flush=True)\nbox.run('{program}')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        [top] = (
            [engine.api.inspect_container(id_)["State"]["Pid"] for id_ in containers(engine) - before]
            if engine
            else [host.pid]
        )
        eventually(lambda: len(psutil.Process(top).children(recursive=True)) >= (4 if engine else 7))
        processes = psutil.Process(top).children(recursive=True)
        host.kill()
    eventually(lambda: all(map(is_gone, processes)) and (not engine or containers(engine) <= before), seconds=15)


def test_a_missing_image_is_pulled_with_progress(engine, capsys):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as layer:
        layer.addfile(tarfile.TarInfo("marker"))
    blobs = {}

    def blob(kind, content):
        blobs[digest := f"sha256:{hashlib.sha256(content).hexdigest()}"] = content
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(content), "digest": digest}

    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(archive.getvalue()).hexdigest()}"]}
    config = json.dumps({"architecture": engine.version()["Arch"], "os": "linux", "rootfs": layers}).encode()
    manifest = {"schemaVersion": 2, "mediaType": "application/vnd.docker.distribution.manifest.v2+json"}
    manifest |= {
        "config": blob("container.image.v1+json", config),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(archive.getvalue()))],
    }

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = blobs.get(self.path.rpartition("/")[2], json.dumps(manifest).encode())
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry)) as registry:
        Docker(image := f"127.0.0.1:{registry.server_port}/tiny:1", None).prepare()
        with pytest.raises(SandboxError, match="python3"):
            Sandbox("docker", image=image)
        with pytest.raises(SandboxError, match="cannot be pulled"):
            Sandbox("docker", image=image.replace("tiny", "absent"))
    engine.images.remove(image, force=True)
    assert "MB: Status: Downloaded" in capsys.readouterr().err


def test_a_runtime_is_passed_on_and_never_silently_dropped(engine):
    with Sandbox(runtime="runc", workers=1) as sandbox:
        assert sandbox.run("print(1)").stdout == "1\n"
    with pytest.raises(SandboxError, match="untime"):
        Sandbox(runtime="not-installed")


def test_with_no_sandbox_it_stops_and_names_the_command(monkeypatch, tmp_path, cli, write):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxMissing):
        Sandbox()
    cli("score", write("a.jsonl", [{"completion": ""}]), "--verifier", "code").assert_refused("no sandbox", "install")
    assert "none: there is no sandbox" in cli("doctor").out


def test_unsafe_local_runs_only_when_named_and_keeps_its_limits():
    with Sandbox("unsafe-local", Limits(cpu_seconds=1)) as sandbox:
        assert sandbox.run("print(input())", "hello").stdout == "hello\n"
        assert "CPU time limit" in sandbox.run("while True: pass").failure
        folder = sandbox.run("import os\nprint(os.getcwd(), end='')").stdout
    eventually(lambda: not os.path.lexists(folder))
