"""The `python_tool` wrapper."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from grpo_env import Environment, Episode, Reward
from grpo_env.environments.wrapper import Wrapper
from grpo_env.plugins.code.verifier import open_sandbox
from grpo_env.sandbox import SandboxError

INSTRUCTION = "You may run Python by writing it between <python> and </python>. You will be shown what it prints."
LONGEST_OUTPUT = 1000


class PythonTool(Wrapper):
    """Runs a reply's <python> block in the sandbox and shows the output, up to `calls` times before the answer."""

    def __init__(
        self,
        inner: Environment,
        calls: int = 3,
        sandbox: str | None = None,
        image: str | None = None,
        cpu_seconds: int = 5,
    ) -> None:
        super().__init__(inner)
        system = " ".join(filter(None, (inner.template.system, INSTRUCTION)))
        self.template = dataclasses.replace(inner.template, system=system, stop=(*inner.template.stop, "</python>"))
        self._calls = calls
        self._sandbox = open_sandbox(
            sandbox, {"cpu_seconds": cpu_seconds, "wall_seconds": 3 * cpu_seconds}, image=image
        )

    def advance(self, episodes: Sequence[Episode]) -> Sequence[Reward | str]:
        calling = [episode for episode in episodes if self._is_call(episode)]
        answering = [episode for episode in episodes if not self._is_call(episode)]
        with ThreadPoolExecutor(self._sandbox.workers) as threads:
            outcomes = dict(zip(calling, threads.map(self._run, calling), strict=True))
        outcomes.update(zip(answering, self.inner.advance(answering), strict=True))
        return [outcomes[episode] for episode in episodes]

    def close(self) -> None:
        self._sandbox.close()
        super().close()

    def _is_call(self, episode: Episode) -> bool:
        calls = ["<python>" in action and action.rstrip().endswith("</python>") for action in episode.actions]
        return calls[-1] and sum(calls) <= self._calls

    def _run(self, episode: Episode) -> Reward | str:
        script = episode.actions[-1].rpartition("<python>")[2].rpartition("</python>")[0]
        try:
            output = self._sandbox.run(script.strip())
        except SandboxError as error:
            return Reward(None, str(error), status="error")
        shown = "\n".join(filter(None, (output.stdout[:LONGEST_OUTPUT].rstrip(), output.failure)))
        return f"<output>\n{shown or '(nothing was printed)'}\n</output>"
