"""Offers an environment as a `gymnasium.Env` from text to text, which plays one episode at a time."""

import math
from typing import TYPE_CHECKING, Any, cast

import gymnasium

from grpo_env import concurrency
from grpo_env.environments.episode import Episode
from grpo_env.environments.tools.calls import with_description
from grpo_env.environments.turns import answer
from grpo_env.errors import unknown
from grpo_env.rewards.rubric import Reward
from grpo_env.task import Task, prompt_text

if TYPE_CHECKING:
    from grpo_env.environments.environment import Environment


class AnyText(gymnasium.spaces.Text):
    """Any string at all: Gymnasium's own `Text` refuses spaces and `×`."""

    def __init__(self) -> None:
        super().__init__(max_length=64, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class GymInterface(gymnasium.Env[str, str]):
    """The `reset` and `step` of `Environment`. Training does not use them."""

    def __init__(self) -> None:
        self.observation_space, self.action_space = AnyText(), AnyText()
        self._episode: Episode | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start on a random training task, or on `options["task"]`: a task or its id."""
        super().reset(seed=seed)
        env = cast("Environment", self)
        task = (options or {}).get("task") or env.task_source.draw(self.np_random)
        if not isinstance(task, Task):
            by_id = {known.id: known for known in (*env.held_out, *env.tasks)}
            if task not in by_id:
                raise unknown("task", str(task), list(by_id)[:20])
            task = by_id[task]
        self._episode = Episode(task, prompt=env.messages(task))
        shown = with_description(self._episode.prompt, env.tools_for(task))
        return prompt_text(shown) + env.template_for(task).prefill, {"task_id": task.id}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Reply to the observation. The reward is NaN, never 0, when `info["status"]` is not `scored`."""
        if (episode := self._episode) is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step(), and again after an episode ends.")
        env = cast("Environment", self)
        episode.actions.append(env.template_for(episode.task).prefill + action)
        outcome = concurrency.run(answer(env, episode))
        if not isinstance(outcome, Reward):
            episode.observations.append(outcome)
            return prompt_text(outcome), 0.0, False, False, {"task_id": episode.task.id}
        self._episode = None
        info: dict[str, Any] = {"task_id": episode.task.id, "status": outcome.status, "reason": outcome.reason}
        info |= {"correct": bool(outcome.correct), "parts": {name: part.score for name, part in outcome.parts.items()}}
        return "", math.nan if outcome.score is None else outcome.score, True, False, info

    @property
    def task(self) -> Task | None:
        """The task of the episode that `reset` started."""
        return self._episode.task if self._episode else None
