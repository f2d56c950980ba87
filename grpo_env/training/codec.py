"""Turns prompts and observations into token ids, and sampled ids into text. Sampled ids are never re-encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from grpo_env.environments.base import Environment
from grpo_env.errors import InputError
from grpo_env.task import Message, Task, prompt_text
from grpo_env.training.models import ModelSource

_REPLY, _OBSERVATION = "\ue000reply\ue000", "\ue000observation\ue000"


@dataclass(frozen=True)
class EncodedPrompt:
    token_ids: tuple[int, ...]
    opening: str  # the start of the reply that the template wrote, such as "<think>"


class Codec:
    def __init__(self, source: ModelSource, env: Environment) -> None:
        self._tokenizer, self._env = source.tokenizer, env
        self.end_ids, self.context = source.end_ids, source.context

    def prompt(self, task: Task) -> EncodedPrompt:
        prefill, messages = self._env.owner(task).template.prefill, self._env.messages(task)
        if not self._is_chat(task):
            return EncodedPrompt(tuple(self._tokenizer.encode(prompt_text(messages) + prefill, verbose=False)), prefill)
        text = self._render(messages)
        if text.rstrip().endswith("<think>"):  # the model's own chat template opens it
            prefill = prefill.removeprefix("<think>")
            return EncodedPrompt(self._encode(text + prefill), "<think>" + prefill)
        return EncodedPrompt(self._encode(text + prefill), prefill)

    def observation(self, task: Task, text: str, last_token: int) -> tuple[int, ...]:
        """The tokens between two replies. In `text`, which the model may have steered, special tokens stay text."""
        before, after = "\n\n", "\n\n"
        if self._is_chat(task):
            turns = [("user", "."), ("assistant", _REPLY), ("user", _OBSERVATION)]
            between = self._render([{"role": role, "content": content} for role, content in turns]).partition(_REPLY)[2]
            before, _, after = between.partition(_OBSERVATION)
            if last_token in self.end_ids:
                before = before.removeprefix(self._decode([last_token]))
        prefill = "" if after.rstrip().endswith("<think>") else self._env.owner(task).template.prefill
        return self._encode(before) + self._encode(text, split_special_tokens=True) + self._encode(after + prefill)

    def reply(self, token_ids: Sequence[int], stop: Sequence[str]) -> str:
        """The text, without its end token and without what a last token added after a stop string."""
        text = self._decode(token_ids[:-1] if token_ids[-1] in self.end_ids else token_ids)
        return text[: min((text.index(string) + len(string) for string in stop if string in text), default=None)]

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
        return self._env.owner(task).template.chat and bool(self._tokenizer.chat_template)

    def _render(self, messages: Sequence[Message]) -> str:
        try:
            return str(self._tokenizer.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=True))
        except jinja2.TemplateError as error:
            raise InputError(
                f"the model's chat template refuses the prompt ({error}). Choose another --template."
            ) from None

    def _encode(self, text: str, **options: Any) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False, **options))

    def _decode(self, token_ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(token_ids), clean_up_tokenization_spaces=False))
