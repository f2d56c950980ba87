from .auditing.case import Case
from .auditing.plan import audit
from .bridges.trl.environment import to_trl_environment
from .bridges.trl.reward import to_trl
from .bridges.verl import to_verl
from .environments.attempt import Attempt
from .environments.build import make
from .environments.environment import Environment
from .environments.episode import Episode, Outcome
from .environments.task_set import TaskSet
from .environments.template import Template
from .environments.wrapper import Wrapper
from .errors import BadCall, InputError, RunError, StopTraining
from .measuring.analyze import Analysis, analyze
from .measuring.evaluate import evaluate
from .measuring.results import EvalResult, FlawedEvaluation
from .registry.hooks import (
    advantage,
    behaviour,
    callback,
    constraint,
    curriculum,
    environment,
    family,
    hookimpl,
    loss,
    probe,
    reader,
    tool,
    verifier,
    wrapper,
)
from .replies import after_thinking, final_answer
from .rewards.criterion import Criterion
from .rewards.foreign import from_trl, from_verl
from .rewards.rubric import Rubric
from .rewards.verdict import Cause, Reward, Verdict
from .runs.folder import Run
from .runs.rollout import Rollout
from .task import Message, Prompt, Task
from .training.config import GRPOConfig
from .training.trainer import GRPOTrainer

__version__: str

__all__ = [
    "Analysis",
    "Attempt",
    "BadCall",
    "Case",
    "Cause",
    "Criterion",
    "Environment",
    "Episode",
    "EvalResult",
    "FlawedEvaluation",
    "GRPOConfig",
    "GRPOTrainer",
    "InputError",
    "Message",
    "Outcome",
    "Prompt",
    "Reward",
    "Rollout",
    "Rubric",
    "Run",
    "RunError",
    "StopTraining",
    "Task",
    "TaskSet",
    "Template",
    "Verdict",
    "Wrapper",
    "advantage",
    "after_thinking",
    "analyze",
    "audit",
    "behaviour",
    "callback",
    "constraint",
    "curriculum",
    "environment",
    "evaluate",
    "family",
    "final_answer",
    "from_trl",
    "from_verl",
    "hookimpl",
    "loss",
    "make",
    "probe",
    "reader",
    "to_trl",
    "to_trl_environment",
    "to_verl",
    "tool",
    "verifier",
    "wrapper",
]
