"""A rollout: an episode with its reward, and all else that is known of it."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from grpo_env.data.row import Row
from grpo_env.environments.episode import Episode
from grpo_env.rewards.verdict import Reward
from grpo_env.runs.annotation import Annotation
from grpo_env.task import Task

Split = Literal["train", "eval"]

UNSCORED = Reward(None, status="skipped")


@dataclass(frozen=True)
class Rollout:
    """The same type serves from the sampler to the report, and for another trainer's logs. None means not known.

    wrong = [each.completion for each in rollouts if each.reward.correct is False]
    """

    episode: Episode
    reward: Reward = UNSCORED
    tokens: int | None = None  # that the model wrote
    cut_off: bool | None = None
    advantage: float | None = None
    replaced: bool = False  # its group taught nothing, and dapo sampled another in its place

    # From a sampler, for the update. They are not stored.
    token_ids: tuple[int, ...] = field(default=(), repr=False)  # just as they were sampled
    loss_mask: tuple[bool, ...] = field(default=(), repr=False)  # true where the model chose the token
    sampler_logprobs: tuple[float, ...] = field(default=(), repr=False)  # one for each token under the mask
    drawn_at: tuple[int, ...] = field(default=(), repr=False)  # from a server: the step of the weights behind each
    entropy: float | None = None  # summed over its sampled tokens, where the sampler has worked it out

    # Once it is recorded, or read back.
    step: int | None = None
    split: str = ""
    group: object = None
    environment: str = ""
    annotation: Annotation = field(default_factory=Annotation, repr=False)
    row: Row = field(default_factory=lambda: Row({}, ""), repr=False)  # as its file has it
    scored_by: str = ""  # the column of that row which says whether it is right

    @property
    def task(self) -> Task:
        return self.episode.task

    @property
    def completion(self) -> str:
        """The last reply."""
        return self.episode.actions[-1]

    @property
    def extracted(self) -> str | None:
        """The answer that a verifier took from it."""
        return next((part.extracted for part in self.reward.parts.values() if part.extracted), None)

    @property
    def problem(self) -> str:
        """What identifies its problem across steps. Tasks may share a prompt, as in a game with a hidden number."""
        task = self.task
        lasting_id = task.id if self.environment else str(task.get("task_id", ""))  # a file's ids may be row numbers
        return "\0".join((task.text or task.id, task.answer_text, lasting_id))

    @property
    def lasting_id(self) -> str:
        """What names its task at every step. A file's ids may be row numbers, so without `task_id` it is a digest."""
        if self.environment:
            return str(self.task.id)
        digest = hashlib.sha256(self.problem.encode(errors="replace")).hexdigest()
        return str(self.task.get("task_id", "")) or digest[:10]

    @property
    def counts(self) -> bool:
        """Whether it is part of the step's loss, if only of its denominator."""
        return self.reward.score is not None and not self.replaced

    def as_recorded(self, step: int, split: Split, environment: str) -> "Rollout":
        """With its place in a run, and without what is not stored."""
        kept = Rollout(self.episode.transcript(), self.reward, self.tokens, self.cut_off, self.advantage, self.replaced)
        return replace(kept, step=step, split=split, environment=environment)


Group = list[Rollout]


def grouped(rollouts: Iterable[Rollout], key: Callable[[Rollout], Hashable]) -> list[Group]:
    """For rollouts that come in any order."""
    groups: dict[Hashable, Group] = {}
    for rollout in rollouts:
        groups.setdefault(key(rollout), []).append(rollout)
    return list(groups.values())
