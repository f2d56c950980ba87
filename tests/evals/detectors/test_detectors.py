import pytest

from grpo_env import Criterion, Episode, Rubric, Task
from grpo_env.evals.analysis import Analyst
from grpo_env.evals.detectors.language import language_mixing, language_of
from grpo_env.evals.detectors.reasoning import reflection, self_correction
from grpo_env.evals.detectors.surface import r1_words, repetition, well_formed
from grpo_env.registry.host import PluginHost
from grpo_env.runs.rollout import Rollout

ANALYST = Analyst(PluginHost())


def revisions(texts, tasks, score):
    return [
        found.revision
        for found in ANALYST.annotate(
            [Rollout(Episode(task, [text])) for task, text in zip(tasks, texts, strict=False)], score
        )
    ]


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("Hmm, that total can't be right.", "doubt"),
        ("Maybe I made a mistake.", "doubt"),
        ("Did I copy the exponent correctly?", "doubt"),
        ("However, there seems to be a mistake.", "doubt"),
        ("But is that really the smallest?", "doubt"),
        ("That makes no sense.", "doubt"),
        ("This is getting messy.", "backtracking"),
        ("Let me double-check the sum.", "verification"),
        ("I’ll add the column once more.", "verification"),
        ("Both methods give 14.", "verification"),
        ("I don't think I miscounted.", "verification"),
        ("Let's try a different approach.", "backtracking"),
    ],
)
def test_reflection_is_found_by_kind_with_its_span(sentence, kind):
    text = f"İ get 3.5 × 4 = 15. {sentence} Next, 15 + 1 = 16."
    assert [(text[span.start : span.end], span.kind) for span in reflection(text)] == [(sentence, kind)]
    assert not self_correction(text)


@pytest.mark.parametrize(
    "text",
    [
        "Wait 5 minutes, then stir.",
        "First, check whether 7 divides n.",
        "Let me check if 33 divides this.",
        "Wait, so she has 12 left.",
        "She got 4 questions wrong and made 3 errors.",
        "The margin of error is 2.",
        "Try x = 3: that gives 10, which is not correct.",
        "However, x must be positive.",
        "We use backtracking to list the placements.",
        "I'm sorry, but I cannot help with that request.",
        "The angles add up to 180.",
        "First, let me make sure I understand the problem.",
    ],
)
def test_ordinary_working_is_neither(text):
    assert not reflection(text)
    assert not self_correction(text)


@pytest.mark.parametrize(
    "text",
    [
        "I made a mistake: 3 × 4 is 12.",
        "Oops, I forgot the tax.",
        "I apologize for the earlier error.",
        "My earlier calculation was wrong.",
        "It should be 12, not 15.",
        "Wait, no, 7 times 8 is 56, not 54.",
        "I had the inequality backwards.",
        "Earlier I said 15, but it's actually 16.",
        "There seems to be an error in the sum. Let's correct it.",
    ],
)
def test_stated_self_correction_is_also_reflection(text):
    assert self_correction(text)
    assert reflection(text)


def test_surface_detectors():
    assert well_formed("opened by the template</think><answer>4</answer>")
    assert not well_formed("<answer>4</answer>")
    assert repetition("I add the two numbers and see. " * 9)
    assert not repetition("I add the two numbers and see that they make nine in all.")
    assert [found[0] for found in r1_words("But wait, butter is checked.")] == ["But", "wait"]


