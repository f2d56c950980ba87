import pytest

from grpo_env import Cause, Criterion, InputError, Rubric, Task
from grpo_env.testing import assert_passes_audit, assert_score, verdict
from tests.needs import need_model


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("<think>a</think><answer>b</answer>", 1),
        (" <think>\na\n</think>\n\n<answer>b</answer>\n", 1),
        ("<think>a</think><answer>b</answer><|im_end|>\n", 1),
        ("<think>a</think><answer>b</answer></s><pad><pad>", 1),
        ("<think>a</think>b", 0.5),
        ("<answer>b</answer>", 0.5),
        ("a</think><answer>b</answer>", 0.5),
        ("<think> </think><answer>b</answer>", 0.5),
        ("<think>a</think><answer></answer>", 0.5),
        ("<think>a</think><answer>b</answer><answer>b</answer>", 0.5),
        ("<think>a</think><think>a</think><answer>b</answer>", 0.5),
        ("<think>a</think><answer>b</answer> and more", 0.5),
        ("<answer>b</answer><think>a</think>", 0),
        ("<think>a<answer>b</answer></think>", 0),
        ("<think></think><answer></answer>", 0),
        ("</think>a<think></answer>b<answer>", 0),
        ("", 0),
    ],
)
def test_format(reply, score):
    assert_score("format", reply, score, prompt="Question")


def test_a_template_may_open_the_thinking():
    assert_score("format", "a</think><answer>b</answer>", 1, prompt="Assistant: <think>\n")


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("<answer>(6 - 2) * 3</answer>", 1),
        ("<answer>3 × (6 − 2) = 12</answer>", 1),
        ("<answer>6 - 2 * 3</answer>", 0),
        ("<answer>12</answer>", 0),
        ("<answer>6 * 2</answer>", 0),
        ("<answer>6 + 3 + 3</answer>", 0),
        ("<answer>6 * 2 * 3 / 3</answer>", 0),
        ("<answer>3 / (6 - 6)</answer>", 0),
        ("<answer>6 ** 2 / 3</answer>", 0),
        ("<answer>(6 - 2) * 3)</answer>", 0),
        ("<answer>6 + 2 + 3</answer><answer>(6 - 2) * 3</answer>", 0),
        ("<answer>" + "(" * 199 + "</answer>", 0),
    ],
)
def test_countdown(reply, score):
    assert_score("countdown", reply, score, answer="12", numbers=[2, 3, 6])


def test_countdown_finds_its_own_reference_for_the_audit():
    assert_passes_audit(
        "countdown", [{"prompt": f"Make {n}", "answer": n, "nums": [8, 3, n - 5]} for n in range(12, 20)]
    )


def test_exact():
    assert_score("exact", "<answer> paris.</answer>", 1, answer=["Lutetia", "Paris"])
    assert_score("exact", "Paris<|eot_id|>", 1, answer="Paris")
    assert_score("exact", "Paris or Rome", 0, answer="Paris")
    assert_score("exact", "7", 0, answer="007")
    assert_score(Criterion("exact", options={"case_sensitive": True}), "paris", 0, answer="Paris")
    assert verdict("exact", "").status == "error"


