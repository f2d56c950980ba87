"""A terminal task, whichever format it came in."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from grpo_env.sandbox import Blueprint, Workspace, archives, digest_of, exports, files


@dataclass(frozen=True)
class Result:
    """What came of running a task's tests. Without a score, they gave no verdict, and `reason` says why."""

    score: float | None
    reason: str
    output: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    passed: tuple[str, ...] = ()  # the tests that their runner reported so


class Tests(Protocol):
    def run(self, workspace: Workspace, seconds: float) -> Result:
        """Put the tests into a workspace that holds the work, and run them."""


@dataclass(frozen=True)
class Solution:
    archive: bytes = field(repr=False)  # of /solution
    command: str
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(self, workspace: Workspace) -> str:
        """Returns the end of what it printed, if it failed."""
        files.unpack(workspace, self.archive)
        script = f"{exports(self.variables)}{self.command} >/dev/shm/said 2>&1 || tail -c 300 /dev/shm/said"
        output = workspace.new_shell().run(script, seconds=workspace.limits.total_seconds)
        files.remove(workspace, ["/solution"])
        return " ".join((output.failure or output.stdout).split())


@dataclass(frozen=True)
class TerminalTask:
    blueprint: Blueprint  # the agent's
    grader: Blueprint
    tests: Tests
    solution: Solution | None
    limits: Mapping[str, float] = field(default_factory=dict)  # that the task asks for
    grading_seconds: float = 600
    artifacts: tuple[str, ...] = ()  # paths that are work, wherever they are
    test_files: tuple[str, ...] = ()  # as the grader has them
    is_repository: bool = False
    is_graded_by_python: bool = True  # so that a new module could hide one that the grader imports
    notes: tuple[str, ...] = ()  # each is words to follow "3 tasks"

    @functools.cached_property
    def digest(self) -> str:
        """Of all that decides a grade, but for the images."""
        tests = (part if isinstance(part, bytes) else ascii(part) for part in vars(self.tests).values())
        return digest_of(ascii(self), *tests, self.solution.archive if self.solution else "")


def script_archive(scripts: Mapping[str, str]) -> bytes:
    return archives.packed(archives.from_files(scripts))
