"""Seeded properties. sympy makes and rewrites the expressions, so the verifier is checked against another's algebra."""

import random

import pytest
import sympy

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
