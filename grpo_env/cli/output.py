"""Where a command's result goes: stdout, or a file that appears only when it is whole and replaces nothing of value."""

import contextlib
import fcntl
import glob
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

from grpo_env.errors import InputError
from grpo_env.runs.atomic import PARTIAL, atomically
from grpo_env.runs.folder import Run

HEAD_CHARACTERS = 1 << 25
IsOurs = Callable[[IO[str]], bool]
"""Whether an open file is what the same command wrote earlier."""


def rows_with(columns: Collection[str]) -> IsOurs:
    def has_those_columns(file: IO[str]) -> bool:
        row = json.loads(file.readline(HEAD_CHARACTERS))
        return isinstance(row, dict) and row.keys() >= set(columns)

    return has_those_columns


@contextlib.contextmanager
def output(out: str | None, sources: Iterable[str], is_ours: IsOurs, flag: str = "--out") -> Iterator[IO[str]]:
    if out is None or out == "-":
        data = sys.stdout
        with contextlib.redirect_stdout(sys.stderr):  # a library may print at any moment, as Ray does of a lost node
            yield data
        return
    is_stream = Path(out).exists() and not Path(out).is_file() and not Path(out).is_dir()  # such as /dev/null
    path = Path(os.path.realpath(out))
    if not is_stream:
        _check_replaceable(path, sources, is_ours, f"{flag} {out}")
    with contextlib.ExitStack() as stack:
        try:
            if not is_stream:
                stack.enter_context(_only_writer(path))
            target = Path(out) if is_stream else stack.enter_context(atomically(path))
            file = stack.enter_context(target.open("w", encoding="utf-8", errors="replace"))
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}. Choose another {flag}.") from None
        yield file


def _check_replaceable(path: Path, sources: Iterable[str], is_ours: IsOurs, label: str) -> None:
    if path.is_dir():
        raise InputError(f"{label} is a folder. Name a file in it.")
    run = Run.around(path)
    if run and run.owns(path) and not (path == run.report and label.endswith(".html")):
        raise InputError(f"{label} is one of the files of the run {run.path}. Choose another file.")
    if not path.exists() or not path.stat().st_size:
        return
    if any(_is_read_from(path, source) for source in sources):
        raise InputError(f"{label} is the input, or a part of it. Choose another file, so that nothing is lost.")
    with contextlib.suppress(OSError, ValueError, RecursionError), path.open(encoding="utf-8") as file:
        if is_ours(file):
            return
    raise InputError(f"{label} exists, and this command did not write it. Choose another file, or remove that one.")


def _is_read_from(path: Path, source: str) -> bool:
    named = Path(source).expanduser()
    if named.is_dir():
        is_data = path.suffix != ".html" and not Run(named).manifest.is_file()
        return is_data and path.is_relative_to(named.resolve())
    files = [named] if named.exists() else map(Path, glob.glob(str(named), recursive=True))  # noqa: PTH207
    return any(path.samefile(file) for file in files)


@contextlib.contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    """The system releases the lock however the process ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".{path.name}.lock{PARTIAL}")
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another command is writing {path}. Wait for it, or choose another file.") from None
        for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*{PARTIAL}"):
            left_by_a_kill.unlink()
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
