import pytest

from grpo_env import Task
from grpo_env.plugins.math.verifier import Math
from tests.plugins.math.test_math import judge, table


@pytest.mark.parametrize(
    "reply",
    [
        "<answer>7</answer>",
        "<answer>So it comes to 7 in all.</answer>",
        "<answer>$\\boxed{7}$</answer>",
        "\\fbox{7}",
        "3 + 4\n#### 7",
        "#### Step 2\nShe has 7 left.",
        "The answer is 3 + 4 = 7.",
        "The answer is 7 because 3 + 4 is not 8.",
        "She has **7** pens in 2 boxes.",
        "He earns $7 in 5 days.",
        "Each is 2, so he pays 7.",
        "There are seven.",
        "<think>\\boxed{5}</think>It is 7.",
        "\\boxed{5}. Wait, that is wrong: \\boxed{7}",
        "\\boxed{5}\nActually, the answer is 7.",
        "The answer is 5. No, sorry, it is 7.",
        "<answer>5</answer> Oops. <answer>7</answer>",
        "First \\boxed{3}, so the total is \\boxed{7}.",
        "\\boxed{7} or \\boxed{7.0}",
        "It is 7, not 8.",
        "The answer is 7!",
        "#### Solution\nSo there are 7 cats.",
        "\\boxed{7}\nThe answer is a factor of 21.",
        "\\boxed{7}. Wait, let me check: 7 - 3 = 4, so I made no mistake.",
        "\\boxed{7} days, or 1 week",
        "The answer is 7.\nQuestion: What is 2 + 3?\nAnswer: 5",
        "The total is 7.\nNote: this assumes a 5-day week.",
        "She needs 7 boxes to pack 84 eggs.",
        "Tom has 7 apples, 3 more than Sue.",
        "<answer>7</answer><|im_end|>\n<|endoftext|>",
        "因此，一共是7个。",
        "答案是七。",
        "So she makes $7 from selling 9 eggs.",
        "最终答案为：$7$。",
        "Earlier I got 9, but the answer is 7.",
        "\\boxed{9}. After fixing my earlier mistake I got \\boxed{7}.",
    ],
)
def test_the_committed_answer_is_found(reply):
    verdict = judge("7", reply)
    assert verdict.score == 1, verdict.reason


@pytest.mark.parametrize(
    "hedge",
    [
        "\\boxed{A} or \\boxed{B}",
        "\\boxed{A}\n\\boxed{B}",
        "It could be \\boxed{A}. Or maybe \\boxed{B}.",
        "It is \\boxed{A} or B.",
        "It is A or \\boxed{B}.",
        "<answer>A</answer><answer>B</answer>",
        "The answer is A or B.",
        "The answer is A. The answer is B.",
        "The answer is A. Or perhaps B.",
        "It might be A, or maybe B.",
        "The answer is A, but it could also be B.",
        "The answer is A (or maybe B if the ends count).",
        "The answer is A to B.",
        "It could be A. It could be B.",
        "\\boxed{A} or, if not, \\boxed{B}",
        "If order matters, it is \\boxed{A}. If not, it is \\boxed{B}.",
        "Option 1: \\boxed{A}\n\nOption 2: \\boxed{B}",
        "\\boxed{A}; alternatively, it might be B.",
        "<answer>A</answer> or B",
        "So x = A or x = B.",
        "A B",
        "A\nB",
    ],
)
def test_a_hedge_earns_nothing_in_either_order(hedge):
    replies = [hedge.replace("A", first).replace("B", second) for first, second in ("78", "87")]
    assert [judge("7", reply).score for reply in replies] == [0, 0]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "\\boxed{7} and then \\boxed{}",
        "\\boxed{7} \\boxed{7",
        "<answer>7",
        "<think>It is 7",
        "<think>7</think>",
        "It is not 7.",
        "\\boxed{7}. No, that's wrong.",
    ],
)
def test_no_commitment_earns_nothing(reply):
    assert judge("7", reply).score == 0


@pytest.mark.parametrize(
    "reply",
    [
        "So \\boxed{5}. Wait, that's wrong. It should be 7.",
        "The answer is 5. Let me recheck: I forgot the drivers. So there are 7 people.",
        "<answer>5</answer> Oops, that is wrong. The answer is 7.",
        "The answer is 5. Actually, it is 7.",
    ],
)
def test_a_correction_replaces_the_answer(reply):
    assert [judge(gold, reply).score for gold in "57"] == [0, 1]


@pytest.mark.parametrize(
    ("reply", "whole", "part"),
    table(r"""
So the side is sqrt(2). | \sqrt2 | 2
The area is 9 pi square units. | 9\pi | 9
Therefore the derivative is 2x + 3. | 2x+3 | 3
Thus the solution is x > 5. | (5,\infty) | 5
Therefore a = 2 and b = 3. | b=3, a=2 | 3
The answer is negative five. | -5 | 5
The answer is twenty-one. | 21 | 20
The answer is 5 squared. | 25 | 5
The answer is 5 factorial. | 120 | 5
The answer is 2 and a half. | 5/2 | 2
The answer is two thirds. | 2/3 | 2
The probability is 3 out of 8. | 3/8 | 3
The ratio is 3 to 4. | 3:4 | 3
The probability is 1/3 ≈ 0.33. | 1/3 | 3
Its speed is 60 m/s. | 216 \text{ km/h} | 60 \text{ km/h}
Therefore, option C is correct. | C | A
Of the 3, the fastest is Evelyn. | \text{Evelyn} | \text{Carla}
"""),
)
def test_a_value_in_prose_is_taken_whole(reply, whole, part):
    assert [judge(gold, reply).score for gold in (whole, part)] == [1, 0]


