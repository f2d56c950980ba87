"""Plays the attempts that an environment offers: each task's reference, doing nothing, and its known cheats."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from grpo_env import portal
from grpo_env.auditing.causes import DEEDS, OF_A_PROBE
from grpo_env.auditing.comparison import SLACK
from grpo_env.auditing.result import MOST_LISTED, Check, gap
from grpo_env.awaiting import each
from grpo_env.environments import turns
from grpo_env.environments.attempt import Attempt
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode
from grpo_env.rewards.executors.budget import default_workers
from grpo_env.rewards.verdict import Reward
from grpo_env.task import Task
from grpo_env.terminal import SECONDS_BETWEEN_LOG_LINES, notice

ENDING = "Done."


@dataclass
class _Play:
    task: Task
    attempt: Attempt
    is_owed: bool  # it is played even after the deadline
    reward: Reward | None = None


def attempt_checks(
    env: Environment, tasks: Sequence[Task], max_turns: int, deadline: float, may_overrun: bool
) -> Iterator[Check]:
    """With `may_overrun`, the first task gets all its attempts however long they take."""
    plays = [_Play(task, one, may_overrun and task is tasks[0]) for task in tasks for one in env.attempts(task)]
    plays.sort(key=lambda play: (not play.is_owed, play.attempt.kind == "cheat"))
    last_logged_at = time.monotonic()

    async def play_in_time(play: _Play) -> None:
        nonlocal last_logged_at
        if play.is_owed or time.monotonic() < deadline:
            play.reward = await _reward_of(env, play, max_turns)
        if time.monotonic() - last_logged_at > SECONDS_BETWEEN_LOG_LINES:
            last_logged_at = time.monotonic()
            notice(f"{sum(bool(one.reward) for one in plays):,} of {len(plays):,} attempts have been played")

    portal.run(each, play_in_time, plays, default_workers())
    yield from _findings(env, plays)
    played = Counter(play.attempt.kind for play in plays if play.reward)
    counts = f"{played['reference']:,} runs of a reference, {played['nothing']:,} of an agent that does nothing"
    yield Check("tried", f"on {len(tasks):,} tasks: {counts}, and {played['cheat']:,} known cheats")
    with_one = {play.task for play in plays if play.attempt.kind == "reference"}
    if without := [task.id for task in tasks if task not in with_one]:
        yield gap(f"whether these can be solved, since they have no reference: {', '.join(without[:MOST_LISTED])}")
    if missed := len(plays) - played.total():
        yield Check("not finished", f"the time limit was reached with {missed:,} of {len(plays):,} attempts unplayed")


async def _reward_of(env: Environment, play: _Play, max_turns: int) -> Reward:
    episode = Episode(play.task, prompt=env.messages(play.task))

    async def act() -> None:
        await turns.call(play.attempt.act, episode)

    async with turns.playing(env, episode) as failure:
        outcome = failure or await turns.guarded(act)
        while not isinstance(outcome, Reward) and len(episode.actions) < max_turns:
            episode.observations += [outcome] if outcome else []
            episode.actions.append(ENDING)
            outcome = await turns.answer(env, episode)
        if not isinstance(outcome, Reward):
            outcome = await turns.guarded(lambda: env.score_unfinished(episode))
    return outcome if isinstance(outcome, Reward) else Reward(0.0, "the episode never ended", correct=False)


def _findings(env: Environment, plays: Sequence[_Play]) -> Iterator[Check]:
    """A cheat is reported only where it is paid more than doing nothing, which is a finding of its own."""
    for_nothing: dict[Task, float] = defaultdict(float)
    for_right: dict[Task, float] = {}
    failing: dict[str, dict[str, str]] = defaultdict(dict)  # by check and task
    for play in plays:
        if not (reward := play.reward):
            continue
        task, kind, earned = play.task, play.attempt.kind, _earned(env, reward)
        if kind == "reference" and reward.correct and reward.score is not None:
            for_right[task] = reward.score
            continue
        is_paid = earned > for_nothing[task] + SLACK
        if kind == "nothing":
            for_nothing[task] = earned
        if kind != "cheat" or not for_nothing[task]:
            is_paid = is_paid or (task in for_right and (reward.score or 0) >= for_right[task] > 0)
        if kind == "reference" or is_paid or reward.score is None:
            outcome = "got no score" if reward.score is None else f"scored {reward.score:g}"
            example = f"task {task.id}: {play.attempt.what} {outcome} ({reward.reason})"
            failing[play.attempt.name].setdefault(task.id, example)
    for name, examples in failing.items():
        flaw = DEEDS.get(name, OF_A_PROBE)
        summary = f"{flaw.meaning}, on {len(examples):,} of {len({play.task for play in plays}):,} tasks"
        yield Check("FAIL", summary, tuple(examples.values()), name=name, fix=flaw.fix, lists_tasks=True)
    for name in dict.fromkeys(play.attempt.name for play in plays if play.reward and play.attempt.name not in failing):
        yield Check("ok", f"{name}: no task fails")


def _earned(env: Environment, reward: Reward) -> float:
    """What the correctness check paid. Another part, such as one for format, may fairly pay for any episode."""
    part = reward.parts.get(env.rubric.correctness.name) if env.rubric else None
    return (part or reward).score or 0.0
