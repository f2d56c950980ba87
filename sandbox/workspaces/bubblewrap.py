"""Workspaces in bubblewrap: the system's programs, read-only, in a file system that is kept in memory."""

import contextlib
import dataclasses
import json
import os
import re
import selectors
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from grpo_env.sandbox.inside import seccomp
from grpo_env.sandbox.inside.memory import hold_more_than
from grpo_env.sandbox.jobs import SandboxError, SandboxMissing
from grpo_env.sandbox.local_backends import Bubblewrap, system_mounts, unprivileged
from grpo_env.sandbox.workspaces import files
from grpo_env.sandbox.workspaces.blueprint import Blueprint, BuildError, Image, WorkspaceLimits, digest_of
from grpo_env.sandbox.workspaces.building import Builds, run_step
from grpo_env.sandbox.workspaces.connection import GRACE_SECONDS, KEEPER_COMMAND, VARIABLES, LocalConnection, Request
from grpo_env.sandbox.workspaces.dockerfile import Dockerfile
from grpo_env.sandbox.workspaces.watch import Watch

MOST_FILES, MOST_BUILT_BYTES = 500_000, 512 << 20
_PLAIN = Image("system")
_PATH = "/usr/local/bin:/usr/bin:/bin"
_NEEDS_AN_IMAGE = re.compile(
    r"(?i)not found|no module|network|resolv|read-only|denied|not permitted|no space|take more"
)
_FOR_THE_NETWORK = ("/etc/resolv.conf", "/etc/ssl/certs")
_ETC = """\
[[ -e /etc/passwd ]] || {
    echo root:x:0:0:root:/root:/bin/bash >/etc/passwd; echo root:x:0: >/etc/group
    echo 127.0.0.1 localhost workspace >/etc/hosts
}"""


class BubblewrapWorkspaces:
    name = "bubblewrap"

    def __init__(self) -> None:
        self._program = Bubblewrap(None).program
        self._builds, self._watch = Builds(), Watch(_hold_to_limits, 0.2)
        self._archives = tempfile.TemporaryFile()  # noqa: SIM115 (what was built, one after another)
        self._places: dict[str, tuple[int, int]] = {}  # each image's size and start in that file
        self._writing = threading.Lock()
        try:
            self.connect(_PLAIN, WorkspaceLimits()).close()
        except SandboxError as error:
            raise SandboxMissing(f"it is installed, but does not start ({error})") from None

    def build(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Image:
        if blueprint.image and not blueprint.context:
            raise BuildError(f"it runs in the image {blueprint.image}, which needs Docker")
        if blueprint.user not in (None, "root", "0"):
            raise BuildError(f"it runs as the user {blueprint.user}, which needs Docker")
        if not blueprint.context and not blueprint.steps:
            return _PLAIN
        key = digest_of(blueprint.context or "", *blueprint.steps)
        return self._builds.once(key, lambda: self._build(key, blueprint, limits))

    def connect(self, image: Image, limits: WorkspaceLimits) -> LocalConnection:
        channel = _Process(self._program, limits)
        memory, disk = limits.memory_mb << 10, limits.disk_mb << 10
        prelude = f"ulimit -c 0 -u {limits.processes} -d {memory} -f {disk}\n{_ETC}"
        connection = LocalConnection(channel, limits.processes, prelude)
        if place := self._places.get(image.id):
            files.unpack(connection, os.pread(self._archives.fileno(), *place))
        else:
            connection.execute(Request("", GRACE_SECONDS, 1))
        self._watch.add(connection, (channel.root, limits))
        return connection

    def _build(self, key: str, blueprint: Blueprint, limits: WorkspaceLimits) -> Image:
        image, steps = Image(key), blueprint.steps
        if blueprint.context:
            first, folder, profile = Dockerfile(blueprint.context).as_step()
            image, steps = Image(key, folder, profile=profile), (first, *steps)
        with contextlib.closing(self.connect(_PLAIN, dataclasses.replace(limits, network=False))) as connection:
            before = files.listing(connection)
            try:
                for at, step in enumerate(steps):
                    is_dockerfile = bool(blueprint.context) and at == 0
                    run_step(connection, step, _PLAIN if is_dockerfile else image, blueprint.build_seconds)
                made = files.changed(before, files.listing(connection))
                archive = files.pack(connection, made, MOST_BUILT_BYTES)
            except (BuildError, files.FilesError) as error:
                if not _NEEDS_AN_IMAGE.search(str(error)):
                    raise BuildError(str(error)) from None
                raise BuildError(
                    f"on bubblewrap, which has only this machine's programs and no network, {error}. It may need Docker"
                ) from None
        with self._writing:
            self._places[key] = len(archive), self._archives.tell()
            self._archives.write(archive)
            self._archives.flush()
        return image


class _Process:
    """A bwrap process, as a `Channel`. Its input is a socket, which nothing inside can open again to hold it open."""

    def __init__(self, program: str, limits: WorkspaceLimits) -> None:
        self._input, theirs = socket.socketpair()
        self._input.settimeout(GRACE_SECONDS)
        theirs.setblocking(True)  # whatever default some library has set
        with theirs, _pipes_of(seccomp.for_bubblewrap(), seccomp.against_hidden_memory()) as filters:
            reading, writing = os.pipe()
            command = [program, "--info-fd", str(writing), *_arguments(limits)]
            command += [word for each in filters for word in ("--add-seccomp-fd", str(each))]
            with os.fdopen(reading, "rb") as info, os.fdopen(writing, "wb") as told:
                self._process = subprocess.Popen(
                    [*command, *KEEPER_COMMAND],
                    stdin=theirs.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=(writing, *filters),
                    env={**VARIABLES, "PATH": _PATH, "HOME": "/root"},
                    cwd="/",
                    start_new_session=True,
                    **unprivileged(),
                )
                told.close()
                started = info.read()
        if not started:
            self._input.close()
            raise SandboxError(self._process.communicate()[1].decode(errors="replace").strip()[-300:])
        self._first = json.loads(started)["child-pid"]
        self.root = Path(f"/proc/{self._first}/root")
        self._last_error, self._reading = b"", threading.RLock()
        self._selector = selectors.PollSelector()
        for number, stream in enumerate((self._process.stdout, self._process.stderr), 1):
            self._selector.register(stream or 0, selectors.EVENT_READ, number)

    def send(self, data: bytes) -> None:
        self._input.sendall(data)

    def receive(self, seconds: float) -> tuple[int, bytes] | None:
        with self._reading:
            if self._input.fileno() < 0:
                raise OSError("it has been closed")
            return self._next_piece(seconds)

    def _next_piece(self, seconds: float) -> tuple[int, bytes] | None:
        ready = self._selector.select(seconds)
        for key, _ in reversed(ready):
            if data := os.read(key.fd, 1 << 18):
                self._last_error = data[-300:] if key.data == 2 else b""
                return key.data, data
        if ready:
            raise OSError(self._last_error.decode(errors="replace").strip() or "its first process ended")
        return None

    def close(self) -> None:
        self._input.close()
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._first, signal.SIGKILL)
        with self._reading, self._process:  # which closes its pipes, and waits for it
            self._selector.close()


