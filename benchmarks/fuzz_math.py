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
WORDS = r"""
\frac \sqrt \binom \sin \log \ln \tan \pi \infty \cup \cap \setminus \pm \mp \le \ne \in \approx \circ \%
\text{ \overline{ \boxed{ \begin{pmatrix} \end{pmatrix} \\ \{ \} \lfloor \rfloor \sum_{k=1}^ \int \mathbb{R}
0 1 2 7 10 999 0.5 1e9 x y n e i f( gcd( max( cm <answer> </answer> ####
"""
PIECES = (*WORDS.split(), *"{}()[]|^_!+-*/=<>,;:.&$ ²½√\n", " or ", " and ", "The answer is ")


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
