"""The time for which a GPU would wait on analysis, recording and the report, in steps of 256 long rollouts.

The rollouts are real traces. Sleep stands in for sampling and the update, during which the host's cores are free.
"""

import argparse
import contextlib
import itertools
import json
import math
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import grpo_env
from grpo_env import Episode, Reward, Rollout, Run
from grpo_env.evals import marking
from grpo_env.evals.recorder import Recorder
from grpo_env.evals.report import live
from grpo_env.ranks import Ranks
from grpo_env.runs.description import describe_run

GROUPS, GROUP_SIZE, TOKENS, CHARACTERS_A_TOKEN = 32, 8, 570_000, 3.5
STEPS, GPU_SECONDS = 3, 4.0  # for each of sampling and the update


def waiting_seconds(texts: list[str], folder: str) -> float:
    """A step's mean, without the first, in which workers start."""
    env = grpo_env.make([{"prompt": f"Problem {n}", "answer": "7"} for n in range(4 * GROUPS)], verifier="math")
    run, stream, waits = Run(folder), itertools.cycle(texts), []
    run.describe(*describe_run("a model", env, {"seed": 0}))
    recorder = Recorder(run, env, Ranks())
    with env, contextlib.closing(live.LiveReport(run, recorder.analyst.behaviours)) as report:
        for step in range(1, STEPS + 2):
            scored = {"tokens": TOKENS // (GROUPS * GROUP_SIZE), "cut_off": False, "advantage": 0.0}
            groups = [
                [
                    Rollout(Episode(task, [f"{step}.{at}. {next(stream)}"]), Reward(0.0, correct=False), **scored)
                    for at in range(GROUP_SIZE)
                ]
                for task in env.tasks[:GROUPS]
            ]
            started = time.perf_counter()
            annotating = recorder.start(groups, step, "train")
            time.sleep(GPU_SECONDS)
            recorder.metrics({"step": step, **recorder.finish(annotating, step, "train")[1]})
            report.refresh()
            waits.append(time.perf_counter() - started - GPU_SECONDS)
            time.sleep(GPU_SECONDS)
    return statistics.fmean(waits[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/")
    half = int(TOKENS * CHARACTERS_A_TOKEN / (GROUPS * GROUP_SIZE) / 2)
    with (parser.parse_args().data / "traces" / "unlabelled.jsonl").open(encoding="utf-8") as file:
        texts = [text[:half] + text[-half:] for line in file if len(text := json.loads(line)["completion"]) > 2 * half]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        ours = waiting_seconds(texts, first)
        with (
            mock.patch.object(marking, "CHARACTERS_WORTH_WORKERS", math.inf),
            mock.patch.object(live, "BYTES_WORTH_A_WORKER", math.inf),
        ):
            inline = waiting_seconds(texts, second)
    print(f"{ours:.2f} s a step, against {inline:.2f} s with no workers: {ours / inline:.0%}")


if __name__ == "__main__":
    main()
