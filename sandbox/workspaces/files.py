"""Lists a workspace's files, and moves many at once. It uses the workspace's own `find` and `tar`.

Whoever has run commands in a workspace may have replaced those. So what comes out is only what the workspace says of
itself, and must be treated as any other input.
"""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from grpo_env.sandbox.jobs import Limit
from grpo_env.sandbox.workspaces.connection import Request, Response

NOT_FILES = ("/proc", "/sys", "/dev")
MOST_LISTED_BYTES = 64 << 20
SECONDS = 600


class FilesError(OSError):
    """The workspace runs, but its files could not be listed, read or written."""


class Executes(Protocol):
    def execute(self, request: Request) -> Response: ...


class Entry(NamedTuple):
    kind: str  # f for a file, d for a folder, l for a symbolic link
    stamp: str  # it differs after any change

    @property
    def size(self) -> int:
        return int(self.stamp.split()[1]) if self.kind == "f" else 0


Listing = Mapping[str, Entry]


def listing(workspace: Executes, roots: Iterable[str] = ("/",), skipped: Iterable[str] = ()) -> Listing:
    """All that is at or under the roots, by path. Mounts, and what matches a pattern of `skipped`, are left out."""
    pruned = " -o ".join(f"-path {shlex.quote(pattern)}" for pattern in (*NOT_FILES, *skipped))
    folders, others = r"-type d -printf 'd%m %U %G\0%p\0'", r"-printf '%y%m %s %T@ %C@\0%p\0'"
    finds = (
        f"[[ -w {root} ]] && find {root} -xdev \\( {pruned} \\) ! -path {root} -prune -o {folders} -o {others}"
        for root in map(shlex.quote, roots)
    )
    script = "\n".join(["find / -maxdepth 0 -printf '' || exit", *finds, "true"])  # a root need not exist
    fields = os.fsdecode(_checked(workspace, Request(script, SECONDS, MOST_LISTED_BYTES), "listed")).split("\0")
    return {path: Entry(stamp[:1], stamp) for stamp, path in zip(fields[::2], fields[1::2], strict=False)}


def changed(before: Listing, after: Listing) -> list[str]:
    """The paths that were added, changed or removed."""
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def pack(workspace: Executes, paths: Collection[str], most_bytes: int) -> bytes:
    """A tar file of just these paths. Those that do not exist are left out."""
    script = "tar -c -C / --no-recursion --hard-dereference --numeric-owner --ignore-failed-read --null -T -"
    names = _separated(f".{path}" for path in paths)
    return _checked(workspace, Request(script, SECONDS, most_bytes, names), "packed")


def unpack(workspace: Executes, archive: bytes, first: str = "") -> None:
    """`first` is a script to run beforehand."""
    script = f"{first}\ntar -x -p -C / --numeric-owner --warning=no-timestamp"
    _checked(workspace, Request(script, SECONDS, MOST_LISTED_BYTES, archive), "written")


def remove(workspace: Executes, paths: Collection[str]) -> None:
    if paths:
        _checked(workspace, Request("xargs -0 rm -rf --", SECONDS, MOST_LISTED_BYTES, _separated(paths)), "removed")


def resolved(workspace: Executes, paths: Collection[str]) -> list[str]:
    """Where each path leads, through all links, whether or not there is anything."""
    if not paths:
        return []
    script = """while IFS= read -r -d '' path; do realpath -z -m -- "$path" || printf '%s\\0' "$path"; done"""
    found = _checked(workspace, Request(script, SECONDS, MOST_LISTED_BYTES, _separated(paths)), "followed")
    return os.fsdecode(found).split("\0")[:-1]


def _separated(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _checked(workspace: Executes, request: Request, done: str) -> bytes:
    response = workspace.execute(request)
    if response.limit is Limit.OUTPUT:
        raise FilesError(f"the files cannot be {done}: they take more than {request.most_bytes >> 20} MB")
    if response.status or response.limit:
        why = response.stderr[-200:].decode(errors="replace").strip() or f"status {response.status}"
        raise FilesError(f"the files cannot be {done}: {why}")
    return response.stdout
