"""Reads a folder of Harbor tasks. A task's row holds only where its folder is, which is read when it is played."""

import dataclasses
import difflib
import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic

from grpo_env import InputError, Task
from grpo_env.plugins.terminal import installers
from grpo_env.plugins.terminal.options import Options
from grpo_env.plugins.terminal.reward_file import RewardFileTests
from grpo_env.plugins.terminal.task import Solution, TerminalTask
from grpo_env.sandbox import Blueprint, Step, archives, digest_of

COLUMN = "harbor_folder"
MOST_MB, MOST_TEXT_BYTES, DEEPEST = 1024, 1 << 20, 3
LONGEST_BUILD_SECONDS = 7200
_MARKS = ("task.toml", "instruction.md", "tests/test.sh")
_PYTHON = re.compile(rb"python|pytest|\buvx?\b|^(?:import|from) \w", re.MULTILINE)
_KEYS = """agent verifier solution environment artifacts steps metadata task version schema_version source timeout_sec
    user env environment_mode docker_image workdir cpus gpus gpu_types tpu os memory memory_mb storage storage_mb
    build_timeout_sec allow_internet network_mode healthcheck mcp_servers""".split()
_HOST_VARIABLE = re.compile(r"\$\{(\w+)(:-[^}]*)?\}")


def _as_megabytes(size: Any) -> Any:
    found = re.fullmatch(r"(?i)([\d.]+) *([KMG])i?B?", str(size))
    if not found and isinstance(size, str) and not size.isdigit():
        raise ValueError('write a number of megabytes, or a size such as "2G"')
    return round(float(found[1]) * {"K": 1 / 1024, "M": 1, "G": 1024}[found[2].upper()]) if found else size


Megabytes = Annotated[pydantic.PositiveInt | None, pydantic.BeforeValidator(_as_megabytes)]


class _Table(pydantic.BaseModel, coerce_numbers_to_str=True, extra="allow"):
    """`[agent]`, `[verifier]` or `[solution]`."""

    timeout_sec: pydantic.PositiveFloat | None = None
    user: str | None = None
    env: dict[str, str] = {}


class _Environment(_Table):
    docker_image: str | None = None
    workdir: str | None = None
    cpus: pydantic.PositiveFloat | None = None
    memory_mb: Megabytes = pydantic.Field(None, validation_alias=pydantic.AliasChoices("memory_mb", "memory"))
    storage_mb: Megabytes = pydantic.Field(None, validation_alias=pydantic.AliasChoices("storage_mb", "storage"))
    build_timeout_sec: pydantic.PositiveFloat = 1800
    allow_internet: bool | None = None
    network_mode: str | None = None


class _Settings(pydantic.BaseModel, extra="allow"):
    agent: _Table = _Table()
    verifier: _Table = _Table()
    solution: _Table = _Table()
    environment: _Environment = _Environment.model_validate({})
    artifacts: list[str | dict[str, Any]] = []


def tasks_in(folder: Path) -> list[Task]:
    """The tasks at or under a folder, each named for its own. None, if it holds no such thing."""
    return [_row(each) for each in _task_folders(folder.resolve(), DEEPEST)]


def _task_folders(folder: Path, depth: int) -> Iterator[Path]:
    if any((folder / mark).exists() for mark in _MARKS):
        yield folder
    elif depth:
        for inner in sorted(folder.iterdir()):
            if inner.is_dir() and not inner.name.startswith((".", "__")):
                yield from _task_folders(inner, depth - 1)


def _row(folder: Path) -> Task:
    """A task that cannot be read is still a task, so that it is refused by name beside the others."""
    try:
        prompt = _text(folder, "instruction.md").strip()
        digest = digest_of(*(_text(folder, name) for name in ("task.toml", "tests/test.sh")))
    except ValueError:
        prompt, digest = "", ""
    columns = {COLUMN: str(folder), "digest": digest}
    return Task(folder.name, prompt or f"({folder.name} has no instruction)", columns=columns)


def read(folder: Path, options: Options) -> TerminalTask:
    """Raises `ValueError` for a task that cannot be played."""
    if not folder.is_dir():
        raise ValueError(f"its folder {folder} is no longer there")
    settings = _settings(folder)
    _refuse_unsupported(folder, settings)
    for name in ("instruction.md", "tests/test.sh"):
        if not _text(folder, name).strip():
            raise ValueError(f"it has no {name}, or that is empty")
    blueprint = _blueprint(folder, settings, options)
    preparing, script = installers.split(_text(folder, "tests/test.sh"), keeps_python_version=not options.image)
    others = [member for member in _members(folder, "tests", "/tests") if member[0].name != "tests/test.sh"]
    grader = dataclasses.replace(blueprint, user=None)
    if preparing:
        needed = archives.packed(others) if "/tests" in preparing else b""
        step = Step(f"cd {shlex.quote(blueprint.folder or '.')} || true\n{preparing}", needed, has_network=True)
        grader = dataclasses.replace(grader, steps=(step,))
    variables = _variables(settings.verifier.env, options, is_needed=True) | (installers.OFFLINE if preparing else {})
    environment = settings.environment
    asked = {"memory_mb": environment.memory_mb, "disk_mb": environment.storage_mb, "cpus": environment.cpus}
    asked["total_seconds"] = settings.agent.timeout_sec
    asked["network"] = environment.network_mode == "public" if environment.network_mode else environment.allow_internet
    sources = (each if isinstance(each, str) else str(each.get("source", "")) for each in settings.artifacts)
    return TerminalTask(
        blueprint,
        grader,
        RewardFileTests.of(script, others, variables, settings.verifier.user),
        _solution(folder, settings, options),
        {name: value for name, value in asked.items() if value is not None},
        settings.verifier.timeout_sec or 600,
        tuple(posixpath.normpath(source) for source in sources if source),
        tuple(f"/{info.name}" for info, _ in others if info.isreg()),
        is_graded_by_python=any(map(_PYTHON.search, [script.encode(), *(text for _, text in others)])),
    )