def _arguments(limits: WorkspaceLimits) -> Iterator[str]:
    """Inside, the user is root over the workspace's own files, as in a container. Outside, it is never root."""
    yield from ("--unshare-all", "--unshare-user", "--as-pid-1", "--new-session", "--hostname", "workspace")
    yield from ("--uid", "0", "--gid", "0", "--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE")
    yield from ("--size", str(min(limits.disk_mb, limits.memory_mb) << 20), "--tmpfs", "/", *system_mounts())
    yield from ("--proc", "/proc")
    yield from ("--dev", "/dev", "--size", str(64 << 20), "--tmpfs", "/dev/shm", "--remount-ro", "/dev")
    yield from ("--dir", "/root", "--perms", "1777", "--dir", "/tmp", "--chdir", "/")
    if limits.network:
        yield "--share-net"
        yield from (word for path in _FOR_THE_NETWORK for word in ("--ro-bind-try", path, path))


@contextlib.contextmanager
def _pipes_of(*contents: bytes) -> Iterator[list[int]]:
    """For each, a file descriptor from which it can be read."""
    with contextlib.ExitStack() as stack:
        descriptors = []
        for content in contents:
            reading, writing = os.pipe()
            stack.callback(os.close, reading)
            os.write(writing, content)
            os.close(writing)
            descriptors.append(reading)
        yield descriptors


def _hold_to_limits(watched: Mapping[LocalConnection, tuple[Path, WorkspaceLimits]]) -> None:
    """Without a cgroup, the kernel limits only each process's own memory, and only the size of the files."""
    for connection, (root, limits) in watched.items():
        with contextlib.suppress(OSError, SandboxError):
            space = os.statvfs(root)
            if space.f_files - space.f_ffree > MOST_FILES:
                connection.close(over_limit=f"it made more than {MOST_FILES:,} files")
            elif hold_more_than(limits.memory_mb << 10, [str(process) for process in root.glob("proc/[0-9]*")]):
                connection.end_processes()
