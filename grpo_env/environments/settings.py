"""The settings that describe an environment, in a recipe, as flags or as arguments of `make`."""

import contextlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from grpo_env.data.splits import HoldOut
from grpo_env.environments.template import Template
from grpo_env.errors import InputError, unknown
from grpo_env.rewards.criterion import Criterion
from grpo_env.rewards.executors.interface import ExecutorName
from grpo_env.validation import Settings, convert


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _one_or_several(value: Any) -> Any:
    several = [str(item) if isinstance(item, Path) else item for item in _listed(value)]
    return several if len(several) > 1 else next(iter(several), None)


Several = BeforeValidator(_listed)
Source = Annotated[str | None, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]


class RubricSettings(Settings):
    verifier: Annotated[list[Any], Several] = Field(default_factory=list)
    """A verifier, as NAME or NAME:WEIGHT. Repeat it to build a rubric; the first is the correctness check."""
    option: dict[str, Any] = Field(default_factory=dict)
    """An option of a plugin, as NAME.OPTION=VALUE. A VALUE of env:VARIABLE is read from there, and never recorded."""
    plugin: Annotated[list[Any], Several] = Field(default_factory=list)
    """A Python file that registers verifiers, environments, tools or any other plugin."""
    sandbox: str | None = None
    """Where code runs: docker, bubblewrap or unsafe-local. By default, the first of the two safe ones that works."""
    workers: int | None = Field(default=None, ge=1)
    """Processes that score at once, for all verifiers together. By default, one for each usable core, up to 16."""
    executor: ExecutorName = "local"
    """Where verifiers and sandboxes run: here, or on the Ray cluster that is running or that $RAY_ADDRESS names."""
    prompt_column: str | None = None
    """The column that holds the prompt, if it has no usual name."""
    answer_column: str | None = None
    """The column that holds the gold answer, if it has no usual name."""

    @field_validator("verifier")
    @classmethod
    def _criteria(cls, given: list[Any]) -> list[Any]:
        if any(isinstance(item, Mapping) and not item.keys() & {"name", "verifier"} for item in given):
            raise ValueError('each [[verifier]] table needs a name, such as name = "math".')
        return [_read_criterion(item) for item in given]

    @field_validator("option", mode="before")
    @classmethod
    def _flat_options(cls, given: Any) -> Any:
        """Accept `["math.form=boxed"]` from flags and `{"math": {"form": "boxed"}}` from TOML."""
        if isinstance(given, list):
            if bad := [item for item in given if "=" not in str(item)]:
                raise ValueError(f"the option {bad[0]!r} has no value. Write NAME.OPTION=VALUE.")
            given = dict(item.split("=", 1) for item in given)
        flat: dict[str, Any] = {}
        for key, value in given.items() if isinstance(given, Mapping) else [(str(given), given)]:
            if "." not in key and not isinstance(value, Mapping):
                raise ValueError(f"the option {key!r} does not say whose it is. Write NAME.{key}=VALUE.")
            flat |= {key: value} if "." in key else {f"{key}.{name}": inner for name, inner in value.items()}
        return flat

    def options_of(self, owner: str) -> dict[str, Any]:
        return {key.partition(".")[2]: value for key, value in self.option.items() if key.startswith(f"{owner}.")}


class EnvironmentSettings(RubricSettings):
    environment: Annotated[list[Any], Several] = Field(default_factory=list)
    """A registered environment, as NAME or NAME:WEIGHT. Repeat it to mix several."""
    data: Source = None
    """Training tasks: a file such as JSONL, CSV, Parquet or XLSX, a folder, a glob, or a Hub ID[:CONFIG][@SPLIT]."""
    eval_data: Annotated[str | list[str] | None, BeforeValidator(_one_or_several)] = None
    """Held-out tasks, as [NAME=]FILE or an environment. Repeat it for several. By default, a tenth of the data."""
    hold_out: HoldOut = "auto"
    """Which of the data is held out, where no eval_data is given. auto is a tenth, but all of a test set, and all
    that `eval` is given with no run behind the model. The format-2 rules are those of older runs.
    """
    pass_rate: str | None = None
    """Train only on tasks whose pass_rate column, which `eval` writes, is within LOW:HIGH, such as 0.1:0.9."""
    template: Any = None
    """How the prompt is put: plain, boxed, think, r1-zero, or text with {prompt} in it."""
    system_prompt: str | None = None
    """A system message for every task. Any that the template has, such as its request for tags, follows it."""
    level: Annotated[list[int], Several] = Field(default_factory=list)
    """A difficulty level to train on. Repeat it for several."""
    tool: Annotated[list[Any], Several] = Field(default_factory=list)
    """A tool that the model may call, such as python, calculator or a plugin's. Repeat it for several."""
    wrapper: Annotated[list[str], Several] = Field(default_factory=list)
    """Adds turns to the environment: retry (another try after feedback) or python_tool (runs the model's code)."""

    def pass_rate_range(self) -> tuple[float, float]:
        low, colon, high = (self.pass_rate or ":").partition(":")
        with contextlib.suppress(ValueError):
            if colon and 0 <= float(low or 0) <= float(high or 1) <= 1:
                return float(low or 0), float(high or 1)
        raise InputError(f"pass_rate = {self.pass_rate!r}: write LOW:HIGH with shares from 0 to 1, such as 0.1:0.9.")

    @field_validator("template")
    @classmethod
    def _template(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return _from_table(Template, given)
        if given is not None:
            Template.of(convert("template", given, Template | str))
        return given


def _read_criterion(item: Any) -> Any:
    """In a `[[verifier]]` table, the key `name` stands for the criterion's `verifier`."""
    if not isinstance(item, Mapping):
        return Criterion.of(item)
    table = {("verifier" if key == "name" else key): value for key, value in item.items()}
    return _from_table(Criterion, table)


def _from_table(kind: type, table: Mapping[str, Any]) -> Any:
    known = [field.name for field in fields(kind)]
    for key in table.keys() - set(known):
        raise unknown(f"key of a {kind.__name__.lower()}", key, known)
    return convert(kind.__name__.lower(), dict(table), kind)
