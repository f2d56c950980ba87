"""An episode: one attempt at a task, as a list of chat messages."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from grpo_env.replies.calls import ToolCall, read_calls
from grpo_env.rewards.call import Submission
from grpo_env.rewards.verdict import Cause, Reward
from grpo_env.task import Message, Prompt, Task, as_messages
from grpo_env.terminal import one_line

Outcome = Reward | Prompt
"""An environment's answer to a turn: a reward, which ends the episode, or the text or messages that the model sees
next.
"""


@dataclass(eq=False)
class Episode:
    """One attempt at a task. The model's `actions` alternate with the environment's `observations`.

    `state` is the environment's to use, from `start_episode` to `end_episode`. Wrappers would overwrite each other's
    there, so each layer has a dict of its own too, in `state_of`.

        async def respond(self, episode):
            return "Are you sure?" if len(episode.actions) == 1 else await super().respond(episode)
    """

    task: Task
    actions: list[str] = field(default_factory=list)
    observations: list[Prompt] = field(default_factory=list)
    tries: list[bool] = field(default_factory=list)  # whether each answer was right, where several are allowed
    state: Any = None
    prompt: Sequence[Message] = ()  # as the model saw it; by default, the task's own
    tool_calls: list[ToolCall] = field(default_factory=list)
    read_calls: Callable[[str], Sequence[ToolCall]] = field(
        default=read_calls, repr=False
    )  # in the format of the model that plays

    workspace: Any = None  # a `grpo_env.sandbox.Workspace`, if `start_episode` gives it one. It is closed at the end

    _states: dict[int, dict[str, Any]] = field(default_factory=dict, init=False, repr=False)

    def state_of(self, owner: object) -> dict[str, Any]:
        """What one environment or wrapper keeps for this episode: `episode.state_of(self)["file"] = ...`."""
        return self._states.setdefault(id(owner), {})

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
        return Submission(self.actions[-1] if self.actions else "", self.task, self.messages, self.workspace)

    def transcript(self) -> "Episode":
        """What was said, without what the environment and the player held. It can be stored, or sent to a process."""
        return Episode(self.task, self.actions, self.observations, self.tries, None, self.prompt, self.tool_calls)


def environment_error(reason: str) -> Reward:
    return Reward(None, one_line(reason, 400), status="error", cause=Cause.ENVIRONMENT)
