"""Says what each sentence of a trace does: a logistic regression for each class, over the features of `features.py`.

`weights.tsv` has a line for each feature and a column for each class. `benchmarks/detectors/fit.py` writes it.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grpo_env.evals.detectors.features import features, with_neighbours

WEIGHTS = Path(__file__).with_name("weights.tsv")
CLASSES = ("reflection", "self_correction", "verification", "backtracking", "search_by_trial", "subgoal_setting")
BIAS = "(bias)"  # the first line. Each class's threshold is folded into it, so a sentence is in a class above 0
STORED_AS = 100  # weights are whole numbers of hundredths


def damping(sizes: NDArray[np.int64]) -> NDArray[np.float64]:
    """What a sentence's weights are multiplied by, so that a long one is no likelier for its length."""
    return (sizes / 50 + 0.3) ** -0.5


def margins(sentences: Sequence[str]) -> NDArray[np.float64]:
    """A row for each sentence of one trace, and a column for each of `CLASSES`."""
    distinct: dict[Any, int] = {}  # a trace that goes round in circles has few
    places = [distinct.setdefault(context, len(distinct)) for context in with_neighbours(sentences)]
    return margins_of(itertools.starmap(features, distinct))[places]


def margins_of(sentences: Iterable[set[str]]) -> NDArray[np.float64]:
    row_of, weights, bias = _model()
    rows: list[int] = []
    starts, sizes = [], []
    for found in sentences:
        starts.append(len(rows))
        sizes.append(len(found))
        rows.append(0)  # a row of zeros, so that no sentence's sum is empty
        rows += filter(None, map(row_of.get, found))
    if not starts:
        return np.zeros((0, len(CLASSES)))
    sums: NDArray[np.float64] = np.add.reduceat(weights[rows], starts)
    return (sums * damping(np.array(sizes))[:, None] + bias) / STORED_AS


@functools.cache
def vocabulary() -> frozenset[str]:
    """The English words that the classifier has a weight for."""
    return frozenset(name for name in _model()[0] if name.isascii() and name.isalpha() and name.islower())


@functools.cache
def _model() -> tuple[dict[str, int], NDArray[np.float64], NDArray[np.float64]]:
    _, *lines = (line.split("\t") for line in WEIGHTS.read_text("utf-8").splitlines())
    weights = np.array([[float(cell or 0) for cell in cells] for _, *cells in lines])
    bias = weights[0].copy()
    weights[0] = 0
    return {line[0]: row for row, line in enumerate(lines)}, weights, bias
