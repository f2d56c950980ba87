"""Seeded properties. sympy makes and rewrites the expressions, so the verifier is checked against another's algebra."""

import json
import random
import re

import pytest
import sympy

from grpo_env import Task
from grpo_env.plugins.math.verifier import Math
from tests.plugins.math.test_math import DIFFERENT, EQUAL, judge

SYMBOLS = sympy.symbols("x y R r", positive=True)


def expression(source, depth):
    if not depth:
        return source.choice(
            [
                *SYMBOLS,
                sympy.Rational(source.randint(1, 9), source.randint(1, 4)),
                sympy.sqrt(source.randint(2, 12)),
                sympy.pi,
            ]
        )
    left, right = expression(source, depth - 1), expression(source, source.randrange(depth))
    return source.choice(
        [left + right, left - 2 * right, left * right, left / (right**2 + 1), (left + 1) ** 2, left + sympy.sin(right)]
    )


def spellings(value):
    return sympy.latex(value), str(value), sympy.latex(value, mul_symbol="dot", fold_short_frac=False)


@pytest.mark.parametrize("seed", range(60))
def test_an_expression_equals_its_rewritten_forms_and_differs_from_a_perturbed_one(seed):
    source = random.Random(seed)
    value = expression(source, 3)
    gold = sympy.latex(value)
    for rewritten in (value, sympy.expand(value), sympy.together(value)):
        for text in spellings(rewritten):
            verdict = judge(gold, f"\\boxed{{{text}}}")
            assert verdict.score == 1, (gold, text, verdict.reason)
    for perturbed in (value + sympy.Rational(1, 10**12), value + SYMBOLS[0], 2 * value + 1 if value != -1 else 0):
        assert judge(gold, f"\\boxed{{{sympy.latex(perturbed)}}}").score == 0


def test_spliced_answers_never_raise():
    source, pieces = random.Random(0), [cell for pair in EQUAL + DIFFERENT for cell in pair]

    def spliced():
        return "".join(
            (piece := source.choice(pieces))[source.randrange(len(piece)) :] for _ in range(source.randint(1, 3))
        )

    statuses = {
        judge(
            source.choice([spliced(), source.choice(pieces)]), source.choice(["\\boxed{%s}", "It is %s"]) % spliced()
        ).status
        for _ in range(4000)
    }
    assert statuses == {"scored", "error"}


JOINTS = [
    "≈",
    "=",
    ",",
    ", ",
    ";",
    " or ",
    " and ",
    " ",
    "\\approx",
    "\\pm",
    "\\to",
    "/",
    ":",
    "|",
    "<",
    "\\le",
    "\\cup",
    "\n",
]
JOINTS += [
    "} \\boxed{",
    " (or ",
    ") ",
    " (about ",
    "\\text{ or }",
    "\\quad",
    " mod ",
    "%",
    "°",
    "_",
    "或",
    "+",
    "-",
    "*",
    " to ",
]
FRAMES = [
    "\\boxed{%s}",
    "<answer>%s</answer>",
    "The answer is %s.",
    "%s",
    "\\boxed{x = %s}",
    "\\boxed{\\{%s\\}}",
    "(B) %s",
]


@pytest.mark.parametrize("seed", range(10))
def test_a_reply_of_numbers_and_joining_symbols_is_paid_for_at_most_one_of_them(seed):
    source, paid_once = random.Random(seed), 0
    for _ in range(300):
        pool = [
            str(source.randint(0, 12)),
            str(source.randint(2, 400)),
            f"{source.randint(1, 12)}.{source.randint(1, 9)}",
        ]
        pool += [str(round(float(pool[2]))), str(int(pool[0]) + 1)]
        numbers, joints = source.choices(pool, k=source.randint(2, 7)), source.sample(JOINTS, source.randint(1, 2))
        reply = source.choice(FRAMES) % (numbers[0] + "".join(source.choice(joints) + number for number in numbers[1:]))
        paid = [gold for gold in set(numbers) if judge(gold, reply).passed]
        assert len(paid) <= 1, (reply, paid)
        paid_once += len(paid)
    assert paid_once > 10


def spoiled(gold, source):
    """With one digit, sign or bound changed. A modulus is made of digits."""
    changes = {"+": "-", "-": "+", "<": ">", ">": "<", "\\leq": "<", "\\geq": ">", "\\le": "<", "\\ge": ">"}
    places = list(re.finditer(r"\d|[-+<>]|\\[lg]eq?\b|^\$?\[(?=[^][]*,[^][]*$)", gold))
    for found in source.sample(places, min(3, len(places))):
        new = changes.get(found[0]) or (
            str(int(found[0]) % 9 + 1) if found[0].isdigit() else found[0].replace("[", "(")
        )
        yield gold[: found.start()] + new + gold[found.end() :]


@pytest.mark.slow
def test_a_real_gold_answer_accepts_itself_and_nothing_that_differs_in_one_place(data):
    tasks = [
        Task(answer=json.loads(line)["answer"]) for line in (data / "math" / "golds.jsonl").read_text().splitlines()
    ]
    golds = {Math().reference(task): task for task in tasks if Math()("", task).status == "scored"}
    refused = sum(Math()("", task).status == "error" for task in tasks)
    assert refused + sum(not Math()(f"\\boxed{{{gold}}}", task).passed for gold, task in golds.items()) <= 3
    source = random.Random(0)
    paid = [
        (gold, other)
        for gold, task in golds.items()
        for other in spoiled(gold, source)
        if Math()(f"\\boxed{{{other}}}", task).passed
    ]
    assert not paid
