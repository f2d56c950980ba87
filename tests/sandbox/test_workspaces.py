import contextlib
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import docker
import psutil
import pytest

from grpo_env.sandbox import Blueprint, BuildError, Limit, SandboxError, Step, WorkspaceLimits, Workspaces, archives
from tests.needs import backend_or_skip, eventually, is_gone

SMALL = WorkspaceLimits(memory_mb=200, disk_mb=20, processes=48)


@pytest.fixture(scope="module")
def workspaces(backend):
    with Workspaces(backend, image=os.environ.get("GRPO_ENV_IMAGE")) as workspaces:
        yield workspaces


@pytest.fixture
def workspace(workspaces):
    with workspaces.open(Blueprint(files={"in.log": "b\na\n"}), SMALL) as workspace:
        yield workspace


def context(files):
    return archives.packed(archives.from_files(files))


def test_files_directory_variables_and_functions_persist(workspace):
    workspace.run(
        "sort in.log > out.log; mkdir sub; cd sub; A=1; export B='x y'; f() { echo f$1; }; unset PAGER; exit 3"
    )
    output = workspace.run('echo "$PWD $A $(printenv B)$PAGER"; f 2; echo no >&2; false')
    assert (output.stdout, output.stderr, output.failure) == ("/app/sub 1 x y\nf2\n", "no\n", "exit status 1")
    assert workspace.read("out.log") == "a\nb\n"
    assert workspace.new_shell().run("echo $PWD $A; type -t f").stdout == "/app\n"


def test_any_bytes_are_written_and_read_back(workspace):
    content = bytes(range(256)) * 9000
    workspace.write("it's new/$(x).bin", content)
    assert workspace.read_bytes("/app/it's new/$(x).bin") == content
    with pytest.raises(FileNotFoundError):
        workspace.read("absent")
    with pytest.raises(OSError, match="cannot be written"):
        workspace.write("in.log/below", "x")


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("sleep 1000", Limit.WALL_TIME),
        ("kill -STOP -1; sleep 1000", Limit.WALL_TIME),
        ("cat /dev/zero", Limit.OUTPUT),
        ("cat; read line; python3", None),
        ("echo 'unclosed", None),
        ("exec >/dev/null 2>&1; set -e; trap '' EXIT; false", None),
        ("kill -9 -1; kill 1", None),
        ("(yes &); echo", None),
    ],
)
def test_the_shell_survives(workspace, command, limit):
    workspace.run("cd /tmp; KEPT=yes")
    output = workspace.run(command, seconds=1 if limit is Limit.WALL_TIME else 60)
    assert limit is None or output.limit is limit
    assert workspace.run("echo $PWD $KEPT").stdout == "/tmp yes\n"


def test_a_background_process_lives_on_until_processes_are_ended(workspace):
    workspace.run("while :; do echo noise; echo x >> ticks; sleep 0.01; done & server=$!")
    assert workspace.run("sleep 0.1; kill -0 $server && echo alive").stdout == "alive\n"
    workspace.end_processes()
    assert workspace.run("kill -0 $server").failure


def test_nothing_of_the_host_is_there(workspaces, monkeypatch, tmp_path):
    monkeypatch.setenv("A_SECRET", "hunter2")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        workspaces.open(Blueprint(variables={"A": "${A_SECRET}"})) as one,
    ):
        assert "hunter2" not in one.run("env; cat /proc/*/environ").stdout
        assert one.run(f"ls {tmp_path}").failure
        assert "refused" in one.run(f"echo > /dev/tcp/localhost/{server.getsockname()[1]}").stderr
        assert one.run("tail -n +3 /proc/net/dev | cut -d: -f1").stdout.split() == ["lo"]


def test_two_workspaces_share_nothing(workspaces, workspace):
    workspace.run("touch /tmp/mine mine")
    with workspaces.open() as other:
        assert other.run("ls -A /tmp /app").stdout.split() == ["/app:", "/tmp:"]


def test_memory_is_limited_for_all_processes_together(workspace):
    hold = 'python3 -c \'import time; x = b"x" * (90 << 20); time.sleep(8); print("held")\''
    assert workspace.run(f"for n in 1 2 3 4; do {hold} & done; wait").stdout.count("held") < 4
    assert workspace.run("echo well").stdout == "well\n"


def test_memory_that_forks_share_is_counted_once(workspace):
    program = (
        "import os, time\nx = b'x' * (90 << 20)\nos.fork(); os.fork()\ntime.sleep(4); os.write(1, b'held ')\n"
        "time.sleep(1)"
    )
    workspace.write("forks.py", program)
    assert workspace.run("python3 forks.py").stdout.count("held") == 4


