"""The `json_schema` verifier."""

import json
import re
from typing import Any, NoReturn

from grpo_env import InputError, Task, Verdict
from grpo_env.plugin_api import without_padding
from grpo_env.replies import after_thinking, tagged_answers


class JsonSchema:
    """1 if the reply is one JSON value that fits `schema` (or the task's `schema` column)."""

    def __init__(self, schema: dict[str, Any] | str | None = None) -> None:
        self._schema = schema
        if schema is not None:
            self.check_task(Task())

    def check_task(self, task: Task) -> None:
        self._validator(task)

    def __call__(self, completion: str, task: Task) -> Verdict:
        validator = self._validator(task)
        text = after_thinking(completion).strip()
        answers = tagged_answers(text)
        if len(answers) == 1 and text.startswith("<"):
            text = answers[0] or ""
        if fenced := re.fullmatch(r"(```|~~~)(?:json)?\s*(.*)\1", text, re.DOTALL):
            text = fenced[2]
        try:
            value = json.loads(text, parse_constant=_refuse)
            problem = next((f"{each.json_path}: {each.message}" for each in validator.iter_errors(value)), None)
        except (ValueError, RecursionError) as error:
            problem = f"it is not JSON: {error}"
        return Verdict(
            not problem, problem or "fits the schema", feedback=f"That does not fit the schema: {str(problem)[:200]}."
        )

    def _validator(self, task: Task) -> Any:
        import jsonschema
        import referencing

        schema = task.get("schema") if self._schema is None else self._schema
        if schema is None and "reward_model" in task:  # verl's rows have no other place for it
            schema = task.answer
        if schema is None:
            raise InputError("json_schema needs a schema: give --option json_schema.schema=JSON, or a `schema` column.")
        try:
            schema = json.loads(schema) if isinstance(schema, str) else without_padding(schema)
            kind = jsonschema.validators.validator_for(schema)
            kind.check_schema(schema)
        except (ValueError, TypeError, jsonschema.SchemaError) as error:
            raise InputError(f"the schema is not a valid JSON Schema: {getattr(error, 'message', error)}.") from None
        return kind(schema, registry=referencing.Registry())  # an empty registry: a $ref is never fetched


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
