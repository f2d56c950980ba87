"""A rollout: token ids as they were sampled, and a loss mask. One turn or many, the format is the same."""

from dataclasses import dataclass

from grpo_env.environments.base import Episode
from grpo_env.rubric import Reward


@dataclass(frozen=True)
class Rollout:
    token_ids: tuple[int, ...]
    mask: tuple[bool, ...]  # true where the model chose the token
    logprobs: tuple[float, ...]  # the sampler's, for the tokens under the mask
    episode: Episode
    reward: Reward
    cut_off: bool = False
    advantage: float = 0.0
    replaced: bool = False  # its group taught nothing and dapo sampled another in its place

    @property
    def counts(self) -> bool:
        """Whether it is part of the step's loss, if only of its denominator."""
        return self.reward.score is not None and not self.replaced


Group = list[Rollout]


def teaches(group: Group) -> bool:
    return any(rollout.advantage for rollout in group)
