"""`Workspace`: a private file system and a shell."""

import contextlib
import errno
import os
import posixpath
import secrets
import shlex
import threading
import time
from collections.abc import Callable
from typing import Self

from grpo_env.sandbox.jobs import Limit, Output, SandboxError
from grpo_env.sandbox.workspaces.blueprint import WorkspaceLimits
from grpo_env.sandbox.workspaces.connection import Connection, OverLimit, Request, Response, WorkspaceLost
from grpo_env.sandbox.workspaces.files import FilesError

MOST_READ_MB = 64
_KILLED, _NO_SUCH_FILE = 137, 66

# Each command gets a bash of its own, which takes up the last one's state. So no command can wedge the shell.
# It is put on one line, so that bash's messages count lines from the command's first.
_SHELL = """
__save() {{
    set +eux; trap - EXIT ERR DEBUG; local __name __names=() IFS=$'\\n';
    for __name in $(compgen -v); do
        case $__name in
            _|__*|BASH*|EUID|UID|PPID|RANDOM|SRANDOM|SECONDS|EPOCH*|LINENO|FUNCNAME|GROUPS|SHELLOPTS) ;;
            PIPESTATUS|DIRSTACK|HISTCMD|COMP_WORDBREAKS|SHLVL|IFS|PWD) ;;
            *) __names+=("$__name") ;;
        esac;
    done;
    {{
        printf 'builtin cd %q\\n' "$PWD"; declare -p "${{__names[@]}}"; declare -f; alias -p; umask -p;
    }} >{state};
}} 2>/dev/null;
shopt -s expand_aliases;
builtin cd {folder} 2>/dev/null;
if [[ -s {state} ]]; then unset $(compgen -e); . {state}; else eval {profile}; fi 2>/dev/null;
trap __save EXIT;
eval {command};
{{ __status=$?; __save; exit $__status; }} 2>/dev/null
""".replace("\n", " ")


class Machine:
    """A running workspace, which all its shells share. It decides whose doing it is when that is lost.

    If the same requests bring down a new one too, while a third starts well, they are to blame: the workspace counts as
    `destroyed`, and later requests fail as commands do. Any other loss is an outage, and raises `SandboxError`.
    """

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect, self._connection = connect, connect()
        self._history: list[Request] = []
        self._lock = threading.Lock()
        self._outage = ""
        self.destroyed = ""

    def execute(self, request: Request) -> Response:
        with self._lock:
            if not self.destroyed and not self._outage:
                self._history.append(request)
                try:
                    return self._connection.execute(request)
                except OverLimit as error:
                    self.destroyed = str(error)
                except WorkspaceLost as error:
                    self._blame(error)
            if self._outage:
                raise SandboxError(self._outage)
            return Response(b"", self.destroyed.encode(), _KILLED)

    def end_processes(self) -> None:
        with self._lock, contextlib.suppress(SandboxError):  # the next request finds out why
            self._connection.end_processes()

    def close(self) -> None:
        self._outage = self._outage or "the workspace has been closed"
        self._connection.close()

    def _blame(self, loss: WorkspaceLost) -> None:
        try:
            if not self._outage and self._is_lost_again():
                self._connect().close()
                self.destroyed = "its commands brought the workspace down"
                return
        except SandboxError:
            pass
        self._outage = self._outage or str(loss)

    def _is_lost_again(self) -> bool:
        with contextlib.closing(self._connect()) as other:
            try:
                for request in self._history:
                    other.execute(request)
            except (WorkspaceLost, OverLimit):
                return True
        return False


