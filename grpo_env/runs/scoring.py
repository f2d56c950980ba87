"""Scores a file of completions, or a run's rollouts again, in flat memory."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from grpo_env import portal
from grpo_env.awaiting import each
from grpo_env.data.columns import ColumnNames, to_completion, to_task
from grpo_env.data.row import Row
from grpo_env.data.sources import announced, folder_of
from grpo_env.environments.build import build, build_rubric
from grpo_env.environments.environment import Environment, rubrics_of
from grpo_env.environments.episode import Episode
from grpo_env.environments.replay import complete_group, replay_into
from grpo_env.environments.settings import EnvironmentSettings, RubricSettings
from grpo_env.environments.task_set import TaskSet
from grpo_env.errors import InputError
from grpo_env.registry.host import PluginHost
from grpo_env.replies import ToolCall, read_calls
from grpo_env.rewards import reporting
from grpo_env.rewards.metric_means import MetricMeans, as_lines
from grpo_env.rewards.rubric import Rubric
from grpo_env.rewards.task_checks import adopter, unless_gold_is_missing
from grpo_env.rewards.verdict import Cause, Reward
from grpo_env.runs.folder import Run
from grpo_env.runs.reading import as_number, batched, rows_of, tasks_of
from grpo_env.runs.rollout import UNSCORED, Rollout
from grpo_env.stored import size_of
from grpo_env.terminal import notice

BATCH_CHARACTERS = 1 << 23
FLIPS_SHOWN = 10
_CUT_OFF = "not scored again, since it was cut off: the stored reward stands"
_UNFINISHED = "not scored again, since the episode would now go on past its stored turns: the stored reward stands"
_LAST_REPLY_ONLY = "scored on the last of several replies, and not as a whole episode; leave out --verifier for that"
_EARLIER_SCORES = ("score", "reward", "correct", "passed")


@dataclass(frozen=True)
class ScoredRow:
    values: dict[str, Any]
    where: str
    reward: Reward
    earlier: float | None  # the score that the row came with
    flipped: bool
    caveat: str


_Scorer = Callable[[Sequence[Rollout]], Sequence[Reward | None]]  # None where a stored reward has to stand


def score_file(source: str, settings: RubricSettings, names: ColumnNames) -> Iterator[ScoredRow]:
    """One result for each row, so a row's other columns are left as they are, and a null reply is an error row."""

    def as_rollout(number: int, row: Row) -> Rollout:
        task, completion = replace(to_task(row, number, names), folder=folder), to_completion(row, names)
        return Rollout(Episode(task, [] if completion is None else [completion]), row=row)

    folder = folder_of(source)
    with build_rubric(settings, PluginHost(settings.plugin)) as rubric:
        rows = announced(rows_of(source, names), source, names, adopter(rubric))
        rollouts = itertools.starmap(as_rollout, enumerate(rows, 1))
        yield from _score(rollouts, functools.partial(_score_by_rubric, rubric), rubric.scores_groups)
        for note in reporting.notes([rubric]):
            notice(note)


def score_run(folder: Path, settings: RubricSettings) -> Iterator[ScoredRow]:
    """Play each episode again in the run's environment, or score its last reply with the verifiers in `settings`."""
    run = Run(folder)
    if settings.verifier:
        with build_rubric(settings, PluginHost(settings.plugin)) as rubric:
            score = functools.partial(_score_by_rubric, rubric)
            yield from _score(run.read_rollouts(), score, rubric.scores_groups, _LAST_REPLY_ONLY)
        return
    if not run.description().reruns_from_config:
        raise InputError(f"{folder} was set up in Python, so its rubric is not on file. Name one with --verifier.")
    own = {key: value for key, value in run.read_config().items() if key in EnvironmentSettings.model_fields}
    changes = {name: getattr(settings, name) for name in settings.model_fields_set}
    chosen = EnvironmentSettings(**own | changes | {"option": own.get("option", {}) | settings.option})
    is_foreign = bool(run.description().trainer)
    with build(chosen, TaskSet(tasks_of(run.read_rollouts(), 1), (), ()) if is_foreign else None) as env:
        by_env: _Scorer = functools.partial(_score_by_replay, env)
        if is_foreign and env.rubric and env.is_single_turn:  # any tools were the trainer's own
            by_env = functools.partial(_score_by_rubric, env.rubric)
        in_groups = any(rubric.scores_groups for rubric in rubrics_of(env))
        yield from _score(run.read_rollouts(), by_env, in_groups)


def _score_by_rubric(rubric: Rubric, rollouts: Sequence[Rollout]) -> list[Reward]:
    messages = [rollout.episode.messages if rollout.episode.observations else None for rollout in rollouts]
    tasks = [rollout.task for rollout in rollouts]
    rewards = rubric.score([rollout.completion for rollout in rollouts], tasks, messages)
    return [unless_gold_is_missing(rubric, *pair) for pair in zip(tasks, rewards, strict=True)]


