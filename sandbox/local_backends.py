"""Starts workers as child processes: inside bubblewrap, or with no isolation at all."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from grpo_env.sandbox.inside import seccomp
from grpo_env.sandbox.jobs import Limits, SandboxMissing
from grpo_env.sandbox.worker import ENVIRONMENT, Worker, WorkerDied, python_arguments

_NOBODY = 65534
SYSTEM = ("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/bin", "/usr/local/lib", "/bin", "/lib", "/lib64")
SYSTEM += ("/usr/include", "/usr/libexec", "/usr/share")  # type: ignore[assignment]  # for compilers and packages
SYSTEM += ("/etc/alternatives", "/etc/ld.so.cache", "/etc/matplotlibrc")  # type: ignore[assignment]
_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_PATH = "/usr/bin:/usr/local/bin"

Launch = Callable[[socket.socket, IO[bytes]], list["subprocess.Popen[bytes]"]]


class Bubblewrap:
    """Two sandboxes for each worker, so that the solution and the tests share no namespace."""

    name = "bubblewrap"

    def __init__(self, python: str | None) -> None:
        if not (program := shutil.which("bwrap")):
            raise SandboxMissing("bwrap is not installed")
        self.program = program
        self.python = python or shutil.which("python3", path=_PATH) or os.path.realpath(sys.executable)
        version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout.split()[-1]
        if [int(part) for part in version.split(".")[:2]] < [0, 7]:
            raise SandboxMissing(f"bwrap {version} can't limit the size of a program's files. 0.7 or newer can")
        if not seccomp.is_available():
            raise SandboxMissing(f"there is no system call filter for {os.uname().machine}")
        self._filter = seccomp.for_bubblewrap()

    def start(self, limits: Limits, has_numpy: bool) -> Worker:
        spawn = functools.partial(self._spawn, limits, has_numpy)

        def launch(channel: socket.socket, errors: IO[bytes]) -> list["subprocess.Popen[bytes]"]:
            tests, solutions = socket.socketpair()
            with tests, solutions:
                return [
                    spawn("test", tests, stdin=channel, stdout=channel, stderr=errors),
                    spawn("solution", solutions, stdin=subprocess.DEVNULL, stdout=errors, stderr=errors),
                ]

        return _connect(launch)

    def why_blocked(self, said: str) -> str:
        """The likely cause of a start that failed with these words, found by trying one with no mounts of ours."""
        plainest = [self.program, "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
        if not subprocess.run(plainest, capture_output=True, **unprivileged()).returncode:
            return f"it cannot run the Python {self.python} ({said}). Name one outside your home with code.python"
        with contextlib.suppress(OSError):
            if Path(_APPARMOR).read_text().strip() == "1":
                return f"AppArmor forbids it user namespaces ({said}). Load the profile bwrap-userns-restrict"
        return f"this system forbids it namespaces, as an unprivileged container does ({said})"

    def _spawn(
        self, limits: Limits, has_numpy: bool, role: str, link: socket.socket, **streams: Any
    ) -> "subprocess.Popen[bytes]":
        rules, writing = os.pipe()
        os.write(writing, self._filter)
        os.close(writing)
        scratch = ["--size", str(4 * limits.file_mb << 20)]
        command = [self.program, "--unshare-all", "--unshare-user", "--as-pid-1", "--new-session", "--cap-drop", "ALL"]
        command += ["--uid", str(_NOBODY), "--gid", str(_NOBODY), "--hostname", "sandbox", "--seccomp", str(rules)]
        command += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev", *scratch, "--tmpfs", "/tmp"]
        command += [*self._mounts(), "--remount-ro", "/", "--chdir", "/", self.python]
        command += python_arguments(
            isolated=True,
            has_numpy=has_numpy,
            role=role,
            link=link.fileno(),
            **{role: {"folder": "/tmp", "user": None}},
        )
        try:
            return _popen(command, pass_fds=(link.fileno(), rules), **streams, **unprivileged())
        finally:
            os.close(rules)

    def _mounts(self) -> Iterator[str]:
        """The system's programs and libraries, and the interpreter's own if it lives elsewhere. All are read-only."""
        yield from system_mounts()
        for executable in (Path(self.python), Path(self.python).resolve()):
            if not any(map(executable.is_relative_to, SYSTEM)):
                for part in ("bin", "lib", "lib64", "pyvenv.cfg"):
                    path = str(executable.parent.parent / part)
                    yield from ("--ro-bind-try", path, path)


class UnsafeLocal:
    """No isolation: a program can do all that the user can. Only the limits on time, memory and files hold."""

    name = "unsafe-local"

    def __init__(self, python: str | None) -> None:
        self.python = python or sys.executable

    def start(self, limits: Limits, has_numpy: bool) -> Worker:
        cell = {"folder": None, "user": None}
        command = [self.python, *python_arguments(isolated=False, has_numpy=has_numpy, test=cell, solution=cell)]
        return _connect(lambda channel, errors: [_popen(command, stdin=channel, stdout=channel, stderr=errors)])


def system_mounts() -> Iterator[str]:
    """bwrap's arguments for the system's programs and libraries, read-only."""
    for path in SYSTEM:
        if Path(path).is_symlink():
            yield from ("--symlink", str(Path(path).readlink()), path)
        else:
            yield from ("--ro-bind-try", path, path)


def unprivileged() -> dict[str, Any]:
    """`Popen` options that drop root, which the kernel exempts from the process limit even in a namespace."""
    return {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


def _popen(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(command, env={**ENVIRONMENT, "PATH": _PATH}, cwd="/", start_new_session=True, **options)


def _connect(launch: Launch) -> Worker:
    """The keepers exit when our end of the channel closes, as it does however this process ends."""
    ours, theirs = socket.socketpair()
    errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)
    try:
        with theirs:
            processes = launch(theirs, errors)
    except OSError as error:
        raise WorkerDied(str(error)) from None

    def read() -> bytes:
        if data := ours.recv(1 << 16):
            return data
        raise WorkerDied(
            os.pread(errors.fileno(), 1 << 16, 0).decode(errors="replace").strip()[-300:] or "the worker stopped"
        )

    def stop() -> None:
        with contextlib.suppress(OSError):
            ours.shutdown(socket.SHUT_RDWR)
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
        ours.close()
        errors.close()

    return Worker(ours, read, stop)
