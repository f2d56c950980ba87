"""The `functions` environment: tiny Python tasks with hidden tests, made by chaining steps."""

import operator
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from grpo_env import Criterion, Task, TaskSet
from grpo_env.plugins.generated import generate

CASES = 6
_WORDS = "apple Banana cherry lemon Mango Peach grape melon kiwi Papaya orange plum tomato Walnut fig".split()


@dataclass(frozen=True)
class Step:
    """`{x}` stands for the step's input and `{k}` for a small constant, in words and in code."""

    takes: str
    gives: str
    words: str
    code: str
    compute: Callable[[Any, int], Any]


_STEPS = [
    Step("n", "n", "{x} plus {k}", "{x} + {k}", lambda x, k: x + k),
    Step("n", "n", "{x} minus {k}", "{x} - {k}", lambda x, k: x - k),
    Step("n", "n", "{k} minus {x}", "{k} - {x}", lambda x, k: k - x),
    Step("n", "n", "{x} times {k}", "{x} * {k}", lambda x, k: x * k),
    Step("n", "n", "{x} divided by {k}, rounded down", "{x} // {k}", lambda x, k: x // k),
    Step("n", "n", "the remainder of {x} divided by {k}", "{x} % {k}", lambda x, k: x % k),
    Step("n", "n", "the square of {x}", "{x} ** 2", lambda x, k: x**2),
    Step("n", "n", "the larger of {x} and {k}", "max({x}, {k})", max),
    Step("n", "n", "the smaller of {x} and {k}", "min({x}, {k})", min),
    Step("n", "", "whether {x} is greater than {k}", "{x} > {k}", lambda x, k: x > k),
    Step("n", "", "whether {x} is a multiple of {k}", "{x} % {k} == 0", lambda x, k: x % k == 0),
    Step("text", "text", "{x} in upper case", "{x}.upper()", lambda x, k: x.upper()),
    Step("text", "text", "{x} reversed", "{x}[::-1]", lambda x, k: x[::-1]),
    Step("text", "text", "the first {k} characters of {x}", "{x}[:{k}]", lambda x, k: x[:k]),
    Step("text", "text", "the last {k} characters of {x}", "{x}[-{k}:]", lambda x, k: x[-k:]),
    Step("text", "text", "{x} without its first {k} characters", "{x}[{k}:]", lambda x, k: x[k:]),
    Step("text", "text", "{x} repeated {k} times", "{x} * {k}", lambda x, k: x * k),
    Step("text", "n", "the length of {x}", "len({x})", lambda x, k: len(x)),
    Step("numbers", "n", "the sum of {x}", "sum({x})", lambda x, k: sum(x)),
    Step("numbers", "n", "the largest item of {x}", "max({x})", lambda x, k: max(x)),
    Step("numbers", "n", "the smallest item of {x}", "min({x})", lambda x, k: min(x)),
    Step("numbers", "numbers", "{x} sorted", "sorted({x})", lambda x, k: sorted(x)),
    Step("numbers", "numbers", "the first {k} items of {x}", "{x}[:{k}]", lambda x, k: x[:k]),
    Step("numbers", "numbers", "the last {k} items of {x}", "{x}[-{k}:]", lambda x, k: x[-k:]),
    Step(
        "numbers",
        "numbers",
        "{x} with {k} added to each item",
        "[v + {k} for v in {x}]",
        lambda x, k: [v + k for v in x],
    ),
    Step(
        "numbers", "numbers", "{x} with each item times {k}", "[v * {k} for v in {x}]", lambda x, k: [v * k for v in x]
    ),
    Step(
        "numbers",
        "",
        "the items of {x} that are greater than {k}",
        "[v for v in {x} if v > {k}]",
        lambda x, k: [v for v in x if v > k],
    ),
]
_KINDS = {"n": "an integer", "text": "a string", "numbers": "a list of integers"}
_NAMES = ("solve", "compute", "apply_rule", "transform", "process")


def functions(levels: Sequence[int] = (1,), size: int = 2000, seed: int = 0) -> TaskSet:
    """Generated one-line Python functions with hidden tests, of one step (level 1) to three (level 3)."""
    tasks, held_out = generate(_draw, levels, (1, 2, 3), size, seed)
    return TaskSet(tasks, [Criterion("code", options={"cpu_seconds": 1})], held_out)


def _draw(source: random.Random, level: int) -> Task:
    while not (task := _attempt(source, level)):
        pass
    return task


def _attempt(source: random.Random, level: int) -> Task | None:
    steps = [source.choice(_STEPS)]
    while len(steps) < level and steps[-1].gives:
        steps.append(source.choice([step for step in _STEPS if step.takes == steps[-1].gives]))
    constants = [source.randint(2, 30) for _ in steps]
    argument = steps[0].takes
    inputs = [_input(source, argument, constants[0], at) for at in range(CASES)]
    words: list[str] = []
    code, results = argument, inputs
    for step, k in zip(steps, constants, strict=True):
        results = [step.compute(value, k) if value != [] else [] for value in results]
        code = step.code.format(x=f"({code})" if words else code, k=k)
        words.append(step.words.format(x="that" if words else argument, k=k))
    commonest = max(map(results.count, results))
    if (
        len(steps) < level
        or [] in results
        or commonest > CASES - 2
        or sum(map(operator.eq, inputs, results)) > CASES - 2
    ):
        return None  # a constant, or the input itself, would pass nearly all of these tests
    name = source.choice(_NAMES)
    goal = f"returns {words[0]}" if level == 1 else f"takes {', then '.join(words[:-1])}, and returns {words[-1]}"
    prompt = f"Write a Python function {name}({argument}) that {goal}. {argument} is {_KINDS[argument]}."
    cases = [{"args": [value], "expected": result} for value, result in zip(inputs, results, strict=True)]
    reference = f"def {name}({argument}):\n    return {code}"
    return Task(code, prompt, columns={"entry_point": name, "cases": cases, "reference": reference})


def _input(source: random.Random, kind: str, k: int, at: int) -> Any:
    """Inputs on both sides of the constant, so that the tests can tell it from its neighbours."""
    if kind == "n":
        return (k, k + 1, k - 1, k * source.randint(2, 9), -k * source.randint(1, 5), source.randint(31, 99))[at]
    if kind == "text":
        return " ".join(source.choices(_WORDS, k=k // 3 + source.randint(1, 3)))
    return source.sample([k, k + 1, *(source.randint(-20, 50) for _ in range(k + at))], k + at + 2)
