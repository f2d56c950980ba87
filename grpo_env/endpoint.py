"""A model behind an OpenAI-compatible endpoint, for the judges and for `eval URL`.

The `openai` client does the retrying, with backoff. This adds a limit on calls at once, and counts tokens.
"""

import contextlib
import json
import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from grpo_env.errors import InputError, RunError
from grpo_env.task import Message
from grpo_env.terminal import notice, one_line

JUDGE_KEY, API_KEY = "GRPO_ENV_JUDGE_KEY", "GRPO_ENV_API_KEY"
SILENT_SECONDS = 30
_TEMPLATE_TOKEN = re.compile(
    r"<(?=[|｜]|/?(?:s|eos|bos|tool_call|tool_response|start_of_turn|end_of_turn)>)|\[(?=/?(?:INST|TOOL_[A-Z]+)\])"
)


class EndpointError(RunError):
    """A call failed, after its retries. `status` is the HTTP status, where there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class ChatReply:
    content: str
    thinking: str = ""
    tool_calls: Sequence[Mapping[str, Any]] = field(default_factory=list)
    is_cut_off: bool = False
    tokens: int = 0


def inert(text: str) -> str:
    """Text that no server can read as the end of a turn: `<|im_end|>` becomes `< |im_end|>`."""
    return _TEMPLATE_TOKEN.sub(r"\g<0> ", text).encode(errors="replace").decode()


class Endpoint:
    """Any thread may call `chat`. Under torchrun, the processes share `concurrency` out between them."""

    def __init__(
        self, url: str, model: str, key_variable: str, concurrency: int = 8, timeout: float = 120, retries: int = 5
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{url!r} is not an endpoint. Give a URL such as http://127.0.0.1:8000/v1.")
        if concurrency < 1 or timeout <= 0 or retries < 0:
            raise InputError("an endpoint needs a `concurrency` and a `timeout` above 0, and `retries` of 0 or more.")
        import openai

        url = url.rstrip("/").removesuffix("/chat/completions")
        self.url, self.model = url if urlsplit(url).path else f"{url}/v1", model
        self._key_variable = key_variable
        key = os.environ.get(key_variable)
        if urlsplit(url).hostname == "api.openai.com":  # OpenAI's key goes to nobody else
            key = key or os.environ.get("OPENAI_API_KEY")
        self._client = openai.OpenAI(base_url=self.url, api_key=key or "none", timeout=timeout, max_retries=retries)
        self._turns = threading.Semaphore(max(1, concurrency // int(os.environ.get("WORLD_SIZE", "1"))))
        self._refused: set[str] = set()
        self._lock, self._said_it_is_slow = threading.Lock(), threading.Lock()
        self.usage = Counter({"calls": 0, "prompt_tokens": 0, "completion_tokens": 0})

    def chat(self, messages: Sequence[Message], wishes: Mapping[str, Any] | None = None, **needs: Any) -> ChatReply:
        """`needs` are parameters of the request. So are `wishes`, but one that the endpoint refuses is left out."""
        wished = dict(wishes or {})
        while True:
            if "max_tokens" in self._refused and "max_tokens" in wished:
                wished["max_completion_tokens"] = wished.pop("max_tokens")  # its name at OpenAI
            wished = {name: value for name, value in wished.items() if name not in self._refused}
            try:
                return self._read(self._post(messages, wished | needs))
            except EndpointError as error:
                if error.status not in (400, 422) or not (named := {name for name in wished if name in str(error)}):
                    raise
                if "context" in str(error) or "max_model_len" in str(error):  # only this prompt leaves too little room
                    wished = {name: value for name, value in wished.items() if name not in named}
                else:
                    self._refused |= named

    @property
    def refused(self) -> list[str]:
        """The wishes that were left out."""
        return sorted(self._refused - {"max_tokens"})

    def usage_as_text(self) -> str:
        calls, read, written = (self.usage[name] for name in ("calls", "prompt_tokens", "completion_tokens"))
        return f"{calls:,} calls to {self.model}, which read {read:,} tokens and wrote {written:,}"

    def _post(self, messages: Sequence[Message], parameters: Mapping[str, Any]) -> str:
        import openai

        sent: Any = list(messages)
        try:
            with self._turns, self._saying_if_slow():
                create = self._client.chat.completions.with_raw_response.create
                return create(model=self.model, messages=sent, extra_body=parameters).http_response.text
        except openai.APIStatusError as error:
            advice = f". Set {self._key_variable}" if error.status_code in (401, 403) else ""
            problem = f"answered {error.status_code}: {one_line(error.response.text, 240)}{advice}"
            raise EndpointError(f"{self.url} {problem}", error.status_code) from None
        except openai.APIError as error:
            raise EndpointError(f"{self.url} does not answer ({error.message.rstrip('.')})") from None

    @contextlib.contextmanager
    def _saying_if_slow(self) -> Iterator[None]:
        def say_once() -> None:
            if self._said_it_is_slow.acquire(blocking=False):
                tries = f"{self._client.max_retries + 1} tries of {self._client.timeout} s"
                notice(f"still waiting for {self.url} after {SILENT_SECONDS} s. A call gets up to {tries}")

        timer = threading.Timer(SILENT_SECONDS, say_once)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _read(self, text: str) -> ChatReply:
        try:
            body = json.loads(text)
            choice, usage = body["choices"][0], body.get("usage") or {}
            message = choice["message"]
            counts = {name: int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens")}
            reply = ChatReply(
                str(message.get("content") or ""),
                str(message.get("reasoning_content") or message.get("reasoning") or ""),
                [
                    {"type": "function", **call, "function": dict(call["function"])}
                    for call in message.get("tool_calls") or ()
                ],
                choice.get("finish_reason") == "length",
                counts["completion_tokens"],
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise EndpointError(f"{self.url} answered with no chat completion: {one_line(text, 160)!r}") from None
        with self._lock:
            self.usage.update(counts, calls=1)
        return reply
