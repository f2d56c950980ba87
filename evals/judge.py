"""A model on any OpenAI-compatible endpoint, which is asked about the text of traces and answers in JSON."""

import json
import re
from typing import Any

from grpo_env.endpoint import JUDGE_KEY, Endpoint, EndpointError, escape_special_tokens
from grpo_env.errors import InputError
from grpo_env.replies import after_thinking

LONGEST_TEXT = 24_000  # characters in one question
NOT_AS_ASKED = "its reply was not the JSON asked for"


class Judge:
    def __init__(self, url: str | None, model: str | None, at_once: int) -> None:
        if not url or not url.startswith(("http://", "https://")) or not model:
            raise InputError("a judge needs --judge with a URL such as http://127.0.0.1:8000/v1, and --judge-model.")
        self.endpoint = Endpoint(url, model, JUDGE_KEY, at_once, timeout=300, retries=3)
        self.at_once = at_once

    async def ask(self, instruction: str, text: str) -> dict[str, Any] | str:
        """The last JSON object of the judge's answer, or why there is none."""
        messages = [
            {"role": "system", "content": instruction},
            {"role": "user", "content": escape_special_tokens(text)},
        ]
        try:
            reply = await self.endpoint.chat(messages, optional=["temperature"], temperature=0)
            if reply.is_cut_off:
                return "its reply was cut off"
            return dict(json.loads(re.findall(r"\{[^{}]*\}", after_thinking(reply.content))[-1]))
        except EndpointError as error:
            return str(error)
        except (ValueError, LookupError):
            return NOT_AS_ASKED