def _settings(folder: Path) -> _Settings:
    try:
        settings = _Settings.model_validate(tomllib.loads(_text(folder, "task.toml")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"its task.toml is not valid TOML: {error}") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        said = "it must be a table" if first["type"] == "model_type" else first["msg"].removeprefix("Value error, ")
        raise ValueError(f"in its task.toml, {'.'.join(map(str, first['loc'][:3]))}: {said}") from None
    for table in (settings, settings.agent, settings.verifier, settings.solution, settings.environment):
        for key in (table.model_extra or {}).keys() - set(_KEYS):  # Harbor adds keys, so only a near miss is refused
            if meant := difflib.get_close_matches(key, _KEYS, 1, 0.85):
                raise ValueError(f"its task.toml has the unknown key {key!r}. Did you mean {meant[0]!r}?")
    return settings


def _refuse_unsupported(folder: Path, settings: _Settings) -> None:
    environment = settings.environment.model_extra or {}
    needs = {
        "several containers (docker-compose)": any((folder / "environment").glob("*compose.y*ml")),
        "a GPU (gpus)": environment.get("gpus") or environment.get("gpu_types"),
        "a TPU (tpu)": environment.get("tpu"),
        "MCP servers (mcp_servers)": environment.get("mcp_servers"),
        "a service that runs from the start (healthcheck)": environment.get("healthcheck"),
        "another system than Linux (os)": str(environment.get("os", "linux")).lower() != "linux",
        "several stages (steps)": (settings.model_extra or {}).get("steps"),
        "an image of the grader's own (verifier.environment)": (settings.verifier.model_extra or {}).get("environment"),
    }
    if unsupported := [what for what, is_needed in needs.items() if is_needed]:
        raise ValueError(f"it needs {' and '.join(unsupported)}, which is not supported")


def _blueprint(folder: Path, settings: _Settings, options: Options) -> Blueprint:
    environment, members = settings.environment, _members(folder, "environment", "")
    has_dockerfile = any(info.name == "Dockerfile" for info, _ in members)
    return Blueprint(
        environment.docker_image,
        archives.packed(members) if has_dockerfile else None,
        files={} if has_dockerfile else {info.name: content for info, content in members if info.isreg()},
        folder=environment.workdir,
        user=settings.agent.user,
        variables=_variables(environment.env, options),
        build_seconds=min(environment.build_timeout_sec, LONGEST_BUILD_SECONDS),
    )


def _solution(folder: Path, settings: _Settings, options: Options) -> Solution | None:
    if not (script := _text(folder, "solution/solve.sh")):
        return None
    own = archives.from_files({"/solution/solve.sh": script if script.startswith("#!") else f"#!/bin/bash\n{script}"})
    archive = archives.packed([*_members(folder, "solution", "/solution"), *own])
    return Solution(archive, "/solution/solve.sh", _variables(settings.solution.env, options))


def _variables(table: Mapping[str, str], options: Options, is_needed: bool = False) -> dict[str, str]:
    """Harbor fills ${NAME} from the host. Here that takes the user's word, and it is otherwise the workspace's own."""

    def filled(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name in options.variables:
            if name not in os.environ and not default:
                raise InputError(f"terminal.variables names {name}, which is not set.")
            return os.environ.get(name, found[0])
        if is_needed and not default and name not in ("PATH", "HOME", "PYTHONPATH"):
            raise ValueError(f"its grader wants the host's {name}. --option terminal.variables={name} gives it")
        return found[0]

    return {name: _HOST_VARIABLE.sub(filled, value) for name, value in table.items()}


def _members(folder: Path, name: str, to: str) -> list[archives.Member]:
    """A shell script that was saved on Windows gets the line ends that bash needs."""
    if not _inside(folder, name).is_dir():
        return []
    if sum(path.lstat().st_size for path in (folder / name).rglob("*")) > MOST_MB << 20:
        raise ValueError(f"its folder {name} is larger than {MOST_MB} MB")
    return [
        (info, content.replace(b"\r\n", b"\n") if to and info.name.endswith(".sh") else content)
        for info, content in archives.from_folder(folder / name, to)
    ]


def _text(folder: Path, name: str) -> str:
    """Empty, if there is no such file."""
    if not (path := _inside(folder, name)).is_file():
        return ""
    if path.stat().st_size > MOST_TEXT_BYTES * (16 if name.endswith("solve.sh") else 1):
        raise ValueError(f"its {name} is too large: the limit is 1 MB, and 16 MB for solve.sh")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"its {name} is not UTF-8. Save it as that") from None


def _inside(folder: Path, name: str) -> Path:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"its {name} is a link to something outside its folder")
    return folder / name
