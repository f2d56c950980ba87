"""A criterion: one line of a rubric, and the ways of writing one."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from grpo_env.errors import InputError
from grpo_env.registry.hooks import Definition, name_of


@dataclass(frozen=True)
class Criterion:
    """One line of a rubric.

    `gate` is the least score that this verifier must give (True means 1) for the rubric to pay anything.
    `correctness` marks the check that accuracy reports; it is the first where none is marked.

        Criterion("math", weight=2, gate=True, options={"form": "box"})
    """

    verifier: str | Definition
    weight: float = 1.0
    gate: bool | float = False
    correctness: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    timeout: float | None = None
    label: str | None = None

    @property
    def name(self) -> str:
        return self.label or (self.verifier if isinstance(self.verifier, str) else name_of(self.verifier))

    @property
    def only_watches(self) -> bool:
        """Whether its score is logged and never paid, so that its errors cannot spoil a reward."""
        return not self.weight and not self.gate

    @classmethod
    def of(cls, given: "CriterionLike") -> "Criterion":
        """Read `NAME`, `NAME:WEIGHT` or a function."""
        if isinstance(given, Criterion):
            return given
        return cls(*name_and_weight(given)) if isinstance(given, str) else cls(given)


CriterionLike = Criterion | str | Definition


def inheriting(given: Iterable[CriterionLike], earlier: Iterable[CriterionLike]) -> list[Criterion]:
    """A verifier that is named again keeps the options, the gate and the timeout that are not given again."""
    before = {criterion.name: criterion for criterion in map(Criterion.of, earlier)}
    criteria = []
    for criterion in map(Criterion.of, given):
        old = before.get(criterion.name)
        if old and isinstance(criterion.verifier, str) and (isinstance(old.verifier, str) or old.label):
            criterion = replace(
                criterion,
                verifier=old.verifier,
                label=old.label,
                options={**old.options, **criterion.options},
                gate=criterion.gate or old.gate,
                timeout=criterion.timeout or old.timeout,
            )
        criteria.append(criterion)
    return criteria


def name_and_weight(text: str) -> tuple[str, float]:
    name, colon, weight = text.partition(":")
    try:
        if math.isfinite(value := float(weight) if colon else 1.0):
            return name, value
    except ValueError:
        pass
    raise InputError(f"the weight in {text!r} is not a number. Write NAME or NAME:WEIGHT, such as {name}:0.5.")