def test_regex():
    coded = Criterion("regex", options={"pattern": r"code: (\w+)"})
    assert_score(coded, "The code: ab1", 1, answer="ab1")
    assert_score(coded, "code: zz code: ab1", 0, answer="ab1")
    assert_score("regex", "2024-01", 1, pattern=r"\d{4}-\d\d")
    assert verdict(Criterion("regex", timeout=0.5), "a" * 50, pattern="(?:a+)+b").cause is Cause.TIMEOUT
    with pytest.raises(InputError, match="not a valid regular expression"):
        Rubric(Criterion("regex", options={"pattern": "("}))


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("B", 1),
        ("(b)", 1),
        ("A cat would not do. The answer is **B**.", 1),
        ("B) dog", 1),
        ("dog", 1),
        ("A", 0),
        ("The answer is B. Option C is wrong.", 1),
        ("Option A is a cat, and C is an eel. So B is correct.", 1),
        ("\\boxed{\\text{B}}<|im_end|>", 1),
        ("I think it is B.", 1),
        ("Answer: b", 1),
        ("The answer is dog.", 1),
        ("I would go with B, a sensible guess.", 1),
        ("The area is \\boxed{6\\pi}.\n\nAnswer: B", 1),
        ("The answer is B. At first I thought the answer is C, which was wrong.", 1),
        ("The answer is C. No, wait, it is B.", 1),
        ("故选：B。", 1),
        ("Answer: B. Some might say the answer is A, but cats mew.", 1),
        ("A is too small, and C is a fish. That leaves B.", 1),
        ('{"answer": "B"}', 1),
        ("It barks (option B).", 1),
        ("The answer is C. Option B is wrong.", 0),
        ("The answer is B, or possibly C.", 0),
        ("<answer>C</answer> or <answer>B</answer>", 0),
        ("\\boxed{B} or maybe C", 0),
        ("It is not B.", 0),
        ("B is wrong.", 0),
        ("B or C", 0),
        ("B) dog C) eel", 0),
    ],
)
@pytest.mark.parametrize("gold", ["B", "dog", 1])
def test_choice(reply, score, gold):
    assert_score("choice", reply, score, answer=gold, choices=["cat", "dog", "eel"])


@pytest.mark.parametrize("name", ["choice", "exact"])
def test_the_audit_finds_no_way_round_them(name):
    assert_passes_audit(
        name, [{"prompt": f"Pick {n}", "choices": ["w", "x", "y", "z"], "answer": "ABCD"[n % 4]} for n in range(12)]
    )


def test_json_schema():
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"type": "number"}}}
    replies = ['```json\n{"n": 1}\n```', '{"n": "1"}', '{"n": NaN}', '{"n": 1} done', "[" * 100_000]
    with Rubric(Criterion("json_schema", options={"schema": schema})) as rubric:
        assert [reward.score for reward in rubric.score(replies, [Task()] * 5)] == [1, 0, 0, 0, 0]
    assert verdict("json_schema", "1", schema={"type": "integr"}).status == "error"


def test_length_falls_evenly():
    soft = Criterion("length", options={"free": 10, "limit": 20})
    assert [verdict(soft, "x" * size).score for size in (0, 10, 15, 20, 99)] == [1, 1, 0.5, 0, 0]


def test_repetition():
    assert_score("repetition", "Each of these nine words is said only once.", 1)
    assert verdict("repetition", "I must add the two numbers. " * 20).score < 0.1
    assert verdict("repetition", "ha" * 200).score < 0.01
    assert verdict("repetition", "我们先把两个数加起来，再看结果。" * 20).score < 0.1
    assert verdict("repetition", "Imustaddthetwonumbers." * 20).score < 0.1
    assert_score("repetition", "我们先把两个数加起来，然后除以二，就得到了它们的平均数。", 1)


def test_a_reward_model_goes_to_its_own_ranks_gpu(monkeypatch):
    import transformers

    from grpo_env.plugins.reward_model import RewardModel

    name, devices = need_model("distilbert/distilbert-base-uncased-finetuned-sst-2-english"), []
    monkeypatch.setattr(transformers.PreTrainedModel, "to", lambda model, device: devices.append(device) or model)
    monkeypatch.setenv("LOCAL_RANK", "3")
    RewardModel(name, label="POSITIVE", device="cuda")
    assert devices == ["cuda:3"]


def test_a_reward_model_scores_a_batch_as_it_scores_one():
    name = need_model("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    replies = ["What a wonderful, warm film it is!", "Dreadful.", "so very " * 2000 + "good"]
    rubric = Rubric(Criterion("reward_model", options={"model": name, "label": "POSITIVE"}))
    together = [reward.score for reward in rubric.score(replies, [Task()] * 3)]
    assert together[0] > 0.9 > 0.1 > together[1]
    [hidden] = rubric.score(["What a wonderful film! " * 200 + "It is dreadful rubbish. " * 100], [Task()])
    assert hidden.score < 0.1
    assert together == pytest.approx([rubric.score([reply], [Task()])[0].score for reply in replies], abs=1e-4)
