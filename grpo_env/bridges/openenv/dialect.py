"""Each OpenEnv server has actions and observations of its own. This works out from its schema how to talk to it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from grpo_env.bridges.openenv import OUR_ACTION
from grpo_env.environments.tools.schemas import Schema
from grpo_env.errors import InputError, unknown
from grpo_env.replies import ToolCall, after_thinking, code_blocks, final_answer
from grpo_env.task import as_text

ACT = "act"  # the tool that stands for an action of several fields
_OF_EVERY_SERVER = ("metadata", "done", "reward")
_TO_READ = (
    "prompt question problem instruction observation text message feedback output result stdout stderr error".split()
)


class Dialect:
    """The model's text goes into one field. Where none takes text, it calls tools: the server's own, or else `act`.

    `fixed` are fields that every action has.
    """

    def __init__(
        self, schema: Mapping[str, Any], action_field: str | None, read: Sequence[str], fixed: Mapping[str, Any]
    ) -> None:
        self._action, self._read, self._fixed = schema["action"], read, fixed
        self._fields = {
            name: field
            for name, field in self._action.get("properties", {}).items()
            if name not in (*_OF_EVERY_SERVER, *fixed)
        }
        self._required = [name for name in self._action.get("required", ()) if name in self._fields]
        self.is_ours = self._action.get("title") == OUR_ACTION
        self.has_mcp_tools = not self.is_ours and not action_field and (not self._fields or "tool_name" in self._fields)
        self.text_field = action_field or ("text" if self.is_ours else self._field_for_text())
        if action_field and action_field not in self._fields:
            raise unknown("field of the server's action", action_field, self._fields)
        if action_field and (missing := set(self._required) - {action_field}):
            raise InputError(
                f"""each action also needs {min(missing)}. Give --option openenv.action='{{"{min(missing)}": ...}}'."""
            )

    def own_tools(self) -> list[Schema]:
        """The tool `act`, where it is needed."""
        if self.text_field or self.has_mcp_tools:
            return []
        parameters = {"type": "object", "properties": self._fields, "required": self._required}
        parameters |= {"$defs": self._action["$defs"]} if "$defs" in self._action else {}
        description = self._action.get("description", "Take an action.").partition("\n\n")[0]
        return [{"type": "function", "function": {"name": ACT, "description": description, "parameters": parameters}}]

    def action_of_reply(self, reply: str) -> dict[str, Any]:
        """A field that is named for an answer or for code gets just that."""
        text = reply if self.is_ours else after_thinking(reply).strip()
        if self.text_field in ("answer", "guess", "move"):
            text = final_answer(reply)
        elif self.text_field in ("code", "command") and (blocks := code_blocks(text)):
            text = blocks[-1].code
        return {**self._fixed, str(self.text_field): text}

    def action_of_call(self, call: ToolCall) -> dict[str, Any]:
        if self.has_mcp_tools:
            return {"type": "call_tool", "tool_name": call.name, "arguments": dict(call.arguments)}
        return {**call.arguments, **self._fixed}

    def shown(self, observation: Mapping[str, Any]) -> str:
        """The fields that the user named, or those with a usual name, or else all."""
        own = {name: value for name, value in observation.items() if name not in _OF_EVERY_SERVER}
        filled = {name: value for name, value in own.items() if value not in (None, "", [], {})}
        if self.has_mcp_tools and isinstance(result := filled.get("result"), Mapping) and result.get("content"):
            filled["result"] = "\n".join(str(part.get("text", "")) for part in result["content"])
        if names := self._read or [name for name in _TO_READ if name in filled]:
            return "\n".join(as_text(filled[name]) for name in names if name in filled)
        return (
            as_text(*filled.values()) if len(filled) == 1 else json.dumps(filled, ensure_ascii=False) if filled else ""
        )

    def _field_for_text(self) -> str | None:
        candidates = self._required or [name for name in self._fields if _is_text(self._fields[name])]
        is_one = len(candidates) == 1 and _is_text(self._fields[candidates[0]]) and not self.has_mcp_tools
        return candidates[0] if is_one else None


def _is_text(field: Mapping[str, Any]) -> bool:
    return any(
        each.get("type") == "string" and not each.keys() & {"enum", "const"} for each in field.get("anyOf", [field])
    )
