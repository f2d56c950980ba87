"""Each task's pass rate at each step that played it, and what became of the task."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from grpo_env.evals.statistics.table import problem_hash
from grpo_env.runs.rollout import Rollout
from grpo_env.terminal import one_line

Status = Literal["forgotten", "never solved", "learned", "sometimes solved", "always solved"]
STATUSES: tuple[Status, ...] = get_args(Status)
SOLVED = 0.5  # the least pass rate
LONGEST_PROMPT = 160


@dataclass
class TaskHistory:
    id: str
    lasting_id: str  # by which the report finds its replies
    prompt: str  # its opening
    is_held_out: bool
    verdicts: dict[int, list[int]] = field(default_factory=dict)  # by step: how many were right, of how many

    @property
    def pass_rates(self) -> dict[int, float]:
        return {step: right / judged for step, (right, judged) in sorted(self.verdicts.items())}

    @property
    def status(self) -> Status:
        rates = list(self.pass_rates.values())
        if max(rates) == 0:
            return "never solved"
        if min(rates) == 1:
            return "always solved"
        if rates[0] < SOLVED <= rates[-1]:
            return "learned"
        if rates[-1] < SOLVED <= max(rates) or rates[-1] == 0 < rates[0]:
            return "forgotten"
        return "sometimes solved"


class TaskHistories:
    def __init__(self) -> None:
        self.by_problem: dict[int, TaskHistory] = {}

    def add(self, trace: Rollout) -> None:
        if trace.reward.correct is None:
            return
        problem = problem_hash(trace)
        if problem not in self.by_problem:
            prompt = one_line(trace.task.text, LONGEST_PROMPT)
            self.by_problem[problem] = TaskHistory(trace.task.id, trace.lasting_id, prompt, trace.split == "eval")
        counts = self.by_problem[problem].verdicts.setdefault(trace.step or 0, [0, 0])
        counts[0] += trace.reward.correct
        counts[1] += 1
