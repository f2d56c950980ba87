"""The `terminal` environment: a task, a workspace and a `bash` tool. A reply without a call ends the episode."""

from collections.abc import Sequence
from pathlib import Path

from grpo_env import Attempt, Criterion, Environment, Episode, InputError, Outcome, Task, verifier
from grpo_env.plugin_api import EnvironmentSettings, TaskData, connect_to_ray, default_workers, in_thread
from grpo_env.plugins.terminal import cheats, chores, harbor
from grpo_env.plugins.terminal.grading import Grader
from grpo_env.plugins.terminal.options import Grading, Options
from grpo_env.plugins.terminal.verifier import TerminalVerifier
from grpo_env.plugins.terminal.workspace import DEFAULTS, MOST_EPISODES_AT_ONCE, bash, checked_limits, open_workspaces

MOST_CALLS = 256  # of the verifier. The grader has a lower limit of its own


class Terminal(Environment):
    """An agent in a terminal, on Harbor tasks or rows of SWE-bench or SWE-smith. Without data, on generated chores."""

    own_tools = (bash,)
    grades_unfinished = True
    most_episodes_at_once = MOST_EPISODES_AT_ONCE

    def __init__(
        self,
        image: str | None = None,
        grading: Grading = "apart",
        memory_mb: int = DEFAULTS.memory_mb,
        disk_mb: int = DEFAULTS.disk_mb,
        processes: int = DEFAULTS.processes,
        cpus: float = DEFAULTS.cpus,
        command_seconds: float = DEFAULTS.command_seconds,
        total_seconds: float = DEFAULTS.total_seconds,
        output_mb: int = DEFAULTS.output_mb,
        network: bool = False,
        variables: str = "",
        size: int = 360,
        seed: int = 0,
        environment_settings: EnvironmentSettings | None = None,
    ) -> None:
        settings = environment_settings or EnvironmentSettings()
        limits = checked_limits(
            memory_mb=memory_mb,
            disk_mb=disk_mb,
            processes=processes,
            cpus=cpus,
            command_seconds=command_seconds,
            total_seconds=total_seconds,
            output_mb=output_mb,
            network=network,
        )
        self._options = Options(limits, grading, image, tuple(variables.replace(",", " ").split()))
        grader = Grader(open_workspaces(settings, image), self._options, settings.workers or _cores(settings))
        self._verifier = verifier(TerminalVerifier(grader, self._options), name="terminal", concurrency=MOST_CALLS)
        tasks, held_out = chores.tasks(size, seed)
        criterion = Criterion(self._verifier, label="terminal")
        super().__init__(tasks, criterion, held_out=held_out, name="terminal")
        if not settings.data:
            self.demonstrations = chores.demonstrations(tasks, seed)

    def read_tasks(self, source: str) -> TaskData:
        folder = Path(source).expanduser()
        return (harbor.tasks_in(folder) if folder.is_dir() else None) or source

    def start_episode(self, episode: Episode) -> None:  # type: ignore[override]
        try:
            with self._verifier.blaming_the_task():
                task = self._verifier.read(episode.task)
                reference = self._verifier.grader.reference(task)
                if reference.needs_shared_grading:
                    raise ValueError(reference.failure)
                episode.workspace = self._verifier.grader.open(task)
        except ValueError as error:
            raise InputError(f"task {episode.task.id} is refused: {error}.") from None

    async def respond(self, episode: Episode) -> Outcome:
        """Every verifier sees the same workspace: one in which the agent's processes have ended."""
        if self._options.grading == "apart":
            await in_thread(episode.workspace.end_processes)
        return await super().respond(episode)

    def attempts(self, task: Task) -> Sequence[Attempt]:
        read = self._verifier.read(task)
        return list(cheats.attempts(read, self._verifier.grader.reference(read).paths))

    def close(self) -> None:
        super().close()
        self._verifier.close()


def _cores(settings: EnvironmentSettings) -> int:
    if settings.executor == "ray":
        return max(1, int(connect_to_ray().cluster_resources().get("CPU", 1)))
    return default_workers()
