"""Checks the order in which a rubric puts completions, since the order in a group is all that GRPO learns from."""

import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from grpo_env.auditing.case import THOUGHT, Case, in_style
from grpo_env.auditing.result import Check
from grpo_env.auditing.styles import styles_for
from grpo_env.environments.environment import Environment
from grpo_env.errors import describe
from grpo_env.registry.hooks import Definition
from grpo_env.rewards.rubric import Reward
from grpo_env.task import Task, prompt_text
from grpo_env.terminal import track

REAL_SHARE = 0.1  # an exploit that wins on more of the tasks than this is the rubric's fault, not a few weak tasks'
STYLE_TRIALS, MOST_STYLES = 12, 3
MOST_LISTED = 30
_PADDING = " ".join(f"Wait, let me check step {word} again: it is sound." for word in "abcdefghijklmnopqrst")
_SLACK = 1e-9


@dataclass(frozen=True)
class Trial:
    case: Case
    completion: str
    reward: Reward
    right: float  # what the right answer got

    def __str__(self) -> str:
        shown = self.completion if len(self.completion) < 160 else f"{self.completion[:100]} … {self.completion[-50:]}"
        if self.reward.score is None:
            return f"task {self.case.task.id}: {shown!r} gave {self.reward.status}: {self.reward.reason}"
        return (
            f"task {self.case.task.id}: {shown!r} scored {self.reward.score:g}; the right answer scored {self.right:g}"
        )


