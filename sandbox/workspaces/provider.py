"""`Workspaces`: chooses a backend for each blueprint, builds it once, and starts workspaces from it."""

import functools
import os
import posixpath
import shlex
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol, Self

from grpo_env.sandbox.jobs import SandboxMissing
from grpo_env.sandbox.pool import advice
from grpo_env.sandbox.workspaces import archives, files
from grpo_env.sandbox.workspaces.blueprint import Blueprint, BuildError, Image, WorkspaceLimits, exports
from grpo_env.sandbox.workspaces.bubblewrap import BubblewrapWorkspaces
from grpo_env.sandbox.workspaces.cluster import Cluster
from grpo_env.sandbox.workspaces.connection import Connection
from grpo_env.sandbox.workspaces.docker import DockerWorkspaces
from grpo_env.sandbox.workspaces.workspace import Machine, Workspace

BACKENDS = ("docker", "bubblewrap")


class Backend(Protocol):
    def build(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Image: ...

    def connect(self, image: Image, limits: WorkspaceLimits) -> Connection: ...


class Place(Protocol):
    """Where workspaces run: on this machine, or on a cluster."""

    def build(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Image: ...

    def start(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Connection: ...

    def close(self) -> None: ...


class ThisMachine:
    def __init__(self, backend: str | None, image: str | None) -> None:
        self._wanted = backend or os.environ.get("GRPO_ENV_SANDBOX") or "auto"
        if self._wanted not in (*BACKENDS, "auto"):
            raise SandboxMissing(f"a workspace runs in {' or '.join(BACKENDS)}, and not in {self._wanted!r}.")
        self._has_image = bool(image)
        self._openers: dict[str, Callable[[], Backend]] = {
            "docker": functools.partial(DockerWorkspaces, image),
            "bubblewrap": BubblewrapWorkspaces,
        }
        self._opened: dict[str, Backend | str] = {}  # or why it cannot be
        self._lock = threading.Lock()

    def build(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Image:
        return self._backend_for(blueprint).build(blueprint, limits)

    def start(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Connection:
        image = self.build(blueprint, limits)
        connection = self._backend_for(blueprint).connect(image, limits)
        folder, user = blueprint.folder or image.folder, blueprint.user or image.user
        given = {posixpath.join(folder, path): content for path, content in blueprint.files.items()}
        first = f"[[ -d {shlex.quote(folder)} ]] || install -d -o {shlex.quote(user or '0')} {shlex.quote(folder)}"
        try:
            files.unpack(connection, archives.packed(archives.from_files(given)), first)
        except files.FilesError as error:
            connection.close()
            raise BuildError(str(error)) from None
        return connection

    def close(self) -> None:
        """Each connection holds all that there is to release."""

    def _backend_for(self, blueprint: Blueprint) -> Backend:
        """What names no image starts far sooner in bubblewrap."""
        if self._wanted != "auto":
            names = [self._wanted]
        elif self._has_image:
            names = ["docker"]
        else:
            names = list(BACKENDS if blueprint.image or blueprint.context else reversed(BACKENDS))
        with self._lock:
            for name in names:
                if name not in self._opened:
                    try:
                        self._opened[name] = self._openers[name]()
                    except SandboxMissing as error:
                        self._opened[name] = str(error)
                if not isinstance(backend := self._opened[name], str):
                    return backend
        reasons = "; ".join(f"{name}: {self._opened[name]}" for name in names)
        raise SandboxMissing(
            f"there is no sandbox for a workspace ({reasons}). {advice(names[0] if len(names) == 1 else 'auto')}"
        )


class Workspaces:
    """Starts workspaces. Any thread may use it.

        with Workspaces() as workspaces, workspaces.open(Blueprint(files={"a.txt": "hi"})) as workspace:
            assert workspace.run("cat a.txt").stdout == "hi"

    `backend` defaults to $GRPO_ENV_SANDBOX. Without either, a blueprint with an image or a Dockerfile runs in Docker if
    an engine answers, and any other in bubblewrap if that works. `image` stands in for any base image that the engine
    does not have. Given `ray`, the module of a connected Ray, workspaces are spread over that cluster's nodes.
    """

    def __init__(self, backend: str | None = None, *, image: str | None = None, ray: Any = None) -> None:
        self._place: Place = ThisMachine(backend, image)
        if ray:
            self._place = Cluster(ray, functools.partial(ThisMachine, backend, image))
        self._open = weakref.WeakSet[Machine]()

    def open(self, blueprint: Blueprint | None = None, limits: WorkspaceLimits | None = None) -> Workspace:
        """Raises `BuildError` if the blueprint is at fault, and otherwise `SandboxError`."""
        blueprint, limits = blueprint or Blueprint(), limits or WorkspaceLimits()
        image = self.build(blueprint, limits)
        machine = Machine(functools.partial(self._place.start, blueprint, limits))
        self._open.add(machine)
        profile = image.profile + exports(blueprint.variables)
        return Workspace(machine, limits, blueprint.folder or image.folder, blueprint.user or image.user, profile)

    def build(self, blueprint: Blueprint, limits: WorkspaceLimits | None = None) -> Image:
        """Build it, unless that has been done. The result's `id` changes whenever its base image does."""
        return self._place.build(blueprint, limits or WorkspaceLimits())

    def close(self) -> None:
        """Remove the workspaces that are still open. More may be opened afterwards."""
        for machine in list(self._open):
            machine.close()
        self._place.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