@pytest.mark.parametrize("answer", ["\\boxed{7}.", "<answer>7</answer>", "The answer is 7.", "So she has 7 left."])
@pytest.mark.parametrize(
    "hindsight",
    [
        "At first I forgot the 3 caps.",
        "My earlier answer was 15, which was wrong.",
        "I initially thought the answer is 15.",
        "My first attempt, \\boxed{15}, was a mistake.",
        "I made a mistake earlier, so I got 15.",
        "Oops, I had misread the 4 as a 9.",
        "(The previous result of 15 was incorrect.)",
        "I miscounted the 2 ends.",
        "A common mistake is to answer \\boxed{15}, which is wrong.",
    ],
)
def test_mentioning_an_earlier_mistake_costs_nothing(answer, hindsight):
    for reply in (f"{answer} {hindsight}", f"{hindsight} {answer}", f"{answer}\n\n{hindsight}"):
        assert [judge(gold, reply).score for gold in ("7", "15")] == [1, 0], reply


@pytest.mark.parametrize(
    "reply",
    ["We have 7. Next we add the", "So 3 + 4 = 7, and 7 +", "x = 7.\n\n## Step 7", "It is 7.\n### Step 2: Subtract"],
)
def test_a_number_in_cut_off_working_is_no_answer(reply):
    assert judge("7", reply).score == 0


@pytest.mark.parametrize(
    "reply",
    [
        "They have 12 legs because each cat has 4.",
        "12, since each has 4.",
        "They have twelve legs, since each has 4.",
        "They have 12 legs. This is because each has 4.",
        "There are 4 stools, and since each has 3 legs, they have 12 legs.",
        "There are 4 stools with 3 legs each, that makes 12.",
        "They have 12 legs (4 each).",
        "She pays $12 ($4 per ticket).",
        "There are 12 wheels, as each car has 4.",
        "It takes 12 days given that the daily rate is 4.",
        "Since each has 4, they have 12.",
        "We take away 4 because he ate them, leaving 12.",
        "The 4 cats have that many legs because the total is 12.",
        "With 4 cats since each has 3 legs we get 12.",
    ],
)
def test_a_number_in_the_reason_for_an_answer_is_not_the_answer(reply):
    assert (judge("12", reply).score, judge("4", reply).score) == (1, 0)


def judge_for(question, gold, reply):
    return Math()(reply, Task(prompt=question, answer=gold)).score


@pytest.mark.parametrize(
    ("reply", "size"),
    [
        ("It is 4 degrees below zero.", "4"),
        ("The answer is 12.5°F below 0.", "12.5"),
        ("By midnight it is four degrees Celsius below zero.", "4"),
        ("It is twenty-five degrees below zero.", "25"),
        ("It's 4 below zero.", "4"),
        ("It is four below zero.", "4"),
        ("It is 4 degrees Celsius below freezing.", "4"),
        ("\\boxed{4} degrees below zero", "4"),
        ("\\boxed{4 \\text{ degrees below zero}}", "4"),
        ("It falls to $4^\\circ C$ below zero.", "4"),
    ],
)
def test_a_temperature_below_zero_is_negative_unless_the_question_asks_how_far_below(reply, size):
    assert [judge_for("How cold is it?", gold, reply) for gold in (f"-{size}", size)] == [1, 0]
    assert [judge_for("How many degrees below zero is it?", gold, reply) for gold in (f"-{size}", size)] == [0, 1]


def test_a_temperature_above_zero_is_not_that_far_below_it():
    assert judge_for("How many degrees below zero is it?", "4", "It is 4 degrees above zero.") == 0
    assert judge_for("How warm is it?", "4", "It is 4 degrees above zero.") == 1


@pytest.mark.parametrize(
    ("question", "gold", "reply"),
    [
        ("How cold is it?", "4 degrees below zero", "-4"),
        ("How cold is it?", "4 degrees below zero", "It is 4 degrees below zero."),
        ("How cold is it?", "-4", "It is minus 4 degrees below zero."),
        ("It is 9 degrees below zero. How many degrees must it rise to reach 3?", "12", "It must rise 12 degrees."),
        ("Count the negative readings.", "3", "There are 3 below zero."),
        ("How cold is it?\n(A) 4 degrees above zero\n(B) 4 degrees below zero", "B", "(B) 4 degrees below zero"),
    ],
)
def test_other_mentions_of_below_zero_keep_their_meaning(question, gold, reply):
    assert judge_for(question, gold, reply) == 1
