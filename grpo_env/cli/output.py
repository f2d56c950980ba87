"""Where a command's rows go: stdout, or a file that appears only when it is whole."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from grpo_env.errors import InputError
from grpo_env.runs.atomic import atomically


@contextlib.contextmanager
def output(out: str | None, source: str, flag: str = "--out") -> Iterator[IO[str]]:
    if out in (None, "-"):
        yield sys.stdout
        return
    path = Path(os.path.realpath(str(out)))
    if path.is_dir():
        raise InputError(f"{flag} {out} is a folder. Name a file, such as {Path(str(out), 'out.jsonl')}.")
    if path.exists() and Path(source).exists() and path.samefile(source):
        raise InputError(f"{flag} {out} is the input. Choose another file, so that nothing is lost.")
    is_stream = Path(str(out)).exists() and not Path(str(out)).is_file()  # such as /dev/null
    with contextlib.ExitStack() as stack:
        try:
            target = Path(str(out)) if is_stream else stack.enter_context(atomically(path))
            file = stack.enter_context(target.open("w", encoding="utf-8"))
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}. Choose another {flag}.") from None
        yield file
