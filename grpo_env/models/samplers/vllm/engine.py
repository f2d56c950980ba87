"""vLLM in the trainer's own process. Weights go to it straight from memory."""

import copy
import gc
import hashlib
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock
import torch
import transformers

from grpo_env.errors import InputError, describe
from grpo_env.models.loading import ModelSource, cache_folder, is_multimodal
from grpo_env.models.memory import explain_out_of_memory
from grpo_env.models.samplers.vllm.protocol import check_arrived, engine_settings, parameters, seeds, to_sample
from grpo_env.models.settings import ModelSettings
from grpo_env.models.weights import Weights
from grpo_env.models.world import World
from grpo_env.rollouts.sampling import Request, Sample, Sampling, Scheduling
from grpo_env.runs.atomic import atomically


class VllmEngine:
    name, is_exact = "vllm", False
    scheduling: Scheduling = "batched"

    def __init__(
        self, source: ModelSource, config: ModelSettings, dtype: torch.dtype, world: World, longest: int
    ) -> None:
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # in another process it could not read our tensors
        for name, value in {
            "VLLM_LOGGING_LEVEL": "ERROR",
            "VLLM_LOGGING_STREAM": "ext://sys.stderr",
            "VLLM_NO_USAGE_STATS": "1",
        }.items():
            os.environ.setdefault(name, value)
        import vllm

        self._source = source
        self._on_gpu = world.device.type == "cuda"
        self._asleep = False
        self._is_alone = world.size == 1
        settings = engine_settings(source.config) | {
            "dtype": str(dtype).removeprefix("torch."),
            "max_model_len": longest,
            "seed": config.seed,
        }
        if self._on_gpu:
            settings |= {"enable_sleep_mode": True, "gpu_memory_utilization": config.vllm_memory_share}
        else:
            settings["enforce_eager"] = True
        if world.size > 1:  # one engine for each of torchrun's processes
            settings["distributed_executor_backend"] = "external_launcher"
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about vLLM's own use of torch
                self._engine: Any = vllm.LLM(str(_config_folder(source)), **settings)
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"vLLM did not start ({describe(error)[:300]}). Raise --vllm-memory-share, lower "
                "--max-episode-tokens, or use --sampler torch."
            ) from error

    def load(self, weights: Weights) -> None:
        with explain_out_of_memory("waking vLLM", "--vllm-memory-share"):
            if self._asleep:
                torch.cuda.empty_cache()
                self._engine.wake_up(tags=["weights"])
            check_arrived(self._engine.collective_rpc("grpo_env_take", args=(weights.as_in_checkpoints(),)))
            if self._asleep:
                self._engine.wake_up(tags=["kv_cache"])
        self._asleep = False
        self._engine.reset_prefix_cache()

    def sample(self, requests: Sequence[Request], sampling: Sampling, seed: int) -> list[list[Sample]]:
        import vllm

        prompts = [{"prompt_token_ids": list(request.token_ids)} for request in requests]
        settings = [
            vllm.SamplingParams(**parameters(r, sampling, s, self._source))
            for r, s in zip(requests, seeds(requests, seed), strict=True)
        ]
        with explain_out_of_memory("vLLM's sampling", "--vllm-memory-share"):
            results = self._engine.generate(prompts, settings, use_tqdm=False)
        return [
            [self._read(each, request) for each in result.outputs]
            for request, result in zip(requests, results, strict=True)
        ]

    def forget(self) -> None:
        """vLLM manages its own cache."""

    def rest(self) -> None:
        if self._on_gpu and not self._asleep:
            self._engine.sleep(level=2)  # drops the weights too: `load` brings new ones
            self._asleep = True

    def close(self) -> None:
        """vLLM allows one engine in a process at a time. Shutting it down would also end torchrun's process group."""
        if self._is_alone:
            self._engine.llm_engine.engine_core.shutdown()
        del self._engine
        gc.collect()

    def _read(self, output: Any, request: Request) -> Sample:
        logprobs = [choices[token].logprob for token, choices in zip(output.token_ids, output.logprobs, strict=True)]
        return to_sample(output.token_ids, logprobs, output.finish_reason, request, self._source)


def _config_folder(source: ModelSource) -> Path:
    """A folder with the model's shape and tokenizer. vLLM's compile cache is keyed by its path, so that repeats."""
    config = copy.deepcopy(source.config)
    if not (config.architectures and is_multimodal(config)):
        model_class: Any = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
        config.architectures = [model_class.__name__]
    identity = config.to_json_string(), sorted(source.tokenizer.get_vocab().items()), source.tokenizer.eos_token
    folder = cache_folder() / "shapes" / hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomically(folder) as partial:
                config.save_pretrained(partial)
                source.save_beside(partial)
    return folder
