"""Plays episodes against an OpenAI-compatible endpoint, with no tokenizer. It is for evaluation only."""

import asyncio
import dataclasses
import functools
import json
import random
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from grpo_env import concurrency
from grpo_env.data.messages import message_text
from grpo_env.endpoint import ChatReply, Endpoint, EndpointError, inert
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.environments.tools.calls import Schema, as_user_message, with_description
from grpo_env.environments.turns import answer
from grpo_env.errors import InputError
from grpo_env.rewards.rubric import Reward
from grpo_env.rewards.verdict import Cause
from grpo_env.runs.journal import Journal
from grpo_env.runs.records import reward_from_row, reward_to_row
from grpo_env.task import Message, Prompt, Task, as_messages
from grpo_env.terminal import SECONDS_BETWEEN_LOG_LINES, notice
from grpo_env.training.config import GRPOConfig
from grpo_env.training.rollouts.play import Reply, as_group, play
from grpo_env.training.rollouts.rollout import Group, Rollout

MOST_FAILURES_IN_A_ROW = 8  # of episodes, each after its retries: the endpoint is down
EPISODES_FOR_EACH_CALL = 4  # so that the endpoint is busy while environments answer


class EndpointPlayer:
    """`journal` keeps all that was paid for. `rubric` identifies the rewards, so that changed ones are not reused."""

    def __init__(
        self,
        env: Environment,
        endpoint: Endpoint,
        calls_at_once: int,
        journal: Journal,
        rubric: object,
        config: GRPOConfig,
    ) -> None:
        self._env, self._endpoint, self._journal, self._rubric, self._config = env, endpoint, journal, rubric, config
        self._at_once = EPISODES_FOR_EACH_CALL * calls_at_once
        self._takes_tools, self._failures = True, 0

    def play(self, tasks: Sequence[Task], count: int, temperature: float, seeds: random.Random) -> list[Group]:
        room, ended, spoke = asyncio.Semaphore(self._at_once), 0, time.monotonic()

        async def play_one(task: Task, member: int) -> Rollout:
            nonlocal ended, spoke
            async with room:
                rollout = await self._play(task, member, temperature)
            ended += 1
            if time.monotonic() - spoke > SECONDS_BETWEEN_LOG_LINES:
                spoke = time.monotonic()
                notice(f"{ended:,} of {len(tasks) * count:,} episodes; {self._endpoint.usage_as_text()}")
            return rollout

        async def play_group(task: Task) -> Group:
            return await as_group(self._env, await concurrency.gather(play_one(task, at) for at in range(count)))

        return concurrency.run(concurrency.gather(map(play_group, tasks)))

    async def _play(self, task: Task, member: int, temperature: float) -> Rollout:
        config, episode = self._config, Episode(task, prompt=self._env.messages(task))
        wishes: dict[str, Any] = {"max_tokens": config.max_new_tokens, "temperature": temperature}
        wishes["seed"] = zlib.crc32(ascii((config.seed, task.id, member)).encode()) >> 1
        wishes |= {"top_p": config.top_p} if temperature else {}
        extra = {"chat_template_kwargs": config.chat_template_kwargs} if config.chat_template_kwargs else {}
        ask = functools.partial(self._ask, tools=self._env.tools_for(task), wishes=wishes, extra=extra)
        speaker = _ChatSpeaker(episode.prompt, ask, (*config.stop, *self._env.template_for(task).stop))
        try:
            rollout = await play(episode, speaker, self._answer, config)
        except EndpointError as error:
            if error.status in (401, 403, 404):
                raise InputError(f"{error}. Check the URL and --served-model.") from None
            self._failures += 1
            if self._failures >= MOST_FAILURES_IN_A_ROW:
                raise
            episode.actions.append("")
            return speaker.rollout(episode, Reward(None, str(error), status="error", cause=Cause.ENDPOINT), False)
        self._failures = 0
        return rollout

    def _ask(
        self, messages: Sequence[Message], tools: Sequence[Schema], wishes: dict[str, Any], extra: dict[str, Any]
    ) -> ChatReply:
        key = "reply", self._endpoint.model, messages, tools, wishes, extra
        if kept := self._journal.get(key):
            return ChatReply(**kept)
        reply = None
        if tools and self._takes_tools:
            try:
                reply = self._endpoint.chat(messages, wishes, tools=tools, **extra)
            except EndpointError as error:
                if error.status not in (400, 422) or "tool" not in str(error):
                    raise
                if self._takes_tools:
                    self._takes_tools = False
                    notice(f"the tools are described in the system message, since {error}")
        reply = reply or self._endpoint.chat(with_description(messages, tools), wishes, **extra)
        self._journal.put(key, dataclasses.asdict(reply))
        return reply

    async def _answer(self, episode: Episode) -> Outcome:
        """A judge costs money too. An environment of several turns has state, so it is always asked again."""
        if not self._env.is_single_turn:
            return await answer(self._env, episode)
        key = "reward", self._rubric, episode.task.id, episode.task.answer_text, episode.messages
        if kept := self._journal.get(key):
            return reward_from_row(kept)
        if isinstance(outcome := await answer(self._env, episode), Reward) and outcome.status == "scored":
            self._journal.put(key, reward_to_row(outcome))
        return outcome


class _ChatSpeaker:
    def __init__(
        self, prompt: Sequence[Message], ask: Callable[[list[Message]], ChatReply], stop: Sequence[str]
    ) -> None:
        self._messages, self._ask, self._stop = list(map(_as_sent, prompt)), ask, stop
        self._call_ids: list[str] = []
        self._tokens = 0

    async def reply(self) -> Reply:
        """Stop strings are applied here, since an endpoint would leave them out of the text."""
        said = await asyncio.wrap_future(concurrency.in_thread(lambda: self._ask(self._messages)))
        end = min((said.content.index(each) + len(each) for each in self._stop if each in said.content), default=None)
        message = _as_sent({"role": "assistant", "content": said.content[:end], "tool_calls": said.tool_calls})
        self._messages.append(message)
        self._call_ids = [call["id"] for call in message.get("tool_calls", ())]
        self._tokens += said.tokens
        text = message_text({**message, "reasoning_content": said.thinking})
        return Reply(text, said.tokens, said.is_cut_off and end is None)

    def hear(self, observation: Prompt) -> bool:
        """Each call that the endpoint parsed must get a result under its id. One that it left as text has no id."""
        messages = [_as_sent(message) for message in as_messages(observation)]
        results = [message for message in messages if message["role"] == "tool"]
        for at, id_ in enumerate(self._call_ids):
            result = results[at] if at < len(results) else {"role": "tool", "content": "It was not run."}
            self._messages.append({**result, "tool_call_id": id_})
        if unasked := results[len(self._call_ids) :]:
            self._messages.append(as_user_message(unasked))
        self._messages += [message for message in messages if message["role"] != "tool"]
        return True

    def rollout(self, episode: Episode, reward: Reward, cut_off: bool) -> Rollout:
        return Rollout((), (), (), episode, reward, cut_off, reported_tokens=self._tokens)


def _as_sent(message: Message) -> Message:
    sent = {key: value for key, value in message.items() if value or key == "content"}
    if message["role"] == "tool":
        sent["content"] = inert(message["content"])
    if calls := message.get("tool_calls"):
        sent["tool_calls"] = [_call_as_sent(call, at) for at, call in enumerate(calls)]
    return sent


def _call_as_sent(call: Message, number: int) -> Message:
    function = call.get("function", call)
    arguments = function.get("arguments") or {}
    written = {
        "name": function.get("name"),
        "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
    }
    return {"id": call.get("id") or f"call_{number}", "type": "function", "function": written}
