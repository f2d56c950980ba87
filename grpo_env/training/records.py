"""Rollouts as the rows of a run's files, and the metrics of those rows."""

import dataclasses
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from grpo_env.environments.base import Environment
from grpo_env.runs import Split
from grpo_env.training.rollout import Group, Rollout

Record = dict[str, Any]
Metrics = dict[str, Any]


def to_records(group: Group, env: Environment, step: int, split: Split) -> list[Record]:
    """The task's other columns, which may hold large tests, go only with a group's first row."""
    task = group[0].episode.task
    shared: Record = {"step": step, "split": split, "environment": env.owner(task).name, "task_id": task.id}
    shared |= {"level": task.get("level"), "prompt": task.prompt, "answer": task.answer}
    records = [shared | _outcome(rollout) for rollout in group]
    records[0]["columns"] = task.columns
    return records


def _outcome(rollout: Rollout) -> Record:
    episode, reward = rollout.episode, rollout.reward
    record: Record = {"completion": episode.actions[-1]}
    if episode.observations:
        record["earlier_turns"] = [list(turn) for turn in zip(episode.actions, episode.observations, strict=False)]
    if episode.tries:
        record["tries"] = episode.tries
    return record | {
        "tokens": len(rollout.logprobs),
        "cut_off": rollout.cut_off,
        "reward": reward.score,
        "status": reward.status,
        "correct": reward.correct,
        "reason": reward.reason,
        "parts": {
            name: {k: v for k, v in dataclasses.asdict(part).items() if v or k == "score"}
            for name, part in reward.parts.items()
        },
        "advantage": rollout.advantage,
        "replaced": rollout.replaced,
    }


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def summarise(groups: Sequence[Sequence[Record]]) -> Metrics:
    """Means leave out the rollouts that have no score, and the counts say how many those are."""
    records = [record for group in groups for record in group]
    statuses = Counter(record["status"] for record in records)
    parts, environments = defaultdict(list), defaultdict(list)
    for record in records:
        environments[record["environment"]].append(record)
        for name, part in record["parts"].items():
            parts[name].append(part["score"])
    metrics: Metrics = {
        "reward/mean": mean(record["reward"] for record in records),
        "accuracy": mean(record["correct"] for record in records),
        "length/mean": mean(record["tokens"] for record in records),
        "cut_off_share": mean(record["cut_off"] for record in records),
        "teaching_share": mean(any(record["advantage"] for record in group) for group in groups),
        "rollouts": len(records),
        "errors": statuses["error"],
        "skipped": statuses["skipped"],
        "timeouts": sum(any(part.get("timed_out") for part in record["parts"].values()) for record in records),
        **{f"verifier/{name}": mean(scores) for name, scores in parts.items()},
    }
    if any("environment" in record.get("columns", ()) for record in records):  # a mixture
        for name, own in environments.items():
            metrics[f"environment/{name}/reward"] = mean(record["reward"] for record in own)
            metrics[f"environment/{name}/accuracy"] = mean(record["correct"] for record in own)
    return metrics


def why_nothing_teaches(metrics: Metrics, example: Record) -> str:
    if metrics["timeouts"] > 0.9 * metrics["rollouts"]:
        return "the verifier times out on nearly every reply. Make it faster, or raise its timeout"
    if metrics["cut_off_share"] > 0.9:
        is_unscored = example["reason"].startswith("cut off")
        return f"nearly every reply is cut off. Raise --max-new-tokens{', or use --cut-off score' * is_unscored}"
    if metrics["reward/mean"] is None:
        return f"no reply gets a score ({example['reason']})"
    if metrics["accuracy"] == 1:
        return f"every reply already counts as right ({example['reason']}). Use harder tasks, or a finer reward"
    if not metrics["accuracy"]:
        return f"no reply is right ({example['reason']}). Use easier tasks, a stronger model or partial rewards"
    return "each task's replies all get the same reward. Raise --temperature or --group-size"
