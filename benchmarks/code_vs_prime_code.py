"""APPS tests run a second in the sandbox, beside verl's `prime_code` grader, which has none.

The programs are the data set's own references, for the tasks that have ten tests or more, where every grader passes
them. `prime_code` forks twice for each program, so it is timed twice: imported as verl imports it, in a process that
has torch loaded, and alone in a small process, which is faster.
"""

import argparse
import functools
import importlib
import importlib.util
import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from grpo_env import Criterion, Rubric, Task
from grpo_env.plugins.code.reading import Library

FEWEST_TESTS, ROUNDS = 10, 3
PEERS = {"prime_code in verl": "verl.utils.reward_score.prime_code", "prime_code alone": "prime_code"}
Job = tuple[str, Task]
Grader = Callable[[list[Job]], list[bool]]


def prime_code(module: str, program: str, tests: str) -> bool:
    if module not in sys.modules:
        sys.path.append(f"{importlib.util.find_spec('verl').submodule_search_locations[0]}/utils/reward_score")
    score, _ = importlib.import_module(module).compute_score(program, tests, continuous=True)  # as verl calls it
    return score is True


def peer(module: str, workers: int) -> Grader:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))
    pool.submit(int).result()  # starts its workers, before this process has threads
    grade = functools.partial(prime_code, module)
    return lambda jobs: list(
        pool.map(grade, [job[0] for job in jobs], [job[1].columns["input_output"] for job in jobs])
    )


def ours(sandbox: str, workers: int) -> Grader:
    rubric = Rubric(Criterion("code", options={"sandbox": sandbox}), workers=workers)

    def grade(jobs: list[Job]) -> list[bool]:
        fresh = [f"{program}\n# {time.perf_counter()}" for program, _ in jobs]  # so that no verdict is remembered
        return [bool(reward.correct) for reward in rubric.score(fresh, [task for _, task in jobs])]

    return grade


def seconds(grade: Grader, jobs: list[Job]) -> float:
    started = time.perf_counter()
    assert all(grade(jobs))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds code/sets/")
    parser.add_argument("--sandbox", action="append", help="default: docker and bubblewrap")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    graders = {name: peer(module, args.workers) for name, module in PEERS.items()}
    graders |= {name: ours(name, args.workers) for name in args.sandbox or ("docker", "bubblewrap")}

    lines = (args.data / "code" / "sets" / "apps_stdin.jsonl").read_text("utf-8").splitlines()
    library = Library()
    tasks = [Task(columns=json.loads(line)) for line in lines]
    tasks = [task for task in tasks if len(library.read(task).code.tests.cases) >= FEWEST_TESTS]
    jobs = [(program, task) for task in tasks for program in library.read(task).code.references]
    for grade in reversed(graders.values()):
        jobs = [job for job, passed in zip(jobs, grade(jobs), strict=True) if passed]

    rounds = [{name: seconds(grade, jobs) for name, grade in graders.items()} for _ in range(ROUNDS)]
    tests = sum(len(library.read(task).code.tests.cases) for _, task in jobs)
    print(f"{len(jobs)} programs, {tests:,} tests, {args.workers} workers, best of {ROUNDS}")
    best = {name: min(each[name] for each in rounds) for name in graders}
    for name, took in best.items():
        ratios = "" if name in PEERS else "".join(f", {best[other] / took:.2f}× {other}" for other in PEERS)
        print(f"{name}: {tests / took:.0f} tests a second{ratios}")


if __name__ == "__main__":
    main()
