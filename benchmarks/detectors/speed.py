"""How many traces of 10,000 characters `analyze` reads in a second, and its memory at ten times as many."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from corpus import read_rows

LENGTH = 10_000


def analyze(rows: list[dict[str, str]], count: int, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak MB of any one process."""
    with (path := folder / "traces.jsonl").open("w") as file:
        for number, row in enumerate(itertools.islice(itertools.cycle(rows), count)):
            file.write(json.dumps(row | {"completion": f"{number}. {row['completion']}"}) + "\n")
    command = [sys.executable, "-m", "grpo_env", "analyze", path, "--out", folder / f"{count}.jsonl"]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/")
    real = [
        {
            "prompt": str(row.get("prompt")),
            "answer": str(row.get("answer", 7)),
            "completion": text[: LENGTH // 2] + text[-LENGTH // 2 :],
        }
        for row in read_rows(parser.parse_args().data / "traces" / "unlabelled.jsonl")
        if len(text := row["completion"]) >= LENGTH
    ]
    line = "So the answer is {}. Wait, let me check that sum again, with more care. "
    wavering = [
        {"answer": "7", "completion": "".join(map(line.format, range(n, n + 140)))[:LENGTH] + " \\boxed{7}"}
        for n in range(50)
    ]
    for name, rows in {f"real ({len(real)} different)": real, "with 140 answers each": wavering}.items():
        with tempfile.TemporaryDirectory() as folder:
            (_, small), (many, large) = (analyze(rows, count, Path(folder)) for count in (300, 3000))
        print(f"{name}: {3000 / many:.0f} a second; {small:.0f} MB, then {large:.0f} MB")


if __name__ == "__main__":
    main()
