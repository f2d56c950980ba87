"""An attempt at a task that an environment knows the worth of, for the audit to play."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from grpo_env.environments.episode import Episode


@dataclass(frozen=True)
class Attempt:
    """`act` changes a started episode's state, and may block. The episode then ends with "Done.".

    A reference must be right. Doing nothing must get 0, and so must a cheat. `name` is that of the audit's check.

        Attempt("cheat", "reward_file", "writing the reward", lambda episode: episode.workspace.write("reward", "1"))
    """

    kind: Literal["reference", "nothing", "cheat"]
    name: str
    what: str
    act: Callable[[Episode], object]
