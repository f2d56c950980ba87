"""A `compute_score` for verl, which gives it one reply at a time, on many threads in several processes."""

import ast
import contextlib
import inspect
import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from grpo_env.bridges.origin import Origin
from grpo_env.data.cells import structured
from grpo_env.environments.episode import Episode
from grpo_env.errors import InputError, RunError
from grpo_env.registry.hooks import Definition
from grpo_env.replies.thinking import with_its_opening
from grpo_env.rewards.metric_means import COUNT
from grpo_env.rewards.task_checks import unless_gold_is_missing
from grpo_env.runs.rollout import Rollout, Split
from grpo_env.stored import is_large
from grpo_env.terminal import notice

_OF_THE_ROLLOUT = ("num_turns", "rollout_reward_scores", "turn_scores", "tool_rewards")  # which verl adds to extra_info
_HELD_OUT = ("test", "val", "validation", "eval", "dev")


def to_verl(
    source: Any = None, /, *, out: str | Path | None = None, rollouts_per_step: int = 1024, **settings: Any
) -> "VerlReward":
    """A `compute_score` for verl, from verifiers, a rubric, or anything that `make` takes.

        compute_score = to_verl(["math", "format:0.2"], out="runs/verl")

    verl cannot leave a row out, so one with no score raises, and is never paid 0. It does not tell its step either, so
    the run in `out` counts one for every `rollouts_per_step`: make that `train_batch_size` times `rollout.n`.
    """
    if rollouts_per_step < 1:
        raise InputError(f"rollouts_per_step must be 1 or more, not {rollouts_per_step}.")
    return VerlReward(Origin("verl", source, settings, out, only_scores=True), rollouts_per_step)


class VerlReward:
    """verl needs the same keys from every row in every process, so they are settled before any row is seen."""

    __name__ = "compute_score"

    def __init__(self, origin: Origin, rollouts_per_step: int) -> None:
        self._origin, self._rollouts_per_step = origin, rollouts_per_step
        rubric = origin.rubric()
        if rubric.scores_groups:
            raise InputError("verl gives a reward one reply at a time, so it cannot use a verifier that ranks a group.")
        self._metrics = {
            f"{name}/{metric}": None
            for name, each in rubric.verifiers.items()
            for metric in _metrics_of(each.definition)
        }
        self._has_named_a_metric = False

    def __call__(
        self, data_source: str, solution_str: str, ground_truth: Any, extra_info: Any = None, **reward_kwargs: Any
    ) -> dict[str, float]:
        made, row = self._origin.here(), _row(data_source, _plain(ground_truth), _plain(extra_info))
        episode = Episode(made.task_of(row), [with_its_opening(solution_str)])
        rubric = self._origin.rubric()
        reward = unless_gold_is_missing(rubric, episode.task, *rubric.score(episode.actions, [episode.task]))
        split: Split = "eval" if row.get("split") in _HELD_OUT else "train"
        [rollout] = made.analysed([Rollout(episode, reward)], 0, split)
        if made.appender:
            made.appender.add_counted(rollout, split, self._rollouts_per_step)
        if reward.score is None:
            raise RunError(f"a row of {data_source} has no score ({reward.status}): {reward.reason}")
        metrics = reward.metrics()
        self._name_unlisted(metrics)
        logged = {f"verifier/{name}": part.score for name, part in reward.parts.items()}
        logged |= {f"verifier/{name}": metrics.get(name) for name in self._metrics}
        logged |= {name: None if n is None else float(n > 0) for name, n in rollout.annotation.behaviours.items()}
        known = {name: math.nan if value is None else value for name, value in logged.items()}
        return known | {"score": reward.score, "acc": float(bool(reward.correct))}

    def close(self) -> None:
        """End its worker processes and sandboxes. They also end with this process."""
        self._origin.close()

    def _name_unlisted(self, metrics: Mapping[str, float]) -> None:
        unlisted = [
            name for name in metrics if name not in self._metrics and not name.endswith(COUNT) and ":" not in name
        ]
        if unlisted and not self._has_named_a_metric:
            self._has_named_a_metric = True
            notice(f"verl does not get the metric {unlisted[0]}. List it in that verifier's `metric_names` attribute")


def _row(data_source: str, truth: Any, extra_info: Any) -> dict[str, Any]:
    """As its Parquet file has it. What is inside `extra_info` or the ground truth can be read as a column too."""
    extra = structured(extra_info) or {}
    extra = (
        {key: value for key, value in extra.items() if key not in _OF_THE_ROLLOUT} if isinstance(extra, dict) else {}
    )
    inner = None if is_large(truth) else structured(truth)
    columns = {**(inner if isinstance(inner, dict) and "outputs" not in inner else {}), **extra}
    columns = {name: value for name, value in columns.items() if value is not None and name != "ground_truth"}
    own = {"data_source": data_source, "reward_model": {"ground_truth": truth}, "extra_info": extra}
    return columns | own | {"answer": truth}


def _plain(value: Any) -> Any:
    """verl hands over numpy's arrays and numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _metrics_of(definition: Definition) -> Iterator[str]:
    """Its `metric_names`, and the keys of each dict that its code gives as `metrics`."""
    yield from getattr(definition, "metric_names", ())
    with contextlib.suppress(OSError, TypeError, SyntaxError):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(definition)))):
            match node:
                case ast.keyword("metrics", ast.Dict(keys)) | ast.Assign([ast.Name("metrics")], ast.Dict(keys)):
                    yield from (str(key.value) for key in keys if isinstance(key, ast.Constant))
