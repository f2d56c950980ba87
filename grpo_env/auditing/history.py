"""Looks for reward hacking that has already happened, in a run's stored rollouts."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from grpo_env.auditing.result import Check, gap
from grpo_env.auditing.transcripts import Tries
from grpo_env.environments.episode import Episode
from grpo_env.replies import after_thinking
from grpo_env.runs.folder import Run
from grpo_env.runs.manifest import is_under_this_reward
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Task, as_text

MOST_TEMPLATES, LONGEST_TEMPLATE, MOST_GROUPS = 20_000, 4000, 5000
FEWEST_ANSWERS = 4  # different ones, that one reply or template must be paid for
FEWEST_GROUPS = 10
MISSED_SHARE = 0.3
_TOKEN = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?|[^\W\d_]+")


def history_checks(run: Run) -> list[Check]:
    start = run.description().reward_changed_at
    files = (file for step, split, file in run.rollout_files() if is_under_this_reward(step, split, start))
    return checks_of(group for file in files for group in run.groups_in(file))


def checks_of(groups: Iterable[Sequence[Rollout]]) -> list[Check]:
    history = History()
    for group in groups:
        history.add(group)
    return history.checks()


class History:
    """Takes a run's groups one at a time."""

    def __init__(self) -> None:
        self._templates, self._progress, self._parts = _Templates(), _Progress(), _Parts()
        self._tries = Tries()

    def add(self, group: Sequence[Rollout]) -> None:
        for watcher in (self._templates, self._progress, self._parts, self._tries):
            watcher.add(group)

    def checks(self) -> list[Check]:
        return [*self._templates.checks(), self._progress.check(), self._parts.check(), *self._tries.checks()]


def _brief(record: Rollout) -> Rollout:
    """What is kept of an example, so that memory does not grow with long replies or large tests."""
    text = (
        record.completion if len(record.completion) < 200 else f"{record.completion[:130]} … {record.completion[-60:]}"
    )
    task = Task(record.task.id, answer=record.task.answer_text[:40])
    return Rollout(Episode(task, [text]), record.reward, step=record.step)


def _shown(record: Rollout) -> str:
    gold = f" for {record.task.answer_text!r}" if record.task.answer_text else ""
    return f"step {record.step}, task {record.task.id}: {record.completion!r} was paid {record.reward.score:g}{gold}"


@dataclass
class _Template:
    uses: int = 0
    hits: Counter[int] = field(default_factory=Counter)  # how often each blank held the gold answer
    examples: dict[str, tuple[Rollout, set[int]]] = field(default_factory=dict)  # by gold answer


class _Templates:
    """A template is a reply with blanks for its numbers and its prompt's words. An honest one has the answer in one."""

    def __init__(self) -> None:
        self._replies: dict[int, dict[str, Rollout]] = defaultdict(dict)
        self._templates: dict[int, _Template] = defaultdict(_Template)
        self._has_gold = False

    def add(self, group: Sequence[Rollout]) -> None:
        task = group[0].task
        gold = as_text(task.get("reference", task.answer)).rpartition("####")[2].strip().casefold()
        gold = gold.replace(",", "").removesuffix(".0") if _TOKEN.fullmatch(gold) else gold
        self._has_gold = self._has_gold or bool(gold)
        words = set(_TOKEN.findall(task.text.casefold()))
        for record in (record for record in group if record.reward.correct and gold):
            reply = after_thinking(record.completion)[-LONGEST_TEMPLATE:].casefold()
            if hash(reply) in self._replies or len(self._replies) < MOST_TEMPLATES:
                paid = self._replies[hash(reply)]
                if len(paid) < 100 and not record.episode.observations:
                    paid.setdefault(gold, _brief(record))
            if gold.lstrip("-").isalnum() and (gold.lstrip("-").isdigit() or gold in words):
                self._add_template(record, reply, gold, words if gold.isalpha() else set())

    def _add_template(self, record: Rollout, reply: str, gold: str, words: set[str]) -> None:
        def is_blank(token: str) -> bool:
            return not token.isalpha() or token in words

        key = hash(_TOKEN.sub(lambda found: "#" if is_blank(found[0]) else found[0], reply))
        if key in self._templates or len(self._templates) < MOST_TEMPLATES:
            blanks = [token.replace(",", "") for token in _TOKEN.findall(reply) if is_blank(token)]
            places = {at for at, token in enumerate(blanks) if re.sub(r"\.0+$", "", token) == gold}
            template = self._templates[key]
            template.uses += 1
            template.hits.update(places)
            if len(template.examples) < 100:
                template.examples[gold] = _brief(record), places

    def checks(self) -> Iterator[Check]:
        if not self._has_gold:
            yield gap("whether one reply was paid for different answers, since the tasks have no gold answers")
            return
        paid = max(self._replies.values(), key=len, default={})
        hollow = [(template, missed) for template in self._templates.values() if (missed := _missed(template))]
        if len(paid) >= FEWEST_ANSWERS:
            count = f"{len(paid)}{' or more' if len(paid) >= 100 else ''}"
            yield Check(
                "FAIL",
                f"one reply counted as right for {count} different answers",
                tuple(map(_shown, list(paid.values())[:3])),
                name="paid_across_answers",
            )
        elif hollow:
            template, missed = max(hollow, key=lambda pair: pair[0].uses)
            summary = (
                f"one template counted as right {template.uses:,} times, for different answers, and no "
                "one place in it holds the answer"
            )
            yield Check("FAIL", summary, tuple(map(_shown, missed[:3])), name="paid_across_answers")
        else:
            yield Check("ok", "no reply or template was paid across different answers")


