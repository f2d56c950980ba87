"""Plays groups of episodes with a sampler, keeping each one's token ids just as they were sampled."""

import dataclasses
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future

from grpo_env import portal
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode
from grpo_env.replies import stop_position
from grpo_env.rewards.verdict import Reward
from grpo_env.rollouts.chat_format import ChatFormat
from grpo_env.rollouts.codec import Codec, EncodedPrompt, Tokenizing
from grpo_env.rollouts.episode_loop import Reply, play_episode
from grpo_env.rollouts.play import Draw, EpisodeIndex, Session
from grpo_env.rollouts.sampler_queue import SamplerQueue, ServerQueue
from grpo_env.rollouts.sampling import Request, Sample, Sampler, Sampling
from grpo_env.rollouts.settings import PlaySettings
from grpo_env.runs.rollout import Group, Rollout
from grpo_env.task import Prompt, Task


class SamplerPlayer:
    def __init__(
        self, source: Tokenizing, sampler: Sampler, settings: PlaySettings, chat: ChatFormat | None = None
    ) -> None:
        self._source, self.sampler, self.settings, self._chat = source, sampler, settings, chat
        self.waiting_seconds = 0.0  # for which the sampler has stood idle while environments answered

    def codec(self, env: Environment) -> Codec:
        return Codec(self._source, env, self._chat)

    def open(self, env: Environment, tasks: Sequence[Task], draw: Draw) -> Session:
        return _SamplerSession(self, env, tasks, draw)


class _SamplerSession:
    def __init__(self, player: SamplerPlayer, env: Environment, tasks: Sequence[Task], draw: Draw) -> None:
        self._player, self._env, self._tasks, self._codec = player, env, tasks, player.codec(env)
        self._prompts = [self._codec.prompt(task) for task in tasks]
        sampler, sampling = player.sampler, Sampling(draw.temperature, player.settings.top_p, self._codec.end_ids)
        self._queue: SamplerQueue | ServerQueue
        if sampler.scheduling == "concurrent":
            self._queue = ServerQueue(sampler, sampling, draw.seeds)
        else:
            self._queue = SamplerQueue(sampler, sampling, draw.seeds, len(tasks) * draw.samples)
        self._started = time.perf_counter()

    async def play_episode(self, index: EpisodeIndex) -> Rollout:
        task, prompt, settings = self._tasks[index.group], self._prompts[index.group], self._player.settings
        template = self._env.template_for(task)
        stop = (*settings.stop, *template.stop)

        def sample(request: Request) -> Awaitable[Sample]:
            return self._queue.sample(index, dataclasses.replace(request, may_go_on=not self._env.is_single_turn))

        speaker = _TokenSpeaker(
            task, prompt, self._codec, sample, settings.max_new_tokens, stop, template.stop_anywhere
        )
        episode = Episode(task, prompt=prompt.messages, read_calls=self._codec.chat.read_calls)
        rollout = await play_episode(self._env, episode, speaker, settings)
        self._queue.leave()
        return rollout

    def serve(self, until: Future[list[Group]]) -> None:
        self._queue.serve(until)
        self._player.sampler.forget()  # so that what comes next is the same after a resume
        portal.result_of(until)
        self._player.waiting_seconds += time.perf_counter() - self._started - self._queue.busy_seconds


class _TokenSpeaker:
    def __init__(
        self,
        task: Task,
        prompt: EncodedPrompt,
        codec: Codec,
        sample: Callable[[Request], Awaitable[Sample]],
        max_new_tokens: int,
        stop: tuple[str, ...],
        stop_anywhere: tuple[str, ...],
    ) -> None:
        self._task, self._opening, self._codec, self._sample = task, prompt.opening, codec, sample
        self._max_new_tokens, self._stop, self._stop_anywhere = max_new_tokens, stop, stop_anywhere
        self._last_reply = ""
        self._token_ids, self._loss_mask = list(prompt.token_ids), [False] * len(prompt.token_ids)
        self._logprobs: list[float] = []
        self._drawn_at: list[int] = []
        self._entropy: float | None = None

    async def reply(self) -> Reply:
        """The sampler halts at every stop string. Where that was inside the thinking, it is asked to go on."""
        start = len(self._token_ids)
        limit = min(start + self._max_new_tokens, self._codec.context)
        while True:
            budget = limit - len(self._token_ids)
            sample = await self._sample(Request(tuple(self._token_ids), 1, budget, self._stop + self._stop_anywhere))
            self._keep(sample)
            text = self._opening + self._codec.reply(self._token_ids[start:])
            end = stop_position(text, self._stop, self._stop_anywhere, start=len(self._opening))
            has_ended = end is not None or self._token_ids[-1] in self._codec.end_ids
            if has_ended or len(self._token_ids) >= limit or sample.finish == "length":
                self._last_reply = text[:end]
                return Reply(self._last_reply, len(self._token_ids) - start, is_cut_off=not has_ended)

    def _keep(self, sample: Sample) -> None:
        count = len(sample.token_ids)
        self._token_ids += sample.token_ids
        self._loss_mask += [True] * count
        self._logprobs += sample.logprobs
        self._entropy = None if sample.entropy is None else (self._entropy or 0.0) + sample.entropy
        if sample.weights_step is not None:
            self._drawn_at += [sample.weights_step] * count

    def add_observation(self, observation: Prompt) -> bool:
        observed = self._codec.observation(self._task, observation, self._last_reply, self._token_ids[-1])
        fits = len(self._token_ids) + len(observed.token_ids) < self._codec.context
        if fits:
            self._token_ids += observed.token_ids
            self._loss_mask += [False] * len(observed.token_ids)
            self._opening = observed.opening
        return fits

    def rollout(self, episode: Episode, reward: Reward, cut_off: bool) -> Rollout:
        return Rollout(
            episode,
            reward,
            tokens=len(self._logprobs),
            cut_off=cut_off,
            advantage=0.0,
            token_ids=tuple(self._token_ids),
            loss_mask=tuple(self._loss_mask),
            sampler_logprobs=tuple(self._logprobs),
            drawn_at=tuple(self._drawn_at),
            entropy=self._entropy,
        )
