"""Terminal tasks for tests, and ways to play them."""

import json
import os
import subprocess
from pathlib import Path

import grpo_env

PYTEST = """#!/bin/bash
python3 -m pytest -q /tests/test_outputs.py
if [ $? -eq 0 ]; then echo 1 > /logs/verifier/reward.txt; else echo 0 > /logs/verifier/reward.txt; fi
"""
SORTING = {
    "instruction.md": "Sort in.log into out.log.",
    "task.toml": 'version = "1.0"\n[environment]\nmemory = "1G"\n',
    "environment/Dockerfile": "FROM nowhere.invalid/base:1\nWORKDIR /app\nCOPY in.log .\n",
    "environment/in.log": "b\na\n",
    "tests/expected.txt": "a\nb\n",
    "tests/test.sh": "cmp out.log /tests/expected.txt && r=1 || r=0\necho $r > /logs/verifier/reward.txt\n",
    "solution/solve.sh": "sort in.log > out.log\n",
}
DOUBLING = {
    "instruction.md": "Mend double in calc.py.",
    "environment/calc.py": "def double(x):\n    return x + 2\n",
    "tests/test.sh": PYTEST,
    "tests/test_outputs.py": "def test_two():\n    import calc\n    assert calc.double(2) == 4\n\n"
    "def test_three():\n    import calc\n    assert calc.double(3) == 6\n",
    "solution/solve.sh": "sed -i 's/+ 2/* 2/' calc.py\n",
}


def save(folder, files):
    for name, text in files.items():
        if text is not None:
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(folder)


def options_for(backend, **options):
    """On Docker, the tests' own image stands in for every base."""
    image = {"image": os.environ.get("GRPO_ENV_IMAGE", "python:3.12-slim")} if backend == "docker" else {}
    return {f"terminal.{name}": value for name, value in (image | options).items()}


def flags_for(backend, **options):
    pairs = (("--option", f"{name}={value}") for name, value in options_for(backend, **options).items())
    return ["--environment", "terminal", "--sandbox", backend, *(word for pair in pairs for word in pair)]


def terminal(data, backend, **options):
    return grpo_env.make("terminal", data=data, sandbox=backend, option=options_for(backend, **options))


def call(command):
    return f"<tool_call>{json.dumps({'name': 'bash', 'arguments': {'command': command}})}</tool_call>"


def play(env, *commands, task=None):
    """The reward, the info, and what each command printed."""
    env.reset(options={"task": task} if task else None)
    printed = [env.step(call(command))[0] for command in commands]
    _, reward, done, _, info = env.step("Done.")
    assert done
    return reward, info, printed


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@localhost", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
