"""The `bash` tool, and the `workspace` wrapper, which gives the episodes of any environment a workspace."""

from collections.abc import Sequence
from typing import Any

from grpo_env import Environment, Episode, InputError, Task, Wrapper, tool
from grpo_env.plugin_api import EnvironmentSettings, connect_to_ray
from grpo_env.plugins.terminal.inline import files_of
from grpo_env.sandbox import Blueprint, BuildError, SandboxMissing, Workspace, WorkspaceLimits, Workspaces

MOST_EPISODES_AT_ONCE = 64
DEFAULTS = WorkspaceLimits()


@tool(timeout=24 * 3600)  # the workspace limits each command itself
def bash(command: str, workspace: Workspace) -> str:
    """Run a bash command. The directory and variables persist."""
    output = workspace.run(f"exec 2>&1; {command}")
    printed = output.stdout + output.stderr
    return f"{printed}\n[{output.failure}]".lstrip("\n") if output.failure else printed or "(nothing was printed)"


def open_workspaces(settings: EnvironmentSettings | None, image: str | None) -> Workspaces:
    settings = settings or EnvironmentSettings()
    try:
        return Workspaces(settings.sandbox, image=image, ray=connect_to_ray() if settings.executor == "ray" else None)
    except SandboxMissing as error:
        raise InputError(str(error)) from None


def checked_limits(**limits: Any) -> WorkspaceLimits:
    try:
        return WorkspaceLimits(**limits)
    except ValueError as error:
        raise InputError(str(error)) from None


class WithWorkspace(Wrapper):
    """Gives each episode a workspace, which starts with the files in its task's `files` column."""

    most_episodes_at_once = MOST_EPISODES_AT_ONCE

    def __init__(
        self,
        inner: Environment,
        image: str | None = None,
        memory_mb: int = DEFAULTS.memory_mb,
        disk_mb: int = DEFAULTS.disk_mb,
        processes: int = DEFAULTS.processes,
        command_seconds: float = DEFAULTS.command_seconds,
        network: bool = False,
        environment_settings: EnvironmentSettings | None = None,
    ) -> None:
        super().__init__(inner)
        self._image, self._workspaces = image, open_workspaces(environment_settings, None)
        self._limits = checked_limits(
            memory_mb=memory_mb, disk_mb=disk_mb, processes=processes, command_seconds=command_seconds, network=network
        )

    def layers_for(self, task: Task) -> Sequence[Environment]:
        """It starts first and ends last, so that the others have the workspace throughout."""
        return [*self.inner.layers_for(task), self]

    def start_episode(self, episode: Episode) -> None:  # type: ignore[override]
        try:
            blueprint = Blueprint(self._image, files=files_of(episode.task))
            episode.workspace = self._workspaces.open(blueprint, self._limits)
        except (ValueError, BuildError, SandboxMissing) as error:
            raise InputError(f"task {episode.task.id} can have no workspace: {error}") from None

    def close(self) -> None:
        super().close()
        self._workspaces.close()
