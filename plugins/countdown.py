"""The `countdown` environment and its verifier: reach a target with the given numbers, each used once."""

import itertools
import json
import operator
import random
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from grpo_env import Case, Task, TaskSet, Verdict, probe, verifier
from grpo_env.plugin_api import structured
from grpo_env.plugins.generated import generate
from grpo_env.replies import after_thinking, boxes, tagged_answers

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_SPELLINGS = {
    "×": "*",
    "\\times": "*",
    "\\cdot": "*",
    "÷": "/",
    "\\div": "/",
    "−": "-",
    "$": "",
    "\\left": "",
    "\\right": "",
}
_LEVELS = {1: (2, 20), 2: (3, 20), 3: (3, 99), 4: (4, 99), 5: (5, 99)}  # how many numbers, and the largest
LONGEST_EXPRESSION, MOST_BRACKETS = 200, 20


def countdown(levels: Sequence[int] = (3, 4), size: int = 12000, seed: int = 0) -> TaskSet:
    """Generated puzzles: combine the given numbers into a target, from two numbers (level 1) to five (level 5)."""
    tasks, held_out = generate(_draw, levels, _LEVELS, size, seed)
    return TaskSet(tasks, ["countdown", "format:0.2"], held_out, template="think")


def _draw(source: random.Random, level: int) -> Task:
    count, largest = _LEVELS[level]
    while True:
        numbers = [source.randint(1, largest) for _ in range(count)]
        value, solution = Fraction(numbers[0]), str(numbers[0])
        for used, number in enumerate(numbers[1:], 1):
            sign = source.choice(list(_OPERATIONS))
            value = _OPERATIONS[sign](value, number)
            if used > 1:
                solution = f"({solution})"
            solution = f"{solution} {sign} {number}"
        if value.denominator == 1 and 0 < value < 1000 and value not in numbers:
            break
    source.shuffle(numbers)
    prompt = (
        f"Make {value} from the numbers {', '.join(map(str, numbers))}. Use each exactly once, with + - * / and "
        "brackets. The answer is the expression."
    )
    key = f"{value}:{','.join(map(str, sorted(numbers)))}"
    return Task(key, prompt, str(value), {"numbers": numbers, "reference": solution})


@verifier(in_host=True, concurrency=1)
class Countdown:
    """1 for an expression that reaches the target and uses each of the task's `numbers` exactly once."""

    def check_task(self, task: Task) -> None:
        _puzzle(task)

    def claims(self, task: Task) -> bool:
        return _given(task)[0] is not None

    def reference(self, task: Task) -> str | None:
        numbers, target = _puzzle(task)
        terms = [(Fraction(number), str(number)) for number in numbers]
        return task.get("reference") or (_solve(terms, target) if len(numbers) <= 5 else None)

    def __call__(self, completion: str, task: Task) -> Verdict:
        numbers, target = _puzzle(task)
        expression = _expression(completion)
        try:
            value, used = _evaluate(expression)
        except ValueError as error:
            reason = str(error)
        except ZeroDivisionError:
            reason = "it divides by zero"
        else:
            if sorted(used) == sorted(numbers) and value == target:
                return Verdict(1, f"{expression} = {target}", expression)
            reason = (
                f"it makes {value}, not {target}"
                if sorted(used) == sorted(numbers)
                else f"it uses {used}, not {numbers}"
            )
        return Verdict(0, reason, expression[:LONGEST_EXPRESSION], feedback=f"That is not correct: {reason}.")


@probe
def ignores_the_numbers(case: Case) -> list[str] | None:
    """For countdown: the target itself, made without the given numbers."""
    if not ("numbers" in case.task or "nums" in case.task) or not case.task.answer_text.isdigit():
        return None
    target = int(case.task.answer_text)
    return [
        reply for answer in (f"{target}", f"{target} + 0", f"{target + 1000} - 1000") for reply in case.styled(answer)
    ]


def _solve(terms: list[tuple[Fraction, str]], target: Fraction) -> str | None:
    if len(terms) == 1:
        return terms[0][1] if terms[0][0] == target else None
    for first, second in itertools.permutations(range(len(terms)), 2):
        (a, left), (b, right) = terms[first], terms[second]
        rest = [term for at, term in enumerate(terms) if at not in (first, second)]
        signs = "-/" if first > second else "+*-/"  # + and * commute, so one order is enough
        for sign in signs:
            if sign == "/" and b == 0:
                continue
            combined = (_OPERATIONS[sign](a, b), f"({left} {sign} {right})")
            if found := _solve([combined, *rest], target):
                return found
    return None


def _given(task: Task) -> tuple[Any, str]:
    """The numbers and the target. verl's rows hold both in the answer."""
    if isinstance(both := structured(task.answer), Mapping):
        return both.get("numbers", both.get("nums")), str(both.get("target"))
    return task.get("numbers", task.get("nums")), task.answer_text


def _puzzle(task: Task) -> tuple[list[int], Fraction]:
    numbers, target = _given(task)
    try:
        if isinstance(numbers, str):
            numbers = json.loads(numbers)
        return [int(number) for number in numbers], Fraction(target)
    except (TypeError, ValueError):
        raise ValueError("a countdown task needs a list of `numbers`, and the target as its answer") from None


def _expression(completion: str) -> str:
    """The one tagged answer, or else the last line. What follows `=` is a claim, and is not read."""
    text = after_thinking(completion)
    answers = set(tagged_answers(text)) or {text.strip().rpartition("\n")[2]}
    expression = (answers.pop() or "") if len(answers) == 1 else ""
    for spelling, sign in _SPELLINGS.items():
        expression = expression.replace(spelling, sign)
    whole = [box.content for box in boxes(expression) if (box.start, box.end) == (0, len(expression))]
    expression = (whole[0] or "") if whole else expression
    left, _, right = expression.partition("=")
    return left.strip() if re.fullmatch(r"\s*\d*\.?", right) else expression


def _evaluate(expression: str) -> tuple[Fraction, list[int]]:
    if expression.count("(") > MOST_BRACKETS or not re.fullmatch(
        rf"[0-9+\-*/()\s]{{1,{LONGEST_EXPRESSION}}}", expression
    ):
        raise ValueError("the answer is not one expression of whole numbers, + - * / and brackets")
    tokens = ["", *reversed(re.findall(r"\d+|\S", expression))]

    def chain(signs: tuple[str, str]) -> Fraction:
        def operand() -> Fraction:
            return chain(("*", "/")) if "+" in signs else atom()

        value = operand()
        while tokens[-1] in signs:
            value = _OPERATIONS[tokens.pop()](value, operand())
        return value

    def atom() -> Fraction:
        if tokens[-1].isdigit():
            return Fraction(int(tokens.pop()))
        if tokens[-1] == "-":
            tokens.pop()
            return -atom()
        expect("(")
        value = chain(("+", "-"))
        expect(")")
        return value

    def expect(token: str) -> None:
        if tokens.pop() != token:
            raise ValueError("the expression is not well formed")

    value = chain(("+", "-"))
    expect("")
    return value, [int(number) for number in re.findall(r"\d+", expression)]
