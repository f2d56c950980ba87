"""Accuracy and speed, in CPU time, of the `math` verifier beside Math-Verify, each in a process of its own."""

import argparse
import hashlib
import json
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, Any]
NUMERIC_SOURCES = ("gsm8k-gpt3", "mr-gsm8k", "mathvista")
LETTERS = "ABCDEFGHIJ"


def load(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def is_set_aside(row: Row) -> bool:
    """A third of the rows, which was not read while the rules were written. In the newer files it goes by problem."""
    if "#" in row["source"]:
        return hashlib.sha256(row["source"].rpartition(":")[2].encode()).digest()[0] % 3 == 0
    return zlib.crc32(row["id"].encode()) % 3 == 0


def is_multiple_choice(row: Row) -> bool:
    return "MMLU-Pro" in row.get("source", "") and row["answer"] in list(LETTERS)


def suites(data: Path) -> dict[str, list[Row]]:
    if data.is_file():
        return {"rows": load(data)}
    names = ("verdicts", "tricky", "tricky_more", "tricky_science", "peer_suite", "contests")
    found = {name: load(data / "math" / f"{name}.jsonl") for name in names}
    solved = {
        "math500": [(row["answer"], row["solution"]) for row in load(data / "math" / "math500.jsonl")],
        "gsm8k": [(row["answer"].split("#### ")[1], row["answer"]) for row in load(data / "math" / "gsm8k_test.jsonl")],
    }
    for name, pairs in solved.items():
        found[f"{name} own"] = [{"answer": gold, "completion": text, "correct": True} for gold, text in pairs]
        others = [(gold, *pairs[(at + 7) % len(pairs)]) for at, (gold, _) in enumerate(pairs)]
        found[f"{name} other"] = [
            {"answer": g, "completion": text, "correct": False} for g, other, text in others if g != other
        ]
    found["long traces"] = load(data / "traces" / "traces.jsonl")
    return found


def ours() -> Callable[[Row], bool | None]:
    from grpo_env import Task
    from grpo_env.plugins.math.verifier import Math

    def judge(row: Row) -> bool | None:
        task = Task(prompt=row.get("question", ""), answer=row["answer"])
        verdict = Math(**row.get("options", {}))(row["completion"], task)
        return None if verdict.status == "error" else verdict.passed

    return judge


def math_verify() -> Callable[[Row], bool | None]:
    from math_verify import StringExtractionConfig, parse, verify

    letters = [StringExtractionConfig(strings=tuple(LETTERS))]

    def judge(row: Row) -> bool:
        gold = str(row["answer"])
        if is_multiple_choice(row):
            return verify(parse(gold, letters), parse(row["completion"], letters))
        return verify(parse(gold if "$" in gold or "boxed" in gold else f"${gold}$"), parse(row["completion"]))

    return judge


def gold_answers(data: Path) -> None:
    from grpo_env import Task
    from grpo_env.plugins.math.gold import gold_of

    rows, judge = load(data / "math" / "golds.jsonl"), ours()
    for label, some in (("golds", rows), ("  set aside", list(filter(is_set_aside, rows)))):
        golds = [
            (row, gold_of(Task(answer=row["answer"]))) for row in some if judge(row | {"completion": ""}) is not None
        ]
        accepted = sum(bool(judge(row | {"completion": f"\\boxed{{{gold.text}}}"})) for row, gold in golds)
        text, sentences = sum(gold.is_only_text for _, gold in golds), sum(gold.is_sentence for _, gold in golds)
        print(f"{label:22}{len(some):6}  {accepted} accept themselves; {text} are only text, and {sentences} sentences")


def measure(side: str, data: Path) -> None:
    judge = {"ours": ours, "math-verify": math_verify}[side]()
    judge({"answer": "\\frac{1}{2}", "completion": "\\boxed{0.5}"})
    results = defaultdict(list)
    for name, rows in suites(data).items():
        for row in rows:
            started = time.process_time()
            results[name].append((judge(row), time.process_time() - started))
    print(json.dumps(results))


def line(label: str, rows: list[Row], *sides: list[tuple[bool | None, float]]) -> None:
    cells, rates = [], []
    for results in sides:
        said = [verdict for verdict, _ in results]
        right = sum(verdict == row.get("correct") for verdict, row in zip(said, rows, strict=True))
        paid = sum(bool(verdict) and row.get("correct") is False for verdict, row in zip(said, rows, strict=True))
        rates.append(len(rows) / sum(seconds for _, seconds in results))
        accuracy = f"{right / len(rows):7.1%}{paid:6}" if "correct" in rows[0] else " " * 13
        cells.append(f"{accuracy}{rates[-1]:9,.0f}")
    print(f"{label:22}{len(rows):6}  " + "  |".join(cells) + (f"{rates[0] / rates[1]:8.1f}×" if len(rates) > 1 else ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds math/ and traces/, or one file of labelled rows")
    parser.add_argument("--alone", action="store_true", help="leave Math-Verify out")
    parser.add_argument("--misses", action="store_true", help="list our misses, but for the rows set aside")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        measure(args.side, args.data)
        return
    names = ["ours"] if args.alone else ["ours", "math-verify"]
    commands = [[sys.executable, __file__, str(args.data), "--side", name] for name in names]
    sides = [json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout) for command in commands]
    print(f"{'':24}rows  " + "  |".join(["  right  paid   a second"] * len(names)) + f"   ({' | '.join(names)})")
    for name, rows in suites(args.data).items():
        parts: dict[str, Callable[[Row], bool]] = {name: lambda row: True}
        if name == "verdicts":
            parts |= {f"  {s}": lambda row, s=s: row["source"] == s for s in sorted({row["source"] for row in rows})}
            parts |= {"  plain numeric": lambda row: row["source"] in NUMERIC_SOURCES, "  set aside": is_set_aside}
        if name == "rows":
            sets = sorted({row["set"] for row in rows if "set" in row})
            parts |= {f"  {s}": lambda row, s=s: row.get("set") == s for s in sets}
        if name == "contests":
            parts |= {"  multiple choice": is_multiple_choice, "  the rest": lambda row: not is_multiple_choice(row)}
            parts["  set aside"] = is_set_aside
        for label, keep in parts.items():
            places = [at for at, row in enumerate(rows) if keep(row)]
            line(label, [rows[at] for at in places], *([side[name][at] for at in places] for side in sides))
        for row, (verdict, _) in zip(rows, sides[0][name], strict=True):
            if (
                args.misses
                and verdict != row.get("correct", verdict)
                and not (name in ("verdicts", "contests") and is_set_aside(row))
            ):
                print(f"    said {verdict}: {str(row['answer'])[-100:]!r} against {row['completion'][-200:]!r}")
    if args.data.is_dir():
        gold_answers(args.data)


if __name__ == "__main__":
    main()
