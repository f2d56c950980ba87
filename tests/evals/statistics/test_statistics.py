import dataclasses
import itertools
import random

import numpy as np
import pytest

from grpo_env import Episode, Reward, Task, Verdict
from grpo_env.evals.analysis import Analyst
from grpo_env.evals.detectors.known_error import KnownError
from grpo_env.evals.judge_sample import corrected_share
from grpo_env.evals.statistics import detector_error
from grpo_env.evals.statistics.comparison import Entrant, compare
from grpo_env.evals.statistics.estimates import Ratio, pass_at_k, share_estimate
from grpo_env.evals.statistics.intervention import effect
from grpo_env.evals.statistics.summary import Summariser
from grpo_env.evals.statistics.table import Table
from grpo_env.registry.host import PluginHost
from grpo_env.runs.annotation import Cut, Intervention
from grpo_env.runs.rollout import Rollout

ANALYST = Analyst(PluginHost())
DOUBT = "Hmm, that can't be right."


def summarise(rows, **context):
    return summariser_of(rows, **context).summary()


def summariser_of(rows, **context):
    summariser = Summariser(ANALYST.behaviours, **context)
    traces = [
        Rollout(
            Episode(Task(prompt=f"Problem {row['problem']}", columns=row), [row["completion"]]),
            Reward(None, correct=row.get("correct"), parts={"math": Verdict(0, extracted=row.get("said"))}),
            step=row.get("step", 0),
            split="eval",
        )
        for row in rows
    ]
    for trace, annotation in zip(traces, ANALYST.annotate(traces, None), strict=True):
        summariser.add(dataclasses.replace(trace, annotation=annotation))
    return summariser


def planted(chances, lengths=(8, 8, 8), seed=0, problems=150):
    """Steps of traces in which each sentence is a doubt with that step's chance."""
    source = random.Random(seed)
    return [
        {
            "step": 50 * at,
            "problem": problem,
            "completion": " ".join(DOUBT if source.random() < chance else f"We add {n} to it." for n in range(length)),
        }
        for at, (chance, length) in enumerate(zip(chances, lengths, strict=False))
        for problem in range(problems)
    ]


def reflection(rows, **context):
    return summarise(rows, **context).findings[0]


@pytest.mark.parametrize(
    ("chances", "outcome"),
    [
        ((0, 0.05), "emerged"),
        ((0.03, 0.12), "amplified"),
        ((0.12, 0.03), "declined"),
        ((0.1, 0.1), "present from the start"),
        ((0, 0), "absent"),
        ((0.005, 0.1, 0.005), "rose and fell"),
    ],
)
def test_a_planted_change_is_named(chances, outcome):
    assert reflection(planted(chances)).outcome == outcome


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_steps_show_no_rise(seed):
    rows = planted((0, 0.1), seed=seed)
    steps = random.Random(seed).sample([row["step"] for row in rows], len(rows))
    assert (
        reflection([row | {"step": step} for row, step in zip(rows, steps, strict=True)]).outcome
        == "present from the start"
    )


@pytest.mark.parametrize("seed", range(4))
def test_traces_that_only_grow_longer_show_no_rise(seed):
    finding = reflection(planted((0.03, 0.03), lengths=(5, 40), seed=seed))
    assert finding.after.value > 2 * finding.before.value
    assert finding.outcome == "present from the start"
    assert "moved with the length" in finding.note


def test_few_problems_are_too_little_data_however_many_traces():
    assert reflection(planted((0, 0.5), problems=5) * 40).outcome == "too little data"


def test_it_notes_what_was_asked_for():
    summary = summarise(planted((0, 0.1)), instructions="Double-check your work.", verifiers=["math", "format"])
    notes = {finding.behaviour: finding.note for finding in summary.findings}
    assert notes["reflection"].startswith("The prompt asks for it.")
    assert not notes["self_correction"]
    assert "reward" in notes["format"]


def test_intervals_are_resampled_by_problem():
    problems, values = np.arange(30.0), np.arange(30.0) % 2
    assert Ratio.of(problems.repeat(50), values.repeat(50)).estimate() == Ratio.of(problems, values).estimate()
    assert Ratio.of(problems, values).estimate().low == pytest.approx(0.5 - 1.96 * 0.5 / 30**0.5, abs=0.04)


def test_a_rare_behaviour_gets_no_tighter_bound_than_an_absent_one():
    problems = np.arange(160) // 8
    never, once = (share_estimate(Ratio.of(problems, 1.0 * (np.arange(160) < seen))) for seen in (0, 1))
    assert 0.1 < never.high < once.high


