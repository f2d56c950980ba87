"""The run folder: where each file lives, and how it is written so that a crash loses nothing."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import filelock

from grpo_env.data.row import Row
from grpo_env.errors import InputError
from grpo_env.task import Task

FORMAT_VERSION = 1

Split = Literal["train", "eval"]
_ROLLOUT_FILE = re.compile(r"(train|eval)-(\d+)\.jsonl")
_PARTIAL = ".partial"


class Run:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config, self.manifest = self.path / "config.toml", self.path / "run.json"
        self.metrics, self.report = self.path / "metrics.jsonl", self.path / "report.html"
        self.rollouts, self.checkpoints = self.path / "rollouts", self.path / "checkpoints"
        self.model = self.path / "model"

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

    def read_metrics(self) -> Iterator[dict[str, Any]]:
        """Whole lines only: a crash may have cut the last one short."""
        if self.metrics.exists():
            with self.metrics.open(encoding="utf-8") as file:
                yield from (
                    _parse(line, f"{self.metrics}, line {at}") for at, line in enumerate(file, 1) if line.endswith("\n")
                )

    def rollout_files(self) -> list[tuple[int, str, Path]]:
        """(step, split, path), in the order written."""
        found = [
            (int(m[2]), m[1], path) for path in self.rollouts.glob("*") if (m := _ROLLOUT_FILE.fullmatch(path.name))
        ]
        return sorted(found, key=lambda file: (file[0], file[1] == "eval"))

    def read_rollouts(self) -> Iterator[tuple[Row, Task]]:
        """Each rollout with its task, whose other columns are stored only with the first row of a group."""
        self.read_manifest()
        for _, _, path in self.rollout_files():
            columns: dict[str, Any] = {}
            with path.open(encoding="utf-8") as file:
                for number, line in enumerate(file, 1):
                    record = _parse(line, where := f"{path}, line {number}")
                    columns = record.get("columns", columns)
                    yield Row(record, where), Task(record["task_id"], record["prompt"], record["answer"], columns)

    def saved_steps(self) -> list[int]:
        return sorted(int(m[1]) for path in self.checkpoints.glob("*") if (m := re.fullmatch(r"step-(\d+)", path.name)))

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step:06d}"

    def check_new(self) -> None:
        """Refuse a folder that holds anything, or that cannot be made."""
        if self.manifest.exists():
            raise InputError(f"{self.path} holds another run. Choose a new --out, or go on with --resume {self.path}.")
        existing = next(path for path in (self.path.absolute(), *self.path.absolute().parents) if os.path.lexists(path))
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(
                f"cannot write a run in {self.path}: {existing} is not a writable folder. Choose another --out."
            )
        names = {path.name for path in self.path.glob("*") if path.suffix != _PARTIAL}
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

    def write_rollouts(self, step: int, split: Split, rows: Iterable[Mapping[str, Any]]) -> None:
        with atomically(self.rollouts / f"{split}-{step:06d}.jsonl") as path, path.open("w", encoding="utf-8") as file:
            file.writelines(map(json_line, rows))

    def append_metrics(self, metrics: Mapping[str, Any]) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json_line(metrics))
            file.flush()
            os.fsync(file.fileno())

    def rewind(self, step: int) -> None:
        """Forget what was logged after `step`, which is about to be done again."""
        for leftover in list(self.path.rglob(f"*{_PARTIAL}")):
            remove(leftover)
        with atomically(self.metrics) as path, path.open("w", encoding="utf-8") as file:
            file.writelines(json_line(row) for row in self.read_metrics() if row["step"] <= step)
        for written, _, path in self.rollout_files():
            if written > step:
                path.unlink()


def _parse(line: str, where: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        raise InputError(f"{where} is damaged. Restore it, or remove the line.") from None


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, default=str) + "\n"


@contextlib.contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a path for a file or folder. It becomes `target` only once it is whole and on the disk."""
    partial = target.with_name(f".{target.name}{_PARTIAL}")
    target.parent.mkdir(parents=True, exist_ok=True)
    remove(partial)
    try:
        yield partial
        for written in (*partial.rglob("*"), partial):
            _flush(written)
        if partial.is_dir():
            remove(target)
        partial.replace(target)
        _flush(target.parent)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    """Delete a file or folder. A folder first loses its name, so that half of one is never mistaken for it."""
    if path.is_dir():
        shutil.rmtree(path if path.suffix == _PARTIAL else path.rename(path.with_name(f".{path.name}.old{_PARTIAL}")))
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
