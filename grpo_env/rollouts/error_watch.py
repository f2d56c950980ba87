"""Decides what rollouts without a score mean for the run: a broken task, an outage, or bad luck.

When every reply to a task fails, the task is tried with replies that are known to be sound, and then other tasks are.
If only this one fails, it is set aside. If all do, the run stops. Any other errors are judged over many steps.
"""

import math
import random
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from grpo_env import portal
from grpo_env.awaiting import each
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode
from grpo_env.environments.replay import replay
from grpo_env.errors import RunError
from grpo_env.ranks import Ranks
from grpo_env.rewards.call import harmless_reply
from grpo_env.rewards.verdict import Cause
from grpo_env.runs.rollout import Group, Split
from grpo_env.task import Task
from grpo_env.terminal import notice, warn

GROUPS_REMEMBERED = 64
CONTROL_TASKS, MORE_TURNS = 5, 8
TASKS_NAMED = 20

_Trial = tuple[Task, Sequence[str]]


class TooManyErrors(RunError):
    """Every process raises it at the same point, so together they can still save."""


@dataclass(frozen=True)
class _Finding:
    """One group's scoring errors. Replies that were cut off never reached a verifier, so they are not `tried`."""

    task_id: str
    tried: int
    errors: int
    reason: str
    is_broken: bool  # the task fails on any reply, while other tasks work
    is_outage: bool  # no task works


