"""What a workspace is made from, and what it may use."""

import hashlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from grpo_env.sandbox.jobs import SandboxError, check_above_zero

DEFAULT_FOLDER = "/app"
_REFERENCE = re.compile(r"(\$\{\w+(?::-[^}\"`$]*)?\})")


class BuildError(SandboxError):
    """The sandbox works, but this blueprint cannot be built in it."""


@dataclass(frozen=True)
class WorkspaceLimits:
    """What one workspace may use, such as `WorkspaceLimits(memory_mb=512, command_seconds=5)`.

    `total_seconds` is for all of one shell's commands together, and the time between them does not count.
    `output_mb` is for one command, which is stopped when it prints more.
    """

    memory_mb: int = 2048
    disk_mb: int = 2048
    processes: int = 256
    cpus: float = 2
    command_seconds: float = 30
    total_seconds: float = 1800
    output_mb: int = 8
    network: bool = False

    def __post_init__(self) -> None:
        check_above_zero({name: value for name, value in vars(self).items() if name != "network"})


@dataclass(frozen=True)
class Step:
    """A script that is run once, as root, and whose result every workspace of the blueprint then starts from.

    `archive` is a tar file that is unpacked at / first. Only Docker can give a step the network.
    """

    script: str
    archive: bytes = field(default=b"", repr=False)
    has_network: bool = False


@dataclass(frozen=True)
class Blueprint:
    """What a workspace starts as. With neither `image` nor `context`, it has just the system's programs.

        Blueprint(image="python:3.12-slim", files={"in.log": "b\\na\\n"})

    `context` is a tar file of a folder with a Dockerfile, which is built unless the engine already has `image`.
    `files` are written at each start, from `folder`, where commands also start. In the values of `variables`,
    `${NAME}` stands for the workspace's own variable, and never for the host's.
    """

    image: str | None = None
    context: bytes | None = field(default=None, repr=False)
    steps: tuple[Step, ...] = ()
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    folder: str | None = None  # by default, the image's
    user: str | None = None  # by default, the image's
    variables: Mapping[str, str] = field(default_factory=dict)
    build_seconds: float = 1800


@dataclass(frozen=True)
class Image:
    """A built blueprint: what a backend starts, and the defaults that its Dockerfile set."""

    id: str
    folder: str = DEFAULT_FOLDER
    user: str = ""
    profile: str = ""  # shell lines that set its variables
    name: str = ""  # by which a Dockerfile can start from it


def exports(variables: Mapping[str, str]) -> str:
    """Shell lines that set the variables."""
    lines = []
    for name, value in variables.items():
        pieces = (f'"{piece}"' if at % 2 else shlex.quote(piece) for at, piece in enumerate(_REFERENCE.split(value)))
        lines.append(f"export {shlex.quote(name)}={''.join(pieces)}\n")
    return "".join(lines)


def digest_of(*parts: str | bytes | Step) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Step):
            part = digest_of(part.script, part.archive, str(part.has_network))
        digest.update(hashlib.sha256(part if isinstance(part, bytes) else part.encode(errors="replace")).digest())
    return digest.hexdigest()[:32]
