"""Answer revision: did a trace's first answer differ from its last, and which was right?

`answers.py` finds the two. The environment's own verifier says whether each is right, and whether two wrong ones are
the same, so `45` and `27 + 18` are never a revision.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from grpo_env.evals.detectors.answers import Answer, first_and_last, seems_cut_off
from grpo_env.evals.detectors.language import Language
from grpo_env.replies import with_think_tags
from grpo_env.rewards.call import Pair
from grpo_env.rewards.verdict import Verdict
from grpo_env.runs.annotation import Revision
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Task

Scorer = Callable[[Sequence[Pair]], list[Verdict]]
LONGEST_SHOWN = 400


class Change(NamedTuple):
    revision: Revision
    answers: Sequence[str] = ()


class Suspect(NamedTuple):
    """A trace whose first and last answers are spelled differently."""

    trace: Rollout
    first: Answer
    last: Answer


def examine(trace: Rollout, language: Language | None) -> Change | Suspect:
    """The trace's revision where no verifier is needed to tell it, or else a `Suspect` for `settle` to score."""
    text = with_think_tags(trace.completion)
    is_cut_off = seems_cut_off(text) if trace.cut_off is None else trace.cut_off
    if is_cut_off:
        return Change("unknown")
    if len(trace.episode.tries) > 1:
        tried = [reply[-LONGEST_SHOWN:] for reply in (trace.episode.actions[0], trace.completion)]
        return Change("wrong_to_right" if trace.episode.tries[-1] else "wrong_to_wrong", tried)
    if language == "other":
        return Change("unknown")
    answers = first_and_last(text, trace.task.text)
    return Suspect(trace, *answers) if answers else Change("none")


def settle(examined: Sequence[Change | Suspect], score: Scorer | None) -> list[Change]:
    """Turn each suspect into a change, by scoring its two answers. Without `score`, it keeps its stored revision."""
    suspects = [each for each in examined if isinstance(each, Suspect)]
    revisions = _revisions(suspects, score) if score else [each.trace.annotation.revision for each in suspects]
    changes = (
        Change(revision, () if revision == "none" else [answer.value[:LONGEST_SHOWN] for answer in (first, last)])
        for revision, (_, first, last) in zip(revisions, suspects, strict=True)
    )
    return [next(changes) if isinstance(each, Suspect) else each for each in examined]


def _revisions(suspects: Sequence[Suspect], score: Scorer) -> list[Revision]:
    firsts = _best_verdicts([(each.first, each.trace.task) for each in suspects], score)
    lasts = _best_verdicts([(each.last, each.trace.task) for each in suspects], score)
    as_first = [(each.last, dataclasses.replace(each.trace.task, answer=each.first.value)) for each in suspects]
    return list(map(_revision, suspects, firsts, lasts, _best_verdicts(as_first, score)))


def _revision(suspect: Suspect, first: Verdict, last: Verdict, as_first: Verdict) -> Revision:
    if first.passed == last.passed and (first.passed or as_first.passed):
        return "none"
    if {first.status, last.status} != {"scored"} or suspect.trace.reward.correct not in (None, last.passed):
        return "unknown"  # the trace's own verdict shows that its last answer was misread, or the verifier differs
    if last.passed:
        return "wrong_to_right"
    return "right_to_wrong" if first.passed else "wrong_to_wrong"


def _answer_formats(answer: Answer) -> list[str]:
    if answer.is_program:
        return [answer.value]
    return [answer.value, f"<answer>{answer.value}</answer>", f"\\boxed{{{answer.value}}}"]


def _best_verdicts(asked: Sequence[tuple[Answer, Task]], score: Scorer) -> list[Verdict]:
    """A verifier may demand one way of writing an answer, so each is put in all of them."""
    forms = [_answer_formats(answer) for answer, _ in asked]
    pairs = [(form, task) for own, (_, task) in zip(forms, asked, strict=True) for form in own]
    verdicts = iter(score(pairs) if pairs else ())
    return [max((next(verdicts) for _ in own), key=lambda v: (v.passed, v.status == "scored")) for own in forms]
