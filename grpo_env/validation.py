"""Validation by pydantic, with its findings reworded as one line."""

import contextlib
import json
import tomllib
from typing import Any, Self

import pydantic

from grpo_env.errors import InputError, unknown


class Settings(pydantic.BaseModel):
    """Frozen settings that refuse unknown names and report a problem as an `InputError`."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def __init__(self, **values: Any) -> None:
        for name in values.keys() - type(self).model_fields.keys():
            raise unknown("setting", name, type(self).model_fields)
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            if cause := problem.get("ctx", {}).get("error"):
                raise InputError(str(cause)) from None
            name = str(problem["loc"][0])
            given = f"{name} is required" if problem["type"] == "missing" else f"{name} = {problem['input']!r}"
            purpose = type(self).model_fields[name].description or ""
            raise InputError(f"{given}: {_complaint(error)}. {purpose}".rstrip()) from None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)


def convert(label: str, value: object, annotation: Any) -> Any:
    """Make `value` fit `annotation`. Text that does not fit as it is, such as `[1, 2]`, is read as TOML or JSON."""
    adapter = pydantic.TypeAdapter(tuple[annotation], config=pydantic.ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python((value,))[0]
    except pydantic.ValidationError as error:
        for read in (lambda text: tomllib.loads(f"value = {text}")["value"], json.loads):
            with contextlib.suppress(ValueError, RecursionError):
                return adapter.validate_python((read(str(value)),))[0]
        raise InputError(f"{label} = {value!r}: {_complaint(error)}.") from None


def _complaint(error: pydantic.ValidationError) -> str:
    return (
        error.errors()[0]["msg"].replace("Input should", "it should").replace("valid list", 'list, such as ["a", "b"]')
    )
