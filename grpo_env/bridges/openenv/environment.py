"""The `openenv` environment: someone else's server. A task is a seed, and the reward is the sum of the server's."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from grpo_env import portal
from grpo_env.bridges.openenv import require_openenv
from grpo_env.bridges.openenv.dialect import Dialect
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode, Outcome, environment_error
from grpo_env.environments.toolbox import MOST_CALLS_A_TURN
from grpo_env.environments.tools.schemas import Schema, with_types
from grpo_env.errors import InputError, unknown
from grpo_env.registry.hooks import environment
from grpo_env.replies import ToolCall
from grpo_env.rewards.verdict import Reward, Verdict
from grpo_env.task import Message, Task, is_message
from grpo_env.terminal import notice
from grpo_env.web import CallFailed, Server

if TYPE_CHECKING:
    from grpo_env.bridges.openenv.sessions import Play, Result

HELD_OUT_SHARE = 0.2
MOST_PROMPTS_OF_A_GAME = 10  # with more different first observations than this, each is taken for a task of its own
_BAD_ACTION = "Error: the environment does not accept that action."


@dataclasses.dataclass
class _State:
    play: "Play"
    rewards: list[float] = dataclasses.field(default_factory=list)


@environment(name="openenv")
class OpenEnv(Environment):
    """Someone else's OpenEnv server, at the option `url`."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        seeds: int = 250,
        prompt: str = "",
        action_field: str | None = None,
        observation_field: str = "",
        action: dict[str, Any] | None = None,
        reset: dict[str, Any] | None = None,
        reward: Literal["sum", "last"] = "sum",
        sessions: int = 64,
        timeout: float = 300,
    ) -> None:
        if min(seeds, sessions, timeout) <= 0:
            raise InputError("openenv.seeds, openenv.sessions and openenv.timeout must be above 0.")
        require_openenv()
        self._server, self._prompt, self._reset, self._reward = Server.at(url, token), prompt, reset or {}, reward
        self._read = observation_field.replace(",", " ").split()
        self._dialect = Dialect(portal.run(self._schema, timeout), action_field, self._read, action or {})
        from grpo_env.bridges.openenv import sessions as protocol

        self._protocol = protocol
        self._sessions = protocol.Sessions(self._server, sessions, timeout, self._shown)
        self._tools: Sequence[Schema] = self._dialect.own_tools()
        self._resets_afresh = False  # some servers heed only the first seed of a session
        self.grades_unfinished = not self._dialect.is_ours  # many servers pay each step, and never end an episode
        tasks, held_out = portal.run(self._look_at_tasks, seeds)
        how = f"replies go into {self._dialect.text_field!r}" if self._dialect.text_field else "the model calls tools"
        notice(f"{self._server}: {len(tasks) + len(held_out):,} tasks from up to {seeds:,} seeds; {how}")
        super().__init__(tasks, held_out=held_out, name="openenv")

    def tools_for(self, task: Task) -> list[Schema]:
        return list(task.get("server_tools", self._tools))

    async def start_episode(self, episode: Episode) -> None:
        episode.state_of(self)["state"] = _State(self._protocol.Play(episode.task["reset"], episode.task["first"]))

    async def respond(self, episode: Episode) -> Outcome:
        state: _State = episode.state_of(self)["state"]
        schemas = {tool["function"]["name"]: tool for tool in self.tools_for(episode.task)}
        calls = [*episode.read_calls(episode.actions[-1])][:MOST_CALLS_A_TURN] if schemas else []
        episode.tool_calls += [dataclasses.replace(call, turn=len(episode.actions) - 1) for call in calls]
        try:
            if self._dialect.text_field:
                return await self._step(state, self._dialect.action_of_reply(episode.actions[-1]))
            if not calls and self._dialect.has_mcp_tools:
                return self._reward_of(state, {})
            return await self._make_calls(state, calls or [ToolCall(failure="call a tool to act")], schemas)
        except self._protocol.ServerFailed as error:
            return environment_error(f"{self._server} {error}")

    async def score_unfinished(self, episode: Episode) -> Reward | None:
        return self._reward_of(episode.state_of(self)["state"], {"correct": False})

    async def end_episode(self, episode: Episode) -> None:
        if state := episode.state_of(self).get("state"):
            await self._sessions.close(state.play)

    async def _make_calls(self, state: _State, calls: Sequence[ToolCall], schemas: Mapping[str, Schema]) -> Outcome:
        results: list[Message] = []
        for call in calls:
            outcome: Outcome = f"Error: {call.failure or 'there is no such tool'}. The tools are: {', '.join(schemas)}"
            if call.name in schemas and not call.failure:
                typed = dataclasses.replace(call, arguments=with_types(call.arguments, schemas[call.name]))
                outcome = await self._step(state, self._dialect.action_of_call(typed))
            if isinstance(outcome, Reward):
                return outcome
            results.append({"role": "tool" if call.name else "user", "content": outcome})
        return results

    async def _step(self, state: _State, action: Mapping[str, Any]) -> Outcome:
        try:
            result = await self._sessions.step(state.play, action)
        except self._protocol.BadAction:
            return _BAD_ACTION
        if (
            isinstance(failure := result.observation.get("error"), Mapping)
            and failure.get("error_type") == "transport_error"
        ):
            raise self._protocol.ServerFailed(f"could not reach its tool: {failure.get('message')}")
        state.rewards += [] if result.reward is None else [float(result.reward)]
        if not result.done:
            return self._messages(result) or self._shown(result) or "(nothing was shown)"
        if not state.rewards:
            raise self._protocol.ServerFailed("ended the episode without any reward")
        return self._reward_of(state, result.observation)

    def _reward_of(self, state: _State, last: Mapping[str, Any]) -> Reward:
        verdict = Verdict.of(math.fsum(state.rewards if self._reward == "sum" else state.rewards[-1:]))
        if verdict.score is None:
            return environment_error(f"{self._server} gave a reward that is not a finite number")
        said = (last[name] for name in ("correct", "is_success", "success") if isinstance(last.get(name), bool))
        return Reward(verdict.score, verdict.reason, next(said, verdict.passed), parts={"return": verdict})

    def _shown(self, result: "Result") -> str:
        return self._dialect.shown(result.observation)

    def _messages(self, result: "Result") -> list[Message]:
        """Our own host also gives its text as chat messages."""
        return list(filter(is_message, result.observation.get("messages", ()))) if self._dialect.is_ours else []

    async def _schema(self, seconds: float) -> Mapping[str, Any]:
        try:
            schema: Mapping[str, Any] = json.loads(await self._server.call("GET", "/schema", seconds))
            return {"action": dict(schema["action"])}
        except CallFailed as error:
            advice = "Give its token with --option openenv.token=env:VARIABLE" if error.status in (401, 403) else ""
            raise InputError(
                f"{self._server} {error}. {advice or 'Check that an OpenEnv server runs there'}."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._server} is not an OpenEnv server: its /schema describes no action.") from None

    async def _look_at_tasks(self, seeds: int) -> tuple[list[Task], list[Task]]:
        """The training tasks and the held-out ones."""
        play = self._protocol.Play({})
        try:
            first = await self._sessions.reset(play, {**self._reset, "seed": 0})
            in_the_same_session = self._shown(await self._sessions.reset(play, {**self._reset, "seed": 1}))
            for name in set(self._read) - first.observation.keys():
                raise unknown("field of the server's observation", name, first.observation)
            if self._dialect.has_mcp_tools:
                self._tools = await self._list_tools(play)
            await self._sessions.close(play)
            self._resets_afresh = (await self._task(play, 1))["first"] != in_the_same_session
            await self._sessions.close(play)
            if (await self._task(play, 0))["first"] != self._shown(first):
                raise InputError(
                    f"{self._server} gave two different observations for the seed 0, so a group would not share one "
                    "task. It may need more arguments, in openenv.reset. If only an id or a time differs, name the "
                    "fields to read in openenv.observation_field."
                )
            if self._dialect.is_ours:
                counts = {split: min(count, seeds) for split, count in first.observation["task_counts"].items()}
                training = [await self._task(play, seed, split="train") for seed in range(counts["train"])]
                return training, [await self._task(play, seed, split="eval") for seed in range(counts["eval"])]
            return _split([await self._task(play, seed) for seed in range(seeds)])
        except (self._protocol.ServerFailed, self._protocol.BadAction) as error:
            raise InputError(f"{self._server} {str(error) or 'refuses the arguments of its reset'}.") from None
        finally:
            await self._sessions.close(play)

    async def _list_tools(self, play: "Play") -> list[Schema]:
        listed = (await self._sessions.step(play, {"type": "list_tools"})).observation.get("tools", ())
        play.steps.clear()
        described = (
            {"name": t["name"], "description": t["description"], "parameters": t["input_schema"]} for t in listed
        )
        return [{"type": "function", "function": function} for function in described]

    async def _task(self, play: "Play", seed: int, **chosen: str) -> Task:
        arguments = {**self._reset, **chosen, "seed": seed}
        if self._resets_afresh:
            await self._sessions.close(play)
        result = await self._sessions.reset(play, arguments)
        shown, messages = self._shown(result), self._messages(result)
        if not (text := f"{self._prompt}\n\n{shown}".strip()):
            raise InputError(
                f"{self._server} shows nothing at the start. Say what to do, in --option openenv.prompt=TEXT."
            )
        columns = {"reset": arguments, "first": shown}
        if messages:
            columns["server_tools"] = result.observation["tools"]
            messages = [{"role": "system", "content": self._prompt}, *messages] if self._prompt else messages
        return Task(f"{chosen.get('split', 'seed')}-{seed}", messages or text, columns=columns)


def _split(tasks: list[Task]) -> tuple[list[Task], list[Task]]:
    """Where a server has few tasks, many seeds lead to each, and none of those may be on both sides."""
    distinct = {task.text: task for task in reversed(tasks)}
    if len(distinct) > MOST_PROMPTS_OF_A_GAME:
        tasks = [task for task in tasks if distinct[task.text] is task]
    training = len(tasks) - int(HELD_OUT_SHARE * len(tasks))
    return tasks[:training], tasks[training:]
