"""Helpers that the built-in plugins needed, and that yours may. They are public, like the names in `grpo_env`."""

from grpo_env.awaiting import in_thread
from grpo_env.data.cells import structured, without_padding
from grpo_env.data.row import MAX_JSON_ROW_SIZE
from grpo_env.data.shown import options_of, with_options
from grpo_env.data.tasks import TaskData
from grpo_env.endpoint import JUDGE_KEY, Endpoint, EndpointError, escape_special_tokens
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import describe, describe_plugin_error, unknown
from grpo_env.registry.hooks import Definition
from grpo_env.rewards.executors.budget import cpu_budget, default_workers
from grpo_env.rewards.executors.cluster import connect_to_ray
from grpo_env.stored import is_large, stored_if_large
from grpo_env.task import as_messages
from grpo_env.terminal import one_line, stdout_to_stderr

__all__ = [
    "JUDGE_KEY",
    "MAX_JSON_ROW_SIZE",
    "Definition",
    "Endpoint",
    "EndpointError",
    "EnvironmentSettings",
    "TaskData",
    "as_messages",
    "connect_to_ray",
    "cpu_budget",
    "default_workers",
    "describe",
    "describe_plugin_error",
    "escape_special_tokens",
    "in_thread",
    "is_large",
    "one_line",
    "options_of",
    "stdout_to_stderr",
    "stored_if_large",
    "structured",
    "unknown",
    "with_options",
    "without_padding",
]