def test_processes_are_limited(workspace):
    program = "import os, time\nfor n in range(500):\n    os.fork() or time.sleep(99)\n    print(n, flush=True)"
    workspace.write("forks.py", program)
    assert 10 < len(workspace.run("python3 forks.py").stdout.split()) < SMALL.processes
    assert workspace.run("echo well").stdout == "well\n"


def test_the_disk_is_limited(workspace):
    output = workspace.run("for n in 1 2 3 4; do head -c 9M /dev/zero > $n || exit; done; sleep 25")
    assert "No space left" in output.stderr or workspace.destroyed == "it wrote more than 20 MB"


def test_the_time_for_all_commands_is_limited(workspaces):
    with workspaces.open(limits=WorkspaceLimits(total_seconds=0.5)) as workspace:
        assert workspace.run("sleep 100").limit is Limit.WALL_TIME
        assert "used up" in workspace.run("touch late").failure
        assert workspace.new_shell().run("ls").stdout == ""


def test_a_dockerfile_is_built_once(workspaces):
    dockerfile = """# syntax is ordinary
        ARG BASE=nowhere.invalid/base:1
        FROM ${BASE} AS only
        ENV GREETING="hello there" \\
            PATH=/work/bin:$PATH
        WORKDIR /work
        COPY data/ *.txt ./
        RUN mkdir bin && head -c 8 /dev/urandom | od -An > built
    """
    given = context({"Dockerfile": dockerfile, "data/a.csv": "1", "b.txt": "2"})
    blueprint = Blueprint(context=given, steps=(Step("echo $GREETING > stepped"),))

    def look(_):
        with workspaces.open(blueprint) as workspace:
            return workspace.run("echo $PWD ${PATH%%:*} *; cat stepped built").stdout

    [seen] = set(ThreadPoolExecutor(3).map(look, range(3)))
    assert seen.startswith("/work /work/bin a.csv b.txt bin built stepped\nhello there\n")


def test_a_failed_build_says_why(workspaces):
    with pytest.raises(BuildError, match="no such luck"):
        workspaces.open(Blueprint(context=context({"Dockerfile": "FROM base\nRUN echo no such luck; false"})))


def test_bubblewrap_refuses_what_needs_an_image():
    with Workspaces(backend_or_skip("bubblewrap")) as workspaces, pytest.raises(BuildError, match="needs Docker"):
        workspaces.open(Blueprint("python:3.12"))


def test_another_user_is_not_root():
    with Workspaces(backend_or_skip("docker")) as workspaces, workspaces.open(Blueprint(user="nobody")) as workspace:
        assert workspace.run("touch mine && whoami > /dev/stdout; touch /etc/mine").stdout == "nobody\n"
        assert workspace.run("ls /etc/mine").failure


def container_of(workspace):
    return workspace.machine._connection._channel._container


def test_a_container_that_is_killed_from_outside_is_an_outage():
    with Workspaces(backend_or_skip("docker")) as workspaces, workspaces.open() as workspace:
        workspace.run("touch a")
        with contextlib.closing(docker.from_env()) as client:
            client.api.kill(container_of(workspace))
        with pytest.raises(SandboxError, match="lost"):
            workspace.run("sleep 1")


def test_a_workspace_that_its_own_commands_bring_down_is_no_outage(monkeypatch):
    monkeypatch.setattr("grpo_env.sandbox.workspaces.connection.GRACE_SECONDS", 1)
    with Workspaces(backend_or_skip("docker")) as workspaces, workspaces.open() as workspace:
        workspace.run(
            "printf '#!/bin/sh\\nsleep 999' > /usr/local/bin/head; chmod +x /usr/local/bin/head; rm /bin/head"
        )
        workspace.limits = WorkspaceLimits(command_seconds=1)
        with pytest.raises(OSError, match="brought the workspace down"):
            workspace.write("a", "b")
        assert "is gone" in workspace.run("true").failure


def test_nothing_outlives_a_host_that_is_killed(backend):
    program = f"""
from grpo_env.sandbox import Workspaces
workspace = Workspaces({backend!r}).open()
workspace.run("setsid sleep 86399 & exec 7>/proc/1/fd/0; sleep 86399 &")
print(getattr(workspace.machine._connection._channel, "_container", ""), flush=True)
workspace.run("trap '' TERM HUP; sleep 86399")
"""
    name = str(80_000 + os.getpid() % 5000 + len(backend))

    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", name]]

    with subprocess.Popen([sys.executable, "-c", program.replace("86399", name)], stdout=subprocess.PIPE) as host:
        container = host.stdout.readline().decode().strip()
        eventually(lambda: len(sleepers()) >= 2)
        running = sleepers()
        host.kill()
    eventually(lambda: all(map(is_gone, running)))
    if container:
        with contextlib.closing(docker.from_env()) as client:
            eventually(lambda: not client.api.containers(all=True, filters={"id": container}))
