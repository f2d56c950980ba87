"""Lets the trainer use any text `gymnasium.Env`: a task is a seed, and each episode gets an instance of its own."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium

from grpo_env.environments.base import Environment, Episode
from grpo_env.errors import InputError, describe_theirs
from grpo_env.hooks import name_of, verifier
from grpo_env.rubric import Reward
from grpo_env.task import Task
from grpo_env.verdict import Verdict

TRAINING_SEEDS, HELD_OUT_SEEDS = 1000, 200


@verifier(name="return", in_host=True)
def _episode_return(completion: str) -> Verdict:
    return Verdict.skipped("the environment gives its own rewards, turn by turn")


@dataclass
class _Play:
    env: gymnasium.Env[Any, Any]
    total: float = 0.0


class Foreign(Environment):
    """The reward is the episode's return. It is correct if `info["is_success"]` says so, or else if it reaches 1."""

    def __init__(self, factory: Callable[[], gymnasium.Env[Any, Any]], name: str | None = None) -> None:
        self._factory = factory
        env = factory()
        name = name or name_of(env.unwrapped)
        with contextlib.closing(env):
            tasks = [self._task(env, seed, name) for seed in range(TRAINING_SEEDS + HELD_OUT_SEEDS)]
            if self._task(env, 0, name) != tasks[0]:
                raise InputError(
                    f"{name}.reset(seed=0) gave two different observations, so a group would not share one task. "
                    "Call super().reset(seed=seed) and draw from self.np_random."
                )
        super().__init__(tasks[:TRAINING_SEEDS], _episode_return, held_out=tasks[TRAINING_SEEDS:], name=name)

    @staticmethod
    def _task(env: gymnasium.Env[Any, Any], seed: int, name: str) -> Task:
        try:
            result: object = env.reset(seed=seed)
        except Exception as error:
            raise InputError(f"{name}.reset(seed={seed}) raised {describe_theirs(error)}.") from error
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError(f"{name}.reset() must return (observation, info).")
        observation = result[0]
        if not isinstance(observation, str):
            raise InputError(f"{name}.reset() gave a {type(observation).__name__}. Observations must be text.")
        return Task(f"seed-{seed}", observation, columns={"seed": seed})

    def advance(self, episodes: Sequence[Episode]) -> Sequence[Reward | str]:
        return [self._advance(episode) for episode in episodes]

    def _advance(self, episode: Episode) -> Reward | str:
        try:
            if episode.state is None:
                episode.state = _Play(self._factory())
                episode.state.env.reset(seed=episode.task["seed"])
            if len(result := episode.state.env.step(episode.actions[-1])) != 5:
                raise TypeError("step() must return (observation, reward, terminated, truncated, info)")
            observation, reward, terminated, truncated, info = result
            episode.state.total += float(reward)
            if not (terminated or truncated) and math.isfinite(episode.state.total):
                return str(observation)
            verdict = Verdict.of(episode.state.total)
        except Exception as error:
            verdict, info = Verdict.error(f"{self.name} raised {describe_theirs(error)}"), {}
        with contextlib.suppress(Exception):
            episode.state.env.close()
        correct = bool(info.get("is_success", verdict.passed)) if verdict.status == "scored" else None
        return Reward(verdict.score, verdict.reason, correct, verdict.status, {"return": verdict})
