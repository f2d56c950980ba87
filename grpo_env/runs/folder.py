"""The run folder: where each file lives, and how it is written so that a crash loses nothing."""

import contextlib
import dataclasses
import itertools
import json
import os
import re
import shutil
import time
import tomllib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from grpo_env.environments.task_source import LeftOut
from grpo_env.errors import InputError
from grpo_env.replies import Family, add_family
from grpo_env.runs.annotation import Cut, Intervention
from grpo_env.runs.atomic import PARTIAL, atomically, remove
from grpo_env.runs.manifest import FORMAT_VERSION, Manifest
from grpo_env.runs.paths import anchor
from grpo_env.runs.rollout import Group, Rollout, Split, grouped
from grpo_env.runs.rollout_files import json_line, lines_of, parse_line, rows_in
from grpo_env.runs.rows import damaged, from_row
from grpo_env.task import Task

_ROLLOUT_FILE = re.compile(r"(train|eval)-(\d+)\.jsonl")


class Run:
    """A run's folder. `GRPOTrainer.train` returns one.

    run = Run("runs/first")
    metrics, rollouts = pandas.DataFrame(run.load_metrics()), pandas.DataFrame(run.load_rollouts("eval"))
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config, self.manifest = self.path / "config.toml", self.path / "run.json"
        self.metrics, self.report = self.path / "metrics.jsonl", self.path / "report.html"
        self.rollouts, self.checkpoints = self.path / "rollouts", self.path / "checkpoints"
        self.model, self.columns = self.path / "model", self.path / "columns"
        self.intervention, self.tasks = self.path / "intervention.jsonl", self.path / "tasks.jsonl"
        self.best, self.journal = self.path / "best", self.path / "journal.jsonl"
        self.left_out = self.path / "left-out.jsonl"

    @classmethod
    def around(cls, path: Path) -> "Run | None":
        """The run that a file or folder is, or is in."""
        whole = path.absolute()
        return next((cls(folder) for folder in (whole, *whole.parents) if (folder / "run.json").is_file()), None)

    def owns(self, path: Path) -> bool:
        """Whether the path is one at which a run keeps something, or may."""
        own = [value for value in vars(self).values() if value != self.path]
        own += [self.warm_start.path, self.path / "benchmarks", self.path / "tensorboard"]
        return any(path.resolve().is_relative_to(each.resolve()) for each in own)

    def benchmark(self, name: str) -> "Run":
        """The rollouts of a further benchmark, as a run of their own."""
        return Run(self.path / "benchmarks" / name)

    def load_metrics(self) -> list[dict[str, Any]]:
        """A row for each step, as for `pandas.DataFrame(run.load_metrics())`."""
        return list(self.read_metrics())

    def load_rollouts(self, split: Split | None = None) -> list[dict[str, Any]]:
        """A row for each rollout: all of them, or those of `train` or `eval`."""
        return [each.row.values for each in self.read_rollouts() if split in (None, each.split)]

    @property
    def warm_start(self) -> "Run":
        """The warm start's own metrics, its checkpoint while it lasts, and then its model."""
        return Run(self.path / "warm-start")

    @classmethod
    def of_checkpoint(cls, folder: Path) -> tuple["Run", int]:
        """The run that a checkpoint belongs to, and its step."""
        run = cls(folder.parent.parent if len(folder.parts) > 2 else folder.absolute().parent.parent)
        steps = [step for step in run.saved_steps() if folder.name in (run.checkpoint(step).name, f"step-{step}")]
        if not steps:
            kept = ", ".join(run.checkpoint(step).name for step in run.saved_steps())
            raise InputError(f"{folder} is not a checkpoint of a run." + (f" Choose from: {kept}." if kept else ""))
        return run, steps[0]

    def read_manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads(self.manifest.read_text("utf-8"))
            version = int(manifest["format_version"])
        except OSError:
            raise InputError(f"{self.path} is not a run: it has no run.json. Give a folder made by `train`.") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.manifest} is damaged. Restore it from a copy.") from None
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has the newer format {version}, and this grpo-env reads up to {FORMAT_VERSION}. "
                "Upgrade it."
            )
        return manifest

    def description(self) -> Manifest:
        stored = self.read_manifest()
        try:
            return Manifest(
                **{field.name: stored[field.name] for field in dataclasses.fields(Manifest) if field.name in stored}
            )
        except TypeError:
            raise InputError(f"{self.manifest} is damaged. Restore it from a copy.") from None

    def how_to_resume(self) -> str:
        if not self.description().reruns_from_config:
            return "To go on, run its script again with trainer.train(resume=True)."
        return f"Go on with: grpo-env train --resume {self.path}"

    def read_config(self) -> dict[str, Any]:
        """The run's settings, with paths that lead to its inputs from where it is now."""
        try:
            table = tomllib.loads(self.config.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"{self.config} cannot be read ({error}). Restore it from a copy.") from None
        return self.resolved(table)

    def resolved(self, table: Mapping[str, Any]) -> dict[str, Any]:
        """The run's settings as they are meant today: an older run keeps the split that it had."""
        manifest = self.description()
        split = {"hold_out": manifest.hold_out} if manifest.hold_out.startswith("format-2") else {}
        return anchor({**table, **split}, self.path, manifest.plugins)

    def read_metrics(self) -> Iterator[dict[str, Any]]:
        """Whole lines only: a crash may have cut the last one short."""
        if self.metrics.exists():
            with self.metrics.open("rb") as file:
                for number, line in enumerate(file, 1):
                    if line.endswith(b"\n"):
                        yield parse_line(line, f"{self.metrics}, line {number}", "step")

    def rollout_files(self) -> list[tuple[int, str, Path]]:
        """(step, split, path), in the order written."""
        found = [
            (int(m[2]), m[1], path) for path in self.rollouts.glob("*") if (m := _ROLLOUT_FILE.fullmatch(path.name))
        ]
        return sorted(found, key=lambda file: (file[0], file[1] == "eval"))

    def read_rollouts(self) -> Iterator[Rollout]:
        """In the order in which they were written. From then on, the markers of the run's model are known."""
        for opening, closing in self.description().thinking_markers:
            add_family(Family(opening, (opening, closing)))
        for _, _, path in self.rollout_files():
            yield from itertools.chain.from_iterable(self.groups_in(path))

    def groups_in(self, file: Path) -> Iterator[Group]:
        is_appended = self.manifest.is_file() and bool(self.description().trainer)
        rollouts = itertools.starmap(from_row, rows_in(file, self.columns, is_appended))
        if is_appended:
            return iter(grouped(rollouts, lambda rollout: rollout.group))
        return (list(group) for _, group in itertools.groupby(rollouts, lambda rollout: rollout.group))

    def groups(self, split: Split) -> Iterator[Group]:
        return (group for _, own, path in self.rollout_files() if own == split for group in self.groups_in(path))

    def trained_tasks(self) -> Iterator[Task]:
        files = (path for _, split, path in self.rollout_files() if split == "train")
        return (task for path in files for _, task in rows_in(path, self.columns))

    def check_logs(self, step: int) -> None:
        """Raise if a line that was logged up to `step` cannot be read."""
        deque(self.read_metrics(), maxlen=0)
        for written, _, path in self.rollout_files():
            if written <= step:
                deque(self.groups_in(path), maxlen=0)

    def saved_steps(self) -> list[int]:
        return sorted(int(m[1]) for path in self.checkpoints.glob("*") if (m := re.fullmatch(r"step-(\d+)", path.name)))

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step:06d}"

    def check_new(self) -> None:
        """Refuse a folder that holds anything, or that cannot be made."""
        if self.manifest.exists():
            resume = "" if self.tasks.exists() else f", or use `grpo-env train --resume {self.path}`"
            raise InputError(f"{self.path} holds another run. Choose a new --out{resume}.")
        if (outer := Run.around(self.path)) and outer.owns(self.path):
            raise InputError(f"{self.path} is a part of the run {outer.path}. Choose another --out.")
        existing = next(path for path in (self.path.absolute(), *self.path.absolute().parents) if os.path.lexists(path))
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(
                f"cannot write a run in {self.path}: {existing} is not a writable folder. Choose another --out."
            )
        names = {path.name for path in self.path.glob("*") if path.suffix != PARTIAL}
        if names and names not in ({".lock"}, {".lock", "config.toml"}):  # what a run killed as it began leaves
            raise InputError(f"{self.path} is not empty. Choose a new or empty folder for --out.")

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only writer. The system releases the lock however the process ends."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another run is writing {self.path}. Stop it, or choose a new --out.") from None
        except OSError as error:
            raise InputError(f"cannot write a run in {self.path}: {error.strerror}. Choose another --out.") from None
        try:
            yield
        finally:
            lock.release()

    def describe(self, manifest: Manifest, recipe: str) -> None:
        """Write config.toml and then run.json, which goes last since it is what makes the folder a run."""
        with atomically(self.config) as path:
            path.write_text(recipe, "utf-8")
        with atomically(self.manifest) as path:
            path.write_text(json.dumps(dataclasses.asdict(manifest), indent=2) + "\n", "utf-8")

    def write_rollouts(self, step: int, split: Split, groups: Iterable[Sequence[Rollout]]) -> None:
        with atomically(self.rollout_file(step, split)) as path, path.open("w", encoding="utf-8") as file:
            for number, group in enumerate(groups):
                file.writelines(lines_of(group, number, self.columns))

    def rollout_file(self, step: int, split: Split) -> Path:
        return self.rollouts / f"{split}-{step:06d}.jsonl"

    def write_left_out(self, tasks: Sequence[LeftOut]) -> None:
        if not tasks:
            return self.left_out.unlink(missing_ok=True)
        with atomically(self.left_out) as path, path.open("w", encoding="utf-8") as file:
            for each in tasks:
                row = {"id": each.task.id, "reason": each.reason, "held_out": each.was_held_out}
                file.write(json_line(row | {"prompt": each.task.text[:300]}))
        return None

    def write_intervention(self, records: Iterable[Intervention]) -> None:
        with atomically(self.intervention) as path, path.open("w", encoding="utf-8") as file:
            file.writelines(json_line(dataclasses.asdict(record)) for record in records)

    def read_intervention(self) -> list[Intervention]:
        if not self.intervention.exists():
            return []
        try:
            rows = map(json.loads, self.intervention.read_bytes().splitlines())
            return [Intervention(**row | {"cuts": [Cut(**cut) for cut in row["cuts"]]}) for row in rows]
        except (ValueError, TypeError, KeyError):
            raise damaged(str(self.intervention)) from None

    def append_metrics(self, metrics: Mapping[str, Any]) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json_line(metrics))
            file.flush()
            os.fsync(file.fileno())

    def rewind(self, step: int) -> None:
        """Forget what was logged after `step`, which is about to be done again."""
        for leftover in list(self.path.rglob(f"*{PARTIAL}")):
            remove(leftover)
        self._write_metrics(row for row in self.read_metrics() if row["step"] <= step)
        for written, _, path in self.rollout_files():
            if written > step:
                path.unlink()
                self.intervention.unlink(missing_ok=True)
        for benchmark in self.benchmarks():
            benchmark.rewind(step)

    def benchmarks(self) -> list["Run"]:
        return [Run(path) for path in sorted(self.path.glob("benchmarks/*/"))]

    def amend_metrics(self, step: int, more: Mapping[str, Any]) -> None:
        rows = {row["step"]: row for row in self.read_metrics()}
        rows[step] = {**rows.get(step, {}), **more}
        self._write_metrics(rows[each] for each in sorted(rows))

    def forget_evaluation(self, step: int) -> None:
        """Remove the evaluation's metrics at `step`, so that it is run again."""
        self._write_metrics(
            {name: value for name, value in row.items() if row["step"] != step or not re.match("(time/)?eval", name)}
            for row in self.read_metrics()
        )

    def copy_from(self, origin: "Run", step: int) -> None:
        """Take another run's logs up to `step`, and its checkpoint there."""
        self._write_metrics(row for row in origin.read_metrics() if row["step"] <= step)
        self.rollouts.mkdir(exist_ok=True)
        for theirs, ours in ((origin.columns, self.columns), (origin.warm_start.path, self.warm_start.path)):
            if theirs.exists():
                shutil.copytree(theirs, ours, dirs_exist_ok=True)
        for written, _, path in origin.rollout_files():
            if written <= step:
                shutil.copyfile(path, self.rollouts / path.name)
        if origin.benchmarks():
            shutil.copytree(origin.path / "benchmarks", self.path / "benchmarks", dirs_exist_ok=True)
        with atomically(self.checkpoint(step)) as folder:
            shutil.copytree(origin.checkpoint(step), folder)

    def _write_metrics(self, rows: Iterable[Mapping[str, Any]]) -> None:
        with atomically(self.metrics) as path, path.open("w", encoding="utf-8") as file:
            file.writelines(map(json_line, rows))


def new_folder(name: str) -> str:
    stem = f"runs/{Path(name).stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for path in candidates if not Path(path).exists())
