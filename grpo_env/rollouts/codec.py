"""Turns prompts and observations into token ids, and sampled ids into text. Sampled ids are never re-encoded."""

import heapq
import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from grpo_env.data.messages import message_text
from grpo_env.environments.environment import Environment
from grpo_env.environments.tools.schemas import as_user_message, with_description
from grpo_env.errors import InputError
from grpo_env.replies import opened_by
from grpo_env.rollouts.chat_format import ChatFormat, as_text
from grpo_env.task import Message, Prompt, Task, as_messages, prompt_text

PROMPTS_AT_ONCE, LONGEST_RENDERED = 2048, 64


class Tokenizing(Protocol):
    """What is needed of a model to turn its text into tokens."""

    tokenizer: Any
    end_ids: frozenset[int]
    context: int


@dataclass(frozen=True)
class EncodedPrompt:
    messages: Sequence[Message]
    token_ids: tuple[int, ...]
    opening: str  # the start of the reply that the template wrote, such as "<think>"


class Codec:
    def __init__(self, source: Tokenizing, env: Environment, chat: ChatFormat | None = None) -> None:
        self._tokenizer, self._env = source.tokenizer, env
        self.end_ids, self.context = source.end_ids, source.context
        self.chat = chat or ChatFormat(source.tokenizer, {})
        added = (token for token in self._tokenizer.get_added_vocab() if token.strip() and len(token) > 1)
        self._added_token = re.compile("|".join(map(re.escape, added)) or "(?!)")

    def prompt(self, task: Task, messages: Sequence[Message] = ()) -> EncodedPrompt:
        messages = messages or self._env.messages(task)
        text, opening = self._prompt_text(task, messages)
        token_ids = self._tokenizer.encode(text, add_special_tokens=not self._is_chat(task), verbose=False)
        return EncodedPrompt(messages, tuple(token_ids), opening)

    def observation(self, task: Task, observation: Prompt, reply: str, last_token: int) -> EncodedPrompt:
        """The tokens between a reply and the next. In the observation, which the model may steer, special tokens stay
        text.
        """
        messages = as_messages(observation)
        has_results = any(message["role"] == "tool" for message in messages)
        if self._is_chat(task):
            parts = self.chat.after_reply(messages, self.chat.read_calls(reply) if has_results else ())
            parts[0] = parts[0].removeprefix(self.decode([last_token]) if last_token in self.end_ids else "")
        else:
            plain = [as_user_message(list(map(as_text, messages)))] if has_results else messages
            parts = ["\n\n", *(part for message in plain for part in (message["content"], "\n\n"))]
        parts[-1], opening = _with_prefill(parts[-1], self._env.template_for(task).prefill)
        return EncodedPrompt(messages, self._between_replies(parts, has_results), opening)

    def _between_replies(self, parts: list[str], has_results: bool) -> tuple[int, ...]:
        """`parts` are the template's own text, by turns with that of the observation's messages."""
        frames, contents = parts[::2], parts[1::2]
        if has_results and "<tool_response>" in frames[0]:
            contents = [content.replace("</tool_response>", "< /tool_response>") for content in contents]
        pairs = list(zip(frames, [*contents, ""], strict=True))
        if not any(map(self._added_token.search, contents)):
            return self.encode("".join(frame + content for frame, content in pairs))
        token_ids: list[int] = []
        for frame, content in pairs:
            token_ids += self.encode(frame)
            token_ids += (
                self._as_characters(content) if has_results else self.encode(content, split_special_tokens=True)
            )
        return tuple(token_ids)

    def reply(self, token_ids: Sequence[int]) -> str:
        """The text, without its end token."""
        return self.decode(token_ids[:-1] if token_ids[-1] in self.end_ids else token_ids)

    def as_sampled(self, task: Task, reply: str) -> tuple[int, ...]:
        """The reverse of `reply`: its tokens, and the end token unless a stop string would have ended it."""
        template = self._env.template_for(task)
        if reply.rstrip().endswith((*template.stop, *template.stop_anywhere)):
            return self.encode(reply.rstrip())
        token_ids = self.encode(reply)
        if token_ids and token_ids[-1] in self.end_ids:
            return token_ids
        calls = self.chat.read_calls(reply) if self._is_chat(task) and self.chat.knows_tools else []
        following = {"role": "tool" if calls else "user", "content": "."}
        after = self.encode(self.chat.after_reply([following], calls)[0]) if self._is_chat(task) else ()
        ends = [id_ for id_ in (*after, self._tokenizer.eos_token_id, *self.end_ids) if id_ in self.end_ids]
        return (*token_ids, *ends[:1])

    def check_lengths(self, tasks: Sequence[Task]) -> int:
        """Refuse a prompt that leaves no room for a reply. Returns the length of the longest."""
        lengths = [(len(self.prompt(task).token_ids), task) for task in self._likely_longest(tasks)]
        length, task = max(lengths, key=lambda pair: pair[0])
        if length >= self.context:
            raise InputError(
                f"the prompt of task {task.id} is {length:,} tokens long, and an episode may have {self.context:,}. "
                "Shorten or remove it, raise any --max-episode-tokens, or choose a model with a longer context."
            )
        return length

    def _likely_longest(self, tasks: Sequence[Task]) -> list[Task]:
        """The longest few of each form. A chat template is slow to render, and adds about the same to all of a form."""
        sized: dict[object, list[tuple[int, int]]] = {}
        for start in range(0, len(tasks), PROMPTS_AT_ONCE):
            some = tasks[start : start + PROMPTS_AT_ONCE]
            prompts = [(self._env.messages(task), self._env.tools_for(task)) for task in some]
            texts = [
                "\n".join(map(message_text, messages)) + json.dumps(tools, default=str) for messages, tools in prompts
            ]
            encoded = self._tokenizer(texts, add_special_tokens=False, return_attention_mask=False, verbose=False)
            for at, ((messages, tools), token_ids) in enumerate(zip(prompts, encoded["input_ids"], strict=True), start):
                form = self._env.owner(tasks[at]).name, len(tools), *(message["role"] for message in messages)
                sized.setdefault(form, []).append((len(token_ids), at))
        return [tasks[at] for own in sized.values() for _, at in heapq.nlargest(LONGEST_RENDERED, own)]

    def _prompt_text(self, task: Task, messages: Sequence[Message]) -> tuple[str, str]:
        """The text, and how much of the reply it holds."""
        prefill, tools = self._env.template_for(task).prefill, self._env.tools_for(task)
        if not self._is_chat(task):
            plain = [as_text(each) if each.get("tool_calls") else each for each in messages]
            return prompt_text(with_description(plain, tools)) + prefill, prefill
        return _with_prefill(self.chat.prompt(messages, tools), prefill)

    def _is_chat(self, task: Task) -> bool:
        return self._env.template_for(task).chat and bool(self._tokenizer.chat_template)

    def _as_characters(self, text: str) -> tuple[int, ...]:
        """Cuts each added token in two. Qwen's `<tool_call>` is one without being marked as special."""
        cuts = [0, *(found.start() + 1 for found in self._added_token.finditer(text)), len(text)]
        pieces = (text[start:end] for start, end in itertools.pairwise(cuts))
        return tuple(id_ for piece in pieces for id_ in self.encode(piece, split_special_tokens=True))

    def encode(self, text: str, **options: Any) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False, **options))

    def rendered(self, task: Task) -> str:
        """The task's prompt, from its token ids, so that it has any token that the tokenizer adds."""
        return self.decode(self.prompt(task).token_ids)

    def decode(self, token_ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(token_ids), clean_up_tokenization_spaces=False))


def _with_prefill(text: str, prefill: str) -> tuple[str, str]:
    """The text with our template's prefill, and how much of the reply it then holds.

    The model's own chat template may have opened the thinking already.
    """
    marker = opened_by(text)
    prefill = prefill.removeprefix("<think>") if marker else prefill
    return text + prefill, marker + prefill
