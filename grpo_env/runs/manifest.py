"""`run.json`: what identifies a run's inputs, so that a resume can tell when they have changed."""

from dataclasses import dataclass

FORMAT_VERSION = 2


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
    # Format 1 has none of these.
    rewards: dict[str, str] | None = None  # each part of the reward, and how it is set
    reference_checksum: int | None = None  # of the weights that the KL term holds the policy to
    base_checksum: int | None = None  # of the frozen weights under a LoRA adapter
    demonstrations_hash: str | None = None
    date: str | None = None  # that a chat template is given as today's
