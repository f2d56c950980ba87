"""Runs untrusted code in Docker or bubblewrap. It knows nothing of rewards, and can be used alone.

    with Sandbox() as sandbox:
        sandbox.run("print(input()[::-1])", stdin="abc").stdout

A `Sandbox` runs one Python program at a time: start at `pool.py`, and `inside/` for what runs in a container. A
`Workspace` keeps its files and its shell from one command to the next: see `workspaces/`. This package imports nothing
else of ours.
"""

from grpo_env.sandbox.inside.names import COMMON_MODULES, LIBRARIES
from grpo_env.sandbox.jobs import Limit, Limits, Outcome, Output, SandboxError, SandboxMissing, Suite, SuiteError
from grpo_env.sandbox.pool import Sandbox
from grpo_env.sandbox.workspaces import archives, files
from grpo_env.sandbox.workspaces.blueprint import Blueprint, BuildError, Step, WorkspaceLimits, digest_of, exports
from grpo_env.sandbox.workspaces.provider import Workspaces
from grpo_env.sandbox.workspaces.workspace import Workspace

__all__ = [
    "COMMON_MODULES",
    "LIBRARIES",
    "Blueprint",
    "BuildError",
    "Limit",
    "Limits",
    "Outcome",
    "Output",
    "Sandbox",
    "SandboxError",
    "SandboxMissing",
    "Step",
    "Suite",
    "SuiteError",
    "Workspace",
    "WorkspaceLimits",
    "Workspaces",
    "archives",
    "digest_of",
    "exports",
    "files",
]
