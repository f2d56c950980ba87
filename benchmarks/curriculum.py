"""Seconds of training to a fixed held-out accuracy on all levels of `arithmetic`, with and without a curriculum."""

import argparse
import itertools
import statistics
from pathlib import Path
from typing import Any

import workloads

import grpo_env

LEVELS = [1, 2, 3, 4, 5]
EXAMPLE = Path(__file__).parents[1] / "examples" / "teaching.py"
_JOB = workloads.WORKLOADS["short"] | {"steps": 24, "eval_every": 3, "eval_tasks": 100}


def train(seed: int, curriculum: str | None, accuracy: float) -> list[dict[str, Any]]:
    def enough(metrics: dict[str, Any]) -> None:
        if metrics.get("eval/accuracy", 0) >= accuracy:
            raise grpo_env.StopTraining

    settings = _JOB | {"seed": seed, "curriculum": curriculum, "callback": enough}
    return workloads.train_ours(workloads.MODEL, grpo_env.make("arithmetic", level=LEVELS, plugin=EXAMPLE), settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", type=float, default=0.25)
    args = parser.parse_args()
    for seed, curriculum in itertools.product((0, 1, 2), (None, "teaching")):
        start, *steps = train(seed, curriculum, args.accuracy)
        curve = [step["eval/accuracy"] for step in (start, *steps) if "eval/accuracy" in step]
        print(
            f"seed {seed}, curriculum {curriculum}: {'reached' if curve[-1] >= args.accuracy else 'not reached'} in "
            f"{len(steps)} steps and {sum(step['time/step'] for step in steps):.0f} s; "
            f"{statistics.fmean(step['teaching_share'] for step in steps):.0%} of groups taught; accuracy {curve}",
            flush=True,
        )
