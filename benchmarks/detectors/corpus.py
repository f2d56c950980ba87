"""The traces that the labels point into, and their split by problem and by model family."""

import csv
import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from grpo_env.evals.detectors.sentences import sentence_spans

LABELS = Path(__file__).parent / "labels"
FAMILIES = ("claude", "gemini", "gemma", "glm", "grok", "phi", "qwen3", "qwq", "deepseek", "llama", "qwen2.5", "smol")
TEST_FAMILIES = ("qwen3", "glm", "grok", "llama")
TEST_SHARE_OF_PROBLEMS = 0.3
LETTERS = {
    "reflection": "DVBC",
    "self_correction": "C",
    "verification": "V",
    "backtracking": "B",
    "search_by_trial": "T",
    "subgoal_setting": "S",
}

Part = Literal["train", "test"]


@dataclass(frozen=True)
class Label:
    trace: str
    start: int
    end: int
    letters: str

    def shows(self, behaviour: str) -> bool:
        return not set(self.letters).isdisjoint(LETTERS[behaviour])


@dataclass(frozen=True)
class Source:
    """One trace of the corpus."""

    text: str
    family: str
    problem: str
    is_chinese: bool

    @property
    def part(self) -> Part | None:
        """The test part shares neither a problem nor a family with the training part, so some traces are in neither.

        All the Chinese traces are of one family, and are split by problem alone.
        """
        has_test_problem = zlib.crc32(self.problem.encode()) % 100 < 100 * TEST_SHARE_OF_PROBLEMS
        if self.is_chinese or has_test_problem == (self.family in TEST_FAMILIES):
            return "test" if has_test_problem else "train"
        return None


def read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return list(map(json.loads, file))


def read_corpus(data: Path) -> dict[str, Source]:
    rows = read_rows(data / "traces" / "unlabelled.jsonl")
    return {
        row["id"]: Source(row["completion"], _family(row["model"]), _problem(row["source"]), "_zh" in row["id"])
        for row in rows
    }


def read_labels(name: str) -> list[Label]:
    with (LABELS / f"{name}.tsv").open(encoding="utf-8") as file:
        return [
            Label(row["trace"], int(row["start"]), int(row["end"]), row["letters"].strip("-"))
            for row in csv.DictReader(file, delimiter="\t")
        ]


def read_stretches(corpus: dict[str, Source]) -> list[list[Label]]:
    """Whole traces, or long parts of them, in which every sentence was read. The file lists those that got a letter."""
    stretches = []
    with (LABELS / "stretches.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            letters = {int(start): each for start, each in re.findall(r"(\d+)=(\w+)", row["marks"])}
            inside = range(int(row["start"]), int(row["end"]))
            spans = (span for span in sentence_spans(corpus[row["trace"]].text) if span[0] in inside)
            stretches.append([Label(row["trace"], start, end, letters.get(start, "")) for start, end in spans])
    return stretches


def sentences_of(source: Source) -> dict[tuple[int, int], str]:
    return {(start, end): source.text[start:end] for start, end in sentence_spans(source.text)}


def _family(model: str) -> str:
    return next(family for family in FAMILIES if family in model.lower().replace("nemotron", "llama"))


def _problem(source: str) -> str:
    """A source ends in FILE#PLACE, where the place's last number may count samples of one problem."""
    file, place = source.split("#")
    if numbered := re.search(r"problem_\d+", file):
        return numbered[0]
    name = re.sub(r"output_queries_.*", "riddles", Path(file).name)
    return f"{'math500' if 'math500' in name else name}#{place.rpartition('.')[0] or place}"
