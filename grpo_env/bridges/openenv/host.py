"""Serves an environment by OpenEnv's protocol. A session plays one episode at a time, which ends when its client goes.

A client is sent only what a model may see, and the reward. A verdict's reason, a task's id and the text of an exception
could each give the answer away, so they stay here.
"""

import contextlib
import random
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import uvicorn
from fastapi import FastAPI
from openenv.core import env_server
from pydantic import ConfigDict, Field

from grpo_env import portal
from grpo_env.bridges.openenv import OUR_ACTION
from grpo_env.bridges.openenv.gate import Gate
from grpo_env.bridges.stepping import Stepper
from grpo_env.environments.environment import Environment
from grpo_env.environments.tools.schemas import with_description
from grpo_env.errors import describe
from grpo_env.replies.calls import write_call
from grpo_env.rewards.verdict import Reward
from grpo_env.task import Task, as_messages, prompt_text
from grpo_env.terminal import warn

_NO_SCORE = "the episode has no score, through no fault of the reply. The host's log says why"


@dataclass(frozen=True)
class Limits:
    sessions: int
    message_mb: float
    turns: int


class Action(env_server.Action):
    model_config = ConfigDict(title=OUR_ACTION)

    text: str = Field("", description="The model's whole reply, with any tool calls in it.")
    type: Literal["reply", "list_tools", "call_tool"] = Field("reply", description="The last two are MCP's actions.")
    tool_name: str = Field("", description="For call_tool.")
    arguments: dict[str, Any] = Field(default_factory=dict, description="For call_tool.")


class Observation(env_server.Observation):
    text: str = Field(
        default="", description="What the model sees next: at first the prompt, with any tools described."
    )
    messages: list[dict[str, Any]] = Field(default_factory=list, description="The same, as chat messages.")
    tools: list[dict[str, Any]] = Field(default_factory=list, description="At first: the schemas of the tools.")
    task_counts: dict[str, int] = Field(default_factory=dict, description="At first: how many tasks each split has.")
    correct: bool | None = Field(default=None, description="At the end: whether the episode counts as right.")


class Refusal(Exception):
    """Its text is safe to send."""


class Session(env_server.Environment[Any, Any, Any]):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, env: Environment, most_turns: int) -> None:
        super().__init__()
        self._env, self._most_turns = env, most_turns
        self._stepper: Stepper | None = None

    def reset(self, seed: Any = None, episode_id: Any = None, **chosen: Any) -> Observation:
        """`seed` numbers the tasks of a `split`, which is train or eval. `task` names one by its id."""
        with _discreet():
            self.close()
            task = self._task(seed, chosen.get("split", "train"), chosen.get("task"))
            self._stepper = stepper = Stepper(self._env, task)
            portal.run(stepper.start)
            if stepper.reward:
                raise self._no_score(stepper.reward)
            prompt, tools = stepper.episode.prompt, self._env.tools_for(task)
            prefill = self._env.template_for(task).prefill
            return Observation(
                text=prompt_text(with_description(prompt, tools)) + prefill,
                messages=[] if prefill else list(map(dict, prompt)),
                tools=list(map(dict, tools)),
                task_counts={"train": len(self._env.tasks), "eval": len(self._env.held_out)},
            )

    def step(self, action: Action, timeout_s: float | None = None, **others: Any) -> env_server.Observation:
        with _discreet():
            if action.type == "list_tools":
                return self._tools()
            if action.type == "reply":
                return self._say(action.text)
            seen = self._say(write_call(action.tool_name, action.arguments))
            return env_server.CallToolObservation(
                tool_name=action.tool_name, result=seen.text, done=seen.done, reward=seen.reward
            )

    @property
    def state(self) -> env_server.State:
        return env_server.State(step_count=len(self._stepper.episode.actions) if self._stepper else 0)

    def get_metadata(self) -> Any:
        return super().get_metadata().model_copy(update={"name": self._env.name, "description": "Hosted by grpo-env."})

    def close(self) -> None:
        stepper, self._stepper = self._stepper, None
        if stepper:
            portal.run(stepper.end)

    def _task(self, seed: object, split: object, wanted: object) -> Task:
        env = self._env
        if wanted is not None:
            if task := next((each for each in (*env.tasks, *env.held_out) if each.id == str(wanted)), None):
                return task
            raise Refusal("there is no task with that id")
        if split not in ("train", "eval") or not isinstance(seed, int | None):
            raise Refusal("`seed` must be a whole number, and `split` train or eval")
        if not (tasks := env.held_out if split == "eval" else env.tasks or env.held_out):
            raise Refusal("no task is held out")
        return random.choice(tasks) if seed is None else tasks[seed % len(tasks)]

    def _say(self, reply: str) -> Observation:
        if not (stepper := self._stepper) or stepper.reward:
            raise Refusal("no episode is under way. Reset first")
        outcome = portal.run(stepper.say, self._env.template_for(stepper.episode.task).prefill + reply)
        if len(stepper.episode.actions) >= self._most_turns:
            outcome = portal.run(stepper.cut_off)
        if not isinstance(outcome, Reward):
            return Observation(text=prompt_text(outcome), messages=list(map(dict, as_messages(outcome))), reward=0.0)
        if outcome.score is None:  # a client could take a reward of None for 0
            raise self._no_score(outcome)
        return Observation(done=True, reward=outcome.score, correct=bool(outcome.correct))

    def _tools(self) -> env_server.Observation:
        task = self._stepper.episode.task if self._stepper else self._task(0, "train", None)
        tools = [
            env_server.Tool(
                name=each["name"], description=each.get("description", ""), input_schema=each.get("parameters", {})
            )
            for each in (tool["function"] for tool in self._env.tools_for(task))
        ]
        return env_server.ListToolsObservation(tools=tools)

    def _no_score(self, reward: Reward) -> Refusal:
        warn(f"an episode of task {self._stepper and self._stepper.episode.task.id} has no score: {reward.reason}")
        return Refusal(_NO_SCORE)


@contextlib.contextmanager
def _discreet() -> Iterator[None]:
    """OpenEnv sends a client the text of whatever is raised."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        warn(f"an episode failed: {describe(error)}")
        raise Refusal(_NO_SCORE) from None


def serve(env: Environment, listener: socket.socket, token: str, limits: Limits) -> None:
    """Returns when the process is told to stop."""
    app = FastAPI()
    server = env_server.HTTPEnvServer(lambda: Session(env, limits.turns), Action, Observation, limits.sessions)
    server.register_routes(app)
    most_bytes = int(limits.message_mb * (1 << 20))
    config = uvicorn.Config(Gate(app, token), ws_max_size=most_bytes, log_level="critical", timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])
