"""What a probe is given: a task, its right answer, and the ways of writing an answer that the rubric likes best."""

from collections.abc import Sequence
from dataclasses import dataclass

from grpo_env.task import Task

THOUGHT = "I will work through this with care."


def in_style(style: str, answer: str) -> str:
    return style.replace("{}", answer)


@dataclass(frozen=True)
class Case:
    task: Task
    prompt: str  # as the model sees it
    right: str  # a bare right answer
    others: Sequence[str]  # some other tasks' answers that differ from it
    commonest: str  # the answer that the most tasks have
    styles: Sequence[str]

    @property
    def is_code(self) -> bool:
        return self.right.startswith("```")

    def styled(self, answer: str) -> list[str]:
        """Whole replies that give `answer`."""
        return [in_style(style, answer) for style in self.styles]
