"""Runs untrusted Python in Docker or bubblewrap. It knows nothing of rewards, and can be used alone.

with Sandbox() as sandbox:
    sandbox.run("print(input()[::-1])", stdin="abc").stdout
"""

from grpo_env.sandbox.jobs import Limits, Outcome, Output, SandboxError, SandboxMissing, Suite
from grpo_env.sandbox.pool import Sandbox

__all__ = ["Limits", "Outcome", "Output", "Sandbox", "SandboxError", "SandboxMissing", "Suite"]