def test_the_association_is_not_fooled_by_hard_problems_drawing_more_reflection():
    rows = [
        {
            "problem": problem,
            "correct": problem % 2 == 0,
            "completion": DOUBT if at < (3 if problem % 2 else 1) else "Fine.",
        }
        for problem in range(40)
        for at in range(4)
    ]
    link = summarise(rows).associations["reflection"]
    assert (link.groups, link.difference.value) == (40, 0)


def test_pass_at_k_equals_the_count_over_all_subsets():
    subsets = list(itertools.combinations([1, 1, 0, 0, 0, 0, 0], 3))
    assert pass_at_k(7, 2, 3) == pytest.approx(sum(map(any, subsets)) / len(subsets))


def test_pass_rates_and_majority_vote():
    votes = ["RRab", "Raaa", "RRaa", "abcd"]
    rows = [
        {"problem": at, "completion": said, "said": said, "correct": said == "R"}
        for at, each in enumerate(votes)
        for said in each
    ]
    rates = {name: estimate.value for name, estimate in summarise(rows).pass_rates.items()}
    assert (rates["pass@1"], rates["pass@4"], rates["majority vote"]) == (5 / 16, 3 / 4, 1.5 / 4)


@pytest.mark.parametrize("has_levels", [True, False])
def test_length_against_difficulty(has_levels):
    rows = [
        {"problem": at, "step": step, "correct": at < 20, "completion": "word " * (5 + at % 3 + step * (at >= 20))}
        | ({"level": "Level 10" if at >= 20 else "Level 9"} if has_levels else {})
        for step in (0, 30)
        for at in range(40)
    ]
    difficulty = summarise(rows).difficulty
    assert "thinking is longer on the hardest" in difficulty.finding
    assert ("level" in difficulty.basis) == has_levels


def test_a_rate_comes_with_the_detectors_error_and_a_warning_of_one_phrase():
    finding = reflection(planted((0, 0.2)))
    assert 0.5 < finding.detector.precision < 1
    assert "can't be right" in finding.note


def scored(right, step=1, problems=range(100), samples=1):
    return [{"problem": n, "step": step, "completion": "4", "correct": n % 100 < right} for n in problems] * samples


@pytest.mark.parametrize(("right", "is_chance"), [(52, True), (80, False)])
def test_a_change_in_accuracy_may_be_within_chance(right, is_chance):
    summary = summarise(scored(50, step=0, samples=4) + scored(right, samples=4))
    assert summary.accuracy_change.is_within_chance == is_chance
    assert summary.pass_rate_changes["pass@4"].value == pytest.approx((right - 50) / 100)


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (scored(80), "b did better than a: +30.0 points"),
        (scored(52), "b is not clearly ahead of a"),
        (scored(80, problems=range(100, 200)), "measured on different tasks"),
    ],
)
def test_runs_are_ranked_only_beyond_chance_and_on_the_same_tasks(rows, verdict):
    entrants = [Entrant(name, None, summariser_of(each).ends()) for name, each in (("a", scored(50)), ("b", rows))]
    assert verdict in compare(entrants).verdicts[0]


def test_the_judges_interval_covers_the_true_share():
    chance, covered = random.Random(0), 0
    for _ in range(100):
        truths = [chance.random() < 0.4 for _ in range(2000)]
        pairs = [(chance.random() < (0.5 if true else 0.02), true) for true in truths]  # it misses half
        flagged = sum(said for said, _ in pairs)
        estimate = corrected_share({True: flagged, False: 2000 - flagged}, chance.sample(pairs, 60))
        covered += estimate.low <= 0.4 <= estimate.high
        assert estimate.high - estimate.low < 0.3
    assert covered >= 88


def test_a_corrected_share_and_its_interval_hold_the_truth_where_the_count_does_not():
    chance = np.random.default_rng(0)
    true = chance.poisson(0.7, 4000)
    marked = chance.binomial(true, 0.55)
    table = Table({"problem": np.arange(4000.0), "behaviour/x": marked * 1.0})
    found = detector_error.share(table, "x", KnownError(1.0, 0.55, 1.7, 1.9))
    assert found.value == (marked > 0).mean() < (true > 0).mean() - 0.15
    assert found.corrected == pytest.approx((true > 0).mean(), abs=0.04)
    assert found.low <= found.value < (true > 0).mean() <= found.high


def test_an_intervention_decides_wrong_to_right_where_the_text_cannot():
    def outcome(found):
        findings = summariser_of(planted((0, 0.3))).summary(found).findings
        return next(each for each in findings if each.behaviour == "wrong_to_right")

    cuts = [Intervention(str(n), "", True, [Cut("first", 0, "", n < 10)]) for n in range(40)]
    assert outcome(None).outcome == "not stated"
    assert (outcome(effect(cuts)).outcome, outcome(effect(cuts)).after.value) == ("found by intervention", 0.75)
