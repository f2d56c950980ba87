"""Finds and loads models. What can be known without the weights is read first, so that bad input fails early."""

import contextlib
import copy
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import platformdirs
import torch
import transformers
from transformers.modeling_layers import GradientCheckpointingLayer

from grpo_env.data.sources import is_hub_id
from grpo_env.errors import InputError, describe
from grpo_env.models.settings import ModelSettings
from grpo_env.models.world import gather_full_tensor
from grpo_env.replies.families import call_forms
from grpo_env.runs.folder import Run
from grpo_env.runs.paths import after_move

Model = Any  # a transformers causal LM, whose attributes differ by architecture

UNLIMITED_CONTEXT = 1 << 30
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")


class ModelSource:
    """A name, a folder, a run, a checkpoint or a loaded model, with its tokenizer and limits."""

    def __init__(self, model: str | Path | Model, tokenizer: Any = None) -> None:
        self._loaded: Model = None if isinstance(model, str | Path) else model
        self.name: str = self._loaded.name_or_path if self._loaded is not None else _locate(str(model))
        adapter = Path(self.name, "adapter_config.json")
        self._base = self.name
        if adapter.is_file():
            self._base = after_move(json.loads(adapter.read_text())["base_model_name_or_path"], adapter.parent)
        if tokenizer is None and not self.name:
            raise InputError(
                "the model was not loaded from a name or folder, so its tokenizer is unknown. Pass tokenizer=."
            )
        with _loading(self._base):
            self.config = (
                self._loaded.config if self._loaded is not None else transformers.AutoConfig.from_pretrained(self._base)
            )
        if tokenizer is None or isinstance(tokenizer, str | Path):
            folder = str(tokenizer or (self.name if has_tokenizer(self.name) else self._base))
            if not has_tokenizer(folder):
                raise InputError(f"{folder} has no tokenizer files. Save the tokenizer beside the model.")
            with _loading(folder):
                tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        if self._loaded is None and type(self.config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise InputError(f"{self.name} is a {self.config.model_type} model. Choose a causal language model.")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{self.name} has no tokenizer files. Save the tokenizer beside the model.")
        self.tokenizer = tokenizer
        text_config = self.config.get_text_config()
        self.context: int = getattr(text_config, "max_position_embeddings", None) or UNLIMITED_CONTEXT
        self.vocabulary: int = max(tokenizer.get_vocab().values()) + 1  # the embedding's rows beyond it are padding
        self.end_ids = self._end_ids(text_config)

    def load(self, dtype: torch.dtype) -> Model:
        if self._loaded is not None:
            return self._loaded.to(dtype).eval()
        with _loading(self._base):
            model = transformers.AutoModelForCausalLM.from_pretrained(self._base, dtype=dtype)
        if self._base != self.name:
            run = Run.around(Path(self.name))
            if (recorded := run and run.description().base_checksum) and recorded != checksum(model):
                raise InputError(f"{self._base} is not the base model that {self.name} was trained on. Restore that.")
            with _loading(self.name):
                model = import_peft().PeftModel.from_pretrained(model, self.name).merge_and_unload().requires_grad_()
        return model.eval()

    def with_weights(self, folder: Path) -> "ModelSource":
        """This model with the weights exported to `folder`. One that is already loaded takes them in place."""
        exported = copy.copy(self)
        exported._loaded, exported.name, exported._base = None, str(folder.absolute()), str(folder.absolute())
        if self._loaded is None:
            return exported
        self._loaded.float().load_state_dict(exported.load(torch.float32).state_dict())
        self._loaded.name_or_path = exported.name  # an adapter names it as its base
        return self

    def save_beside(self, folder: Path) -> None:
        """The tokenizer, and the files of a model that also takes images, without which vLLM does not start."""
        self.tokenizer.save_pretrained(folder)
        for name in _PROCESSOR_FILES if self.name and is_multimodal(self.config) else ():
            with contextlib.suppress(OSError):
                shutil.copyfile(str(transformers.utils.hub.cached_file(self._base, name)), folder / name)

    def blank(self, dtype: torch.dtype) -> Model:
        """A model of the same shape, for weights to be copied into."""
        model = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(self.config), dtype=dtype)
        return model.requires_grad_(False).eval()

    def _end_ids(self, text_config: Any) -> frozenset[int]:
        """Every end token that the model's files name or its chat template writes."""
        generation = getattr(self._loaded, "generation_config", None)
        if self._loaded is None:
            with contextlib.suppress(OSError), quietly():
                generation = transformers.GenerationConfig.from_pretrained(self._base)
        named = [getattr(holder, "eos_token_id", None) for holder in (self.tokenizer, text_config, generation)]
        id_lists = [ids if isinstance(ids, list) else [ids] for ids in named if ids is not None]
        ends = frozenset(id_ for ids in id_lists for id_ in ids)
        added, template = self.tokenizer.get_added_vocab(), str(self.tokenizer.chat_template)
        waiting = [form.ends_turn_with for form in call_forms() if form.ends_turn_with in added]
        return ends | _end_of_turn(self.tokenizer) | {added[token] for token in waiting if token in template}