REVISIONS = [
    ("The answer is 15. Hmm, that can't be right. 3 × 4 = 12. The answer is 12.", "wrong_to_right"),
    ("So the total is 15. Wait, I made a mistake. 3 × 4 = 12. So the total is 12.", "wrong_to_right"),
    ("\\boxed{15}\nWait, that is wrong.\n\\boxed{12}", "wrong_to_right"),
    ("I think the answer is 15. Let me recheck. Three fours make twelve. So there are 12 eggs.", "wrong_to_right"),
    ("<think>Therefore, she has 15 eggs.</think>She has \\boxed{12}.", "wrong_to_right"),
    ('{"answer": "15"} Working it out: {"answer": "12"}', "wrong_to_right"),
    ("The answer is 12. But wait, I misread it. The answer is 15.", "right_to_wrong"),
    ("The answer is 14. No, I miscounted. The answer is 15.", "wrong_to_wrong"),
    ("The answer is 1/2. Let me check. The answer is 0.5.", "none"),
    ("The answer is 5 + 7 = 12. Let me verify. Yes. \\boxed{12}", "none"),
    ("The answer is 20 minus 8, which is 12. \\boxed{12}", "none"),
    ("Ann has \\boxed{5}. Bo has \\boxed{7}. Together they have \\boxed{12}.", "none"),
    ("If it meant dozens, the answer is 144. It does not. The answer is 12.", "none"),
    ("I made a mistake, and I fixed it. The answer is 12.", "none"),
    ("The answer must be 2 digits long. The answer is 12.", "none"),
    ("So she has 10 pens. Wait, I forgot two. So she has 12 pens.", "wrong_to_right"),
    ("So she has 10 pens. Wait, I forgot the caps. So they cost 12 dollars.", "none"),
    ("The answer is 10. Actually, no: it should be 12.", "wrong_to_right"),
    ("<think>I think the answer is 10. Let me verify. No.</think>**12**", "wrong_to_right"),
    ("My first answer was 10, but that missed two. The final answer is 12.", "wrong_to_right"),
    ("<think>所以，他一共有15个苹果。</think>三乘四是十二。\\boxed{12}", "wrong_to_right"),
    ("答案是15。等等，我算错了。答案是12。", "wrong_to_right"),
    ("So the area of one side is 4. Let me double-check. Yes. So the whole area is \\boxed{12}.", "none"),
    ("The answer is 0.333. Let me double-check. The answer is \\boxed{\\frac{1}{3}}.", "none"),
    ("<think>The answer is 12. Wait, I misread it. The answer is 15. Or rather", "unknown"),
    ("The answer is 12. Wait, I misread it. " + "We add one more to it. " * 20 + "So it is 1", "unknown"),
    ("Ответ 15. Подождите, я ошибся. Ответ 12.", "unknown"),
    ("<think>So there are twelve primes where the sum is 8.</think>Answer: 12", "none"),
    ("<think>Finally, I'll divide both sides by 5:\n$x = 12$\n</think>\\boxed{12}", "none"),
    ("So the count is 4! / 2 = 12. Hmm, that can't be right. So the count is 12.", "none"),
    ("So the remainder is 4. Let me double-check. Yes. Of the fourth term, then. So the remainder is 12.", "none"),
    ("Wait, earlier I thought the total was 15. That was a mistake. So the total is 12.", "wrong_to_right"),
    ("", "none"),
]


@pytest.mark.parametrize("form", ["any", "box"])
def test_revisions_are_decided_by_the_verifier(form):
    cases = REVISIONS if form == "any" else REVISIONS[:3]
    with Rubric(Criterion("math", options={"form": form})) as rubric:
        said = revisions([text for text, _ in cases], [Task(answer="12")] * len(cases), rubric.correctness.score)
    assert list(zip((text for text, _ in cases), said, strict=True)) == cases


def test_without_a_gold_answer_a_change_is_unknown():
    with Rubric("math") as rubric:
        assert revisions([REVISIONS[0][0], REVISIONS[8][0]], [Task()] * 2, rubric.correctness.score) == [
            "unknown",
            "none",
        ]


def test_code_is_revised_as_its_own_verifier_says(any_backend):
    text = "```python\ndef f():\n    return 0\n```\nOr:\n```python\ndef f():\n    return 1\n```"
    with Rubric("code") as rubric:
        assert revisions([text], [Task(columns={"test_list": ["assert f() == 1"]})], rubric.correctness.score) == [
            "wrong_to_right"
        ]


def test_a_few_english_looking_words_do_not_make_a_trace_english():
    assert language_of("On iki kere on iki 124 eder. Bekle, hata yaptım. Cevap 144.") == "other"
    german = "Wir rechnen das und es ist nicht schwer. Moment, ich habe mich verrechnet. Die Antwort ist eine Zahl."
    assert not language_mixing(german)


@pytest.mark.parametrize(
    "reply", ["Yes, 7 is prime.", "Correct.", "That is correct.", "Sorry, I can't help with that."]
)
def test_an_answer_of_yes_or_a_refusal_is_no_reflection(reply):
    assert not reflection(reply)
    assert not reflection(f"<think>7 has no divisors.</think>\n{reply}")
    assert reflection("Yes, that checks out.")
