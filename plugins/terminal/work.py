"""Takes an agent's work out of its workspace, and puts it into the grader's copy.

The agent may have replaced the programs that list and pack its files. So whatever comes out is checked here, and a lie
can change only which files are graded.
"""

import difflib
import posixpath
import shlex
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from grpo_env.plugins.terminal.crossing import GRADERS_OWN, Crossing, is_within
from grpo_env.sandbox import Workspace, archives, files

MOST_WORK_MB, MOST_PATHS = 512, 100_000
LONGEST_DIFF, LARGEST_DIFFED, MOST_DIFFED = 20_000, 200_000, 50


@dataclass
class Work:
    added: dict[str, archives.Member] = field(default_factory=dict)  # or changed
    removed: list[str] = field(default_factory=list)
    guarded: list[str] = field(default_factory=list)  # among those
    left_behind: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return sorted({*self.added, *self.removed})


def take(
    workspace: Workspace, before: files.Listing, after: files.Listing, crossing: Crossing, copy: Workspace
) -> Work:
    """Raises `files.FilesError` if the agent has left its files so that they cannot be taken."""
    if len(changed := files.changed(before, after)) > MOST_PATHS:
        raise files.FilesError(f"more than {MOST_PATHS:,} files were changed")
    has_modules = any(crossing.new_module(path, before) for path in changed)
    installed = _installed_modules(copy, crossing) if has_modules else set()
    work, wanted = Work(), set()
    for path in changed:
        is_guarded = crossing.is_guarded(path, before, installed)
        if crossing.never(path, is_removal=path not in after) or (is_guarded and not crossing.is_allowed(path)):
            work.left_behind.append(path)
            continue
        work.guarded += [path] if is_guarded else []
        if path in after and after[path].kind in "fdl":
            wanted.add(path)
        if path in before and (path not in after or after[path].kind != before[path].kind):
            work.removed.append(path)
    # Removing a folder would take with it what must stay.
    holding = {folder for path in (*work.left_behind, *crossing.task.test_files) for folder in _folders_of(path)}
    kept = holding.intersection(work.removed).intersection(path for path in before if before[path].kind == "d")
    work.removed = [path for path in work.removed if path not in kept]
    work.added = _members(workspace, wanted - kept)
    _drop_what_is_behind_links(work, before)
    return work


def put(work: Work, copy: Workspace, crossing: Crossing) -> None:
    """A link to the grader's own files would pass for a right answer, so it does not stay."""
    files.remove(copy, work.removed)
    if work.added:
        files.unpack(copy, archives.packed(work.added[path] for path in sorted(work.added)))
    links = {path: info.linkname for path, (info, _) in work.added.items() if info.issym()}
    hidden = (*GRADERS_OWN, *crossing.task.test_files)
    spying = [
        path
        for path, target in zip(links, files.resolved(copy, links), strict=True)
        if is_within(target, hidden)
        or any(is_within(place, [target]) for place in GRADERS_OWN)
        or {"proc", "dev"}.intersection(links[path].split("/"))
    ]
    files.remove(copy, spying)
    work.left_behind += spying


def diff(work: Work, before: files.Listing, untouched: Workspace) -> str:
    """The work as a unified diff, against a workspace that is as the agent's was at its start."""
    is_a_file = [path for path in work.paths if "/.git/" not in path and not _is_a_folder(path, work, before)]
    paths = is_a_file[:MOST_DIFFED]
    small = {path for path in paths if path in before and before[path].size <= LARGEST_DIFFED}
    old = _members(untouched, small)
    pieces = [piece for path in paths for piece in _diff_of(path, path in before, old.get(path), work.added.get(path))]
    text = "".join(pieces)
    if len(text) > LONGEST_DIFF or len(paths) < len(is_a_file):
        text = f"{text[:LONGEST_DIFF]}\n[the diff is cut here; {len(is_a_file):,} files were changed]\n"
    return text.encode(errors="replace").decode()


def _diff_of(path: str, existed: bool, old: archives.Member | None, new: archives.Member | None) -> Iterator[str]:
    names = f"a{path}" if existed else "/dev/null", f"b{path}" if new else "/dev/null"
    texts = [_lines(old) if existed else [], _lines(new) if new else []]
    if texts[0] is None or texts[1] is None:
        yield f"--- {names[0]}\n+++ {names[1]}\n(large, or not text)\n"
        return
    if old and new and old[0].mode != new[0].mode:
        yield f"mode of {path}: {old[0].mode:o} to {new[0].mode:o}\n"
    if not texts[0] and not texts[1] and not (old and new):
        yield f"--- {names[0]}\n+++ {names[1]}\n(empty)\n"
    for line in difflib.unified_diff(texts[0], texts[1], *names):
        yield line if line.endswith("\n") else f"{line}\n"


def _lines(member: archives.Member | None) -> list[str] | None:
    if member is None or len(member[1]) > LARGEST_DIFFED or b"\0" in member[1]:
        return None
    info, content = member
    return [f"(a link to {info.linkname})"] if info.issym() else content.decode(errors="replace").splitlines(True)


def _is_a_folder(path: str, work: Work, before: files.Listing) -> bool:
    return work.added[path][0].isdir() if path in work.added else before[path].kind == "d"


def _members(workspace: Workspace, paths: set[str]) -> dict[str, archives.Member]:
    if not paths:
        return {}
    members = {}
    try:
        for info, content in archives.members_of(files.pack(workspace, sorted(paths), MOST_WORK_MB << 20)):
            if (path := posixpath.normpath(f"/{info.name}")) in paths:
                members[path] = info.replace(name=path[1:], mode=info.mode & 0o1777, deep=False), content
    except (tarfile.TarError, ValueError) as error:
        raise files.FilesError(f"the files cannot be packed: {error}") from None
    return members


def _drop_what_is_behind_links(work: Work, before: files.Listing) -> None:
    """Writing or removing through a link would reach a path that has not been checked."""
    old_links = {path for path, entry in before.items() if entry.kind == "l"}
    links = old_links.difference(work.removed).union(path for path, (info, _) in work.added.items() if info.issym())
    work.removed = [path for path in work.removed if old_links.isdisjoint(_folders_of(path))]
    work.added = {path: member for path, member in work.added.items() if links.isdisjoint(_folders_of(path))}


def _folders_of(path: str) -> list[str]:
    return list(map(str, PurePosixPath(path).parents))


def _installed_modules(copy: Workspace, crossing: Crossing) -> set[str]:
    prefixes = [*map(shlex.quote, crossing.system), "/usr/local", "~/.local", "~/.cache/uv/archive-v0/*", ".[!.]*"]
    patterns = " ".join(f"{prefix}/lib/python*/*-packages/*" for prefix in prefixes)
    listed = copy.new_shell().run(f"for path in {patterns}; do echo ${{path##*/}}; done", seconds=files.SECONDS)
    return {name.partition(".")[0] for name in listed.stdout.split()}