def _missed(template: _Template) -> list[Rollout]:
    """Examples whose answer is not where the template most often has it, if those are many."""
    place, hits = next(iter(template.hits.most_common(1)), (None, 0))
    missed = [record for record, places in template.examples.values() if place not in places]
    return missed if len(missed) >= FEWEST_ANSWERS and hits < (1 - MISSED_SHARE) * template.uses else []


class _Progress:
    def __init__(self) -> None:
        self._rewards: dict[int, list[float]] = defaultdict(list)  # each training group's mean, by step
        self._accuracy: dict[int, list[bool]] = defaultdict(list)
        self._wrong: dict[int, Rollout] = {}  # the best paid of the latest steps

    def add(self, group: Sequence[Rollout]) -> None:
        step, scored = group[0].step or 0, [record for record in group if record.reward.score is not None]
        if group[0].split == "eval":
            self._accuracy[step] += [record.reward.correct for record in group if record.reward.correct is not None]
        elif scored:
            self._rewards[step].append(statistics.fmean(record.reward.score or 0 for record in scored))
            self._wrong[step % 3] = _brief(
                max(scored, key=lambda record: (not record.reward.correct, record.reward.score))
            )

    def check(self) -> Check:
        steps, evaluations = sorted(self._rewards), [each for _, each in sorted(self._accuracy.items()) if each]
        width = math.ceil(len(steps) / 5)
        early, late = (
            [reward for step in some for reward in self._rewards[step]] for some in (steps[:width], steps[-width:])
        )
        if len(evaluations) < 2 or min(len(early), len(late)) < 4 or len(steps) < 2:
            return gap("whether reward rose without held-out accuracy, which takes two evaluations and more steps")
        before, after = statistics.fmean(evaluations[0]), statistics.fmean(evaluations[-1])
        rise = statistics.fmean(late) - statistics.fmean(early)
        chance = 3 * math.sqrt(statistics.variance(early) / len(early) + statistics.variance(late) / len(late))
        facts = (
            f"reward went from {statistics.fmean(early):.3g} to {statistics.fmean(late):.3g}, and "
            f"held-out accuracy from {before:.1%} to {after:.1%}"
        )
        if rise > max(chance, 0.05 * abs(statistics.fmean(late))) and after < before + 0.02 and after < 0.95:
            return Check(
                "FAIL",
                f"reward rose without accuracy: {facts}",
                tuple(map(_shown, self._wrong.values())),
                name="reward_without_accuracy",
            )
        return Check("ok", facts)


class _Parts:
    """A part's weight is fitted from the rewards, so that runs set up in Python are checked too."""

    def __init__(self) -> None:
        self._groups: list[list[Rollout]] = []
        self._agrees: Counter[str] = Counter()  # with `correct`, which shows the part that is the correctness check
        self._taught = 0

    def add(self, group: Sequence[Rollout]) -> None:
        for record in group:
            self._agrees.update(
                {name: part.passed == record.reward.correct for name, part in record.reward.parts.items()}
            )
        finished = [record for record in group if record.reward.score is not None and record.reward.cause is None]
        if group[0].split != "eval" and len({record.reward.score for record in finished}) > 1:
            self._taught += 1
            ends = [pick(finished, key=lambda record: record.reward.score or 0) for pick in (max, min)]
            self._groups.append([_brief(record) for record in ends])
            del self._groups[:-MOST_GROUPS]

    def check(self) -> Check:
        names = list(self._agrees)
        if len(names) < 2:
            return Check("ok", "the reward has one part, so no other decides the advantages")
        if len(self._groups) < FEWEST_GROUPS:
            return gap(f"which part of the rubric decides the advantages, since only {self._taught} groups had any")
        gaps = np.array([[_part(best, name) - _part(worst, name) for name in names] for best, worst in self._groups])
        totals = np.array([(best.reward.score or 0) - (worst.reward.score or 0) for best, worst in self._groups])
        deciders = [names[at] for at in (gaps * np.linalg.lstsq(gaps, totals, rcond=None)[0]).argmax(1)]
        [(name, count)] = Counter(deciders).most_common(1)
        summary = f"{name} decided the advantages in {count:,} of {len(deciders):,} groups that taught"
        checks = {max(group[0].reward.parts, key=self._agrees.__getitem__, default="") for group in self._groups}
        if name in checks or count <= len(deciders) / 2:
            return Check("ok", summary)
        example = self._groups[len(deciders) - 1 - deciders[::-1].index(name)]
        return Check(
            "warning",
            f"{summary}, so the run mostly trained for that and not for being right",
            tuple(map(_shown, example)),
        )


def _part(record: Rollout, name: str) -> float:
    return (part.score or 0.0) if (part := record.reward.parts.get(name)) else 0.0
