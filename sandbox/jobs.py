"""What goes into a sandbox and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class SandboxError(RuntimeError):
    """The sandbox failed, or a test could not be run. It says nothing about the program."""


class SuiteError(SandboxError):
    """The sandbox works, but the tests cannot run in it as written: their set-up fails, for example."""


class SandboxMissing(SandboxError):
    """There is no sandbox to start. The message says how to get one."""


@dataclass(frozen=True)
class Limits:
    """The resources that one run of a program may use, such as `Limits(cpu_seconds=2, memory_mb=256)`.

    CPU time is the main limit; wall time only ends a program that waits. Both count all of a program's processes, and
    neither counts queueing for a core. With `total_seconds`, they apply to each test or input, and `total_seconds`
    bounds the sum. `memory_mb` bounds each process's address space, and all that the program's processes and files
    hold together. `resident_mb` is a data set's own limit on memory in use.
    """

    cpu_seconds: float = 10
    wall_seconds: float = 30.0
    memory_mb: int = 1024
    processes: int = 16
    file_mb: int = 16
    output_mb: int = 8
    total_seconds: float | None = field(default=None, repr=False)
    resident_mb: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_above_zero(vars(self))


def check_above_zero(limits: Mapping[str, float | None]) -> None:
    for name, value in limits.items():
        if value is not None and not value > 0:
            raise ValueError(f"the limit {name} must be above 0, not {value}")


class Limit(StrEnum):
    """A limit that ended a program."""

    CPU_TIME = "cpu_time"
    WALL_TIME = "wall_time"
    MEMORY = "memory"
    OUTPUT = "output"
    FILE_SIZE = "file_size"

    @property
    def is_time(self) -> bool:
        return self in (Limit.CPU_TIME, Limit.WALL_TIME)


@dataclass(frozen=True)
class Output:
    """What a script printed and how it ended, from `Sandbox.run`. `failure` is None if it succeeded."""

    stdout: str
    stderr: str
    failure: str | None  # the exception, exit status or limit that ended it, if it did not end well
    limit: Limit | None = None
    missing_module: str | None = None  # one that the program failed to import


@dataclass(frozen=True)
class Suite:
    """Python source that tests a solution from another process. Each test passes unless it raises.

        suite = Suite("double", tests=("assert double(2) == 4", "assert double(0) == 0"))
        outcomes = sandbox.test(["def double(x): return 2 * x"], suite)

    `entry_point` (which may be empty) and `names` are always the solution's. Other names come from `setup`, then from
    builtins and libraries, and only then from the solution.
    """

    entry_point: str
    tests: tuple[str, ...]
    setup: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    is_shared: bool = False  # run in the solution's own process, which is weaker: see the threat model
    guards_arguments: bool = True  # a call that returns a value must pass with and without its changes to arguments
    keeps_output: bool = True  # and holds it to the limit; otherwise what the solution prints is thrown away
    # What the solution gets of the test's surroundings: any of random, numpy.random, files, streams and environment.
    mirrors: tuple[str, ...] = ()
    patched: tuple[str, ...] = ()  # names such as `time.time`: while the test replaces one, the solution's is too


@dataclass(frozen=True)
class Outcome:
    """The result of one test, from `Sandbox.test`. `detail` may quote the test and its values; `summary` never does."""

    passed: bool
    detail: str = ""
    summary: str = ""
    limit: Limit | None = None
    missing_module: str | None = None  # one that the program failed to import
