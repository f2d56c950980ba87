"""Tar files, in which files travel to a workspace and from it."""

import io
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

Member = tuple[tarfile.TarInfo, bytes]

_LONG_AGO = 1_600_000_000  # so that equal files give equal archives, and any change to one shows in its time


def packed(members: Iterable[Member]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for info, content in members:
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def members_of(data: bytes) -> Iterator[Member]:
    """Its files, folders and symbolic links. Nothing is written to disk. Raises `tarfile.TarError`."""
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for info in archive:
            if info.isdir() or info.issym():
                yield info, b""
            elif info.isreg() and not info.issparse() and (file := archive.extractfile(info)):
                yield info, file.read()


def from_files(files: Mapping[str, str | bytes]) -> Iterator[Member]:
    """A file that starts with #! may be run."""
    for path, content in files.items():
        data = content.encode(errors="replace") if isinstance(content, str) else content
        yield _info(path, tarfile.REGTYPE, 0o755 if data.startswith(b"#!") else 0o644), data


def from_folder(folder: Path, to: str = "") -> Iterator[Member]:
    """All that is in the folder, as if it were at `to`. A link stays a link, so it brings nothing from outside."""
    for path in sorted(folder.iterdir()):
        name = f"{to}/{path.name}"
        if path.is_symlink():
            info = _info(name, tarfile.SYMTYPE, 0o777)
            info.linkname = str(path.readlink())
            yield info, b""
        elif path.is_dir():
            yield _info(name, tarfile.DIRTYPE, 0o755), b""
            yield from from_folder(path, name)
        elif path.is_file():
            yield _info(name, tarfile.REGTYPE, 0o755 if path.stat().st_mode & 0o100 else 0o644), path.read_bytes()


def _info(path: str, kind: bytes, mode: int) -> tarfile.TarInfo:
    info = tarfile.TarInfo(path.lstrip("/"))
    info.type, info.mode, info.mtime = kind, mode, _LONG_AGO
    return info
