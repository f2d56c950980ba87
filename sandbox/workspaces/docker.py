"""Workspaces in Docker containers."""

import contextlib
import dataclasses
import functools
import secrets
import socket
import threading
from collections.abc import Mapping

from grpo_env.sandbox.docker_backend import Engine, as_socket, close_stream
from grpo_env.sandbox.jobs import SandboxError
from grpo_env.sandbox.workspaces.blueprint import Blueprint, BuildError, Image, Step, WorkspaceLimits, digest_of
from grpo_env.sandbox.workspaces.building import Builds, run_step
from grpo_env.sandbox.workspaces.connection import (
    GRACE_SECONDS,
    KEEPER_COMMAND,
    VARIABLES,
    LocalConnection,
    Request,
)
from grpo_env.sandbox.workspaces.images import LABEL, REPOSITORY, BaseImages
from grpo_env.sandbox.workspaces.watch import Watch

STARTS_AT_ONCE = 8
_FOR_BUILDING = WorkspaceLimits(memory_mb=8192, disk_mb=32768, processes=4096, cpus=64)
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL", "NET_BIND_SERVICE", "SETPCAP")
# A command that lacks one of the keeper's capabilities can neither trace it nor open its streams.
_PRELUDE = """\
[[ -s /etc/hosts ]] || echo 127.0.0.1 localhost workspace >/etc/hosts
lesser() {
    if type -P setpriv >/dev/null; then setpriv --bounding-set -setpcap --inh-caps -setpcap "$@"; else "$@"; fi
}"""


class DockerWorkspaces:
    """`stand_in` replaces any base image that the engine does not have."""

    name = "docker"

    def __init__(self, stand_in: str | None) -> None:
        self._engine = Engine()
        self._engine.remove_abandoned(LABEL)
        self._bases, self._builds = BaseImages(self._engine, stand_in), Builds()
        self._watch, self._starting = Watch(self._hold_to_disk_limits, 1), threading.Semaphore(STARTS_AT_ONCE)
        self._owner = secrets.token_hex(8)

    def build(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Image:
        image = self._bases.of(blueprint)
        for step in blueprint.steps:
            key = digest_of(image.id, step)
            image = self._builds.once(key, functools.partial(self._after, image, step, key, blueprint.build_seconds))
        return image

    def connect(self, image: Image, limits: WorkspaceLimits) -> LocalConnection:
        return self._start(image, limits, self._bases.network() if limits.network else None)[0]

    def _after(self, image: Image, step: Step, key: str, seconds: float) -> Image:
        if not self._engine.image_named(f"{REPOSITORY}:{key}"):
            connection, container = self._start(
                image, _FOR_BUILDING, self._bases.network() if step.has_network else None
            )
            with contextlib.closing(connection):
                run_step(connection, step, image, seconds)
                with self._engine.doing("save an image"):
                    labels = {"Labels": {LABEL: ""}, "NetworkDisabled": False}
                    self._engine.patient_api.commit(container, REPOSITORY, key, pause=False, conf=labels)
        return dataclasses.replace(image, id=f"{REPOSITORY}:{key}")

    def _start(self, image: Image, limits: WorkspaceLimits, network: str | None) -> tuple[LocalConnection, str]:
        with self._starting:
            with self._engine.doing("start a container"):
                container = self._create(image, limits, network)
            try:
                with self._engine.doing("start a container"):
                    channel = _Attached(self._engine, container)
                    self._engine.api.start(container)
            except SandboxError as error:
                self._engine.remove(container)
                if "executable file not found" in str(error):
                    raise BuildError("its image has no bash") from None
                raise
            connection = LocalConnection(channel, limits.processes, _PRELUDE, ["lesser"])
            connection.execute(Request("", GRACE_SECONDS, 1))
        self._watch.add(connection, (container, limits))
        return connection, container

    def _create(self, image: Image, limits: WorkspaceLimits, network: str | None) -> str:
        sizes = {"core": 0, "fsize": limits.disk_mb << 20}
        settings = self._engine.api.create_host_config(
            auto_remove=True,
            network_mode=network or "none",
            cap_drop=["ALL"],
            cap_add=list(_CAPABILITIES),
            security_opt=["no-new-privileges"],
            mem_limit=f"{limits.memory_mb}m",
            memswap_limit=f"{limits.memory_mb}m",
            pids_limit=limits.processes,
            cpu_period=100_000,
            cpu_quota=max(1000, int(100_000 * limits.cpus)),
            ulimits=[{"name": name, "soft": most, "hard": most} for name, most in sizes.items()],
            log_config={"type": "none"},
            init=False,
        )
        # With stdin open and not detached, the engine closes it when we disconnect, even by kill -9.
        created = self._engine.api.create_container(
            image.id,
            list(KEEPER_COMMAND[1:]),
            entrypoint=[KEEPER_COMMAND[0]],
            user="0:0",
            working_dir="/",
            hostname=None if network == "host" else "workspace",
            stdin_open=True,
            environment=VARIABLES,
            labels={LABEL: self._owner},
            healthcheck={"test": ["NONE"]},
            network_disabled=not network,  # it starts in half the time, and still has its loopback
            use_config_proxy=False,
            host_config=settings,
        )
        return str(created["Id"])

    def _hold_to_disk_limits(self, watched: Mapping[LocalConnection, tuple[str, WorkspaceLimits]]) -> None:
        """Docker can set such a limit only on a few file systems."""
        with contextlib.suppress(SandboxError), self._engine.doing("measure its containers"):
            listed = self._engine.api.containers(size=True, filters={"label": f"{LABEL}={self._owner}"})
            sizes = {each["Id"]: each.get("SizeRw", 0) for each in listed}
            for connection, (container, limits) in watched.items():
                if sizes.get(container, 0) > limits.disk_mb << 20:
                    connection.close(over_limit=f"it wrote more than {limits.disk_mb} MB")


class _Attached:
    """A container's streams, as a `Channel`. Docker puts eight bytes before each piece: its stream, and its size."""

    def __init__(self, engine: Engine, container: str) -> None:
        self._engine, self._container = engine, container
        self._stream = engine.api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self._socket, self._buffer = as_socket(self._stream), bytearray()

    def send(self, data: bytes) -> None:
        self._socket.settimeout(GRACE_SECONDS)
        self._socket.sendall(data)

    def receive(self, seconds: float) -> tuple[int, bytes] | None:
        self._socket.settimeout(seconds)
        while len(self._buffer) < (end := 8 + int.from_bytes(self._buffer[4:8], "big")):
            try:
                data = self._socket.recv(1 << 18)
            except TimeoutError:
                return None
            if not data:
                raise OSError("its container stopped")
            self._buffer += data
        stream, piece = self._buffer[0], bytes(self._buffer[8:end])
        del self._buffer[:end]
        return stream, piece

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._engine.remove(self._container, waits=True)
        self._socket.close()
        close_stream(self._stream)
