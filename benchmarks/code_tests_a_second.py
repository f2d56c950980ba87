"""Tests a second on stdin tasks, in the sandbox, beside a new interpreter for each test."""

import argparse
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from grpo_env import Criterion, Rubric, Task
from grpo_env.plugins.code.reading import Library

FILES = ("apps_stdin", "taco_deepcoder")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds code/sets/")
    parser.add_argument("--python", default="/usr/bin/python3", help="the interpreter to start for each test")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    lines = [
        line for name in FILES for line in (args.data / "code" / "sets" / f"{name}.jsonl").read_text().splitlines()
    ]
    tasks = [Task(columns=row) for row in map(json.loads, lines)]
    pairs = [(code.references[0], task, code.tests.cases) for task in tasks for code in [Library().read(task).code]]
    rates = {}
    for name in ("docker", "bubblewrap"):
        with Rubric(Criterion("code", options={"sandbox": name}), workers=args.workers) as rubric:
            rewards = rubric.score([program for program, _, _ in pairs], [task for _, task, _ in pairs])
            pairs = [pair for pair, reward in zip(pairs, rewards, strict=True) if reward.correct]
            fresh = [f"{program}\n# {at}" for at, (program, _, _) in enumerate(pairs)]  # so that none is remembered
            started = time.perf_counter()
            assert all(reward.correct for reward in rubric.score(fresh, [task for _, task, _ in pairs]))
            rates[name] = sum(len(cases) for _, _, cases in pairs) / (time.perf_counter() - started)

    def alone(run: tuple[str, str]) -> None:
        """Only the data sets' own references are run here, with no sandbox."""
        subprocess.run([args.python, "-c", run[0]], input=run[1].encode(), capture_output=True)

    runs = [(program, stdin) for program, _, cases in pairs for stdin, _ in cases]
    started = time.perf_counter()
    with ThreadPoolExecutor(args.workers) as threads:
        list(threads.map(alone, runs))
    theirs = len(runs) / (time.perf_counter() - started)
    print(f"{len(pairs)} programs, {len(runs):,} tests. A new interpreter for each: {theirs:.0f} tests a second")
    for name, ours in rates.items():
        print(f"{name}: {ours:.0f} tests a second, {ours / theirs:.1f}×")


if __name__ == "__main__":
    main()
