"""Rewards for programs: a reply's code is run against its task's tests, and only ever in the sandbox.

`readers` turn a row of any known data set into one type, the `CodeTask` of `task.py`. `extraction.py` takes the program
from a reply, and `grading.py` runs the one against the other. Start at `verifier.py`, which joins them. This package
may import the core and the sandbox.
"""

from grpo_env.plugins.code.task import CodeTask, Functions, Stdio

__all__ = ["CodeTask", "Functions", "Stdio"]
