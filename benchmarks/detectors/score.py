"""Scores the detectors on the test part of the labels, and writes the error that reports give beside each rate."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from corpus import LETTERS, Label, Source, read_corpus, read_labels, read_rows, sentences_of

from grpo_env.evals.detectors import reasoning
from grpo_env.evals.detectors.classifier import KNOWN_ERROR
from grpo_env.evals.detectors.surface import r1_words

PASSAGE = 3  # sentences
Pairs = Sequence[tuple[bool, bool]]  # what was said, and what is true


def precision_and_recall(pairs: Pairs) -> tuple[float, float]:
    hits = pairs.count((True, True))
    return hits / max(1, sum(said for said, _ in pairs)), hits / max(1, sum(true for _, true in pairs))


def cell(pairs: Pairs) -> str:
    precision, recall = precision_and_recall(pairs)
    f1 = 2 * precision * recall / (precision + recall or 1)
    return f"{precision:.2f} / {recall:.2f} / {f1:.2f} ({sum(true for _, true in pairs)} of {len(pairs):,})"


def has(label: Label, name: str) -> bool:
    return bool(set(label.letters) & set(LETTERS[name]))


def stretches(corpus: dict[str, Source], origin: str, part: str) -> Iterator[list[Label]]:
    """Runs of labelled sentences that follow each other in a trace."""
    by_trace = defaultdict(list)
    for label in read_labels(origin):
        if corpus[label.trace].part == part:
            by_trace[label.trace].append(label)
    for trace, labels in by_trace.items():
        place = {start: at for at, (start, _) in enumerate(sentences_of(corpus[trace]))}
        runs = defaultdict(list)
        for rank, label in enumerate(sorted(labels, key=lambda label: label.start)):
            runs[place[label.start] - rank].append(label)
        yield from runs.values()


def score_labels(corpus: dict[str, Source], part: str) -> dict[str, dict[str, float]]:
    pairs = defaultdict(list)
    for origin in ("random", "unsure"):
        for run in stretches(corpus, origin, part):
            source = corpus[run[0].trace]
            for name in LETTERS:
                detect = getattr(reasoning, name)
                starts = {span.start for span in detect(source.text)}
                own = [(label.start in starts, has(label, name)) for label in run]
                pairs[name, f"{origin} sentences"] += own
                if origin == "random" and source.is_chinese:
                    pairs[name, "… in Chinese"] += own
                for at in range(0, len(run) - PASSAGE + 1, PASSAGE) if origin == "random" else ():
                    passage = run[at : at + PASSAGE]
                    said = bool(detect(source.text[passage[0].start : passage[-1].end]))
                    pairs[name, "random passages"].append((said, any(has(label, name) for label in passage)))
    for (name, kind), found in sorted(pairs.items(), key=lambda item: list(LETTERS).index(item[0][0])):
        print(f"  {name:16}{kind:18}{cell(found)}")
    errors = {name: precision_and_recall(pairs[name, "random sentences"]) for name in LETTERS}
    return {name: {"precision": round(p, 2), "recall": round(r, 2)} for name, (p, r) in errors.items()}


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


def score_agreement() -> None:
    first = {(label.trace, label.start): label for name in ("random", "unsure") for label in read_labels(name)}
    both = [(second, first[second.trace, second.start]) for second in read_labels("second-pass")]
    for name in LETTERS:
        print(f"  {name:16}{cell([(has(one, name), has(other, name)) for one, other in both])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/")
    parser.add_argument("--part", choices=("test", "train"), default="test", help="train writes nothing")
    args = parser.parse_args()
    print(f"precision / recall / F1 (positives of all)\nthe {args.part} part:")
    errors = score_labels(read_corpus(args.data), args.part)
    print("the second, blind pass against the first:")
    score_agreement()
    if args.part == "test":
        KNOWN_ERROR.write_text(json.dumps(errors, indent=1) + "\n")
        print("traces/passages.jsonl:")
        score_passages(args.data)


if __name__ == "__main__":
    main()
