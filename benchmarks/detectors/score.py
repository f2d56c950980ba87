"""Scores the detectors on the test part of the labels, and writes the error that reports allow for."""

import argparse
import dataclasses
import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from corpus import LETTERS, Label, Source, read_corpus, read_labels, read_rows, read_stretches

from grpo_env.evals.detectors import reasoning
from grpo_env.evals.detectors.known_error import KNOWN_ERROR, KnownError
from grpo_env.evals.detectors.surface import r1_words
from grpo_env.evals.statistics.estimates import Ratio

PASSAGE = 3  # sentences
Pairs = Sequence[tuple[bool, bool]]  # what was said, and what is true


def precision_and_recall(pairs: Pairs) -> tuple[float, float]:
    hits = pairs.count((True, True))
    return hits / max(1, sum(said for said, _ in pairs)), hits / max(1, sum(true for _, true in pairs))


def cell(pairs: Pairs) -> str:
    precision, recall = precision_and_recall(pairs)
    f1 = 2 * precision * recall / (precision + recall or 1)
    return f"{precision:.2f} / {recall:.2f} / {f1:.2f} ({sum(true for _, true in pairs)} of {len(pairs):,})"


def judged(source: Source, stretch: Sequence[Label], name: str) -> list[tuple[bool, bool]]:
    starts = {span.start for span in getattr(reasoning, name)(source.text)}
    return [(label.start in starts, label.shows(name)) for label in stretch]


def either(pairs: Pairs) -> tuple[bool, bool]:
    return any(said for said, _ in pairs), any(true for _, true in pairs)


def score_behaviour(name: str, sources: Sequence[Source], traces: Sequence[Pairs]) -> KnownError:
    sentences = list(chain(*traces))
    kinds = defaultdict(list, sentences=sentences)
    for source, own in zip(sources, traces, strict=True):
        kinds[f"… of {'Chinese' if source.is_chinese else source.family}"] += own
        kinds["passages"] += [either(own[at : at + PASSAGE]) for at in range(0, len(own), PASSAGE)]
    for kind, pairs in {**kinds, "whole traces": list(map(either, traces))}.items():
        print(f"  {name:16}{kind:14}{cell(pairs)}")
    marked, true = np.array([np.sum(own, 0) for own in traces], float).T
    problems = np.unique([source.problem for source in sources], return_inverse=True)[1]
    factor = Ratio.of(problems.astype(float), true, marked).estimate()
    corrected = 1 - np.mean((1 - factor.value) ** marked)
    print(
        f"  {name:16}in {np.mean(true > 0):.1%} of traces: {np.mean(marked > 0):.1%} marked, {corrected:.1%} corrected"
    )
    return KnownError(*(round(each, 3) for each in (*precision_and_recall(sentences), factor.low, factor.high)))


def score_passages(data: Path) -> None:
    rows = read_rows(data / "traces" / "passages.jsonl")
    for stratum in ("", *sorted({row["stratum"] for row in rows})):
        own = [row for row in rows if stratum in ("", row["stratum"])]
        for name in ("reflection", "self_correction"):
            ours, theirs = (
                cell([(bool(detect(row["completion"])), row[f"is_{name}"]) for row in own])
                for detect in (getattr(reasoning, name), r1_words)
            )
            print(f"  {stratum or 'all':12}{name:16}{ours}; the R1 word list {theirs}")


def score_agreement(stretches: Sequence[Sequence[Label]]) -> None:
    first = {(label.trace, label.start): label for label in chain(*stretches)}
    both = [(each, first[place]) for each in read_labels("random") if (place := (each.trace, each.start)) in first]
    for name in LETTERS:
        print(f"  {name:16}{cell([(one.shows(name), other.shows(name)) for one, other in both])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/")
    parser.add_argument("--part", choices=("test", "train"), default="test", help="train writes nothing")
    args = parser.parse_args()
    corpus = read_corpus(args.data)
    stretches = [each for each in read_stretches(corpus) if corpus[each[0].trace].part == args.part]
    sources = [corpus[each[0].trace] for each in stretches]
    traces = [{name: judged(*pair, name) for name in LETTERS} for pair in zip(sources, stretches, strict=True)]
    print(f"precision / recall / F1 (positives of all)\nthe {args.part} part:")
    errors = {name: score_behaviour(name, sources, [each[name] for each in traces]) for name in LETTERS}
    print("another, blind labelling of some of the same sentences:")
    score_agreement(stretches)
    if args.part == "test":
        KNOWN_ERROR.write_text(json.dumps(errors, indent=1, default=dataclasses.asdict) + "\n")
        print("traces/passages.jsonl:")
        score_passages(args.data)


if __name__ == "__main__":
    main()
