"""What is settled about running a model on an environment before its weights load, so that bad input fails early."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grpo_env.environments.environment import Environment, with_benchmarks
from grpo_env.models import matmul
from grpo_env.models.loading import Model, ModelSource, choose_device, choose_dtype
from grpo_env.models.memory import explain_out_of_memory, keep_few_kernels, keep_freed_memory
from grpo_env.models.samplers.choice import choose_sampler, start_sampler
from grpo_env.models.samplers.interface import PolicySampler
from grpo_env.models.settings import ModelSettings
from grpo_env.models.weights import Weights
from grpo_env.models.world import World, joined
from grpo_env.rollouts.chat_format import ChatFormat
from grpo_env.rollouts.codec import Codec
from grpo_env.rollouts.sampler_player import SamplerPlayer

EPISODE_TOKENS, OBSERVED_TOKENS = 32768, 8192


class ModelSetup:
    """Its `settings` are those given, with the sampler and the matrix kernel chosen."""

    def __init__(self, model: str | Path | Model, tokenizer: Any, env: Environment, settings: ModelSettings) -> None:
        self.source = ModelSource(model, tokenizer)
        self._is_single_turn = all(each.is_single_turn for each in with_benchmarks(env))
        self.chat = ChatFormat(self.source.tokenizer, settings.chat_template_kwargs)
        self.chat.learn_thinking_markers()
        self.source.context = min(self.source.context, settings.max_episode_tokens or self.source.context)
        self._longest_prompt = max(
            self.codec(each).check_lengths([*each.tasks, *each.held_out]) for each in with_benchmarks(env)
        )
        self.device = choose_device(settings)
        if self.device.type == "cpu":
            keep_few_kernels()  # before `matmul.choose` tries them
        self.dtype = choose_dtype(settings, self.device)
        sampler, self._why_that_sampler = choose_sampler(settings.sampler, self.device)
        self.settings = settings.replace(
            sampler=sampler, matmul=matmul.choose(settings.matmul, self.device, self.dtype)
        )
        if not settings.max_episode_tokens:  # vLLM does not start unless its cache holds one episode of this length
            self.source.context = min(self.source.context, max(EPISODE_TOKENS, self.usual_tokens + OBSERVED_TOKENS))

    def joined(self) -> contextlib.AbstractContextManager[World]:
        if self.device.type == "cpu":
            keep_freed_memory()
        return joined(self.device)

    def announce(self, world: World) -> None:
        for name in self.chat.unused_arguments():
            value = self.settings.chat_template_kwargs[name]
            world.say(f"the chat template writes the same prompt without {name}={value!r}")
        world.say(f"sampler: {self.settings.sampler} ({self._why_that_sampler})")
        world.say(f"preparing {self.source.name or 'the model'} on {world.device}")

    def codec(self, env: Environment) -> Codec:
        return Codec(self.source, env, self.chat)

    @property
    def usual_tokens(self) -> int:
        """Of the longest prompt and the longest replies, without what an environment says between them."""
        turns = 1 if self._is_single_turn else self.settings.max_turns
        return min(self.source.context, self._longest_prompt + turns * self.settings.max_new_tokens)

    def start_sampler(self, weights: Weights, world: World, is_sharded: bool = False) -> PolicySampler:
        longest = self.usual_tokens if self._is_single_turn else self.source.context
        return start_sampler(weights, self.settings, self.dtype, world, longest, is_sharded)

    @contextlib.contextmanager
    def loaded_player(self, world: World) -> Iterator[SamplerPlayer]:
        with self.loaded_sampler(world, self.source) as sampler:
            yield self.player(sampler)

    @contextlib.contextmanager
    def loaded_sampler(self, world: World, source: ModelSource) -> Iterator[PolicySampler]:
        """For playing and not for training: only the sampler keeps the weights, in the precision that it runs in."""
        self.announce(world)
        with explain_out_of_memory("loading the model", "the model's size"):
            weights = Weights(source, self.dtype)
            if self.settings.sampler == "torch":
                weights.model.to(world.device)
        with contextlib.closing(self.start_sampler(weights, world)) as sampler:
            sampler.load(weights)
            del weights
            yield sampler

    def give_weights(self, sampler: PolicySampler, source: ModelSource) -> None:
        """Those of another model of the same shape."""
        with explain_out_of_memory("loading the model", "the model's size"):
            sampler.load(Weights(source, self.dtype))

    def player(self, sampler: PolicySampler) -> SamplerPlayer:
        return SamplerPlayer(self.source, sampler, self.settings, self.chat)
