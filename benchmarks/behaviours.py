"""The detectors against model-labelled passages and revisions, beside the R1 word list."""

import argparse
import json
import time
import zlib
from pathlib import Path
from typing import Any

from grpo_env import Rubric, Task
from grpo_env.evals.detectors.reflection import reflection, self_correction
from grpo_env.evals.detectors.revision import commitments, revisions
from grpo_env.evals.detectors.surface import r1_words

Row = dict[str, Any]


def load(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def is_set_aside(row: Row) -> bool:
    """A third of the passages, which was not read while the detectors were written."""
    return zlib.crc32(row["id"].encode()) % 3 == 0


def scores(said: list[bool], true: list[bool]) -> str:
    hits = sum(a and b for a, b in zip(said, true, strict=True))
    if not any(true):
        return f"{f'{sum(said)} false alarms':>22}"
    return f"{hits / max(1, sum(said)):10.2f}{hits / sum(true):6.2f}{2 * hits / (sum(said) + sum(true)):6.2f}"


def passages(rows: list[Row], show_misses: bool) -> None:
    parts = {"all": rows, "set aside": list(filter(is_set_aside, rows))}
    parts |= {
        stratum: [row for row in rows if row["stratum"] == stratum] for stratum in sorted({r["stratum"] for r in rows})
    }
    for detector in (reflection, self_correction):
        print(f"\n{detector.__name__:16}rows   ours: P     R    F1   R1 list: P   R    F1")
        label = f"is_{detector.__name__}"
        for name, part in parts.items():
            cells = (
                scores([bool(each(row["completion"])) for row in part], [row[label] for row in part])
                for each in (detector, r1_words)
            )
            print(f"{name:16}{len(part):4}{''.join(cells)}")
        for row in rows:
            if show_misses and not is_set_aside(row) and bool(detector(row["completion"])) != row[label]:
                print(f"    labelled {row[label]}: {row['completion'][:300]!r}")


def answer_revisions(rows: list[Row], show_misses: bool) -> None:
    with Rubric("math") as rubric:
        said = revisions(
            [row["completion"] for row in rows], [Task(answer=row["answer"]) for row in rows], rubric.correctness.score
        )
    print("\nrevisions")
    for name, kinds in {"all": (True, False), "JSON": (True,), "prose": (False,)}.items():
        pairs = [
            (ours, row["true_revision"])
            for ours, row in zip(said, rows, strict=True)
            if ('"answer"' in row["completion"]) in kinds
        ]
        invented = sum(true == "none" and ours not in ("none", "unknown") for ours, true in pairs)
        real = sum(true != "none" for _, true in pairs)
        print(
            f"{name:16}{sum(ours == true for ours, true in pairs)} of {len(pairs)} right, {invented} invented "
            f"({real} are revisions)"
        )
    for ours, row in zip(said, rows, strict=True):
        if show_misses and ours != row["true_revision"]:
            print(f"    {ours}, labelled {row['true_revision']}: {commitments(row['completion'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/")
    parser.add_argument("--misses", action="store_true", help="list them, but for the rows set aside")
    args = parser.parse_args()
    passages(load(args.data / "traces" / "passages.jsonl"), args.misses)
    answer_revisions(load(args.data / "traces" / "revisions.jsonl"), args.misses)
    texts = [row["completion"] for row in load(args.data / "traces" / "traces.jsonl")]
    started = time.process_time()
    for text in texts:
        reflection(text)
    print(f"\nreflection reads {sum(map(len, texts)) / 1e6 / (time.process_time() - started):.1f} MB a second")


if __name__ == "__main__":
    main()