def _score_by_replay(env: Environment, rollouts: Sequence[Rollout]) -> list[Reward | None]:
    async def play_one(stored: Rollout) -> tuple[Episode, Reward | None]:
        def as_recorded(reply: str) -> list[ToolCall]:
            """It may have taken the model's tokenizer to read them when the episode was played."""
            turn = len(episode.actions) - 1
            return read_calls(reply) or [call for call in stored.episode.tool_calls if call.turn == turn]

        episode = Episode(stored.task, prompt=env.messages(stored.task), read_calls=as_recorded)
        return episode, await replay_into(env, episode, stored.episode.actions)

    async def play_group(group: Sequence[Rollout]) -> list[Reward | None]:
        episodes, rewards = zip(*await each(play_one, group), strict=True)
        completed = await complete_group(env, episodes, [reward or UNSCORED for reward in rewards])
        return [whole if reward else None for reward, whole in zip(rewards, completed, strict=True)]

    groups = [list(group) for _, group in itertools.groupby(rollouts, lambda one: (one.step, one.split, one.group))]
    most = env.most_episodes_at_once
    at_once = max(1, most // max(map(len, groups), default=1)) if most else None
    return list(itertools.chain(*portal.run(each, play_group, groups, at_once)))


def _score(
    rollouts: Iterable[Rollout], score: _Scorer, in_groups: bool, of_several_turns: str = ""
) -> Iterator[ScoredRow]:
    """A group must be scored whole, with its cut-off replies, and its rows may be anywhere in their file."""
    batches: Iterable[list[Rollout]] = batched(rollouts, lambda one: size_of(one.row.values), BATCH_CHARACTERS)
    if in_groups:
        batches = (list(of_file) for _, of_file in itertools.groupby(rollouts, lambda one: (one.step, one.split)))
    for batch in batches:
        asked = [one for one in batch if one.episode.actions and (in_groups or one.reward.cause is not Cause.CUT_OFF)]
        rewards = dict(zip(map(id, asked), score(asked), strict=True))
        for rollout in batch:
            if not rollout.episode.actions:
                yield _scored(rollout.row, Reward(None, "the completion is null", status="error"))
            elif rollout.reward.cause is Cause.CUT_OFF:
                yield _scored(rollout.row, rollout.reward, _CUT_OFF)
            elif reward := rewards[id(rollout)]:
                yield _scored(rollout.row, reward, of_several_turns if rollout.episode.observations else "")
            else:
                yield _scored(rollout.row, rollout.reward, _UNFINISHED)


def _scored(row: Row, reward: Reward, caveat: str = "") -> ScoredRow:
    added: dict[str, Any] = {"score": reward.score, "status": reward.status, "reason": reward.reason}
    if caveat:
        added["caveat"] = caveat
    if len(reward.parts) > 1:
        added["parts"] = {name: part.score for name, part in reward.parts.items()}
    if metrics := reward.metrics(with_names=sum(bool(part.metrics) for part in reward.parts.values()) > 1):
        added["metrics"] = metrics
    replaced = {f"previous_{name}": row.values[name] for name in added if name in row.values}
    gold = ColumnNames().find(row, "answer") if "correct" in row.values else None
    column = next((name for name in _EARLIER_SCORES if name in row.values and name != gold), None)
    earlier = as_number(row.values[column]) if column else None
    now = reward.correct if column in ("correct", "passed") else reward.score
    flipped = earlier is not None and (now is None or not math.isclose(earlier, now, abs_tol=1e-9))
    return ScoredRow(
        row.values | replaced | added,
        row.where,
        reward,
        None if caveat in (_CUT_OFF, _UNFINISHED) else earlier,
        flipped,
        caveat,
    )


@dataclass
class Tally:
    """The summary of a scoring run: counts, the first error, and the verdicts that flipped."""

    statuses: Counter[str] = field(default_factory=Counter)
    total: float = 0.0
    timeouts: int = 0
    compared: int = 0
    flips: int = 0
    notes: list[str] = field(default_factory=list)
    caveats: Counter[str] = field(default_factory=Counter)
    first_error: str = ""
    unwatched: Counter[str] = field(default_factory=Counter)  # errors of the parts that only watch
    metrics: MetricMeans = field(default_factory=MetricMeans)

    def add(self, row: ScoredRow) -> None:
        self.metrics.add(row.reward)
        self.statuses[row.reward.status] += 1
        self.total += row.reward.score or 0.0
        self.timeouts += row.reward.has_timeout
        self.compared += row.earlier is not None
        self.flips += row.flipped
        if row.reward.status != "error":
            self.unwatched.update(name for name, part in row.reward.parts.items() if part.status == "error")
        if row.caveat:
            self.caveats[row.caveat] += 1
        if row.reward.status == "error" and not self.first_error:
            self.first_error = f"first error: {row.where}: {row.reward.reason}"
        if row.flipped and self.flips <= FLIPS_SHOWN:
            now = row.reward.status if row.reward.score is None else f"{row.reward.score:g}"
            self.notes.append(f"{row.where}: {row.earlier:g} -> {now} ({row.reward.reason})")

    def lines(self) -> Iterator[str]:
        counts = ", ".join(f"{self.statuses[status]:,} {status}" for status in ("scored", "skipped", "error"))
        mean = f"; mean score {self.total / self.statuses['scored']:.4f}" if self.statuses["scored"] else ""
        yield f"{self.statuses.total():,} rows: {counts}{mean}"
        yield from as_lines(self.metrics.means())
        if self.timeouts:
            yield f"{self.timeouts:,} of them timed out, which scores 0"
        yield from (f"{count:,} of them: {caveat}" for caveat, count in self.caveats.items())
        for name, count in self.unwatched.items():
            yield f"{name}, which has no weight, failed on {count:,} of them"
        if self.first_error:
            yield self.first_error
        if self.compared:
            first = f" (the first {FLIPS_SHOWN} follow)" if self.flips > FLIPS_SHOWN else ""
            yield f"{self.flips:,} of {self.compared:,} earlier verdicts flipped{first}"
            yield from self.notes
