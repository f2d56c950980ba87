"""Plays episodes. One coroutine plays one: the model replies and the environment answers, until there is a reward."""

import random
from collections.abc import Sequence

from grpo_env import concurrency
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode
from grpo_env.environments.turns import answer
from grpo_env.rewards.rubric import Reward
from grpo_env.task import Task
from grpo_env.training.config import GRPOConfig
from grpo_env.training.rollouts.codec import Codec, EncodedPrompt
from grpo_env.training.rollouts.cut_off import unfinished
from grpo_env.training.rollouts.rollout import Group, Rollout
from grpo_env.training.rollouts.sampler_queue import Place, SamplerQueue
from grpo_env.training.samplers.interface import Request, Sampler, Sampling


class Player:
    def __init__(self, env: Environment, codec: Codec, sampler: Sampler, config: GRPOConfig) -> None:
        self._env, self.codec, self._sampler, self._config = env, codec, sampler, config
        self.waiting_seconds = 0.0  # for which the sampler has stood idle while environments answered

    def play(self, tasks: Sequence[Task], count: int, temperature: float, seeds: random.Random) -> list[Group]:
        """A group of `count` rollouts for each task."""
        sampling = Sampling(temperature, self._config.top_p, self.codec.end_ids)
        prompts = [self.codec.prompt(task) for task in tasks]
        places = [Place(group, member) for group in range(len(tasks)) for member in range(count)]
        queue = SamplerQueue(self._sampler, sampling, seeds, len(places))

        async def play_one(place: Place) -> Rollout:
            rollout = await self._play(tasks[place.group], prompts[place.group], queue, place)
            queue.leave()
            return rollout

        rollouts = concurrency.run(concurrency.gather(map(play_one, places)))
        self.waiting_seconds += queue.idle_seconds
        return [rollouts[start : start + count] for start in range(0, len(rollouts), count)]

    async def _play(self, task: Task, prompt: EncodedPrompt, queue: SamplerQueue, place: Place) -> Rollout:
        config, context = self._config, self.codec.context
        episode = Episode(task, prompt=prompt.messages)
        stop = (*config.stop, *self._env.template_for(task).stop)
        token_ids, loss_mask = list(prompt.token_ids), [False] * len(prompt.token_ids)
        logprobs: list[float] = []

        def ended(reward: Reward, cut_off: bool) -> Rollout:
            return Rollout(tuple(token_ids), tuple(loss_mask), tuple(logprobs), episode, reward, cut_off)

        while True:
            budget = min(config.max_new_tokens, context - len(token_ids))
            sample = await queue.sample(place, Request(tuple(token_ids), 1, budget, stop))
            token_ids += sample.token_ids
            loss_mask += [True] * len(sample.token_ids)
            logprobs += sample.logprobs
            episode.actions.append(prompt.opening + self.codec.reply(sample.token_ids, stop))
            if sample.finish == "length" and config.cut_off != "score":
                return ended(unfinished(f"cut off at {len(sample.token_ids)} tokens", config), cut_off=True)

            outcome = await answer(self._env, episode)
            if isinstance(outcome, Reward):
                return ended(outcome, cut_off=sample.finish == "length")
            observed = self.codec.observation(task, outcome, token_ids[-1])
            if len(episode.actions) >= config.max_turns or len(token_ids) + len(observed) >= context:
                reason = f"cut off after turn {len(episode.actions)}: no turns or context left"
                return ended(unfinished(reason, config), cut_off=True)
            episode.observations.append(outcome)
            token_ids += observed
            loss_mask += [False] * len(observed)
