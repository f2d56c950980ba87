"""The training jobs that the speed benchmarks share, and how each is run in a process of its own."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import grpo_env

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PHASES = ("sample", "score", "update", "step")

_COMMON = {"group_size": 8, "top_p": 1.0, "learning_rate": 1e-5, "precision": "fp32", "sampler": "torch"}
WORKLOADS: dict[str, dict[str, Any]] = {
    "short": {**_COMMON, "prompts_per_step": 4, "max_new_tokens": 24, "kl_coef": 0.0, "steps": 20},
    "short-kl": {**_COMMON, "prompts_per_step": 4, "max_new_tokens": 24, "kl_coef": 0.04, "steps": 5},
    "long": {**_COMMON, "prompts_per_step": 2, "max_new_tokens": 192, "kl_coef": 0.04, "steps": 2},
}


def environment(workload: str, data: Path | None) -> grpo_env.Environment:
    if workload != "long":
        return grpo_env.make("arithmetic")
    return grpo_env.make("gsm8k", data=data and data / "math" / "gsm8k_train.jsonl")


def train_ours(model: str, env: grpo_env.Environment, settings: dict[str, Any]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        config = grpo_env.GRPOConfig(**{"eval_tasks": 0, "checkpoint_every": 0, "audit": False, **settings}, out=folder)
        return list(grpo_env.GRPOTrainer(model, env, config).train().read_metrics())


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