def _end_of_turn(tokenizer: Any) -> set[int]:
    """The added token that the chat template writes after a reply. Some write it only when another message follows."""
    question, mark = {"role": "user", "content": "."}, "\ue000"
    exchange = [question, {"role": "assistant", "content": mark}]
    for messages in (exchange, [*exchange, question]) if tokenizer.chat_template else ():
        with contextlib.suppress(jinja2.TemplateError):
            after = tokenizer.apply_chat_template(messages, tokenize=False).partition(mark)[2].lstrip()
            if first := tokenizer.encode(after, add_special_tokens=False)[:1]:
                return set(first) & set(tokenizer.get_added_vocab().values())
    return set()


def has_tokenizer(name: str) -> bool:
    """A model on the Hub is taken to have one. An adapter's folder often has none."""
    return not Path(name).is_dir() or any(path.match("token*") or path.match("vocab*") for path in Path(name).iterdir())


def decoder_layers(model: Model) -> list[torch.nn.Module]:
    return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]


def checksum(model: Model) -> int:
    """Tells one model's weights from another's. It is the same in fp32 and bf16, and leaves adapters out."""
    kept = (parameter for name, parameter in model.named_parameters() if ".lora_" not in name)
    return sum(int(gather_full_tensor(each).bfloat16().view(torch.int16).sum(dtype=torch.int64)) for each in kept)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("grpo-env")


def is_multimodal(config: Any) -> bool:
    return config.get_text_config() is not config


def _locate(name: str) -> str:
    if Path(name, "run.json").is_file():
        name = str(Path(name, "model"))
    if not Path(name).is_dir() and not is_hub_id(name):
        raise InputError(f"the model folder {name} does not exist. Give --model a folder or a name on the Hub.")
    if Path(name).is_dir() and not any(Path(name).glob("*config.json")):
        raise InputError(
            f"the folder {name} holds no model: it has no config.json. Give one that save_pretrained wrote. "
            "To evaluate a folder of checkpoints, add --checkpoints all."
        )
    return name


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = describe(error).splitlines()[0][:200]
        if Path(name).is_dir():
            raise InputError(f"cannot load the model in {name}: a file is damaged or missing. ({cause})") from error
        network = "HF_HUB_OFFLINE, which is set" if os.environ.get("HF_HUB_OFFLINE") == "1" else "the network"
        raise InputError(
            f"cannot load the model {name!r}. Check the name and {network}, or give --model a folder. ({cause})"
        ) from error


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide the bars that transformers draws while it reads or writes weights. Download bars stay."""
    previous = transformers.utils.logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.utils.logging.set_tqdm_hook(previous)


def import_peft() -> Any:
    try:
        import peft
    except ImportError:
        raise InputError('LoRA needs peft. Install it with: pip install "peft>=0.18"') from None
    return peft


def choose_device(config: ModelSettings) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if config.device != "auto" and not present[config.device]:
        raise InputError(
            f"torch finds no {config.device} device here. Use --device auto; `grpo-env doctor` shows more."
        )
    if config.device == "auto":
        if not present["cuda"] and _has_nvidia_gpu():
            cause = (
                f"its driver may be too old for CUDA {torch.version.cuda}"
                if torch.version.cuda
                else "it is a build without CUDA"
            )
            raise InputError(
                f"this machine has a GPU, but torch {torch.__version__} cannot use it: {cause}. Compare with "
                "`nvidia-smi`, and install a torch that fits. To run on the CPU anyway, give --device cpu."
            )
        return torch.device("cuda" if present["cuda"] else "cpu")
    return torch.device(config.device)


def _has_nvidia_gpu() -> bool:
    """torch counts them through the driver, even where CUDA does not start. A build without CUDA counts none."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and (torch.cuda.device_count() > 0 or any(Path("/dev").glob("nvidia[0-9]*")))


def choose_dtype(config: ModelSettings, device: torch.device) -> torch.dtype:
    has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if config.precision == "bf16" or (config.precision == "auto" and has_bf16) else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
