"""A model behind an OpenAI-compatible endpoint, for the judges and for `eval URL`."""

import asyncio
import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import anyio

from grpo_env.credentials import redact_reply, remember
from grpo_env.errors import InputError, RunError
from grpo_env.limits import MAX_REPLY_CHARACTERS, is_too_deep
from grpo_env.task import Message
from grpo_env.terminal import notice, one_line
from grpo_env.web import CallFailed, Server, retrying

JUDGE_KEY, API_KEY = "GRPO_ENV_JUDGE_KEY", "GRPO_ENV_API_KEY"
SILENT_SECONDS = 30
SMALLEST_CONTEXT, LEAST_SHARE_READ = 256, 0.9

_TEMPLATE_TOKEN = re.compile(
    r"<(?=[|｜]|/?(?:s|eos|bos|tool_call|tool_response|start_of_turn|end_of_turn)>)|\[(?=/?(?:INST|TOOL_[A-Z]+)\])"
)
# Only OpenAI has a code for a full context. These are the words of vLLM, SGLang, llama.cpp, TGI and the hosted APIs.
_CONTEXT_IS_FULL = re.compile(
    r"(?i)context|max_model_len|maximum model length|(?:prompt|input) is too long|input token count|`inputs` tokens"
)
_USE_THE_OTHER_NAME = re.compile(r"(?i)\buse\W+max_completion_tokens")
_AT_LEAST_A_TOKEN = re.compile(r"[A-Za-z0-9]+|[\u4e00-\u9fff]{1,3}")  # in any tokenizer, but for a few joined words
_BROKEN_OFF = ("error", "abort", "aborted", "cancelled", "insufficient_system_resource")
_RAN_OUT = ("length", "model_length", "max_tokens")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")


