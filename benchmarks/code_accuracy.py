"""How the `code` verifier grades reference solutions, and real model programs with published results."""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

from grpo_env import Rubric, Task
from grpo_env.data.columns import ColumnNames, to_task
from grpo_env.data.sources import read_rows

FILES = ("tricky", "humaneval", "mbpp", "mbpp_sanitized", "humaneval_samples", "mbpp_samples", "apps_samples")


def programs(path: Path) -> Iterator[tuple[str, Task, bool]]:
    """A reference is graded without its own column, which would help to find the entry point."""
    for number, row in enumerate(read_rows(path), 1):
        code = next(row.values.pop(name) for name in ("completion", "canonical_solution", "code") if name in row.values)
        yield code, to_task(row, number, ColumnNames()), row.values.get("passed", True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds code/")
    parser.add_argument("--sandbox", default="docker")
    parser.add_argument("--file", action="append", choices=FILES, help="default: all")
    args = parser.parse_args()
    with Rubric("code", shared={"sandbox": args.sandbox}) as rubric:
        for name in args.file or FILES:
            completions, tasks, labels = zip(*programs(args.data / "code" / f"{name}.jsonl"), strict=True)
            started = time.perf_counter()
            rewards = rubric.score(completions, tasks)
            differing = [
                (task, reward)
                for task, reward, label in zip(tasks, rewards, labels, strict=True)
                if reward.correct != label
            ]
            print(
                f"{name}: {len(tasks) - len(differing)} of {len(tasks)} agree, {time.perf_counter() - started:.1f} s",
                flush=True,
            )
            for task, reward in differing:
                print(f"    {task.id}: {reward.status} {json.dumps(reward.reason[:200])}")


if __name__ == "__main__":
    main()
