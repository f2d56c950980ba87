"""What a terminal episode costs beside plain Docker commands, and what is left after many, or after an outage.

Docker's image is $GRPO_ENV_IMAGE.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import grpo_env
from grpo_env import Environment, Episode, Reward, portal
from grpo_env.environments import turns

IMAGE = os.environ.get("GRPO_ENV_IMAGE", "python:3.12-slim")
COMMAND = "printf 'b\\na\\n' | sort > out.log"
TASK = {
    "instruction.md": "Write a and b to out.log, in order.",
    "solution/solve.sh": COMMAND,
    "tests/expected.txt": "a\nb\n",
    "tests/test.sh": "mkdir -p /logs/verifier; cmp out.log /tests/expected.txt && r=1 || r=0\n"
    "echo $r > /logs/verifier/reward.txt\n",
}
CALL = f"<tool_call>{json.dumps({'name': 'bash', 'arguments': {'command': COMMAND}})}</tool_call>"


@contextlib.contextmanager
def task_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in TASK.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        yield Path(folder)


def docker(*arguments: str | Path) -> str:
    return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout.strip()


def plain_episode(folder: Path) -> None:
    """It grades in the agent's own container, so it starts one where we start two."""
    container = docker("run", "--detach", "--network", "none", "--workdir", "/app", IMAGE, "sleep", "999")
    docker("exec", container, "bash", "-c", COMMAND)
    docker("cp", folder / "tests", f"{container}:/tests")
    assert docker("exec", container, "bash", "-c", "bash /tests/test.sh; cat /logs/verifier/reward.txt") == "1"
    docker("rm", "--force", container)


def episode(env: Environment) -> None:
    env.reset()
    env.step(CALL)
    assert env.step("Done.")[1] == 1


def median_ms(work: dict[str, Callable[[], object]], repeats: int) -> dict[str, int]:
    """The kinds of work take turns."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(repeats):
        for name, one in work.items():
            started = time.perf_counter()
            one()
            times[name].append(time.perf_counter() - started)
    return {name: round(1000 * statistics.median(each)) for name, each in times.items()}


def cost(env: Environment, folder: Path, args: argparse.Namespace) -> None:
    env.reset()
    print("ms for a command:", median_ms({"ours": lambda: env.step(CALL.replace("out.log", "/dev/null"))}, 15))
    print("ms for an episode:", median_ms({"ours": lambda: episode(env), "plain": lambda: plain_episode(folder)}, 20))


def play_together(env: Environment, count: int, midway: Callable[[], object] = lambda: None) -> Counter[str]:
    """All are open before any is graded."""
    episodes = [Episode(env.tasks[0]) for _ in range(count)]

    def say(one: Episode, reply: str) -> object:
        one.actions.append(reply)
        return portal.run(turns.answer, env, one)

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(lambda one: portal.run(turns.start, env, one), episodes))
        for one, result in zip(episodes, threads.map(lambda one: say(one, CALL), episodes), strict=True):
            one.observations.append(result)
        endings = threads.map(lambda one: say(one, "Done."), episodes)
        midway()
        outcomes = Counter(f"{end.status} {end.score}" if isinstance(end, Reward) else "unended" for end in endings)
        list(threads.map(lambda one: portal.run(turns.end, one), episodes))
    return outcomes


def held() -> str:
    process = psutil.Process()
    megabytes, children = process.memory_info().rss >> 20, len(process.children(recursive=True))
    return f"{megabytes} MB, {process.num_fds()} open files, {process.num_threads()} threads, {children} processes"


def load(env: Environment, folder: Path, args: argparse.Namespace) -> None:
    print("64 at once:", dict(play_together(env, 64)), held())
    for number in range(1, 501):
        episode(env)
        if number in (50, 500):
            print(f"{number} in a row:", held())
    if args.sandbox == "docker":
        print("containers left:", len(docker("ps", "-aq", "--filter", "label=grpo-env.workspace").split()))


def outage(env: Environment, folder: Path, args: argparse.Namespace) -> None:
    def stop() -> None:
        time.sleep(2)
        subprocess.run(args.stop, shell=True, check=True)

    print("32 right episodes, with the engine stopped as they are graded:", dict(play_together(env, 32, stop)), held())


def main() -> None:
    measures = {"cost": cost, "load": load, "outage": outage}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--sandbox", default="docker", choices=("docker", "bubblewrap"))
    parser.add_argument("--stop", help="for `outage`: a command that kills your engine")
    args = parser.parse_args()
    if args.measure == "outage" and not args.stop:
        parser.error("`outage` needs --stop")
    with task_folder() as folder, grpo_env.make("terminal", data=folder, sandbox=args.sandbox) as env:
        episode(env)
        measures[args.measure](env, folder, args)


if __name__ == "__main__":
    main()
