"""Checkpoints. One appears under its name only when it is whole, and older ones go only after that.

Every random draw of a step comes from the seed and the step's number, and the learning rate from the step's number,
so `Progress` is all the random state and all the schedule that there is.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from grpo_env.errors import InputError, RunError
from grpo_env.runs import Run, atomically, remove
from grpo_env.training.learner import Learner
from grpo_env.training.world import World, whole


@dataclasses.dataclass(frozen=True)
class Progress:
    step: int = 0
    tasks_drawn: int = 0


def latest(run: Run) -> Path | None:
    return run.checkpoint(steps[-1]) if (steps := run.saved_steps()) else None


def save(run: Run, learner: Learner, progress: Progress, keep: int, world: World) -> None:
    with writing(run.checkpoint(progress.step), world) as folder:
        learner.weights.save(folder)
        moments = {}
        for name, parameter in learner.weights.trainable().items():
            for key, value in learner.optimizer.state.get(parameter, {}).items():
                full = whole(value)
                if folder:
                    moments[f"{name}/{key}"] = full.cpu().contiguous()
        if folder:
            save_file(moments, folder / "optimizer.safetensors")
            (folder / "progress.json").write_text(json.dumps(dataclasses.asdict(progress)))
    for step in run.saved_steps()[:-keep] if world.is_writer else ():
        remove(run.checkpoint(step))


def restore(folder: Path, learner: Learner) -> Progress:
    """Read the optimiser and the progress. The learner has read the weights, before it sharded them."""
    try:
        moments = load_file(folder / "optimizer.safetensors")
        progress = Progress(**json.loads((folder / "progress.json").read_text()))
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"the checkpoint {folder} is damaged ({error}). Delete it to use the one before.") from None
    parameters = learner.weights.trainable()
    for entry, value in moments.items():
        name, key = entry.rsplit("/", 1)
        learner.optimizer.state[parameters[name]][key] = _placed_like(parameters[name], value)
    return progress


def _placed_like(parameter: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    value = value.to(parameter.device, copy=True)
    if not value.ndim or not hasattr(parameter, "device_mesh"):
        return value
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(value, parameter.device_mesh, parameter.placements)  # type: ignore[attr-defined]


@contextlib.contextmanager
def writing(target: Path, world: World) -> Iterator[Path | None]:
    """A folder that becomes `target` when it is whole. None on the processes that do not write."""
    try:
        with atomically(target) if world.is_writer else contextlib.nullcontext() as folder:
            yield folder
    except (OSError, SafetensorError) as error:
        raise RunError(f"cannot write {target}: {error}. Free some space; earlier checkpoints are intact.") from error
