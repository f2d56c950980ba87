"""Time and peak memory at one size and at ten times that size, for each command; and start-up and hostile input."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

TRACE = "We add {0} and 1. The answer is {0}. Hmm, that can't be right. Let me check again. So it is \\boxed{{{1}}}."
HOSTILE = {
    "a power tower": "\\boxed{9^{9^{9^9}}}",
    "a huge factorial": "\\boxed{(10^9)!}",
    "many large factorials": "\\boxed{" + "+".join(["2999!"] * 200) + "}",
    "deep nesting": "\\boxed{" + "(" * 700 + "1" + ")" * 700 + "}",
    "a long product": "\\boxed{" + "1*" * 700 + "1}",
    "a long sum": "\\boxed{" + "1+" * 700 + "1}",
    "many named values": "\\boxed{" + "x = 1, " * 200 + "}",
    "a megabyte": "7 " * 500_000,
    "boxes, just under the limit": "\\boxed{" * 70_000,
    "numbers, just under the limit": "1, " * 160_000,
    "dollar signs, just under the limit": "$ 1 " * 120_000,
}


def run(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak memory of the main process in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def rows(folder: Path, count: int, completion: Callable[[int], str]) -> Path:
    with (path := folder / "rows.jsonl").open("w") as file:
        for n in range(count):
            row = {"step": n * 100 // count, "prompt": f"What is {n // 8} + 1?", "answer": str(n // 8 + 1)}
            file.write(json.dumps(row | {"completion": completion(n // 8)}) + "\n")
    return path


def start_up(folder: Path) -> None:
    for arguments in (["-c", "import grpo_env"], ["-m", "grpo_env", "--help"], ["-m", "grpo_env", "train", "--help"]):
        print(f"python {' '.join(arguments)}: {min(run(*arguments)[0] for _ in range(3)):.2f} s")


def score(folder: Path) -> None:
    for count in (100_000, 1_000_000):
        seconds, memory = run(
            "-m", "grpo_env", "score", rows(folder, count, lambda n: str(n + 1)), "--verifier", "exact"
        )
        print(f"score, {count:,} rows: {seconds:.1f} s, {memory:.0f} MB")


def traces(folder: Path) -> None:
    for count in (10_000, 100_000):
        path = rows(
            folder, count, lambda n: TRACE.format(n, n + 1) if n % 10 == 0 else f"We add them: \\boxed{{{n + 1}}}."
        )
        seconds, memory = run("-m", "grpo_env", "report", path, "--out", folder / "report.html")
        print(
            f"analyse and report, {count:,} traces: {seconds:.1f} s, {memory:.0f} MB; the page is "
            f"{(folder / 'report.html').stat().st_size / 1e6:.2f} MB"
        )


def prompts(folder: Path) -> None:
    for count in (4, 40):
        out = folder / f"run-{count}"
        flags = ["--steps", 2, "--prompts-per-step", count, "--eval-tasks", 0, "--learning-rate", 0, "--kl-coef", 0.04]
        _, memory = run("-m", "grpo_env", "train", "arithmetic", *flags, "--out", out)
        last = json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])
        print(
            f"train, {count} prompts a step: {last['time/step']:.1f} s a step, {memory:.0f} MB; recording "
            f"{last['time/record'] / last['time/step']:.2%}"
        )


def busy(folder: Path) -> None:
    def step_seconds(loops: int) -> float:
        out, flags = folder / f"beside-{loops}", ["--steps", 3, "--eval-tasks", 0, "--no-audit"]
        with contextlib.ExitStack() as stack:
            for _ in range(loops):
                stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
            run("-m", "grpo_env", "train", "arithmetic", *flags, "--out", out)
        return (
            sum(json.loads(line).get("time/step", 0) for line in (out / "metrics.jsonl").read_text().splitlines()) / 3
        )

    alone, beside = step_seconds(0), step_seconds(4)
    print(f"a step: {alone:.1f} s alone, and {beside:.1f} s beside four busy processes: {beside / alone:.1f}×")


def many_tasks(folder: Path) -> None:
    for count in (20, 200_000):
        flags = ["--data", rows(folder, count, str), "--steps", 1, "--eval-tasks", 0, "--no-audit"]
        flags += ["--prompts-per-step", 1, "--max-new-tokens", 1]
        seconds, memory = run("-m", "grpo_env", "train", "arithmetic", *flags, "--out", folder / f"run-{count}")
        print(f"starting to train on {count:,} tasks: {seconds:.0f} s, {memory:.0f} MB")


def hostile(folder: Path) -> None:
    from grpo_env import Task
    from grpo_env.plugins.math.verifier import Math

    for name, reply in HOSTILE.items():
        started = time.perf_counter()
        verdict = Math()(reply, Task(answer="7"))
        print(f"math, {name}: {verdict.score:g} in {1000 * (time.perf_counter() - started):.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start_up, score, traces, prompts, busy, many_tasks, hostile)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    for name in parser.parse_args().part or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
