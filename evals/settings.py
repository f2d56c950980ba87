"""The settings of an evaluation, whether it stands alone or is a part of training."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from grpo_env.environments.settings import Several, Source
from grpo_env.errors import unknown
from grpo_env.models.settings import ModelSettings
from grpo_env.rollouts.endpoint_player import LEAVABLE
from grpo_env.validation import Settings

MAX_ERROR_SHARE = 0.25


class EvalSettings(ModelSettings):
    out: Source = None
    """The run folder. By default, a new one under runs/."""
    eval_tasks: int | None = Field(default=None, ge=0)
    """The most tasks in an evaluation, for each environment. 0 turns evaluation off. By default it plays them all,
    but a training run plays only 200 of a tenth that it has held out of its own data.
    """
    eval_split: Literal["held-out", "train", "all"] = "held-out"
    """The tasks that `eval` plays."""
    eval_samples: int = Field(default=1, ge=1)
    """Completions for each held-out task. More than 1 needs an eval_temperature above 0."""
    eval_temperature: float = Field(default=0.0, ge=0)
    """0 decodes greedily."""
    max_cut_off_share: float = Field(default=0.2, ge=0, le=1)
    """`eval` fails if more than this share of its replies are cut off, unless cut_off is score."""
    max_error_share: float = Field(default=MAX_ERROR_SHARE, ge=0, le=1)
    """Stop when more than this share of recent rollouts, or of the tasks tried, cannot be scored."""
    intervene: bool = False
    """In the last evaluation, cut each trace before its first reflection, have the model answer there, and compare."""
    waive: Annotated[list[str], Several] = Field(default_factory=list)
    """Train although this check of the audit fails. The run and its report record it. Repeat it for several."""

    @model_validator(mode="after")
    def _samples_can_differ(self) -> Self:
        if self.eval_samples > 1 and self.eval_temperature == 0:
            raise ValueError("with eval_samples above 1, greedy replies would all be the same. Set eval_temperature.")
        return self


def _as_texts(given: object) -> list[str]:
    return list(map(str, given if isinstance(given, list | tuple | range) else [given]))


class SubjectSettings(Settings):
    """What `eval` is told of its model. They describe one command, so a recipe holds none of them."""

    checkpoints: Annotated[list[str], BeforeValidator(_as_texts)] = Field(default_factory=list)
    """Measure these checkpoints of a run, or of another trainer's folder: all, or steps such as 0,100,200."""
    start_model: Source = None
    """The model before training, which --checkpoints measures as step 0. A run of ours knows its own."""
    served_model: str | None = None
    """The model to ask at an endpoint."""
    concurrency: int = Field(default=16, ge=1)
    """The most calls to the endpoint at once."""
    retries: int = Field(default=5, ge=0)
    """For each call that fails."""
    leave_to_endpoint: Annotated[list[str], Several] = Field(default_factory=list)
    """Do not send this setting, for an endpoint that refuses it. The run records that. Repeat it for several."""

    @field_validator("leave_to_endpoint")
    @classmethod
    def _can_be_left(cls, names: list[str]) -> list[str]:
        for name in set(names).difference(LEAVABLE):
            raise unknown("setting to leave to the endpoint", name, LEAVABLE)
        return names
