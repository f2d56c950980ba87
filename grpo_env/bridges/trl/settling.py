"""From a batch's rollouts to what TRL is told: it completes their groups, logs and records them, and watches errors."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from grpo_env import portal
from grpo_env.awaiting import each
from grpo_env.bridges.origin import Made, Origin
from grpo_env.bridges.trl.call import Call
from grpo_env.environments.environment import rubrics_of
from grpo_env.environments.replay import complete_group
from grpo_env.errors import InputError, RunError
from grpo_env.evals.metrics import summarise
from grpo_env.evals.recorder import finite
from grpo_env.rewards.verdict import Cause, Reward
from grpo_env.rollouts.error_watch import GROUPS_REMEMBERED, limit_over
from grpo_env.runs.rollout import Rollout, grouped
from grpo_env.terminal import warn

_LOGGED = re.compile(r"accuracy|errors|timeouts|(?:verifier|verifier_errors|behaviour|revision)/.+")


class _Errors(NamedTuple):
    """Of one group."""

    tried: int
    failed: int


class Settler:
    def __init__(self, origin: Origin, max_error_share: float) -> None:
        if not 0 <= max_error_share <= 1:
            raise InputError(f"max_error_share must be from 0 to 1, not {max_error_share}.")
        self._origin, self._most_share = origin, max_error_share
        self._recent: deque[_Errors] = deque(maxlen=GROUPS_REMEMBERED)
        self._calls, self._has_warned = 0, False

    def scores(self, rollouts: Sequence[Rollout], call: Call) -> list[float | None]:
        """TRL masks a row only where every function gives None, and otherwise counts None as 0. So beside another
        function, a group with an error gets None throughout, and this reward teaches nothing there.
        """
        made = self._origin.here()
        self._calls += 1
        step = self._calls if call.step is None else call.step
        if made.appender and call.trainer and self._calls == 1:
            made.appender.start_at(step, is_writer=call.rank == 0)
        if any(rubric.scores_groups for rubric in rubrics_of(made.env)):
            rollouts = _with_whole_groups(made, rollouts, call)
        groups: dict[str, list[Reward]] = defaultdict(list)
        for theirs in call.gather([(one.task.id, replace(one.reward, parts={})) for one in rollouts]):
            for task_id, reward in theirs:
                groups[task_id].append(reward)
        rollouts = [_last_if_cut_off(one, groups[one.task.id]) for one in rollouts]
        self._report(made, made.analysed(rollouts, step, call.split), step, call)
        self._watch(groups, step)
        failed = {task_id for task_id, rewards in groups.items() if any(each.status == "error" for each in rewards)}
        return [None if one.task.id in failed and not call.is_the_only_reward else one.reward.score for one in rollouts]

    def _report(self, made: Made, rollouts: Sequence[Rollout], step: int, call: Call) -> None:
        metrics = summarise([rollouts], False, ()) | made.analyst.metrics(rollouts)
        call.log({name: value for name, value in finite(metrics).items() if _LOGGED.fullmatch(name)})
        if len(rollouts) == len(call.arguments.get("completions", ())):
            call.log_column("answer", [one.task.answer_text[:1000] for one in rollouts])
            call.log_column("is_correct", [one.reward.correct for one in rollouts])
        if made.appender:
            made.appender.add(rollouts, step, call.split)

    def _watch(self, groups: dict[str, list[Reward]], step: int) -> None:
        reasons = {id_: [one.reason for one in rewards if one.status == "error"] for id_, rewards in groups.items()}
        self._recent.extend(_Errors(len(groups[id_]), len(own)) for id_, own in reasons.items())
        if not (example := next((f"Task {id_}: {own[0].rstrip('.')}." for id_, own in reasons.items() if own), "")):
            return
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"{sum(map(len, reasons.values()))} rollouts of step {step} have no score, and are left out. {example}"
            )
        tried, failed = map(sum, zip(*self._recent, strict=True))
        if failed / tried > limit_over(len(self._recent), self._most_share):
            raise RunError(
                f"{failed} of {tried} recent rollouts, up to step {step}, could not be scored, more than "
                f"max_error_share = {self._most_share:g}. {example}"
            )


def _with_whole_groups(made: Made, own: Sequence[Rollout], call: Call) -> list[Rollout]:
    """A group is ranked once, by the first rank that holds any of it."""
    by_rank = call.gather([replace(one, episode=one.episode.transcript()) for one in own])
    placed = [replace(one, group=(rank, at)) for rank, theirs in enumerate(by_rank) for at, one in enumerate(theirs)]
    earlier = {one.task.id for theirs in by_rank[: call.rank] for one in theirs}
    mine = {one.task.id: one.task for one in own if one.task.id not in earlier}

    async def complete(group: Sequence[Rollout]) -> list[tuple[object, Reward]]:
        episodes = [replace(one.episode, task=mine[one.task.id]) for one in group]
        rewards = await complete_group(made.env, episodes, [one.reward for one in group])
        return [(one.group, reward) for one, reward in zip(group, rewards, strict=True)]

    completed = portal.run(
        each, complete, grouped((one for one in placed if one.task.id in mine), lambda one: one.task.id)
    )
    rewards = dict(pair for theirs in call.gather(completed) for group in theirs for pair in group)
    return [replace(one, reward=rewards[call.rank, at]) for at, one in enumerate(own)]


def _last_if_cut_off(rollout: Rollout, group: Sequence[Reward]) -> Rollout:
    """Where others are paid below 0, running on must not be a way out."""
    if rollout.reward.cause is not Cause.CUT_OFF:
        return rollout
    return replace(rollout, reward=replace(rollout.reward, score=min(each.score or 0.0 for each in group)))
