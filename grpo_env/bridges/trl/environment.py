"""An `environment_factory` for TRL. Each of its objects plays one episode at a time, and has a method for each tool."""

import dataclasses
import functools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from grpo_env import portal
from grpo_env.awaiting import each
from grpo_env.bridges.origin import Origin
from grpo_env.bridges.stepping import Stepper
from grpo_env.bridges.trl.call import Call
from grpo_env.bridges.trl.settling import Settler
from grpo_env.bridges.trl.tool_methods import as_method
from grpo_env.environments.preflight import check_tasks, screen_tasks
from grpo_env.errors import InputError, RunError
from grpo_env.evals.settings import MAX_ERROR_SHARE
from grpo_env.replies import read_calls
from grpo_env.replies.calls import write_call
from grpo_env.rewards.verdict import Cause, Reward
from grpo_env.runs.rollout import Rollout, Split
from grpo_env.task import Task, prompt_text

ENDED = "The episode has ended."
_REPLY = {
    "name": "reply",
    "description": "Give your answer or your move, and see what follows.",
    "parameters": {"properties": {"text": {"type": "string", "description": "What you say."}}, "required": ["text"]},
}


def to_trl_environment(
    source: Any = None, /, *, out: str | Path | None = None, max_error_share: float = MAX_ERROR_SHARE, **settings: Any
) -> "Factory":
    """An `environment_factory` for `trl.GRPOTrainer`, from an environment or anything that `make` takes.

    factory = to_trl_environment("terminal", data="tasks/")
    trl.GRPOTrainer(model, train_dataset=factory.dataset(), environment_factory=factory)
    """
    return Factory(Origin("TRL", source, settings, out, only_scores=False), max_error_share)


class Factory:
    def __init__(self, origin: Origin, max_error_share: float) -> None:
        self.origin, self._max_error_share = origin, max_error_share
        self.settler = Settler(origin, max_error_share)
        self._kind = self._class_with_tools()
        self._stream: Iterator[Task] | None = None
        self._drawn: Task | None = None
        self._given_the_drawn = weakref.WeakSet["Rollouts"]()

    def __call__(self) -> "Rollouts":
        return self._kind(self)

    def dataset(self, split: Split = "train") -> Any:
        """The training or the held-out tasks as a `datasets.Dataset`, without those that our trainer leaves out."""
        import datasets

        env = self.origin.here().env
        check_tasks(env, will_train=split == "train")
        screen_tasks(env, will_train=split == "train", checks_gold=True, verbose=True)
        tasks = env.tasks if split == "train" else env.held_out
        return datasets.Dataset.from_list([{"prompt": env.messages(task), "task_id": task.id} for task in tasks])

    def close(self) -> None:
        self.origin.close()

    def task_for(self, asker: "Rollouts", row: Mapping[str, Any]) -> Task:
        """The task that the row names, or else the one that it holds."""
        made = self.origin.here()
        id_ = next((row[name] for name in ("task_id", "task", "id") if row.get(name) is not None), None)
        text = prompt_text(row.get("prompt") or "")
        if id_ is not None and (str(id_) in self._known or not text or row.keys() == {"prompt", "task_id"}):
            return self._known.get(str(id_)) or made.env.task_source.find(id_)
        if text:
            return (self._known.get(text) if row.keys() == {"prompt"} else None) or made.task_of(row)
        # TRL has no data set. Nothing says where a group ends, so a whole batch gets one task.
        if self._drawn is None or asker in self._given_the_drawn:
            self._stream = self._stream or made.env.stream(0)
            self._drawn = next(self._stream)
            self._given_the_drawn.clear()
        self._given_the_drawn.add(asker)
        return self._drawn

    @functools.cached_property
    def _known(self) -> dict[str, Task]:
        """By prompt and by id."""
        env = self.origin.here().env
        tasks = [*env.held_out, *env.tasks]
        return {task.text: task for task in tasks} | {task.id: task for task in tasks}

    def _class_with_tools(self) -> type["Rollouts"]:
        env = self.origin.here().env
        tools = {tool["function"]["name"]: tool for task in (*env.tasks, *env.held_out) for tool in env.tools_for(task)}
        if taken := [name for name in tools if name in ("reset", "get_reward", "reply") or name.startswith("_")]:
            raise InputError(f"TRL cannot have a tool named {taken[0]!r}. Rename it, with @grpo_env.tool(name=...).")
        methods = {name: as_method(tool, Rollouts._call) for name, tool in tools.items()}
        is_paid_for_deeds = tools and all(member.grades_unfinished for member in env.members())
        if not is_paid_for_deeds:
            methods["reply"] = as_method({"function": _REPLY}, Rollouts._reply)
        return type(env.name, (Rollouts,), methods)

    def __reduce__(self) -> tuple[object, ...]:
        return Factory, (self.origin, self._max_error_share)


