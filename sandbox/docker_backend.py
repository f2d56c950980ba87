"""Reaches the Docker engine, and starts workers in its containers."""

import contextlib
import os
import secrets
import socket
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any

from grpo_env.sandbox.jobs import Limits, SandboxError, SandboxMissing
from grpo_env.sandbox.worker import ENVIRONMENT, Worker, WorkerDied, python_arguments

DEFAULT_IMAGE = "python:3.12-slim"
LABEL = "grpo-env.sandbox"
NO_ENGINE = "no engine answers"
_NO_SHARED_MEMORY = {"kernel.shmmax": "0", "kernel.msgmni": "0", "kernel.sem": "0 0 0 0", "fs.mqueue.queues_max": "0"}


class PullError(SandboxError):
    pass


class Engine:
    """The Docker engine that $DOCKER_HOST names, or the usual one. Creating it raises `SandboxMissing` without one."""

    def __init__(self) -> None:
        import docker

        self._not_found, self._errors = docker.errors.NotFound, (docker.errors.DockerException, OSError)
        try:
            self.api: Any = docker.from_env(timeout=60, max_pool_size=64).api
            self.patient_api: Any = docker.from_env(timeout=3600, version=self.api.api_version).api
        except self._errors as error:
            why = "permission denied; join the docker group" if _was_denied(error) else NO_ENGINE
            raise SandboxMissing(why) from None
        for api in (self.api, self.patient_api):
            weakref.finalize(self, api.close)

    @contextlib.contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Turns the client's errors into a `SandboxError`."""
        try:
            yield
        except self._errors as error:
            why = getattr(error, "explanation", None) or f"its engine does not answer ({type(error).__name__})"
            raise SandboxError(f"Docker cannot {what}: {why}") from None

    def image_named(self, name: str) -> Any:
        """What the engine knows of an image, or None if it does not have it."""
        with self.doing(f"look for the image {name}"), contextlib.suppress(self._not_found):
            return self.api.inspect_image(name)
        return None

    def pull(self, image: str) -> None:
        print(f"pulling the image {image}", file=sys.stderr)
        layers: dict[str, dict[str, int]] = {}
        last_printed = time.monotonic()
        try:
            for event in self.api.pull(image, stream=True, decode=True):
                if "error" in event:
                    raise OSError(event["error"])
                if event.get("status") == "Downloading":
                    layers[event["id"]] = event["progressDetail"]
                if time.monotonic() - last_printed > 2 or event.get("status", "").startswith("Status"):
                    done = sum(layer.get("current", 0) for layer in layers.values()) / 1e6
                    total = sum(layer.get("total", 0) for layer in layers.values()) / 1e6
                    print(f"  {done:.0f} of {total:.0f} MB: {event.get('status', '')}", file=sys.stderr)
                    last_printed = time.monotonic()
        except self._errors as error:
            raise PullError(getattr(error, "explanation", None) or str(error)) from None

    def remove(self, container: str, waits: bool = False) -> None:
        with contextlib.suppress(*self._errors):
            self.api.remove_container(container, force=True, v=True)
            return
        if waits:  # the engine had begun to remove it by itself
            with contextlib.suppress(*self._errors):
                self.api.wait(container, timeout=60, condition="removed")

    def remove_abandoned(self, label: str) -> None:
        """The containers whose host was killed before it could start them."""
        with contextlib.suppress(*self._errors):
            for container in self.api.containers(all=True, filters={"label": label, "status": "created"}):
                if container["Created"] < time.time() - 120:
                    self.remove(container["Id"])


class Docker:
    name = "docker"

    def __init__(self, image: str | None, runtime: str | None) -> None:
        self.image, self._runtime = image or DEFAULT_IMAGE, runtime
        self._engine = Engine()
        self._api = self._engine.api

    def prepare(self) -> None:
        """Pull the image if it is missing."""
        self._engine.remove_abandoned(LABEL)
        try:
            if not self._engine.image_named(self.image):
                self._engine.pull(self.image)
        except PullError as error:
            raise SandboxError(
                f"the image {self.image} is missing and cannot be pulled. Name one that has python3 with "
                f"GRPO_ENV_IMAGE=NAME, or use --sandbox bubblewrap. ({error})"
            ) from None

    def start(self, limits: Limits, has_numpy: bool) -> Worker:
        with self._engine.doing("start a container"):
            container = self._create(limits, has_numpy)
            try:
                stream = self._api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
                self._api.start(container)
            except BaseException:
                self._engine.remove(container)
                raise
        channel = as_socket(stream)

        def stop() -> None:
            self._engine.remove(container)
            with contextlib.suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
            channel.close()
            close_stream(stream)

        return Worker(channel, _Frames(channel).read, stop)

    def _create(self, limits: Limits, has_numpy: bool) -> str:
        # The process limit counts a user across the whole host, so each container gets users of its own.
        user = 20_000 + 4 * secrets.randbelow(10_000)
        cells = {"solution": {"folder": "/tmp", "user": user}, "test": {"folder": "/judge", "user": user + 1}}
        scratch = f"size={4 * limits.file_mb}m,nr_inodes=4096,mode=700,exec,nosuid,nodev"
        memory = f"{2 * limits.memory_mb + 12 * limits.file_mb + 64}m"
        settings = self._api.create_host_config(
            auto_remove=True,
            network_mode="none",
            ipc_mode="none",
            read_only=True,
            tmpfs={cell["folder"]: f"{scratch},uid={cell['user']},gid={cell['user']}" for cell in cells.values()},
            cap_drop=["ALL"],
            cap_add=["SETUID", "SETGID", "KILL"],
            security_opt=["no-new-privileges"],
            sysctls=None if self._runtime else _NO_SHARED_MEMORY,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=2 * limits.processes + 16,
            log_config={"type": "none"},
            runtime=self._runtime,
            init=False,
        )
        # With stdin open and not detached, the engine closes it when we disconnect, even by kill -9. The worker
        # then exits, and the engine removes the container.
        created = self._api.create_container(
            self.image,
            python_arguments(isolated=True, has_numpy=has_numpy, **cells),
            entrypoint=["python3"],
            user="0:0",
            working_dir="/",
            stdin_open=True,
            environment=ENVIRONMENT,
            labels={LABEL: ""},
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
            host_config=settings,
        )
        return str(created["Id"])


def as_socket(stream: Any) -> socket.socket:
    """The stream as a two-way socket. On a Unix socket, Docker's client gives a read-only file."""
    channel: socket.socket = (
        socket.socket(fileno=os.dup(stream.fileno())) if isinstance(stream, socket.SocketIO) else stream
    )
    return channel


def close_stream(stream: Any) -> None:
    """Docker's client closes the socket under a stream only with the response that it came from."""
    getattr(stream, "_response", stream).close()
    stream.close()


def _was_denied(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, PermissionError) or _was_denied(error.__context__))


class _Frames:
    """Reads stdout from an attached stream, in which Docker puts eight bytes before each piece.

    The client's own `frames_iter` waits without a time limit.
    """

    def __init__(self, channel: socket.socket) -> None:
        self._file, self._stderr = channel.makefile("rb"), b""

    def read(self) -> bytes:
        while len(header := self._file.read(8)) == 8:
            piece = self._file.read(int.from_bytes(header[4:], "big"))
            if header[0] == 1:
                return piece
            self._stderr = (self._stderr + piece)[-300:]
        raise WorkerDied(self._stderr.decode(errors="replace").strip() or "the container stopped")
