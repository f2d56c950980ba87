"""An episode: one attempt at a task, as a list of chat messages."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from grpo_env.rewards.call import Submission
from grpo_env.rewards.rubric import Reward
from grpo_env.task import Message, Prompt, Task, as_messages

Outcome = Reward | Prompt
"""An environment's answer to a turn: a reward, which ends the episode, or the text or messages that the model sees
next.
"""


@dataclass(eq=False)
class Episode:
    """The model's `actions` alternate with the environment's `observations`. `state` is the environment's to use."""

    task: Task
    actions: list[str] = field(default_factory=list)
    observations: list[Prompt] = field(default_factory=list)
    tries: list[bool] = field(default_factory=list)  # whether each answer was right, where several are allowed
    state: Any = None
    prompt: Sequence[Message] = ()  # as the model saw it; by default, the task's own

    @property
    def messages(self) -> list[Message]:
        """The whole conversation so far."""
        messages = as_messages(self.prompt or self.task.prompt)
        for action, observation in itertools.zip_longest(self.actions, self.observations, fillvalue=()):
            messages += [{"role": "assistant", "content": action}, *as_messages(observation)]
        return messages

    @property
    def submission(self) -> Submission:
        """The latest reply, as it is put to a rubric."""
        return Submission(self.actions[-1], self.task, self.messages)
