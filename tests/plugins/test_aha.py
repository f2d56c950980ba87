import re

import grpo_env
from grpo_env.evals.detectors.reasoning import reflection, self_correction
from grpo_env.plugins.aha import aha


def test_each_task_has_one_right_sum():
    for task in aha().tasks:
        *sums, target = re.findall(r"\d\+\d|\d+", task.text)
        assert [each for each in sums if int(each[0]) + int(each[2]) == int(target)] == [task.answer]


def test_demonstrations_check_when_asked_and_seldom_otherwise():
    rows = aha().demonstrations
    checks = {
        is_asked: [bool(reflection(row["completion"])) for row in rows if ("careful" in row["prompt"]) == is_asked]
        for is_asked in (True, False)
    }
    assert all(checks[True])
    assert 0 < sum(checks[False]) < 0.15 * len(checks[False])
    texts = [row["completion"] for row in rows]
    assert len({text[span.start : span.end] for text in texts for span in self_correction(text)}) >= 8
    assert not any(reflection(row["completion"]) for row in aha(checking=False).demonstrations)


def test_the_reward_is_blind_to_the_words_of_a_check():
    with grpo_env.make("aha") as env:
        task = env.tasks[0]
        thoughts = ["It is so.", "Let me check. Oops, I was wrong."]
        for answer, score in ((task.answer, 1.5), ("0+0", 0.5)):
            replies = [f"<think>{thought}</think><answer>{answer}</answer>" for thought in thoughts]
            assert [reward.score for reward in env.score(replies, [task] * 2)] == [score, score]
