"""Finds the checkpoints of one of our runs, or those that another trainer left in a folder."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from grpo_env.errors import InputError
from grpo_env.runs.folder import Run
from grpo_env.runs.reading import is_run
from grpo_env.terminal import notice

_NAMED_BY_STEP = re.compile(r"(?i)(?:checkpoint|ckpt|(?:global[_-]?)?step|iter(?:ation)?)?[_-]?(\d+)(?:[_-]hf)?")
_MODEL_FOLDERS = (".", "actor/huggingface", "actor/lora_adapter", "huggingface", "hf", "actor")  # verl nests its own
_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")
PLACES_READ, BYTES_READ = 256, 4096


def choose_checkpoints(source: str, wanted: Sequence[str], start_model: str | None) -> dict[int, str]:
    """Each step, in order, with its model. `wanted` holds `all` or steps. Step 0 is the model before training."""
    if not Path(source).is_dir():
        raise InputError(f"--checkpoints needs a run or a folder of checkpoints, and {source} is no folder.")
    found = _of_run(Run(source)) if is_run(source) else _of_another_trainer(Path(source))
    if not found.keys() - {0}:
        raise InputError(
            f"{source} holds no checkpoints. Give a run, or a folder that has them, such as checkpoint-500."
        )
    if start_model:
        found[0] = start_model
    names = [name for entry in wanted for name in entry.replace(",", " ").split()]
    if strange := [name for name in names if name != "all" and not (name.isdecimal() and int(name) in found)]:
        steps = ", ".join(map(str, sorted(found)))
        raise InputError(f"--checkpoints {strange[0]}: {source} has no such step. Give all, or some of {steps}.")
    chosen = sorted(found if "all" in names or not names else set(map(int, names)))
    if "all" in names and 0 not in found:
        notice(f"the curves start at step {chosen[0]}. For step 0, give the model before training as --start-model")
    return {step: _model_in(Path(found[step])) if step else found[step] for step in chosen}


def weights_digest(model: str) -> str:
    """Tells one checkpoint's weights from another's from a megabyte of each file. A Hub name stands for itself."""
    if not Path(model).is_dir():
        return model
    digest = hashlib.sha256()
    for path in _weight_files(Path(model)):
        with path.open("rb") as file:
            for place in range(PLACES_READ):
                file.seek(path.stat().st_size * place // PLACES_READ)
                digest.update(file.read(BYTES_READ))
    return digest.hexdigest()[:16]


def _of_run(run: Run) -> dict[int, str]:
    manifest = run.description()
    if manifest.trainer:
        raise InputError(f"{run.path} holds only {manifest.trainer}'s rollouts. Give the folder of its checkpoints.")
    found = {step: str(run.checkpoint(step)) for step in run.saved_steps()}
    every = run.read_config().get("checkpoint_every")
    if found and every and min(found) > every:
        notice(f"{run.path} kept only its last {len(found)} checkpoints. To keep more, train with --keep-checkpoints")
    if run.model.is_dir() and not found:  # a finished run whose checkpoints were deleted
        found[max((row["step"] for row in run.read_metrics()), default=0)] = str(run.model)
    if run.warm_start.model.is_dir():
        found[0] = str(run.warm_start.model)
    elif manifest.reruns_from_config:  # a model that was made in Python may not be what its name says
        start = str(run.read_config()["model"])
        if Path(start).is_dir() or not Path(start).is_absolute():
            found[0] = start
    return found


def _of_another_trainer(folder: Path) -> dict[int, str]:
    found: dict[int, str] = {}
    for each in sorted([*folder.glob("*/"), *folder.glob("checkpoints/*/")]):
        if named := _NAMED_BY_STEP.fullmatch(each.name):
            if (step := int(named[1])) in found:
                raise InputError(f"both {found[step]} and {each} are of step {step}. Move one out of {folder}.")
            found[step] = str(each)
    return found


def _model_in(checkpoint: Path) -> str:
    for folder in (checkpoint / inner for inner in _MODEL_FOLDERS):
        if _weight_files(folder):
            return str(folder)
    is_sharded = any(checkpoint.rglob("model_world_size_*.pt"))
    advice = "Merge its shards with `python -m verl.model_merger`" if is_sharded else "Save it with save_pretrained"
    raise InputError(
        f"{checkpoint} holds no weights that transformers loads. {advice}, or name only other steps in --checkpoints."
    )


def _weight_files(folder: Path) -> list[Path]:
    files = (file for pattern in _WEIGHT_FILES for file in folder.glob(pattern))
    return sorted(file for file in files if not file.name.startswith("optimizer"))