class Workspace:
    """A private file system and a shell, from `Workspaces.open`. Any thread may use it.

        workspace.write("in.log", "b\\na\\n")
        workspace.run("sort in.log > out.log")
        assert workspace.read("out.log") == "a\\nb\\n"

    A `SandboxError` from any method means that the sandbox has failed, through no fault of the commands.
    """

    def __init__(self, machine: Machine, limits: WorkspaceLimits, folder: str, user: str, profile: str) -> None:
        self.machine, self._profile = machine, profile
        self.limits, self.folder, self.user = limits, folder, user
        self._state = f"/dev/shm/.shell-{secrets.token_hex(4)}"
        self._seconds_left = limits.total_seconds

    def run(self, command: str, *, seconds: float | None = None) -> Output:
        """Run a bash command. The directory, variables and functions stay for the next, as do background processes.

        It has no input. Past `seconds`, or the limit on output, it is stopped, and the shell is as it was before it.
        """
        if self._seconds_left <= 0:
            return Output(
                "", "", f"not run: the {self.limits.total_seconds:g} s for commands are used up", Limit.WALL_TIME
            )
        seconds = min(seconds or self.limits.command_seconds, self._seconds_left)
        parts = {"state": self._state, "folder": self.folder, "profile": self._profile, "command": command}
        script = _SHELL.format_map({name: shlex.quote(part) for name, part in parts.items()})
        started = time.monotonic()
        response = self.execute(Request(script, seconds, self.limits.output_mb << 20, user=self.user))
        self._seconds_left -= time.monotonic() - started
        stdout, stderr = (stream.decode(errors="replace") for stream in (response.stdout, response.stderr))
        return Output(stdout, stderr, self._failure(response, seconds), response.limit)

    def read(self, path: str) -> str:
        """A file's text. A relative path starts from `folder`. Raises `FileNotFoundError`, or another `OSError`."""
        return self.read_bytes(path).decode(errors="replace")

    def read_bytes(self, path: str) -> bytes:
        whole = self._quoted(path)
        script = f"[[ -f {whole} ]] || exit {_NO_SUCH_FILE}; cat {whole}"
        response = self.execute(Request(script, self.limits.command_seconds, MOST_READ_MB << 20))
        if response.status == _NO_SUCH_FILE or self.destroyed:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        if response.status or response.limit:
            why = f"it is larger than {MOST_READ_MB} MB" if response.limit is Limit.OUTPUT else response.last_words
            raise FilesError(f"{path} cannot be read: {why}")
        return response.stdout

    def write(self, path: str, content: str | bytes) -> None:
        """Write a file, and make the folders that lead to it. Raises `OSError`."""
        data, whole = content.encode(errors="replace") if isinstance(content, str) else content, self._quoted(path)
        script = f'mkdir -p "$(dirname {whole})" && cat >{whole}'
        response = self.execute(Request(script, self.limits.command_seconds, 1 << 20, data, self.user))
        if response.status:
            raise FilesError(f"{path} cannot be written: {response.last_words}")

    def new_shell(self, user: str | None = None) -> "Workspace":
        """The same files and processes, with a shell that is as this one was at its start."""
        return Workspace(self.machine, self.limits, self.folder, self.user if user is None else user, self._profile)

    def end_processes(self) -> None:
        """End all that commands have left running."""
        self.machine.end_processes()

    def execute(self, request: Request) -> Response:
        """Run a script outside any shell, with bytes for its input and output."""
        return self.machine.execute(request)

    @property
    def destroyed(self) -> str:
        """How its own commands put an end to it, if they have."""
        return self.machine.destroyed

    def close(self) -> None:
        """Remove it, with its files and processes."""
        self.machine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _quoted(self, path: str) -> str:
        return shlex.quote(posixpath.join(self.folder, path))

    def _failure(self, response: Response, seconds: float) -> str | None:
        if self.destroyed:
            return f"the workspace is gone: {self.destroyed}"
        if response.limit is Limit.WALL_TIME:
            return f"stopped after {seconds:.3g} s"
        if response.limit is Limit.OUTPUT:
            return f"stopped after {self.limits.output_mb} MB of output"
        if response.status == _KILLED:
            return f"killed, by a signal or by the limit of {self.limits.memory_mb} MB of memory"
        return f"exit status {response.status}" if response.status else None
