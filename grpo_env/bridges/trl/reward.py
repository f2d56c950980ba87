"""One reward function for a whole rubric. It is one because TRL masks a row only where every function gives None."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from grpo_env import portal
from grpo_env.bridges.origin import Origin
from grpo_env.bridges.trl.call import Call
from grpo_env.bridges.trl.settling import Settler
from grpo_env.errors import InputError
from grpo_env.evals.settings import MAX_ERROR_SHARE
from grpo_env.rewards.task_checks import unless_gold_is_missing
from grpo_env.rollouts.cut_off import unfinished
from grpo_env.rollouts.settings import PlaySettings
from grpo_env.runs.rollout import Rollout


def to_trl(
    source: Any = None,
    /,
    *,
    out: str | Path | None = None,
    max_error_share: float = MAX_ERROR_SHARE,
    cut_off: Literal["score", "zero"] = "score",
    **settings: Any,
) -> "TrlReward":
    """A reward function for `trl.GRPOTrainer`, from verifiers, a rubric, or anything that `make` takes.

        reward = to_trl(["math", "format:0.2"], out="runs/trl")

    `out` records the rollouts as a run. A reply that TRL cut off is scored on its text, as TRL's users expect;
    `cut_off="zero"` ranks it last, as our own trainer does.
    """
    if cut_off not in ("score", "zero"):
        raise InputError(f"cut_off is 'score' or 'zero', not {cut_off!r}. TRL masks with mask_truncated_completions.")
    return TrlReward(Origin("TRL", source, settings, out, only_scores=True), max_error_share, cut_off == "zero")


class TrlReward:
    def __init__(self, origin: Origin, max_error_share: float, zeroes_cut_offs: bool) -> None:
        origin.rubric()  # which refuses an environment that has none
        self.__name__ = "grpo_env_rubric"  # TRL logs it under this
        self._origin, self._zeroes_cut_offs = origin, zeroes_cut_offs
        self._settler = Settler(origin, max_error_share)

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any) -> list[float | None]:
        if len(prompts) != len(completions):
            raise InputError(f"there are {len(prompts)} prompts and {len(completions)} completions. Give one for each.")
        call, made = Call({"prompts": prompts, "completions": completions, **columns}), self._origin.here()
        tasks = []
        for row, equal in itertools.groupby(call.rows()):  # a group's rows are read once
            tasks += [made.task_of(row)] * len(list(equal))
        episodes = list(itertools.starmap(call.episode, enumerate(tasks)))
        asked = [at for at in range(len(tasks)) if not (self._zeroes_cut_offs and call.is_cut_off(at))]
        rubric = self._origin.rubric()
        scored = portal.run(rubric.rewards, [episodes[at].submission for at in asked], False)
        rewards = {at: unless_gold_is_missing(rubric, tasks[at], one) for at, one in zip(asked, scored, strict=True)}
        cut = unfinished("cut off at max_completion_length", PlaySettings())
        rollouts = [
            Rollout(episode, rewards.get(at, cut), call.tokens(at), call.is_cut_off(at))
            for at, episode in enumerate(episodes)
        ]
        return self._settler.scores(rollouts, call) if rollouts else []

    def close(self) -> None:
        """End its worker processes and sandboxes. They also end with this process."""
        self._origin.close()
