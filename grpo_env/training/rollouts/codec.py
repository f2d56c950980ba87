"""Turns prompts and observations into token ids, and sampled ids into text. Sampled ids are never re-encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from grpo_env.environments.environment import Environment
from grpo_env.errors import InputError
from grpo_env.task import Message, Prompt, Task, as_messages, prompt_text
from grpo_env.training.model.loading import ModelSource

_REPLY, _OBSERVATION = "\ue000reply\ue000", "\ue000observation\ue000"


@dataclass(frozen=True)
class EncodedPrompt:
    messages: Sequence[Message]
    token_ids: tuple[int, ...]
    opening: str  # the start of the reply that the template wrote, such as "<think>"


class Codec:
    def __init__(self, source: ModelSource, env: Environment) -> None:
        self._tokenizer, self._env = source.tokenizer, env
        self.end_ids, self.context = source.end_ids, source.context

    def prompt(self, task: Task, messages: Sequence[Message] = ()) -> EncodedPrompt:
        prefill, messages = self._env.template_for(task).prefill, messages or self._env.messages(task)
        if not self._is_chat(task):
            token_ids = tuple(self._tokenizer.encode(prompt_text(messages) + prefill, verbose=False))
            return EncodedPrompt(messages, token_ids, prefill)
        text = self._render(messages)
        if text.rstrip().endswith("<think>"):  # the model's own chat template opens it
            prefill = prefill.removeprefix("<think>")
            return EncodedPrompt(messages, self.encode(text + prefill), "<think>" + prefill)
        return EncodedPrompt(messages, self.encode(text + prefill), prefill)

    def observation(self, task: Task, observation: Prompt, last_token: int) -> tuple[int, ...]:
        """The tokens between two replies. In the observation, which the model may steer, special tokens stay text."""
        messages = as_messages(observation)
        frames = self._frames(messages) if self._is_chat(task) else ["\n\n"] * (len(messages) + 1)
        if self._is_chat(task) and last_token in self.end_ids:
            frames[0] = frames[0].removeprefix(self.decode([last_token]))
        if not frames[-1].rstrip().endswith("<think>"):
            frames[-1] += self._env.template_for(task).prefill
        token_ids = self.encode(frames[0])
        for message, frame in zip(messages, frames[1:], strict=True):
            token_ids += self.encode(message["content"], split_special_tokens=True) + self.encode(frame)
        return token_ids

    def reply(self, token_ids: Sequence[int], stop: Sequence[str]) -> str:
        """The text, without its end token and without what a last token added after a stop string."""
        text = self.decode(token_ids[:-1] if token_ids[-1] in self.end_ids else token_ids)
        return text[: min((text.index(string) + len(string) for string in stop if string in text), default=None)]

    def as_sampled(self, task: Task, reply: str) -> tuple[int, ...]:
        """The reverse of `reply`: its tokens, and the end token unless a stop string would have ended it."""
        if reply.rstrip().endswith(self._env.template_for(task).stop):
            return self.encode(reply.rstrip())
        token_ids = self.encode(reply)
        if token_ids and token_ids[-1] in self.end_ids:
            return token_ids
        after = self.encode(self._frames([{"role": "user", "content": "."}])[0]) if self._is_chat(task) else ()
        ends = [id_ for id_ in (*after, self._tokenizer.eos_token_id, *self.end_ids) if id_ in self.end_ids]
        return (*token_ids, *ends[:1])

    def check_lengths(self, tasks: Sequence[Task]) -> int:
        """Refuse a prompt that leaves no room for a reply. Returns the length of the longest."""
        length, task = max(((len(self.prompt(task).token_ids), task) for task in tasks), key=lambda pair: pair[0])
        if length >= self.context:
            raise InputError(
                f"the prompt of task {task.id} is {length:,} tokens long, and the model's context is {self.context:,}. "
                "Shorten or remove it, or choose a model with a longer context."
            )
        return length

    def _is_chat(self, task: Task) -> bool:
        return self._env.template_for(task).chat and bool(self._tokenizer.chat_template)

    def _frames(self, messages: Sequence[Message]) -> list[str]:
        """What the chat template writes after a reply: before, between and after these messages."""
        earlier = [{"role": "user", "content": "."}, {"role": "assistant", "content": _REPLY}]
        text = self._render([*earlier, *({**message, "content": _OBSERVATION} for message in messages)])
        frames = text.partition(_REPLY)[2].split(_OBSERVATION)
        if len(frames) != len(messages) + 1:
            roles = ", ".join(sorted({message["role"] for message in messages}))
            raise InputError(
                f"the model's chat template does not show the environment's messages ({roles}). Answer with text."
            )
        return frames

    def _render(self, messages: Sequence[Message]) -> str:
        try:
            return str(self._tokenizer.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=True))
        except jinja2.TemplateError as error:
            raise InputError(
                f"the model's chat template refuses the prompt ({error}). Choose another --template."
            ) from None

    def encode(self, text: str, **options: Any) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False, **options))

    def decode(self, token_ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(token_ids), clean_up_tokenization_spaces=False))