class EndpointError(RunError):
    """A call failed, after its retries. `status` is the HTTP status, where there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ContextIsFull(EndpointError):
    """The conversation leaves the model no room to reply."""


class Filtered(EndpointError):
    """A content filter withheld the reply."""


class ParameterRefused(EndpointError):
    def __init__(self, message: str, status: int | None, parameter: str, wants_other_name: bool) -> None:
        super().__init__(message, status)
        self.parameter, self.wants_other_name = parameter, wants_other_name


class _PromptWasCut(ContextIsFull):
    """The server dropped a part of the prompt to make it fit, and answered as if nothing had happened."""


class _WithheldOnce(CallFailed):
    pass


@dataclass(frozen=True)
class ChatReply:
    content: str
    thinking: str = ""
    tool_calls: Sequence[Mapping[str, Any]] = field(default_factory=list)
    is_cut_off: bool = False
    tokens: int = 0
    reasoning_fields: Mapping[str, Any] = field(default_factory=dict)  # of the message, just as they came


def escape_special_tokens(text: str) -> str:
    """Text that no server can read as the end of a turn: `<|im_end|>` becomes `< |im_end|>`."""
    return _TEMPLATE_TOKEN.sub(r"\g<0> ", text).encode(errors="replace").decode()


class Endpoint:
    """One model behind an OpenAI-compatible server, with retries and a limit on the calls at once.

    `timeout` is for one try, from its start to its last byte. Under torchrun, the processes share `concurrency`.

        reply = await Endpoint(url, "my-model", JUDGE_KEY).chat([{"role": "user", "content": "Hi"}])
    """

    def __init__(
        self, url: str, model: str, key_variable: str, concurrency: int = 8, timeout: float = 120, retries: int = 5
    ) -> None:
        if concurrency < 1 or timeout <= 0 or retries < 0:
            raise InputError("an endpoint needs a `concurrency` and a `timeout` above 0, and `retries` of 0 or more.")
        self._server = _server(url, os.environ.get(key_variable))
        self.url, self.model = str(self._server), model
        self._key_variable, self._timeout, self._retries = key_variable, timeout, retries
        self._room = anyio.Semaphore(max(1, concurrency // int(os.environ.get("WORLD_SIZE", "1"))))
        self._length_parameter = "max_tokens"
        self._has_said_it_is_slow = False
        self.left_out: set[str] = set()  # the optional parameters that it has refused
        self.usage = Counter({"calls": 0, "prompt_tokens": 0, "completion_tokens": 0})

    async def chat(
        self, messages: Sequence[Message], /, *, optional: Collection[str] = (), **parameters: Any
    ) -> ChatReply:
        """One reply. A parameter that the endpoint refuses is an error, unless it is named as `optional`."""
        while True:
            sent = {name: value for name, value in parameters.items() if name not in self.left_out}
            if "max_tokens" in sent:
                sent[self._length_parameter] = sent.pop("max_tokens")
            try:
                return await self._ask({"model": self.model, "messages": list(messages), **sent})
            except _PromptWasCut:
                raise
            except ContextIsFull:
                if parameters.pop("max_tokens", None) is None:  # a shorter reply may still fit
                    raise
            except ParameterRefused as refusal:
                if refusal.parameter == "max_tokens" and refusal.wants_other_name:
                    self._length_parameter = "max_completion_tokens"  # its name at OpenAI
                    continue
                refusal.parameter = refusal.parameter.replace("max_completion_tokens", "max_tokens")
                if refusal.parameter not in optional:
                    raise
                self.left_out.add(refusal.parameter)

    def usage_as_text(self) -> str:
        calls, read, written = (self.usage[name] for name in ("calls", "prompt_tokens", "completion_tokens"))
        return f"{calls:,} calls to {self.model}, which read {read:,} tokens and wrote {written:,}"

    async def _ask(self, request: Mapping[str, Any]) -> ChatReply:
        reminder = asyncio.get_running_loop().call_later(SILENT_SECONDS, self._say_it_is_slow, self.usage["calls"])
        try:
            reply: ChatReply = await retrying(self._retries)(self._try, request)
        except CallFailed as failure:
            raise self._explained(failure, request) from None
        finally:
            reminder.cancel()
        return reply

    async def _try(self, request: Mapping[str, Any]) -> ChatReply:
        async with self._room:
            text = redact_reply(await self._server.call("POST", "/chat/completions", self._timeout, json=request))
        try:
            body = json.loads(text)
            if is_too_deep(body):
                raise RecursionError
            choice, usage = body["choices"][0], body.get("usage") or {}
            counts = {name: int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens")}
            self.usage.update(counts, calls=1)
            self._check_all_was_read(request["messages"], counts["prompt_tokens"])
            return _reply(choice, counts["completion_tokens"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise CallFailed("answered with no chat completion", 200, text) from None

    def _check_all_was_read(self, messages: Sequence[Message], read: int) -> None:
        """A server may drop the thinking of earlier replies, so those are not counted."""
        texts = (_text_of(each.get("content") or "") for each in messages if each["role"] != "assistant")
        sent = sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts)
        if SMALLEST_CONTEXT <= read < LEAST_SHARE_READ * sent:
            raise _PromptWasCut(
                f"{self.url} read only {read:,} tokens of a prompt that has at least {sent:,}. Raise its context: for "
                "Ollama, with OLLAMA_CONTEXT_LENGTH"
            )

    def _explained(self, failure: CallFailed, request: Mapping[str, Any]) -> EndpointError:
        message = f"{self.url} {failure}" + (f": {one_line(failure.body, 240)}" if failure.body else "")
        details = _error_details(failure.body)
        if isinstance(failure, _WithheldOnce) or details.get("code") in ("content_filter", "content_policy_violation"):
            return Filtered(message)
        if failure.status == 401:
            return EndpointError(f"{message}. Set {self._key_variable}", failure.status)
        if failure.status in (400, 413, 422):
            said = f"{details.get('code')} {details.get('message', failure.body)}"
            if _CONTEXT_IS_FULL.search(said):
                return ContextIsFull(message, failure.status)
            if parameter := _refused_parameter(details.get("param"), said, request):
                is_renamed = details.get("code") == "unsupported_parameter" or _USE_THE_OTHER_NAME.search(said)
                return ParameterRefused(message, failure.status, parameter, bool(is_renamed))
        return EndpointError(message, failure.status)

    def _say_it_is_slow(self, calls_before: int) -> None:
        if not self._has_said_it_is_slow and self.usage["calls"] == calls_before:
            self._has_said_it_is_slow = True
            tries = f"{self._retries + 1} tries of {self._timeout:g} s"
            notice(f"still waiting for {self.url} after {SILENT_SECONDS} s. A call gets up to {tries}")


def _server(url: str, key: str | None) -> Server:
    address, mark, query = url.partition("?")
    address = address.rstrip("/").removesuffix("/chat/completions")
    url = (address if address.count("/") > 2 else f"{address}/v1") + mark + query
    server = Server.at(url, key)
    if (server.url.scheme, server.url.host) != ("https", "api.openai.com"):  # OpenAI's variables go to nobody else
        return server
    named = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
    headers = {header: os.environ[variable] for header, variable in named.items() if os.environ.get(variable)}
    for header, value in re.findall(r"(?m)^\s*([^:\s]+)\s*:\s*(.*\S)", os.environ.get("OPENAI_CUSTOM_HEADERS", "")):
        headers[header] = value
        remember(value)
    return Server.at(url, key or os.environ.get("OPENAI_API_KEY"), headers)


def _reply(choice: Mapping[str, Any], tokens: int) -> ChatReply:
    finish = choice.get("finish_reason")
    if finish == "content_filter":
        raise _WithheldOnce("withheld its reply (finish_reason is content_filter)")
    if finish in _BROKEN_OFF:
        raise CallFailed(f"broke off its reply (finish_reason is {finish})")
    message = choice["message"]
    fields = {name: message[name] for name in _REASONING_FIELDS if message.get(name)}
    content = message.get("content") or message.get("refusal") or ""
    thinking = _text_of(message.get("reasoning_content") or message.get("reasoning") or "")
    if isinstance(content, list):
        thoughts = [
            part for part in content if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning")
        ]
        thinking += "".join(_text_of(part.get(part["type"]) or part.get("text", "")) for part in thoughts)
        fields |= {"content": content} if thoughts else {}
        content = [part for part in content if part not in thoughts]
    text = _text_of(content)
    if len(text) + len(thinking) > MAX_REPLY_CHARACTERS:
        raise CallFailed(f"sent a reply longer than the limit of {MAX_REPLY_CHARACTERS:,} characters", 200)
    calls = [
        {"type": "function", **call, "function": dict(call["function"])} for call in message.get("tool_calls") or ()
    ]
    return ChatReply(text, thinking, calls, finish in _RAN_OUT, tokens, fields)


def _text_of(content: Any) -> str:
    """Text itself, or the text of a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)


def _error_details(body: str) -> Mapping[str, Any]:
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        details = json.loads(body)
        inner = details.get("error")
        return dict(inner if isinstance(inner, dict) else details)
    return {}


def _refused_parameter(blamed: object, said: str, request: Mapping[str, Any]) -> str | None:
    """The one that the error gives as its `param`, or else the first that its message names."""
    names = [name for name in request if name not in ("model", "messages")]
    if blamed in names:
        return str(blamed)
    spellings = {"tools": r"tool", "response_format": r"response.format|json.schema"}
    places = {name: found.start() for name in names if (found := re.search(spellings.get(name, rf"\b{name}\b"), said))}
    return min(places, key=places.__getitem__, default=None)
