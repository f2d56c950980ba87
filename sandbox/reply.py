"""A worker's reply to one job, and what it says of how the program ended."""

import os
import signal
from dataclasses import dataclass

from grpo_env.sandbox.jobs import Limit, Limits


@dataclass(frozen=True)
class Reply:
    status: int = 0  # as from wait()
    cpu: float = 0.0
    in_time: bool = True
    output_bytes: int = 0
    stdout: str = ""
    stderr: str = ""
    report: str | None = None  # the judge's findings, a line of JSON each
    judge_cpu: float = 0.0
    clean: bool = True  # whether the worker could be made as new
    judge_clean: bool = True
    brought_down: bool = False  # the job killed each worker that it was given to

    def limit(self, limits: Limits) -> tuple[Limit, str] | None:
        """The limit that ended the program, and a sentence about it."""
        killer = os.WTERMSIG(self.status) if os.WIFSIGNALED(self.status) else None
        if self.brought_down:
            return (
                Limit.MEMORY,
                "the program brought its sandbox down again and again, most likely by using up its memory",
            )
        if self.output_bytes > limits.output_mb << 20:
            return Limit.OUTPUT, f"over the output limit of {limits.output_mb} MiB"
        # On a busy host, the kernel's count for the limit runs well ahead of the time that it reports.
        enough = limits.cpu_seconds * (0.5 if killer in (signal.SIGKILL, signal.SIGXCPU) and self.in_time else 0.95)
        if max(self.cpu, self.judge_cpu) >= enough and (self.status or self.report is not None):
            return Limit.CPU_TIME, f"over the CPU time limit of {limits.cpu_seconds} s"
        if not self.in_time:
            return Limit.WALL_TIME, f"over the wall time limit of {limits.wall_seconds:g} s"
        if killer == signal.SIGXFSZ:
            return Limit.FILE_SIZE, f"over the file size limit of {limits.file_mb} MiB"
        if self.status and self.stderr.rstrip().endswith("MemoryError"):
            return Limit.MEMORY, f"over the memory limit of {limits.memory_mb} MiB"
        return None

    @property
    def ending(self) -> str:
        if os.WIFSIGNALED(self.status):
            return f"killed by signal {os.WTERMSIG(self.status)}"
        last_line = self.stderr.strip().rpartition("\n")[2][:200]
        return f"exit status {os.WEXITSTATUS(self.status)}" + (f": {last_line}" if last_line else "")
