"""The two errors that reach users. Each is one line that names the cause and the fix."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave or must install is wrong or missing. The command line exits with 2."""


class RunError(RuntimeError):
    """Work that had started cannot go on. The command line exits with 1."""


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> InputError:
    """The error for a name that does not exist: it gives the nearest name, or else all of them."""
    names = sorted(known)
    near = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(names) or '(none)'}."
    return InputError(f"unknown {kind} {name!r}. {hint} {advice}".rstrip())


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
