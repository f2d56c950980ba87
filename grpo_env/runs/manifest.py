"""`run.json`: what identifies a run's inputs, so that a resume can tell when they have changed."""

from dataclasses import dataclass, field

from grpo_env.data.splits import HoldOut

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Manifest:
    format_version: int
    packages: dict[str, str]
    plugins: dict[str, str]  # the version of each package, and a hash of each file
    tasks_hash: str
    model: str
    environment: str
    verifiers: list[str]
    instructions: str  # what the model is told beyond the task
    reruns_from_config: bool
    seed: int
    lora_rank: int
    # Since format 2:
    rewards: dict[str, str] | None = None  # each part of the reward, and how it is set
    reference_checksum: int | None = None  # of the weights that the KL term holds the policy to
    base_checksum: int | None = None  # of the frozen weights under a LoRA adapter
    demonstrations_hash: str | None = None
    date: str | None = None  # that a chat template is given as today's
    # Since format 3:
    hold_out: HoldOut = "format-2"
    left_out: dict[str, int] = field(default_factory=dict)  # tasks, by why
    is_audited: bool | None = None
    is_audit_finished: bool = True
    waived: dict[str, str] = field(default_factory=dict)  # each check that was waived, and what it found
    reward_changed_at: int | None = None  # the step after which this run has another reward than its parent
    reward_changes: list[str] = field(default_factory=list)
    thinking_markers: list[list[str]] = field(default_factory=list)  # pairs, beyond those of the built-in families
    endpoint: str | None = None
    left_to_endpoint: list[str] = field(default_factory=list)  # settings that were not applied
    rendered_prompt: str | None = None  # the first task's, as the model saw it
    checkpoints: dict[str, str] = field(default_factory=dict)  # that `eval` measured: a digest of each step's weights
    trainer: str | None = None  # TRL or verl, whose processes append to the rollouts in any order


def is_under_this_reward(step: int | None, split: str, changed_at: int | None) -> bool:
    """Whether a rollout was scored by the run's present reward, and not by that of the run that it branched from.

    A branch with another reward starts from its own evaluation, at the step of its checkpoint.
    """
    return changed_at is None or (step or 0) > changed_at or (step == changed_at and split == "eval")
