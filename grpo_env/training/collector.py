"""Plays episodes: samples replies, lets the environment answer, and goes on until each has a reward."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from grpo_env.environments.base import Environment, Episode
from grpo_env.rubric import Reward
from grpo_env.task import Task
from grpo_env.training.codec import Codec
from grpo_env.training.config import GRPOConfig
from grpo_env.training.rollout import Group, Rollout
from grpo_env.training.samplers.interface import Request, Sample, Sampler, Sampling
from grpo_env.verdict import Verdict


@dataclass
class _Play:
    """A rollout while it is being made."""

    episode: Episode
    opening: str
    token_ids: list[int]
    mask: list[bool]
    logprobs: list[float] = field(default_factory=list)
    reward: Reward | None = None
    cut_off: bool = False

    def finished(self) -> Rollout:
        assert self.reward is not None
        tokens = tuple(self.token_ids), tuple(self.mask), tuple(self.logprobs)
        return Rollout(*tokens, self.episode, self.reward, self.cut_off)


class Collector:
    def __init__(self, env: Environment, codec: Codec, sampler: Sampler, config: GRPOConfig) -> None:
        self._env, self._codec, self._sampler, self._config = env, codec, sampler, config
        self.scoring_seconds = 0.0

    def collect(self, tasks: Sequence[Task], count: int, temperature: float, seeds: random.Random) -> list[Group]:
        """A group of `count` scored rollouts for each task."""
        sampling = Sampling(temperature, self._config.top_p, self._codec.end_ids)
        groups = [self._start(task, count) for task in tasks]
        turn = groups  # the first turn asks once for each group; later ones once for each episode still going
        while turn:
            replies = self._sampler.sample([self._request(plays) for plays in turn], sampling, seeds.getrandbits(31))
            plays = [play for plays in turn for play in plays]
            for play, sample in zip(plays, (sample for samples in replies for sample in samples), strict=True):
                self._add_reply(play, sample)
            self._answer([play for play in plays if play.reward is None])
            turn = [[play] for play in plays if play.reward is None]
        return [[play.finished() for play in plays] for plays in groups]

    def _start(self, task: Task, count: int) -> list[_Play]:
        prompt = self._codec.prompt(task)
        ids = prompt.token_ids
        return [_Play(Episode(task), prompt.opening, list(ids), [False] * len(ids)) for _ in range(count)]

    def _request(self, plays: Sequence[_Play]) -> Request:
        first = plays[0]
        budget = min(self._config.max_new_tokens, self._codec.context - len(first.token_ids))
        return Request(tuple(first.token_ids), len(plays), budget, self._stop(first))

    def _stop(self, play: _Play) -> tuple[str, ...]:
        return (*self._config.stop, *self._env.owner(play.episode.task).template.stop)

    def _add_reply(self, play: _Play, sample: Sample) -> None:
        play.token_ids += sample.token_ids
        play.mask += [True] * len(sample.token_ids)
        play.logprobs += sample.logprobs
        play.episode.actions.append(play.opening + self._codec.reply(sample.token_ids, self._stop(play)))
        play.cut_off = sample.finish == "length"
        if play.cut_off and self._config.cut_off != "score":
            self._cut(play, f"cut off at {len(sample.token_ids)} tokens")

    def _answer(self, plays: Sequence[_Play]) -> None:
        started = time.perf_counter()
        outcomes = self._env.advance([play.episode for play in plays]) if plays else []
        self.scoring_seconds += time.perf_counter() - started
        for play, outcome in zip(plays, outcomes, strict=True):
            if not isinstance(outcome, str):
                play.reward = outcome
                continue
            observed = self._codec.observation(play.episode.task, outcome, play.token_ids[-1])
            turns = len(play.episode.actions)
            if turns >= self._config.max_turns or len(play.token_ids) + len(observed) >= self._codec.context:
                self._cut(play, f"cut off after turn {turns}: no turns or context left")
                continue
            play.episode.observations.append(outcome)
            play.token_ids += observed
            play.mask += [False] * len(observed)

    def _cut(self, play: _Play, reason: str) -> None:
        """A masked rollout is still wrong: leaving it out of accuracy would flatter a model that never finishes."""
        play.cut_off = True
        if self._config.cut_off == "mask":
            play.reward = Reward(None, f"{reason}; masked", correct=False, status="skipped")
        else:
            names = self._env.owner(play.episode.task).rubric.verifiers
            play.reward = Reward(0.0, reason, correct=False, parts=dict.fromkeys(names, Verdict(0.0, reason)))
