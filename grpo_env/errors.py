"""The two errors that reach users. Each is one line that names the cause and the fix."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class InputError(ValueError):
    """Something that the user gave or must install is wrong or missing. The command line exits with 2."""


class RunError(RuntimeError):
    """Work that had started cannot go on. The command line exits with 1."""


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> InputError:
    """The error for a name that does not exist: it gives the nearest name, or else all of them."""
    names = sorted(known)
    near = [known for known in names if _initials(known) == name.lstrip("-")]
    near = near or difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(names) or '(none)'}."
    return InputError(f"unknown {kind} {name!r}. {hint} {advice}".rstrip())


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def describe_theirs(error: BaseException) -> str:
    """An error from a plugin that we called, with the last line of the plugin's file that it came through."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    if not (own := [frame for frame in frames if frame.filename == frames[0].filename]):
        return describe(error)
    return f"{describe(error)} ({Path(own[-1].filename).name}, line {own[-1].lineno})"


def _initials(name: str) -> str | None:
    """lr, for --learning-rate."""
    words = name.replace("-", " ").replace("_", " ").split()
    return "".join(word[0] for word in words) if len(words) > 1 else None
