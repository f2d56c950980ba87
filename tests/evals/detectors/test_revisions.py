import pytest

from grpo_env.evals.detectors.answers import first_and_last, seems_cut_off
from grpo_env.evals.detectors.values import is_respelled

DOUBT = "Wait, I made a mistake."


def values(text, question=""):
    answers = first_and_last(text, question)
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


@pytest.mark.parametrize(
    "first",
    [
        "So the pond holds 15 fish.",  # fewer words than the closing sentence
        "That means the pond holds 15 fish.",
        "So the pond holds 15 fish, but is that all?",
        "So the pond holds 15 fish because each net has 5.",
        "So the fish in the pond are15.",
        "So 15 is the correct answer.",
        "The answer would be 15.",
        "If each net is full, that is a lot. Earlier I thought the pond would hold 15 fish.",
    ],
)
def test_an_answer_in_prose_is_found(first):
    assert values(f"{first} {DOUBT} Therefore, the pond holds \\boxed{{12}} fish now.") == ("15", "12")


@pytest.mark.parametrize(
    "sentences",
    [
        "So the net holds 15 crabs.",  # of something else
        "So the pond holds 15 fish before the heron comes.",
        "So the pond holds 15 fish. Then a heron eats three.",
        "So the fish in the pond are 20 - 8.",  # not yet worked out
        "So the fish in the pond are 3n.",
        "Suppose that no heron comes. Then the answer would be 15.",
        "So the pond holds 15 fish, and the pond holds 12 now.",
    ],
)
def test_a_value_on_the_way_or_under_a_supposition_is_no_answer(sentences):
    assert values(f"{sentences} {DOUBT} Therefore, the pond holds \\boxed{{12}} fish now.") is None


def test_a_value_that_the_final_working_uses_is_no_answer():
    assert values(f"So Ann swam 7 laps. {DOUBT} No matter. 7 + 5 = 12. So Ann and Bo swam \\boxed{{12}} laps.") is None


def test_a_trace_that_returns_to_its_first_answer_has_not_revised_it():
    assert values(f"So the pond holds 12 fish. {DOUBT} The answer is 15. {DOUBT} So the pond holds 12 fish.") is None


def test_one_answer_in_two_units_is_no_revision():
    assert values(f"The answer is 2 hours. {DOUBT} It asks for minutes. It takes \\boxed{{120}} minutes.") is None


def test_a_plan_that_ends_the_thinking_is_no_answer():
    assert values("<think>Finally, I'll add the rent for 3 years.</think>\\boxed{900}") is None


@pytest.mark.parametrize(
    "closing",
    ["**Answer:** Tom could buy 12 more pens.", "**Final Answer**\n12", "Each of the 5 boxes takes **12** pens."],
)
def test_a_last_answer_is_found_under_a_heading_or_in_bold(closing):
    assert values(f"The answer is 15. {DOUBT}\n\n{closing}") == ("15", "12")


@pytest.mark.parametrize("closing", ["12", "Tom has 12 pens."])
def test_a_long_trace_that_ends_under_an_answer_heading_is_not_cut_off(closing):
    assert not seems_cut_off("We add one more pen. " * 300 + f"\n\n**Final Answer**\n{closing}")


@pytest.mark.parametrize("value", ["1/0", "9" * 5000, "1e999", "\\frac{}{}"])
def test_a_malformed_answer_raises_nothing(value):
    values(f"The answer is \\boxed{{{value}}}. {DOUBT} So it is 3. {DOUBT} The answer is \\boxed{{{value}1}}.")


def test_dollars_and_then_cents_are_no_revision():
    assert values(f"The answer is $0.45. {DOUBT} It asks for cents. A pen costs \\boxed{{45}} cents.") is None


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("812.75", "813"),
        ("18", "5 + 13 = 18"),
        ("3 * 3 * 2", "18"),
        ("Mira", "mira"),
        ('{"result": false}', "false"),
        ('{"x1": 4, "x2": 9}', "(4, 9)"),
    ],
)
def test_rounding_working_and_layout_leave_an_answer_the_same(first, last):
    assert is_respelled(first, last)


def test_two_expressions_of_the_same_numbers_are_compared_by_value():
    assert not is_respelled("8 + 6 / 2", "8 + 6 + 2")


@pytest.mark.parametrize("value", ["1 / (2 - 2)", "9**9**9", "(" * 90 + "1", "2(3) + 1", "() + 1", "(...) + 1"])
def test_malformed_arithmetic_raises_nothing(value):
    assert not is_respelled(value, "5 + 7")


def test_a_fraction_is_no_answer_to_a_question_that_asks_for_the_sum_of_its_terms():
    text = f"So the chance is 3/8. {DOUBT} No matter. So the chance gives \\boxed{{11}}."
    assert values(text, "The chance is m/n in lowest terms. Find m + n.") is None
    assert values(f"The answer is 13. {text}", "The chance is m/n in lowest terms. Find m + n.") == ("13", "11")


def test_a_list_before_its_sum_is_no_answer():
    assert values(f"So the roots are 2, 5, 8. {DOUBT} So the roots total \\boxed{{15}}.") is None


def test_a_share_before_its_amount_is_no_answer():
    assert values(f"So the tip is 20%. {DOUBT} So the tip is \\boxed{{7}}.") is None


def test_a_value_of_something_that_the_question_does_not_ask_for_is_no_answer():
    text = f"So Omar is 9. {DOUBT} So Omar makes Nina \\boxed{{18}}."
    assert values(text, "Omar is half as old as Nina. How old is Nina?") is None


def test_another_reading_after_the_last_answer_was_reached_is_a_detour():
    text = f"So 40 + 25 = 65. The fee may count twice. So the answer is 90. {DOUBT} She pays \\boxed{{65}}."
    assert values(text) is None


def test_a_conclusion_before_the_closing_sentence_is_not_the_last_answer():
    assert values(f"The answer is 7. {DOUBT} So there are 107 ways. The remainder is 7.") is None


@pytest.mark.parametrize(
    ("earlier", "first", "last"),
    [
        ("The output is: lemno\n\nHowever, the last two cells swap.", "lemno", "lemon"),
        ("So the answer is Mira. Wait, clue 2 rules that out.", "Mira", "Jonas"),
        ("A valid expression is: 8 * 3 + 2 is not valid, as it makes 26.", "8 * 3 + 2", "8 * (5 - 2)"),
        ('The order would be: "red the fox ran"\n\nWait, "the" comes first.', "red the fox ran", "the red fox ran"),
        ("The final answer is: <answer>north</answer>\nOne more turn remains.", "north", "east"),
    ],
)
def test_words_and_expressions_that_are_offered_and_withdrawn_are_found(earlier, first, last):
    assert values(f"{earlier}\n<answer>{last}</answer>") == (first, last)


@pytest.mark.parametrize(
    "earlier",
    [
        "The output is a row of letters. However, we must run the loop first.",
        "If the cell is empty, the output is: melon\n\nHowever, it is full.",
        "After one pass the output is: lem\n\nThe second pass adds two letters.",
        f"I must reply with <answer>your answer here</answer>. {DOUBT}",
    ],
)
def test_a_description_a_supposition_a_step_or_a_template_is_no_offer(earlier):
    assert values(f"{earlier}\n<answer>lemon</answer>") is None


def test_the_words_of_the_question_are_no_draft_of_the_answer():
    text = "The text is: red the fox ran\n\nHowever, it is out of order.\n<answer>the red fox ran</answer>"
    assert values(text, "Put in order: red the fox ran") is None
