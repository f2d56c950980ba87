"""An episode: one attempt at a task, as a list of chat messages."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from grpo_env.environments.tools.calls import CallReader, ToolCall, read_calls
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
    tool_calls: list[ToolCall] = field(default_factory=list)
    read_calls: CallReader = field(default=read_calls, repr=False)  # in the format of the model that plays

    @property
    def messages(self) -> list[Message]:
        """The whole conversation so far."""
        messages = as_messages(self.prompt or self.task.prompt)
        for turn, (action, observation) in enumerate(
            itertools.zip_longest(self.actions, self.observations, fillvalue=())
        ):
            calls = [
                {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in self.tool_calls
                if call.turn == turn
            ]
            reply = {"role": "assistant", "content": action} | ({"tool_calls": calls} if calls else {})
            messages += [reply, *as_messages(observation)]
        return messages

    @property
    def submission(self) -> Submission:
        """The latest reply, as it is put to a rubric."""
        return Submission(self.actions[-1], self.task, self.messages)