class Rollouts:
    """TRL takes each public method but these two for a tool, so all others are private."""

    def __init__(self, factory: Factory) -> None:
        self._factory = factory
        self._stepper: Stepper | None = None
        self._stop: Exception | None = None  # TRL would show it to the model and go on, so `get_reward` raises it
        self._score: list[float | None] = []

    def reset(self, /, **row: Any) -> str | None:
        """Starts an episode. It returns the prompt, unless the row has one."""
        if self._stepper:
            portal.run(self._stepper.end)
        self._stepper = Stepper(self._factory.origin.here().env, self._factory.task_for(self, row))
        self._stop, self._score = None, []
        portal.run(self._stepper.start)
        return None if prompt_text(row.get("prompt") or "") else prompt_text(self._stepper.episode.prompt)

    def get_reward(self) -> float | None:
        """The first of a batch to be asked ends all its episodes, side by side."""
        if not self._score:
            call = Call.asking(self) or Call({"environments": [self]})
            batch = {at: one for at, one in enumerate(call.arguments["environments"]) if type(one) is type(self)}
            rollouts = portal.run(each, lambda at: batch[at]._finished(call, at), list(batch))
            for one, score in zip(batch.values(), self._factory.settler.scores(rollouts, call), strict=True):
                one._score = [score]
        return self._score[0]

    def _call(self, name: str, arguments: dict[str, Any]) -> str:
        return self._say(write_call(name, arguments))

    def _reply(self, name: str, arguments: dict[str, Any]) -> str:
        if arguments.keys() != {"text"}:
            return "Error: reply takes one argument, `text`."
        return self._say(str(arguments["text"]))

    def _say(self, reply: str) -> str:
        try:
            outcome = portal.run(self._playing().say, reply)
        except (InputError, RunError) as error:
            self._stop = error
            return ENDED
        return ENDED if isinstance(outcome, Reward) else prompt_text(outcome)

    def _playing(self) -> Stepper:
        if self._stepper is None:
            raise InputError("call reset() before a tool or get_reward().")
        return self._stepper

    async def _finished(self, call: Call, at: int) -> Rollout:
        """The model's last message is its final reply, unless that holds a call which TRL has not made."""
        stepper = self._playing()
        if self._stop:
            await stepper.end()
            raise self._stop
        said = call.episode(at, stepper.episode.task).actions if "completions" in call.arguments else [""]
        outcome = await stepper.say("" if read_calls(said[-1]) else said[-1])
        reward = outcome if isinstance(outcome, Reward) else await stepper.cut_off()
        episode = dataclasses.replace(stepper.episode.transcript(), actions=_with_words(stepper.episode.actions, said))
        return Rollout(episode, reward, call.tokens(at), reward.cause is Cause.CUT_OFF or call.is_cut_off(at))


def _with_words(actions: Sequence[str], said: Sequence[str]) -> list[str]:
    """A method is given only its arguments. Where a turn was that one call, its thinking and words are put back."""
    return [
        said[turn]
        if turn < len(said) and read_calls(action) and read_calls(action) == read_calls(said[turn])
        else action
        for turn, action in enumerate(actions)
    ]
