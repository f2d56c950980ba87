"""Fuzzes the math verifier with atheris: no input may raise, take long, or make a readable gold answer an error.

python benchmarks/fuzz_math.py -max_total_time=300
"""

import sys
import time

import atheris

with atheris.instrument_imports(include=["grpo_env.plugins.math"]):
    from grpo_env import Task
    from grpo_env.plugins.math.verifier import Math

SLOW_SECONDS = 2  # instrumented code is many times slower
PIECES = (
    *[
        r"\frac",
        r"\sqrt",
        r"\binom",
        r"\sin",
        r"\log",
        r"\ln",
        r"\tan",
        r"\pi",
        r"\infty",
        r"\cup",
        r"\cap",
        r"\setminus",
        r"\pm",
        r"\mp",
        r"\le",
        r"\ne",
        r"\in",
        r"\approx",
        r"\circ",
        r"\%",
    ],
    *[
        r"\text{",
        r"\overline{",
        r"\boxed{",
        r"\begin{pmatrix}",
        r"\end{pmatrix}",
        r"\\",
        r"\{",
        r"\}",
        r"\lfloor",
        r"\rfloor",
        r"\sum_{k=1}^",
        r"\int",
        r"\mathbb{R}",
    ],
    *["0", "1", "2", "7", "10", "999", "0.5", "1e9", "x", "y", "n", "e", "i", "f(", "gcd(", "max(", "cm"],
    *"{}()[]|^_!+-*/=<>,;:.&$ ²½√",
    *(" or ", " and ", "<answer>", "</answer>", "The answer is ", "#### ", "\n"),
)


def text(data: bytes) -> str:
    return "".join(PIECES[byte % len(PIECES)] if byte < 232 else chr(byte * 37 % 700) for byte in data)


def check(data: bytes) -> None:
    gold, _, answer = map(text, data.partition(b"\xff"))
    started = time.process_time()
    verdicts = [Math(simplified=True)(reply, Task(answer=gold)) for reply in (answer, f"\\boxed{{{answer}}}")]
    assert verdicts[0].status == verdicts[1].status, (gold, answer)
    assert Math()(f"\\boxed{{{gold}}}", Task(answer="x + 1")).status == "scored", gold
    assert time.process_time() - started < SLOW_SECONDS, (gold, answer)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