class ErrorWatch:
    def __init__(self, env: Environment, world: Ranks, most_share: float, set_aside: Iterable[str]) -> None:
        self._env, self._world, self._most_share = env, world, most_share
        self._recent: deque[_Finding] = deque(maxlen=GROUPS_REMEMBERED)
        self._last_scored: dict[str, Episode] = {}  # by environment
        self._named: set[str] = set()
        self._has_warned = False
        self.set_aside = self._still_broken(set(set_aside))

    def check(self, groups: Sequence[Group], step: int, split: Split, tasks_drawn: int) -> None:
        """All processes call this together, and reach the same decision."""
        findings = [finding for theirs in self._world.gather(self._examine(groups)) for finding in theirs]
        for finding in findings:
            if finding.is_broken:
                self._set_aside(finding, split)
        counted = [finding for finding in findings if finding.tried and not (finding.is_broken and split == "train")]
        if split == "train":
            self._recent.extend(counted)
        if failed := [finding for finding in findings if finding.errors]:
            example = f"Task {failed[0].task_id}: {failed[0].reason.rstrip('.')}."
            self._check_tasks(tasks_drawn, example)
            self._check_rollouts(counted, self._recent if split == "train" else counted, step, example)

    def _check_tasks(self, drawn: int, example: str) -> None:
        total, broken = len(self._env.tasks), len(self.set_aside)
        limit = self._most_share if drawn >= total else with_allowance(self._most_share, drawn)
        if broken >= total or broken > limit * min(drawn, total):
            raise TooManyErrors(
                f"{broken} of the {min(drawn, total)} tasks tried fail on any reply, more than max_error_share = "
                f"{self._most_share:g}. {example}"
            )

    def _check_rollouts(self, latest: Sequence[_Finding], recent: Sequence[_Finding], step: int, example: str) -> None:
        if not any(finding.errors for finding in latest):
            return
        too_many = f"more than max_error_share = {self._most_share:g}. {example}"
        problem = f"{_fraction(latest)} rollouts of step {step} could not be scored"
        if _share(latest) > self._most_share and any(finding.is_outage for finding in latest):
            raise TooManyErrors(f"{problem}, {too_many}")
        if _share(recent) > limit_over(len(recent), self._most_share):
            raise TooManyErrors(
                f"{_fraction(recent)} recent rollouts, up to step {step}, could not be scored, {too_many}"
            )
        if self._world.is_writer and not self._has_warned:
            warn(f"{problem}, and are left out. {example}")
        self._has_warned = True

    def _examine(self, groups: Sequence[Group]) -> list[_Finding]:
        tried = [[rollout for rollout in group if rollout.reward.cause is not Cause.CUT_OFF] for group in groups]
        for rollout in (rollout for group in tried for rollout in group if rollout.reward.status == "scored"):
            self._last_scored[self._env.owner(rollout.episode.task).name] = rollout.episode
        reasons = [[rollout.reward.reason for rollout in group if rollout.reward.status == "error"] for group in tried]
        suspects = [
            group[0].episode.task for group, own in zip(tried, reasons, strict=True) if 0 < len(own) == len(group)
        ]
        down = {
            name for name in {self._env.owner(task).name for task in suspects} if not self._can_score(name, suspects)
        }
        outages = {task.id for task in suspects if self._env.owner(task).name in down}
        broken = self._broken_task_ids([task for task in suspects if task.id not in outages])
        ids = [group[0].episode.task.id for group in groups]
        return [
            _Finding(id_, len(group), len(own), own[0] if own else "", id_ in broken, id_ in outages)
            for id_, group, own in zip(ids, tried, reasons, strict=True)
        ]

    def _can_score(self, name: str, suspects: Sequence[Task]) -> bool:
        """Whether this member of the environment can score anything now."""
        if (good := self._last_scored.get(name)) and not any(self._gives_errors([(good.task, good.actions)])):
            return True
        [member] = (member for member in self._env.members() if member.name == name)
        excluded = self.set_aside | {task.id for task in suspects}
        others = [task for task in member.tasks if task.id not in excluded]
        controls = random.Random(0).sample(others, min(CONTROL_TASKS, len(others)))
        return not all(self._gives_errors([(task, [harmless_reply(task)]) for task in controls]))

    def _broken_task_ids(self, tasks: Sequence[Task]) -> set[str]:
        """The ids of those that fail on a harmless reply, and on a reply that another task has scored."""
        trials: list[_Trial] = [(task, [harmless_reply(task)]) for task in tasks]
        trials += [
            (task, good.actions) for task in tasks if (good := self._last_scored.get(self._env.owner(task).name))
        ]
        working = {task.id for (task, _), fails in zip(trials, self._gives_errors(trials), strict=True) if not fails}
        return {task.id for task in tasks} - working

    def _gives_errors(self, trials: Sequence[_Trial]) -> list[bool]:
        """Whether each trial ends in an error when replayed. An episode that goes on gets the last reply again."""
        longer = [(task, [*actions, *[actions[-1]] * MORE_TURNS]) for task, actions in trials]
        rewards = portal.run(each, lambda trial: replay(self._env, *trial), longer) if longer else []
        return [reward is not None and reward.status == "error" for reward in rewards]

    def _set_aside(self, finding: _Finding, split: Split) -> None:
        if split == "train":
            self.set_aside.add(finding.task_id)
        if self._world.is_writer and finding.task_id not in self._named and len(self._named) < TASKS_NAMED:
            self._named.add(finding.task_id)
            what = "is set aside" if split == "train" else "has no part in the held-out accuracy"
            warn(f"task {finding.task_id} fails on any reply, and {what}: {finding.reason}")
            if len(self._named) == TASKS_NAMED:
                warn("further tasks like that are named only in the checkpoints' progress.json and in the rollouts")

    def _still_broken(self, ids: set[str]) -> set[str]:
        """A resume gives each task that was set aside another try, since its verifier may have been mended."""
        tasks = self._world.share([task for task in self._env.tasks if task.id in ids])
        mended = set[str]().union(*self._world.gather({task.id for task in tasks} - self._broken_task_ids(tasks)))
        if ids and self._world.is_writer:
            notice(f"of the {len(ids)} tasks that were set aside, {len(mended)} work again")
        return ids - mended


def limit_over(groups: int, most_share: float) -> float:
    """The share of errors at which a run stops, when there are so many recent groups to judge by."""
    return most_share if groups >= GROUPS_REMEMBERED else with_allowance(most_share, groups)


def with_allowance(most_share: float, tasks: int) -> float:
    """The share that is three standard errors above the limit. Errors come by task, so tasks are what is counted."""
    return most_share + 3 * math.sqrt(most_share * (1 - most_share) / max(1, tasks))


def _share(findings: Sequence[_Finding]) -> float:
    return sum(finding.errors for finding in findings) / sum(finding.tried for finding in findings)


def _fraction(findings: Sequence[_Finding]) -> str:
    return f"{sum(finding.errors for finding in findings)} of {sum(finding.tried for finding in findings)}"
