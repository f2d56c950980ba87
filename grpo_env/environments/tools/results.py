"""What comes of one call of a tool's function: text for the model, or a failure and whose it is."""

import dataclasses
import inspect
import itertools
import json
import traceback
from dataclasses import dataclass
from typing import Literal

from grpo_env.credentials import redact, redact_reply
from grpo_env.errors import BadCall, describe, describe_plugin_error

CAUSED_BY_ARGUMENTS = (ValueError, TypeError, LookupError, ArithmeticError, SyntaxError, FileNotFoundError)


@dataclass(frozen=True)
class ToolResult:
    """`refused`: the tool calls the arguments bad. `raised`: they are the likely cause. `down`: they are not."""

    kind: Literal["returned", "refused", "raised", "down", "timed out"]
    text: str = ""
    trace: str = ""

    @classmethod
    def of_value(cls, value: object, most_characters: int) -> "ToolResult":
        if inspect.isgenerator(value):
            value = list(itertools.islice(value, most_characters))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = dataclasses.asdict(value)
        is_data = isinstance(value, dict | list | tuple | bool | None)
        try:
            text = json.dumps(value, ensure_ascii=False, default=str) if is_data else str(value)
        except TypeError:  # keys that JSON does not allow
            text = str(value)
        return cls("returned", shortened(text, most_characters))

    @classmethod
    def of_error(cls, error: BaseException, most_characters: int) -> "ToolResult":
        if isinstance(error, BadCall):
            return cls("refused", shortened(str(error), most_characters))
        if not isinstance(error, CAUSED_BY_ARGUMENTS):
            return cls("down", describe_plugin_error(error))
        trace = "".join(traceback.format_exception(error))[-4000:]
        return cls("raised", shortened(describe(error), most_characters), redact(trace))


def shortened(text: str, most: int) -> str:
    """It is cut in the middle, since the end often says how things went."""
    if len(text) > most:
        start, end = text[: most - most // 2], text[len(text) - most // 2 :]
        text = f"{start}\n[{len(text) - most:,} characters are not shown]\n{end}"
    return redact_reply(text.encode(errors="replace").decode())
