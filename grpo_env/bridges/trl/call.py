"""One call of a reward function by TRL, and what it shows of the trainer.

TRL does not say whether a call is for evaluation, which replies were cut off, or whether there are other reward
functions. But its `log_metric` is a method of the trainer, which knows. Without that, the cautious case is assumed.
"""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from grpo_env.data.messages import read_messages, turns_in
from grpo_env.environments.episode import Episode
from grpo_env.replies import read_calls
from grpo_env.replies.thinking import with_its_opening
from grpo_env.runs.rollout import Split
from grpo_env.task import Task

T = TypeVar("T")

_NOT_COLUMNS = ("prompts", "completions", "completion_ids", "environments")
_FRAMES_UP = 5


class Call:
    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.arguments = arguments
        owner = getattr(arguments.get("log_metric"), "__self__", None)
        self.trainer: Any = owner if hasattr(owner, "reward_funcs") and hasattr(owner, "accelerator") else None

    @classmethod
    def asking(cls, environment: object) -> "Call | None":
        """The call in which TRL is now asking an environment for its reward.

        `get_reward` is given nothing, not even the model's last message. That is among its caller's arguments.
        """
        frame = inspect.currentframe()
        for _ in range(_FRAMES_UP):
            frame = frame and frame.f_back
            names = frame.f_locals if frame else {}
            others, given = names.get("environments"), names.get("kwargs")
            if (
                isinstance(others, list)
                and environment in others
                and isinstance(given, dict)
                and "completions" in given
            ):
                return cls(given | {"environments": others})
        return None

    def rows(self) -> list[dict[str, Any]]:
        prompts = self.arguments["prompts"]
        columns = {
            name: cells
            for name, cells in self.arguments.items()
            if name not in _NOT_COLUMNS and isinstance(cells, list | tuple) and len(cells) == len(prompts)
        }
        return [{name: cells[at] for name, cells in columns.items()} | {"prompt": p} for at, p in enumerate(prompts)]

    def episode(self, at: int, task: Task) -> Episode:
        completion = self.arguments["completions"][at]
        turns = [(completion, [])] if isinstance(completion, str) else turns_in(read_messages(completion) or ())
        actions = [with_its_opening(action) for action, _ in turns] or [""]
        episode = Episode(task, actions, [seen for _, seen in turns[:-1]])
        for turn, action in enumerate(episode.actions[:-1]):
            episode.tool_calls += [dataclasses.replace(call, turn=turn) for call in read_calls(action)]
        return episode

    def tokens(self, at: int) -> int | None:
        ids = self.arguments.get("completion_ids")
        return len(ids[at]) if ids else None

    def is_cut_off(self, at: int) -> bool | None:
        ids, ends = self.arguments.get("completion_ids"), getattr(self.trainer, "eos_token_ids", None)
        if not ids or not ends:
            return None
        return ids[at][-1] not in (*ends, getattr(self.trainer.processing_class, "pad_token_id", None))

    @property
    def split(self) -> Split:
        return "eval" if self.trainer and not self.trainer.model.training else "train"

    @property
    def step(self) -> int | None:
        """As TRL logs it: a training step has the number of the update that it leads to."""
        done = getattr(self.arguments.get("trainer_state"), "global_step", None)
        return None if done is None else done + (self.split == "train")

    @property
    def is_the_only_reward(self) -> bool:
        return bool(self.trainer) and len(self.trainer.reward_funcs) == 1

    @property
    def rank(self) -> int:
        return int(self.trainer.accelerator.process_index) if self._is_on_all_ranks else 0

    def gather(self, own: Sequence[T]) -> list[list[T]]:
        """What each rank holds, since a group can be split between them. Every rank must call this."""
        if not self._is_on_all_ranks:
            return [list(own)]
        from accelerate.utils import gather_object

        return list(gather_object([list(own)]))

    def log(self, metrics: Mapping[str, float]) -> None:
        if log_metric := self.arguments.get("log_metric"):
            for name, value in metrics.items():
                log_metric(name, value)

    def log_column(self, name: str, cells: list[Any]) -> None:
        """Adds to TRL's own table of completions. Another function might add a column of the same name."""
        if self.is_the_only_reward:
            self.arguments["log_extra"](name, cells)

    @property
    def _is_on_all_ranks(self) -> bool:
        """Where a batch mixes environments, a rank may have none of ours, and would never answer."""
        has_several = len(getattr(self.trainer, "environment_factories", None) or ()) > 1
        return bool(self.trainer) and self.trainer.accelerator.num_processes > 1 and not has_several
