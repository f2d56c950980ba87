"""Fits the detectors to the training part of the labels, and writes their weights. It never reads the test part."""

import argparse
import csv
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from pathlib import Path

import numpy as np
from corpus import LETTERS, Source, read_corpus, read_labels, read_stretches, sentences_of
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from grpo_env.evals.detectors.classifier import BIAS, CLASSES, STORED_AS, WEIGHTS, damping
from grpo_env.evals.detectors.features import KINDS, with_neighbours
from grpo_env.evals.detectors.features import features as features_of

FOLDS = 5
FEWEST_PROBLEMS = 3  # a feature of fewer would learn the problem, not the behaviour
STRENGTH = 0.1  # scikit-learn's C
WRITTEN_WEIGHT, POSITIVE_WEIGHT, KINDS_BOOST = 0.4, 2.0, 1.5
LEAST_WEIGHT_KEPT = 0.04


@dataclass(frozen=True)
class Example:
    text: str
    features: set[str]
    letters: str
    problem: str
    origin: str  # stretches, random, unsure or written
    readings: int = 1  # how many labellings of this sentence there are, each of which is an example


def labelled(corpus: dict[str, Source]) -> Iterator[Example]:
    by_trace = defaultdict(list)
    drawn = {origin: read_labels(origin) for origin in ("random", "unsure")}
    for origin, labels in {**drawn, "stretches": list(chain(*read_stretches(corpus)))}.items():
        for label in labels:
            if corpus[label.trace].part == "train":
                by_trace[label.trace].append((label, origin))
    for trace, labels in by_trace.items():
        sentences = sentences_of(source := corpus[trace])
        features = dict(zip(sentences, starmap(features_of, with_neighbours(list(sentences.values()))), strict=True))
        readings = Counter(label.start for label, _ in labels)
        for label, origin in labels:
            place = label.start, label.end
            yield Example(
                sentences[place], features[place], label.letters, source.problem, origin, readings[label.start]
            )


def written(neighbours: Sequence[str]) -> Iterator[Example]:
    """Sentences that a model wrote to the guide, for wordings that the corpus lacks: alone, and between real ones."""
    with Path(__file__).with_name("written.tsv").open(encoding="utf-8") as file:
        for number, row in enumerate(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)):
            chance = random.Random(number)
            for before, after in ((None, None), chance.sample(neighbours, 2), chance.sample(neighbours, 2)):
                sentences = list(filter(None, (before, row["sentence"], row["next"] or after)))
                features = features_of(*with_neighbours(sentences)[bool(before)])
                yield Example(row["sentence"], features, row["letters"].strip("-"), f"written {number}", "written")


class Design:
    """The examples as a matrix, and a fit of one class to any of its rows."""

    def __init__(self, examples: Sequence[Example]) -> None:
        problems = defaultdict(set)
        for example in examples:
            for feature in example.features:
                problems[feature].add(example.problem)
        self.names = sorted(name for name, seen in problems.items() if len(seen) >= FEWEST_PROBLEMS)
        column = {name: at for at, name in enumerate(self.names)}
        cells = [(row, column[f]) for row, example in enumerate(examples) for f in example.features if f in column]
        shape = len(examples), len(self.names)
        self._present = sparse.csr_array((np.ones(len(cells)), np.array(cells, np.int32).T), shape)
        self.matrix = sparse.diags_array(damping(np.array([len(e.features) for e in examples]))) @ self._present
        copies = Counter(example.text for example in examples)
        self._weights = np.array(
            [(WRITTEN_WEIGHT if e.origin == "written" else 1) / (copies[e.text] * e.readings) ** 0.5 for e in examples]
        )
        self._boost = np.array([KINDS_BOOST if any(kind in name for kind in KINDS) else 1 for name in self.names])

    def fit(self, truth: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """A feature is scaled by how unevenly it falls on the two sides, so that telling ones are held back least."""
        inside, outside = (self._present[rows & side].sum(0) + 1 for side in (truth, ~truth))
        scale = (np.abs(np.log(inside / inside.sum() / (outside / outside.sum()))) + 0.2) * self._boost
        model = LogisticRegression(
            C=STRENGTH, solver="liblinear", dual=True, tol=0.05, intercept_scaling=3, random_state=0
        )
        weights = self._weights * np.where(truth, POSITIVE_WEIGHT, 1)
        model.fit(self.matrix[rows] @ sparse.diags_array(scale), truth[rows], sample_weight=weights[rows])
        fitted = model.coef_[0] * scale
        return np.where(np.abs(fitted) >= LEAST_WEIGHT_KEPT, fitted, 0), float(model.intercept_[0])


def best_threshold(margins: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The middle of the thresholds whose F1 is within 0.01 of the best, and that F1."""
    thresholds = np.arange(-2, 2, 0.05)
    said = margins > thresholds[:, None]
    f1 = 2 * (said & truth).sum(1) / (said.sum(1) + truth.sum())
    return float(thresholds[f1 >= f1.max() - 0.01].mean()), float(f1.max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/")
    examples = list(labelled(read_corpus(parser.parse_args().data)))
    examples += written([example.text for example in examples if example.origin == "random" and not example.letters])
    design, origins = Design(examples), np.array([example.origin for example in examples])
    folds = np.array([zlib.crc32(example.problem.encode()[::-1]) % FOLDS for example in examples])
    print(f"{dict(Counter(origins.tolist()))}, {len(design.names):,} features. F1, cross-validated by problem:")
    columns = []
    for name in CLASSES:
        truth = np.array([bool(set(example.letters) & set(LETTERS[name])) for example in examples])
        margins = np.zeros(len(examples))
        for fold in range(FOLDS):
            weights, bias = design.fit(truth, folds != fold)
            margins[folds == fold] = design.matrix[folds == fold] @ weights + bias
        judged = origins == "stretches"  # these show how common a class is
        threshold, f1 = best_threshold(margins[judged], truth[judged])
        print(f"  {name:16}{f1:.2f} at {threshold:+.2f}, from {truth[judged].sum()} positives")
        weights, bias = design.fit(truth, folds >= 0)
        columns.append([bias - threshold, *weights])
    table = np.rint(STORED_AS * np.array(columns).T).astype(int)
    lines = [
        [name, *(str(cell or "") for cell in row)]
        for name, row in zip([BIAS, *design.names], table, strict=True)
        if row.any()
    ]
    WEIGHTS.write_text("".join("\t".join(line) + "\n" for line in [["feature", *CLASSES], *lines]), "utf-8")
    print(f"wrote {len(lines):,} features, {WEIGHTS.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
