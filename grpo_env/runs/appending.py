"""Writes the run folder of another trainer, whose processes know nothing of each other and so take turns by a lock."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from grpo_env.environments.environment import Environment
from grpo_env.errors import InputError, RunError
from grpo_env.runs.atomic import atomically
from grpo_env.runs.description import describe_run
from grpo_env.runs.folder import Run
from grpo_env.runs.rollout import Rollout, Split, grouped
from grpo_env.runs.rollout_files import lines_of


class Appender:
    """It starts the folder, or joins one that the same trainer is writing with the same reward."""

    def __init__(self, folder: Path, env: Environment, trainer: str) -> None:
        self.run = Run(folder)
        manifest, recipe = describe_run(f"A model in {trainer}", env, {"seed": 0})
        try:
            self.run.check_new()  # before the lock puts a file there
        except InputError:
            if not (folder / ".lock").exists() and not self.run.manifest.exists():
                raise
        with self._turn():
            if not self.run.manifest.exists():
                self.run.check_new()
                self.run.describe(dataclasses.replace(manifest, trainer=trainer), recipe)
            theirs = self.run.description()
        if (theirs.trainer, theirs.rewards) != (trainer, manifest.rewards):
            raise InputError(f"{folder} holds a run with another trainer or another reward. Choose a new `out`.")

    def start_at(self, step: int, is_writer: bool) -> None:
        """A trainer that starts afresh needs an empty run. One that resumes moves aside the steps it repeats."""
        later = [path for written, _, path in self.run.rollout_files() if written >= step]
        if later and step <= 1:
            raise InputError(f"{self.run.path} holds an earlier run's rollouts. Choose a new `out`.")
        if later and is_writer:
            aside = self.run.rollouts / f"before-resuming-{time.strftime('%Y%m%d-%H%M%S')}"
            with self._turn():
                aside.mkdir(exist_ok=True)
                for path in later:
                    path.rename(aside / path.name)

    def add(self, rollouts: Sequence[Rollout], step: int, split: Split) -> None:
        with self._turn():
            self._append(rollouts, step, split)

    def add_counted(self, rollout: Rollout, split: Split, rollouts_per_step: int) -> None:
        """For a trainer that does not tell its step, which is then worked out from how many have been trained on."""
        counter = self.run.rollouts / "count"
        with self._turn():
            count = (int(counter.read_text()) if counter.exists() else 0) + (split == "train")
            step = -(-count // rollouts_per_step)
            self._append([dataclasses.replace(rollout, step=step)], step, split)
            with atomically(counter) as path:
                path.write_text(str(count))

    def _append(self, rollouts: Sequence[Rollout], step: int, split: Split) -> None:
        groups = grouped(rollouts, lambda rollout: rollout.task.id)
        lines = "".join(line for group in groups for line in lines_of(group, group[0].task.id, self.run.columns))
        self.run.rollouts.mkdir(exist_ok=True)
        with self.run.rollout_file(step, split).open("a+b") as file:
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":  # a writer was killed
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            file.write(lines.encode())

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with filelock.FileLock(self.run.path / ".lock"):
                yield
        except OSError as error:
            raise RunError(f"cannot write in {self.run.path}: {error.strerror}.") from error
