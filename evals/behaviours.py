"""The behaviours that are looked for in traces: the built-in ones, and those of plugins."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from grpo_env.evals.detectors.known_error import KnownError, known_errors
from grpo_env.registry.hooks import Definition, traits_of
from grpo_env.registry.host import PluginHost

LEAST_F1 = 0.6  # by sentence, for a detector to carry a finding
ALWAYS_MEASURED = ("reflection", "self_correction")  # every row has a column for each


@dataclass(frozen=True)
class Behaviour:
    name: str
    detect: Definition | None = None  # None where its counts come from elsewhere: a judge, or a run's own records
    whole: bool = False  # it is a property of a whole trace, so a rate for each 1,000 tokens means nothing
    asked_by: str | None = None  # matches the prompts and verifier names that ask for it
    languages: Sequence[str] = ()  # the only ones that it can read, if it depends on words

    @property
    def is_built_in(self) -> bool:
        return getattr(self.detect, "__module__", "").startswith("grpo_env.")

    @property
    def known_error(self) -> KnownError | None:
        return known_errors().get(self.name) if self.is_built_in else None

    @property
    def is_weak(self) -> bool:
        return self.name not in ALWAYS_MEASURED and self.known_error is not None and self.known_error.f1 < LEAST_F1


def behaviours(host: PluginHost, asked_for: Collection[str] = ()) -> list[Behaviour]:
    """A detector that is too often wrong to carry a finding is left out, unless it is asked for by name."""
    found = [Behaviour(name, detector, **traits_of(detector)) for name, detector in host.all("behaviour").items()]
    kept = [behaviour for behaviour in found if behaviour.name in asked_for or not behaviour.is_weak]
    return sorted(kept, key=lambda behaviour: (behaviour.name != "reflection", behaviour.name != "self_correction"))