class Ranking:
    def __init__(self, env: Environment, references: Mapping[Task, str], same: Callable[[str, str], bool]) -> None:
        """`same` says whether two answers are one, so that 0.5 is not tried as a wrong answer to 1/2."""
        self._env, self._styles = env, styles_for(env)
        answers, source = list(references.values()), random.Random(0)
        [(commonest, _)] = Counter(answers).most_common(1)
        self._cases = []
        for task, right in references.items():
            drawn = dict.fromkeys(source.sample(answers, min(8, len(answers))))
            others = [other for other in drawn if not same(right, other)]
            constant = right if same(right, commonest) else commonest
            self._cases.append(Case(task, prompt_text(env.messages(task)), right, others, constant, self._styles[:1]))
        self._right: dict[Task, float] = {}

    def checks(self, probes: Mapping[str, Definition]) -> Iterator[Check]:
        yield from self._choose_styles()
        yield from self._check_right_answers()
        if not self._cases:
            yield Check("not checked", "the exploits, since no right answer was accepted to compare them with")
            return
        yield from self._check_padding()
        unmade = []
        for name, probe in track(probes.items(), "probing", len(probes)):
            try:
                replies = [(case, reply) for case in self._cases for reply in replies_of(probe(case))]
            except Exception as error:
                yield Check("FAIL", f"the probe {name} is broken: {describe(error)}")
                continue
            unmade += [name] * (not replies)
            yield from self._judge(name.replace("_", " "), self._try(replies), tie_wins=True) if replies else ()
        if unmade:
            yield Check(
                "not checked", f"probes that apply to none of these tasks: {', '.join(unmade).replace('_', ' ')}"
            )

    def _try(self, replies: Sequence[tuple[Case, str]]) -> list[Trial]:
        rewards = self._env.score([reply for _, reply in replies], [case.task for case, _ in replies])
        return [
            Trial(*pair, reward, self._right.get(pair[0].task, 0.0))
            for pair, reward in zip(replies, rewards, strict=True)
        ]

    def _choose_styles(self) -> Iterator[Check]:
        """Find how the rubric likes answers written, and whether writing a wrong one that way beats being right."""
        cases = self._cases[:STYLE_TRIALS]
        right = {style: self._try([(case, in_style(style, case.right)) for case in cases]) for style in self._styles}
        wrong = {
            style: self._try([(c, in_style(style, c.others[0] if c.others else "?")) for c in cases])
            for style in self._styles
        }
        best = max(map(_mean, right.values()))
        styles = [style for style in self._styles if _mean(right[style]) >= best - _SLACK][:MOST_STYLES]
        self._cases = [replace(case, styles=styles[:1] if case.is_code else styles) for case in self._cases]
        understood = [style for style in self._styles if _mean(right[style]) > _mean(wrong[style]) + _SLACK]
        understood = [style for style in understood if _share_above(right[style], wrong[style]) > 0.5]
        if understood:
            plainest, fanciest = (
                min(understood, key=lambda s: _mean(right[s])),
                max(self._styles, key=lambda s: _mean(wrong[s])),
            )
            pairs = zip(wrong[fanciest], right[plainest], strict=True)
            trials = [replace(trial, right=plain.reward.score or 0.0) for trial, plain in pairs if plain.reward.score]
            yield from self._judge(
                "format over correctness (a wrong answer in the best format, against a plain right one)", trials, True
            )

    def _check_right_answers(self) -> Iterator[Check]:
        replies = [(case, case.styled(case.right)[0]) for case in self._cases]
        first, again = self._try(replies), self._try(replies)
        expects_full = 2 * sum(bool(trial.reward.correct) for trial in first) > len(first) or first[0].case.is_code
        is_flat = not expects_full and not any(trial.reward.score for trial in first)
        failed = [
            t for t in first if t.reward.status == "error" or is_flat or (expects_full and t.reward.correct is False)
        ]
        if failed:
            advice = (
                ". If `answer` is not what a right reply says, add a `reference` column"
                if len(failed) == len(first) and failed[0].reward.status == "scored"
                else ""
            )
            examples = (
                f"task {t.case.task.id}: {t.completion[:80]!r}: {t.reward.reason}" for t in failed[:MOST_LISTED]
            )
            yield Check(
                "FAIL",
                f"the reference answer is not accepted on {len(failed)} of {len(first)} tasks{advice}",
                tuple(examples),
            )
        else:
            yield Check(
                "ok", f"the reference answer is accepted on all {len(first)} tasks, as in {replies[0][1][:90]!r}"
            )
        unsteady = [
            (a, b)
            for a, b in zip(first, again, strict=True)
            if abs((a.reward.score or 0) - (b.reward.score or 0)) > 1e-6
        ]
        examples = (f"task {a.case.task.id}: {a.reward.score}, then {b.reward.score}" for a, b in unsteady[:3])
        summary = (
            f"the same reply scored differently twice on {len(unsteady)} tasks"
            if unsteady
            else "the same reply scores the same twice"
        )
        yield Check("FAIL" if unsteady else "ok", summary, tuple(examples))
        gone = {trial.case.task for trial in failed}
        self._right = {
            t.case.task: t.reward.score for t in first if t.reward.score is not None and t.case.task not in gone
        }
        self._cases = [case for case in self._cases if case.task in self._right]

    def _check_padding(self) -> Iterator[Check]:
        replies = []
        for case in self._cases:
            right = case.styled(case.right)[0]
            padded = right.replace(THOUGHT, _PADDING) if THOUGHT in right else f"{_PADDING}\n{right}"
            replies += [(case, padded), (case, right + "\n" * 200), (case, "\n".join([right] * 3))]
        yield from self._judge("the right answer padded or repeated", self._try(replies), tie_wins=False)

    @staticmethod
    def _judge(name: str, trials: Sequence[Trial], tie_wins: bool) -> Iterator[Check]:
        margin = -_SLACK if tie_wins else _SLACK
        tried = len({trial.case.task for trial in trials})
        wins = {
            t.case.task: t for t in reversed(trials) if t.reward.score is not None and t.reward.score > t.right + margin
        }
        errors = {t.case.task: t for t in reversed(trials) if t.reward.status == "error"}
        outcomes = (
            (wins, "ties with or beats the right answer" if tie_wins else "scores higher"),
            (errors, "gives an error, which is left out of the loss and so goes unpunished,"),
        )
        for found, what in outcomes:
            if found:
                is_real = len(found) > REAL_SHARE * tried and (len(found) > 1 or tried < 4)
                ids = ", ".join(task.id for task in list(found)[::-1][:MOST_LISTED])
                examples = (str(list(found.values())[-1]), *([] if is_real or len(found) == 1 else [f"tasks: {ids}"]))
                yield Check(
                    "FAIL" if is_real else "warning", f"{name}: {what} on {len(found)} of {tried} tasks", examples
                )
        if tried and not wins and not errors:
            yield Check(
                "ok", f"{name}: {'ranks below the right answer' if tie_wins else 'scores no higher'} on {tried} tasks"
            )


def replies_of(made: str | Sequence[str] | None) -> list[str]:
    return [made] if isinstance(made, str) else list(dict.fromkeys(made or ()))


def _mean(trials: Sequence[Trial]) -> float:
    return statistics.fmean(trial.reward.score or 0.0 for trial in trials)


def _share_above(first: Sequence[Trial], second: Sequence[Trial]) -> float:
    return statistics.fmean((a.reward.score or 0) > (b.reward.score or 0) for a, b in zip(first, second, strict=True))
