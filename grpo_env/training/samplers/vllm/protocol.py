"""What the two vLLM samplers share: the sampling parameters, and how a reply is read."""

from collections.abc import Iterator, Sequence
from typing import Any

from grpo_env.errors import RunError
from grpo_env.training.model.loading import ModelSource
from grpo_env.training.samplers.interface import Request, Sample, Sampling

MOST_BIASED_TOKENS = 1024  # vLLM's limit
# vLLM may keep a repacked copy of a tied output head, which new weights leave stale. So it always runs untied, and
# starts from no weights at all: the trainer sends them, head included, before the first rollout.
ENGINE_SETTINGS: dict[str, Any] = {
    "hf_overrides": {"tie_word_embeddings": False},
    "load_format": "dummy",
    "logprobs_mode": "processed_logprobs",
    "generation_config": "vllm",
}


def parameters(request: Request, sampling: Sampling, seed: int, source: ModelSource) -> dict[str, Any]:
    """Every setting that shapes sampling is given, so that no default of the model or the server can apply."""
    padding = range(source.vocabulary, source.config.get_text_config().vocab_size)[:MOST_BIASED_TOKENS]
    return {
        "n": request.count,
        "max_tokens": request.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": 0,
        "min_p": 0.0,
        "repetition_penalty": 1.0,
        "seed": seed,
        "stop": list(request.stop),
        "stop_token_ids": sorted(sampling.end_ids),
        "include_stop_str_in_output": True,
        "skip_special_tokens": False,
        "logit_bias": dict.fromkeys(padding, -100.0) or None,
        "logprobs": 0,
    }


def seeds(requests: Sequence[Request], seed: int) -> Iterator[int]:
    """Sample j of a request uses its seed + j, so requests must be that far apart."""
    for request in requests:
        yield seed
        seed += request.count


def to_sample(token_ids: Sequence[int], logprobs: Sequence[float], finish: str | None) -> Sample:
    if finish not in ("stop", "length") or not token_ids or len(token_ids) != len(logprobs):
        raise RunError(f"vLLM gave up a request ({finish}): {len(token_ids)} tokens, {len(logprobs)} log-probs.")
    return Sample(tuple(token_ids), tuple(logprobs), "stop" if finish == "stop" else "length")
