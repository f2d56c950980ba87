"""The training jobs that the speed benchmarks share, and how each is run in a process of its own."""

import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import grpo_env

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PHASES = ("sample", "score", "update", "step")

_COMMON = {"group_size": 8, "top_p": 1.0, "learning_rate": 1e-5, "precision": "fp32", "sampler": "torch"}
_AGENT_SIZED = {"prompts_per_step": 2, "max_new_tokens": 24, "kl_coef": 0.0, "steps": 1, "cut_off": "score"}
WORKLOADS: dict[str, dict[str, Any]] = {
    "short": {**_COMMON, "prompts_per_step": 4, "max_new_tokens": 24, "kl_coef": 0.0, "steps": 20},
    "short-kl": {**_COMMON, "prompts_per_step": 4, "max_new_tokens": 24, "kl_coef": 0.04, "steps": 5},
    "long": {**_COMMON, "prompts_per_step": 2, "max_new_tokens": 192, "kl_coef": 0.04, "steps": 2},
    "long-prompts": {**_COMMON, **_AGENT_SIZED},
    "tools": {**_COMMON, **_AGENT_SIZED},
}
SYSTEM_TOKENS, PROMPT_TOKENS, TURNS = 1000, 1500, 6
_WORDS = (
    "order parcel invoice customer refund warehouse shipped delayed paid returned Monday Friday north south".split()
)


def look_up(query: str) -> str:
    """Look a record up.

    Args:
        query: What to look for.
    """
    return f"Record {zlib.crc32(query.encode()) % 1000} was shipped."


def any_score(completion: str) -> float:
    """A small model cannot do these tasks. With this, every group teaches, so no work is skipped."""
    return zlib.crc32(completion.encode()) % 100 / 100


class EveryReplyIsACall(grpo_env.Environment):
    """Nor can it write a call, so each of its replies but the last is taken for one, here and in TRL."""

    async def respond(self, episode: grpo_env.Episode) -> Any:
        if len(episode.actions) == TURNS:
            return await super().respond(episode)
        return [{"role": "tool", "name": "look_up", "content": look_up(episode.actions[-1])}]

    def tools_for(self, task: grpo_env.Task) -> list[Any]:
        from transformers.utils import get_json_schema

        return [get_json_schema(look_up)]


def tokenizer_for(workload: str, model: str) -> Any:
    import transformers
    from trl.chat_template_utils import qwen2_5_chat_template

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    if workload == "tools" or not tokenizer.chat_template:  # SmolLM2's own knows no tools
        tokenizer.chat_template = qwen2_5_chat_template
    return tokenizer


def _text(tokenizer: Any, tokens: int, seed: int) -> str:
    words = " ".join(random.Random(seed).choices(_WORDS, k=tokens))
    return tokenizer.decode(tokenizer.encode(words, add_special_tokens=False)[:tokens])


def environment(workload: str, data: Path | None, tokenizer: Any) -> grpo_env.Environment:
    score = grpo_env.verifier(any_score, in_host=True)
    if workload == "tools":
        system = {"role": "system", "content": _text(tokenizer, SYSTEM_TOKENS, 0)}
        prompts = [[system, {"role": "user", "content": f"Where is order {n}?"}] for n in range(64)]
        return EveryReplyIsACall([{"prompt": each} for each in prompts], score)
    if workload == "long-prompts":
        return grpo_env.Environment([f"{_text(tokenizer, PROMPT_TOKENS, n)}\nWhat was paid?" for n in range(64)], score)
    if workload != "long":
        return grpo_env.make("arithmetic")
    return grpo_env.make("gsm8k", data=data and data / "math" / "gsm8k_train.jsonl")


def train_ours(
    model: str, env: grpo_env.Environment, settings: dict[str, Any], tokenizer: Any = None
) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        config = grpo_env.GRPOConfig(**{"eval_tasks": 0, "checkpoint_every": 0, "audit": False, **settings}, out=folder)
        return list(grpo_env.GRPOTrainer(model, env, config, tokenizer=tokenizer).train().read_metrics())


def report(steps: list[dict[str, Any]], **facts: Any) -> None:
    """Hand a child process's result to `in_own_process`."""
    import torch

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else peak
    print(json.dumps({"steps": steps, "peak_gb": peak / 1e9, "threads": torch.get_num_threads(), **facts}))


def in_own_process(script: str, *arguments: object) -> dict[str, Any]:
    """A fresh process for each measurement keeps peak memory and warm caches apart."""
    done = subprocess.run([sys.executable, script, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def mean_seconds(result: dict[str, Any], phase: str, last_step: int | None = None) -> float:
    steps = [step for step in result["steps"] if "time/step" in step][:last_step]
    return statistics.fmean(step[f"time/{phase}"] for step in steps)
