"""Programs graded a second, in isolation, beside human-eval; and whether many programs leave anything behind."""

import argparse
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from grpo_env import Criterion, Rubric, Task
from grpo_env.sandbox.docker_backend import LABEL


def sandbox_processes() -> list[psutil.Process]:
    return [
        p
        for p in psutil.process_iter(["cmdline"])
        if any("package.keepers.main" in part for part in p.info["cmdline"] or ())
    ]


def human_eval_rate(rows: list[dict[str, str]], workers: int) -> float:
    """Only the data set's own references are run here, since human-eval has no sandbox."""
    from human_eval.execution import check_correctness

    started = time.perf_counter()
    with ThreadPoolExecutor(workers) as threads:
        results = list(threads.map(lambda row: check_correctness(row, row["canonical_solution"], 3.0), rows))
    assert all(result["passed"] for result in results)
    return len(rows) / (time.perf_counter() - started)


def our_rate(rubric: Rubric, rows: list[dict[str, str]]) -> float:
    tasks = [Task(row["task_id"], row["prompt"], None, row) for row in rows]
    started = time.perf_counter()
    fresh = [f"{row['canonical_solution']}\n    # {started}" for row in rows]  # so that no verdict is remembered
    assert all(reward.correct for reward in rubric.score(fresh, tasks))
    return len(rows) / (time.perf_counter() - started)


def endurance(rubric: Rubric, rows: list[dict[str, str]], programs: int) -> None:
    for done in range(1, (rounds := -(-programs // len(rows))) + 1):
        our_rate(rubric, rows)
        if done in (1, rounds // 2, rounds):
            inside = sandbox_processes()
            sizes = [sum(p.memory_info().rss for p in group) / 1e6 for group in ([psutil.Process()], inside)]
            print(
                f"  after {done * len(rows):6,} programs: host {sizes[0]:.0f} MB, {len(inside)} sandbox "
                f"processes {sizes[1]:.0f} MB"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds code/humaneval.jsonl")
    parser.add_argument("--sandbox", action="append", help="default: docker and bubblewrap")
    parser.add_argument("--workers", type=int, default=psutil.cpu_count())
    parser.add_argument("--programs", type=int, default=10_000, help="for the check of memory")
    args = parser.parse_args()
    rows = [json.loads(line) for line in (args.data / "code" / "humaneval.jsonl").read_text("utf-8").splitlines()]
    theirs = max(human_eval_rate(rows, args.workers) for _ in range(3))
    print(f"human-eval: {theirs:.0f} programs a second (best of 3, {args.workers} workers)")
    for name in args.sandbox or ("docker", "bubblewrap"):
        with Rubric(Criterion("code", options={"sandbox": name}), workers=args.workers) as rubric:
            our_rate(rubric, rows)
            ours = max(our_rate(rubric, rows) for _ in range(3))
            print(f"{name}: {ours:.0f} programs a second, {ours / theirs:.1f}× human-eval", flush=True)
            endurance(rubric, rows, args.programs)
        listing = ["docker", "ps", "--all", "--quiet", "--filter", f"label={LABEL}"]
        containers = subprocess.run(listing, capture_output=True, check=True).stdout.split() if name == "docker" else []
        print(f"  left behind: {len(sandbox_processes())} processes, {len(containers)} containers")


if __name__ == "__main__":
    main()
