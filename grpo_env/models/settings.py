"""The settings of running a model. Reading them imports no torch."""

from typing import Literal

from pydantic import Field, field_validator

from grpo_env.rollouts.settings import PlaySettings


class ModelSettings(PlaySettings):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """auto takes CUDA, or else the CPU. Prove mps with `grpo-env doctor --train --device mps` before you use it."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The precision of computation; trained weights are always fp32. auto is bf16 on a GPU that has it."""
    sampler: str = "auto"
    """torch, vllm, the URL of a vLLM server, or auto: vllm where it is installed and there is a GPU."""
    sample_tokens: int = Field(default=32768, ge=1)
    """Tokens in the torch sampler's cache at one time, and as many again from turn to turn. It sets its memory.
    With another value, one seed draws other replies, from the same distribution."""
    max_episode_tokens: int | None = Field(default=None, ge=2)
    """An episode that would be longer, with its prompt, counts as cut off. By default, room for the longest prompt and
    replies and 8,192 more, or 32,768 if that is more. It is never above the model's context.
    """
    matmul: Literal["auto", "default", "transposed", "onednn"] = "auto"
    """The matrix kernel on a CPU. auto measures once for each machine, and the run records the choice."""
    vllm_memory_share: float = Field(default=0.4, gt=0, lt=1)
    """The share of the GPU's memory that vLLM takes while it samples."""
    server_timeout: float = Field(default=600.0, gt=0)
    """Seconds for each whole call to a vLLM server or an endpoint."""
    weight_transfer: Literal["auto", "http"] = "auto"
    """How weights reach a vLLM server. auto is vLLM's own NCCL broadcast between GPUs, and HTTP elsewhere."""

    @field_validator("sampler")
    @classmethod
    def _known_sampler(cls, name: str) -> str:
        if name not in ("auto", "torch", "vllm") and not name.startswith(("http://", "https://")):
            raise ValueError(
                f"unknown sampler {name!r}. Choose auto, torch, vllm or a URL such as http://127.0.0.1:8000."
            )
        return name
