"""The revision detector against model-labelled traces: those that it was tuned on, and those set aside."""

import argparse
import csv
import zlib
from pathlib import Path
from typing import Any

from corpus import LABELS, read_rows

from grpo_env import Episode, Rubric, Task
from grpo_env.evals.analysis import Analyst
from grpo_env.registry.host import PluginHost
from grpo_env.runs.annotation import Annotation
from grpo_env.runs.rollout import Rollout

GOLDS = {"xling_math": "math500", "xling_zh": "gsm8k_test"}  # these traces name a row of the set, and hold no answer
RUN = "r1_distill_math500"
SAMPLED_SHARE_OF_PUZZLES = 0.7

Row = dict[str, Any]


def annotate(rows: list[Row], verifier: str) -> list[Annotation]:
    tasks = [Task(prompt=row.get("prompt") or "", answer=row["answer"]) for row in rows]
    traces = [Rollout(Episode(task, [row["completion"]])) for task, row in zip(tasks, rows, strict=True)]
    with Rubric(verifier) as rubric:
        return Analyst(PluginHost()).annotate(traces, rubric.correctness.score)


def is_flag(found: Annotation) -> bool:
    return found.revision not in ("none", "unknown")


def read_labels(name: str) -> dict[str, str]:
    with (LABELS / f"{name}.tsv").open(encoding="utf-8") as file:
        return {row["trace"]: row["label"] for row in csv.DictReader(file, delimiter="\t")}


def report(name: str, rows: list[Row], verifier: str, labels: dict[str, str]) -> None:
    found = {row["id"]: each for row, each in zip(rows, annotate(rows, verifier), strict=True)}
    flags = {trace for trace, each in found.items() if is_flag(each)}
    real = {trace for trace in found if labels.get(trace) == "revised"}
    print(
        f"{name}: {len(found)} traces, {len(found.keys() & labels.keys())} labelled; "
        f"{len(flags & real)} of {len(flags)} flags real, {len(flags & real)} of {len(real)} revisions found"
    )
    if found.keys() <= labels.keys():
        cut_off = {trace for trace in found if labels[trace] == "unknown"}
        unknown = {trace for trace, each in found.items() if each.revision == "unknown"}
        print(
            f"    {len(cut_off & unknown)} of {len(cut_off)} cut-off ones unknown, and {len(unknown - cut_off)} others"
        )
    for trace in sorted(flags ^ real):
        label = labels.get(trace, "not labelled")
        print(f"    {trace}: {label}, but {found[trace].revision} {list(found[trace].revised_answers)}")


def tuned(data: Path) -> None:
    """The corpus's math traces. Each is labelled, and the detector was tuned on them."""
    labels = read_labels("revisions")
    sets = {kind: read_rows(data / "math" / f"{name}.jsonl") for kind, name in GOLDS.items()}
    rows = [row for row in read_rows(data / "traces" / "unlabelled.jsonl") if row["id"] in labels]
    for row in rows:
        if problems := sets.get(row["id"].partition("-")[0]):
            problem = problems[int(row["source"].partition("#")[2])]
            row["prompt"] = row.get("prompt") or problem.get("problem") or problem["question"]
            row["answer"] = problem["answer"].rpartition("#### ")[2]
    report("tuned, math", rows, "math", labels)


def tuned_samples(data: Path) -> None:
    """More traces that the detector was tuned on.

    Only those with a cue (a phrase that admits an error, several stated answers) or with a flag are labelled. A
    revision with neither is not counted, so the share found is an upper bound.
    """
    labels = read_labels("revisions-sampled")
    report("tuned, Llama's puzzles", puzzles(data, by_llama=True), "exact", labels)
    run = read_rows(data / "traces" / "runs" / f"{RUN}.jsonl")
    trained = [{**row, "id": f"{RUN}-{index}"} for index, row in enumerate(run) if row["step"] > 0]
    report("tuned, math after GRPO", trained, "math", labels)


def set_aside(data: Path) -> None:
    """Traces that were not read until tuning had ended. They are labelled by cue, as in `tuned_samples`.

    Tuning saw Llama's traces on these problems, and these models on other problems. No revision was found among the
    labelled ones, so this part can show only false flags.
    """
    labels = read_labels("revisions-set-aside")
    report("set aside, Claude's and Gemma's puzzles", puzzles(data, by_llama=False), "exact", labels)


def puzzles(data: Path, *, by_llama: bool) -> list[Row]:
    """The traces on a fixed share of the puzzles: Llama's, or those of the other models."""
    rows = read_rows(data / "traces" / "unlabelled.jsonl")
    return [row for row in rows if is_sampled_puzzle(row) and ("llama" in row["model"]) == by_llama]


def is_sampled_puzzle(row: Row) -> bool:
    if not row["id"].startswith(("rg_code", "rg_puzzle")):
        return False
    file, place = row["source"].split("#")
    problem = f"{Path(file).name}#{place.partition('.')[0]}"
    return zlib.crc32(problem.encode()) % 100 < 100 * SAMPLED_SHARE_OF_PUZZLES


def hard_rows(data: Path) -> None:
    rows = read_rows(data / "traces" / "revisions.jsonl")
    found = annotate(rows, "math")
    pairs = [(each, row["true_revision"]) for each, row in zip(found, rows, strict=True)]
    right, real = sum(each.revision == true for each, true in pairs), sum(true != "none" for _, true in pairs)
    invented = sum(is_flag(each) and true == "none" for each, true in pairs)
    print(f"tuned, revisions.jsonl: {right} of {len(rows)} right, {invented} invented ({real} are revisions)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/ and math/")
    parser.add_argument("--set-aside", action="store_true", help="also score the traces that are set aside")
    args = parser.parse_args()
    tuned(args.data)
    hard_rows(args.data)
    tuned_samples(args.data)
    if args.set_aside:
        set_aside(args.data)
