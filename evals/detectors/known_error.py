"""How often each fitted detector is wrong. `benchmarks/detectors/score.py` measures it, and writes the JSON file."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

KNOWN_ERROR = Path(__file__).with_name("known_error.json")


@dataclass(frozen=True)
class KnownError:
    """Of one behaviour, on sentences of models and problems that its detector was not fitted to."""

    precision: float
    recall: float
    factor_low: float  # the 95% interval of `factor`
    factor_high: float

    @property
    def factor(self) -> float:
        """How many sentences truly show the behaviour, for each one that is marked."""
        return self.precision / self.recall

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall)


@functools.cache
def known_errors() -> dict[str, KnownError]:
    return {name: KnownError(**each) for name, each in json.loads(KNOWN_ERROR.read_text("utf-8")).items()}
