"""Where one keeper's children live: who they run as, what limits them, and how all trace of them is removed."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import os
import resource
import shutil
import signal
import stat
import sys
from typing import Any

_MIB = 1 << 20
_STACK = 120 * _MIB  # for deep recursion: the kernel leaves at least this much room below a process's stack
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


class Cell:
    """With a `user`, the keeper is root in a container and its children become that user.

    Without one, the keeper is process 1 of its own namespaces, which no process in them can signal, or there is no
    isolation at all.
    """

    def __init__(self, folder: str, user: int | None, is_isolated: bool) -> None:
        if is_isolated and user is None and os.getpid() != 1:  # `kill_all` would reach the user's own processes
            raise RuntimeError("the sandbox has no process namespace of its own")
        self.folder, self._user, self._is_isolated = folder, user, is_isolated
        with contextlib.suppress(ImportError, AttributeError, OSError):
            import ctypes

            for option, value in ((_PR_SET_DUMPABLE, 0), (_PR_SET_CHILD_SUBREAPER, 1)):
                ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
        # What is the same for every child is set here, and inherited.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_STACK, (_STACK, resource.getrlimit(resource.RLIMIT_STACK)[1]))
        self._sweep()
        self._clean = self._folder_state()

    def enter(self, descriptors: list[int], limits: dict[str, Any]) -> None:
        """Called in a new child. It keeps only `descriptors`, renumbered from 0."""
        os.setsid()
        _signal.set_wakeup_fd(-1)  # not `signal`, whose enums would be more pages to copy
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        # Copy them out of the way first, so that renumbering one cannot overwrite another.
        copies = [os.dup2(each, 100 + at) for at, each in enumerate(descriptors)]
        for place, descriptor in enumerate(copies):
            os.dup2(descriptor, place)
        os.closerange(len(descriptors), 128)
        # Only a backstop: `Clock` should stop the program first.
        cpu_seconds = int(max(limits["cpu_seconds"], limits["total_seconds"] or 0)) + 2
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limits["file_mb"] * _MIB,) * 2)
        if sys.platform != "darwin":  # macOS has no such limit
            resource.setrlimit(resource.RLIMIT_AS, (limits["memory_mb"] * _MIB,) * 2)
        if self._is_isolated:  # elsewhere it would count all of the user's processes
            processes = limits["processes"]
            if self._user is None:  # the keeper runs as the same user, so it is counted too
                processes += 1
            resource.setrlimit(resource.RLIMIT_NPROC, (processes, processes))
        self._become_user()
        os.chdir(self.folder)

    def kill_all(self, child: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if not self._is_isolated:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
                os.killpg(child, signal.SIGKILL)
            elif self._user is None:
                os.kill(-1, signal.SIGKILL)
            else:
                self._kill_as_user(self._user, child)

    @staticmethod
    def _kill_as_user(user: int, child: int) -> None:
        """As the user we reach only its processes. Our real id is neither its nor root's, so it cannot reach us."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(child, signal.SIGKILL)  # it may still be root, if it has only just been forked
        os.setresuid(user + 2, user, 0)
        try:
            os.kill(-1, signal.SIGKILL)
        finally:
            os.setresuid(0, 0, 0)

    def reset(self) -> bool:
        """Empty the folder. False if it cannot be made as it was, and the worker must be replaced."""
        if self._folder_state() == self._clean:
            return True
        self._sweep()
        return self._folder_state() == self._clean

    def _become_user(self) -> None:
        if self._user is not None:
            os.setgroups([])
            os.setgid(self._user)
            os.setuid(self._user)

    def _folder_state(self) -> tuple[Any, ...]:
        status = os.stat(self.folder)
        free = os.statvfs(self.folder).f_ffree if self._is_isolated else None
        marks = os.listxattr(self.folder) if self._is_isolated else None
        return status.st_mode, status.st_mtime_ns, status.st_atime_ns, free, marks

    def _sweep(self) -> None:
        sweeper = os.fork()
        if sweeper:
            os.waitpid(sweeper, 0)
            return
        try:
            self._become_user()
            os.chmod(self.folder, stat.S_IRWXU)
            for parent, folders, _ in os.walk(self.folder):
                for path in (os.path.join(parent, name) for name in folders):
                    if not os.path.islink(path):
                        os.chmod(path, stat.S_IRWXU)
            for entry in list(os.scandir(self.folder)):
                remove = shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink
                remove(entry.path)
            os.utime(self.folder, (0, 0))
        finally:
            os._exit(0)
