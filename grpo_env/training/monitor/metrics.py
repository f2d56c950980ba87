"""Rollouts as a run's records, and the metrics of those records."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from grpo_env.rewards.verdict import Cause
from grpo_env.runs.records import RolloutRecord, Split, Turn
from grpo_env.training.rollouts.rollout import Rollout

Metrics = dict[str, Any]  # numbers by name, or None where there was nothing to measure


def to_record(rollout: Rollout, environment: str, step: int, split: Split) -> RolloutRecord:
    episode = rollout.episode
    return RolloutRecord(
        step,
        split,
        environment,
        episode.task,
        completion=episode.actions[-1],
        earlier_turns=list(map(Turn, episode.actions, episode.observations)),
        tries=episode.tries,
        tokens=len(rollout.sampler_logprobs),
        cut_off=rollout.cut_off,
        reward=rollout.reward,
        advantage=rollout.advantage,
        replaced=rollout.replaced,
    )


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def summarise(groups: Sequence[Sequence[RolloutRecord]], is_mixture: bool) -> Metrics:
    """Means leave out the rollouts that have no score, and the counts say how many those are."""
    records = [record for group in groups for record in group]
    rewards = [record.reward for record in records]
    statuses = Counter(reward.status for reward in rewards)
    parts, environments = defaultdict(list), defaultdict(list)
    for record in records:
        environments[record.environment].append(record.reward)
        for name, part in record.reward.parts.items():
            parts[name].append(part.score)
    metrics: Metrics = {
        "reward/mean": mean(reward.score for reward in rewards),
        "accuracy": mean(reward.correct for reward in rewards),
        "length/mean": mean(record.tokens for record in records),
        "cut_off_share": mean(record.cut_off for record in records),
        "teaching_share": mean(any(record.advantage for record in group) for group in groups),
        "rollouts": len(records),
        "errors": statuses["error"],
        "skipped": statuses["skipped"],
        "timeouts": sum(any(part.timed_out for part in reward.parts.values()) for reward in rewards),
        **{f"verifier/{name}": mean(scores) for name, scores in parts.items()},
    }
    if is_mixture:
        for name, own in environments.items():
            metrics[f"environment/{name}/reward"] = mean(reward.score for reward in own)
            metrics[f"environment/{name}/accuracy"] = mean(reward.correct for reward in own)
    return metrics


def why_nothing_teaches(metrics: Metrics, example: RolloutRecord) -> str:
    reason = example.reward.reason
    if metrics["timeouts"] > 0.9 * metrics["rollouts"]:
        return "the verifier times out on nearly every reply. Make it faster, or raise its timeout"
    if metrics["cut_off_share"] > 0.9:
        other_way = ", or use --cut-off score" if example.reward.cause is Cause.CUT_OFF else ""
        other_way = " or --max-turns" if example.earlier_turns else other_way
        return f"nearly every reply is cut off. Raise --max-new-tokens{other_way}"
    if metrics["reward/mean"] is None:
        return f"no reply gets a score ({reason})"
    if metrics["accuracy"] == 1:
        return f"every reply already counts as right ({reason}). Use harder tasks, or a finer reward"
    if not metrics["accuracy"]:
        return (
            f"no reply is right ({reason}). Use easier tasks, a stronger model or partial rewards, "
            "or train on demonstrations first with --warm-start FILE"
        )
    return "each task's replies all get the same reward. Raise --temperature or --group-size, or try --warm-start FILE"
