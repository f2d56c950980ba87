"""The trainer's settings. Each is also a flag and a recipe key of the same name."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from grpo_env.environments.settings import Several, Source
from grpo_env.evals.settings import EvalSettings

Preset = Literal["grpo", "plain", "dr_grpo", "dapo", "gspo", "cispo"]


class GRPOConfig(EvalSettings):
    """All the settings of a run: those of playing, of the model and of evaluation, and these of training.

    GRPOConfig(steps=200, group_size=16, preset="dr_grpo", out="runs/first")
    """

    steps: int = Field(default=100, ge=0)
    """How many times to sample, score and update."""
    prompts_per_step: int = Field(default=8, ge=1)
    """Tasks in a step, over all processes."""
    group_size: int = Field(default=8, ge=2)
    """Completions for each task. They are ranked against each other, so it takes at least 2."""

    warm_start: Source = None
    """Demonstrations to train on first: a file of prompts and completions or of chat messages, or an earlier run."""
    warm_start_steps: int | None = Field(default=None, ge=0)
    """Updates in the warm start. By default, one pass over the file or the environment's own. 0 turns it off."""
    warm_start_batch: int = Field(default=16, ge=1)
    """Demonstrations in each update of the warm start, over all processes."""
    warm_start_rate: float = Field(default=2e-5, ge=0)
    """The warm start's peak learning rate. It rises for a tenth of the steps, and then falls to 0."""

    temperature: float = Field(default=1.0, gt=0)
    """The sampling temperature. Log-probs are taken after it."""

    preset: Preset = "grpo"
    """The variant of the objective."""
    advantage: Any = None
    """An advantage plugin, in place of the preset's."""
    loss: Any = None
    """A loss plugin, in place of the preset's."""
    callback: Annotated[list[Any], Several] = Field(default_factory=list)
    """A plugin that sees each step, and may add metrics or stop the run. Repeat it for several."""
    curriculum: Any = None
    """A plugin that learns which tasks to draw. By default, each is drawn once an epoch."""
    clip_ratio: float = Field(default=0.2, gt=0)
    """ε: the ratio is clipped to [1 − ε, 1 + ε]. Left unset, gspo uses 0.0003."""
    clip_ratio_high: float | None = Field(default=None, gt=0)
    """A separate upper ε. Left unset: 0.28 for dapo, 0.0004 for gspo, 4 for cispo (a cap of 5), else clip_ratio."""
    kl_coef: float = Field(default=0.04, ge=0)
    """β, the weight of the KL term. At 0 no reference model is loaded."""
    kl_estimator: Literal["k1", "k3", "ratio_k3"] = "ratio_k3"
    """ratio_k3 has the gradient of the KL; k3 is the published form; k1 regularises nothing."""
    updates_per_batch: int = Field(default=1, ge=1)
    """Optimiser steps on each batch of rollouts. Clipping acts only from the second."""
    shuffle_rewards: bool = False
    """A control: deal each group's rewards out at random before they become advantages. The logs keep the true ones."""
    max_refills: int = Field(default=3, ge=0)
    """Under dapo, how many times in a step groups that are all right or all wrong are replaced with new tasks."""

    learning_rate: float = Field(default=1e-6, ge=0)
    """AdamW's learning rate, after warm-up."""
    warmup_steps: int = Field(default=0, ge=0)
    """Steps over which the learning rate rises from near 0."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the learning rate falls after warm-up."""
    weight_decay: float = Field(default=0.0, ge=0)
    """AdamW's weight decay."""
    max_grad_norm: float = Field(default=1.0, gt=0)
    """The gradient is scaled down to this norm."""

    micro_batch_tokens: int | None = Field(default=None, ge=1)
    """Tokens in one pass of the update: 2048, or 768 on a CPU; a longer prompt takes half that many along. It sets the
    memory, and never changes the gradient.
    """
    gradient_checkpointing: bool = False
    """Recompute each layer in the backward pass, for less memory and about a third more time."""
    lora_rank: int = Field(default=0, ge=0)
    """Train LoRA adapters of this rank on every linear layer, in place of all weights. Needs the lora extra."""
    parallel: Literal["ddp", "fsdp"] = "ddp"
    """Under torchrun: a whole model on each process, or one sharded over them."""

    max_staleness: int = Field(default=0, ge=0)
    """With a vLLM server, sample and score up to this many steps ahead while the update runs. 0 is on-policy."""
    importance_cap: float = Field(default=2.0, ge=1)
    """The cap on the token weights that correct for a sampler's log-probs differing from the trainer's."""
    max_logprob_gap: float = Field(default=0.1, gt=0)
    """A mean gap above this between the sampler's log-probs and the trainer's means stale weights: the run stops."""

    eval_every: int = Field(default=25, ge=0)
    """Steps between evaluations. There is always one before and one after; 0 means only those."""
    checkpoint_every: int = Field(default=50, ge=0)
    """Steps between checkpoints. There is always one at the end; 0 means only that."""
    keep_checkpoints: int = Field(default=2, ge=1)
    """How many of the latest checkpoints to keep."""
    keep_best: str | None = None
    """A metric, such as eval/accuracy or eval/length/mean:min. The model of its best step is kept in best/."""
    audit: bool = True
    """Audit the rubric on a few tasks before training, and stop if it can be cheated."""
    log_to: Annotated[list[Literal["tensorboard", "wandb"]], Several] = Field(default_factory=list)
    """Also send the metrics there. Each needs the extra of its name."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.steps and self.eval_split != "held-out":
            raise ValueError("eval_split is for `grpo-env eval`. A training run is evaluated on held-out tasks.")
        if self.max_staleness and not self.sampler.startswith("http"):
            raise ValueError("max_staleness needs a server that samples during the update. Give --sampler URL.")
        return self

    def clip_range(self) -> tuple[float, float]:
        """The lower and upper ε: those that were set, or else the preset's."""
        is_set = "clip_ratio" in self.model_fields_set
        if self.preset == "gspo" and not is_set:
            return 3e-4, self.clip_ratio_high or 4e-4
        return self.clip_ratio, self.clip_ratio_high or {"dapo": 0.28, "cispo": 4.0}.get(self.preset, self.clip_ratio)
