import pytest

from grpo_env.evals.detectors.answers import first_and_last
from grpo_env.evals.detectors.values import is_respelled

DOUBT = "Wait, I made a mistake."


def values(text):
    answers = first_and_last(text)
    return answers and tuple(answer.value for answer in answers)


@pytest.mark.parametrize(
    ("first", "last"),
    [("2/3", "3/2"), ("2/3", r"\frac{3}{2}"), (r"\frac{2\pi}{3}", r"\frac{3\pi}{2}"), ("-4", "4"), ("2.5", "1/3")],
)
def test_different_values_are_not_taken_for_spellings_of_one(first, last):
    assert not is_respelled(first, last)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("2/3", r"\dfrac{2}{3}"),
        ("0.67", "2/3"),
        ("1,200", r"\$1200.00"),
        ("2 1/2", "2.5"),
        ("1.41", r"\sqrt{2}"),
        ("x² + 3", "3 + x^2"),
        ("a - b", "a-b"),
        ("4", "4, 9"),
    ],
)
def test_spellings_of_one_value_are_one_answer(first, last):
    assert is_respelled(first, last)


def test_a_fraction_turned_over_is_a_revision():
    assert values(f"The answer is 2/3. {DOUBT} The answer is 3/2.") == ("2/3", "3/2")
