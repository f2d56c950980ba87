"""Draws sentences to label, and prints each with a pointer and its context. `guide.md` says how to label them."""

import argparse
import random
from pathlib import Path

import numpy as np
from corpus import read_corpus, read_labels, sentences_of

from grpo_env.evals.detectors.classifier import CLASSES, margins

BEFORE, AFTER = 260, 140  # characters of context
MOST_OF_A_TRACE = 12  # among the unsure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/")
    parser.add_argument("count", type=int)
    parser.add_argument("--part", choices=("train", "test"), default="train")
    parser.add_argument("--unsure", nargs="+", choices=CLASSES, help="draw where these are nearest their thresholds")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    corpus, chance = read_corpus(args.data), random.Random(args.seed)
    labels = [label for name in ("random", "unsure") for label in read_labels(name)]
    done = {(label.trace, label.start) for label in labels}
    seen = {corpus[label.trace].text[label.start : label.end] for label in labels}
    ranked = []
    for trace, source in corpus.items():
        if source.part != args.part:
            continue
        sentences = sentences_of(source)
        ranks = [chance.random() for _ in sentences]
        if args.unsure:
            ranks = np.abs(margins(list(sentences.values()))[:, list(map(CLASSES.index, args.unsure))]).min(1)
        own = []
        for rank, ((start, end), text) in zip(ranks, sentences.items(), strict=True):
            if (trace, start) not in done and not (args.unsure and text in seen):
                own.append((rank, trace, start, end))
                seen.add(text)
        ranked += sorted(own)[: MOST_OF_A_TRACE if args.unsure else None]
    drawn = sorted(ranked)[: args.count]
    for _, trace, start, end in chance.sample(drawn, len(drawn)):
        text = corpus[trace].text
        shown = f"{text[max(0, start - BEFORE) : start]}⟦{text[start:end]}⟧{text[end : end + AFTER]}"
        print(trace, start, end, " ".join(shown.split()), sep="\t")


if __name__ == "__main__":
    main()
