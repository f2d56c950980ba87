"""The share of a TRL training step that goes to `to_trl`: scoring, finding behaviours, logging and recording."""

import argparse
import statistics
import tempfile
import time
from typing import Any

import datasets
import trl

import grpo_env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=24, help="The longest reply.")
    args = parser.parse_args()
    with grpo_env.make("arithmetic") as env, tempfile.TemporaryDirectory() as folder:
        rows = [{"prompt": env.messages(task), "answer": task.answer} for task in env.tasks[: 4 * args.steps]]
        ours, starts, seconds = grpo_env.to_trl(["math", "format:0.2"], out=f"{folder}/run"), [], []

        def timed(**arguments: Any) -> list[float | None]:
            starts.append(time.perf_counter())
            scores = ours(**arguments)
            seconds.append(time.perf_counter() - starts[-1])
            return scores

        sizes = {"num_generations": 8, "per_device_train_batch_size": 8, "gradient_accumulation_steps": 4}
        quickest = {"bf16": False, "gradient_checkpointing": False, "save_strategy": "no", "disable_tqdm": True}
        config = trl.GRPOConfig(folder, max_steps=args.steps, max_completion_length=args.tokens, **sizes, **quickest)
        trl.GRPOTrainer(args.model, timed, config, datasets.Dataset.from_list(rows)).train()
    step = (starts[-1] - starts[1]) / (len(starts) - 2)
    later = statistics.fmean(seconds[1:])
    print(f"a step takes {step:.2f} s, of which {1000 * later:.0f} ms are ours: {later / step:.2%}")
    print(f"the first call, which starts the workers, takes {seconds[0]:.2f} s")


if __name__ == "__main__":
    main()
