"""The life of an episode: it is started, each of its turns is answered, and it is ended however it goes.

Players, wrappers and the audit all reach an environment through these functions. They let its methods be plain or
async, and turn whatever one raises into an error of the episode that caused it.
"""

import asyncio
import contextlib
import functools
import inspect
import reprlib
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Protocol

import anyio

from grpo_env.awaiting import DedicatedThread, is_being_cancelled
from grpo_env.environments.advance import AdvanceAdapter
from grpo_env.environments.episode import Episode, Outcome, environment_error
from grpo_env.errors import InputError, RunError, describe_plugin_error
from grpo_env.rewards.verdict import Reward, Verdict
from grpo_env.task import Task, is_message
from grpo_env.terminal import warn

_threads = weakref.WeakKeyDictionary[Episode, DedicatedThread]()
_started = weakref.WeakKeyDictionary[Episode, list["Playable"]]()
_adapters = weakref.WeakKeyDictionary[object, AdvanceAdapter]()


class Playable(Protocol):
    """What these functions need of an `Environment`."""

    @property
    def overrides_advance(self) -> bool: ...

    def layers_for(self, task: Task) -> Sequence["Playable"]: ...

    def start_episode(self, episode: Episode) -> Any: ...

    def respond(self, episode: Episode) -> Any: ...

    def advance(self, episodes: Sequence[Episode]) -> Sequence[Outcome]: ...

    def end_episode(self, episode: Episode) -> Any: ...


@contextlib.asynccontextmanager
async def playing(env: Playable, episode: Episode) -> AsyncIterator[Reward | None]:
    """Starts the episode, and ends it with the block. Yields an error if it could not be started, and else None."""
    try:
        yield await start(env, episode)
    finally:
        await end(episode)


async def start(env: Playable, episode: Episode) -> Reward | None:
    """Starts it in each layer, the innermost first. Whatever comes of that, `end` must follow."""

    async def started() -> None:
        for layer in reversed(env.layers_for(episode.task)):
            _started.setdefault(episode, []).append(layer)
            await call(layer.start_episode, episode)

    failure: Reward | None = await guarded(started)
    return failure


async def answer(env: Playable, episode: Episode) -> Outcome:
    """The environment's answer to the episode's latest action."""
    if env.overrides_advance:
        adapter = _adapters.setdefault(env, AdvanceAdapter())
        return _checked(await guarded(functools.partial(adapter.respond, env.advance, episode)))
    return await respond(env, episode)


async def respond(env: Playable, episode: Episode) -> Outcome:
    return _checked(await guarded(functools.partial(call, env.respond, episode)))


async def end(episode: Episode) -> None:
    """Ends it in each layer that began to start it, even if it was cancelled. It has its reward, so a failure warns."""
    with anyio.CancelScope(shield=True):
        for layer in reversed(_started.pop(episode, [])):
            try:
                await call(layer.end_episode, episode)
            except Exception as error:
                warn(f"an episode of task {episode.task.id} was not ended cleanly: {describe_plugin_error(error)}")
        if episode.workspace:
            await call(_close_workspace, episode)
        if thread := _threads.pop(episode, None):
            thread.close()


def _close_workspace(episode: Episode) -> None:
    if workspace := episode.workspace:
        episode.workspace = None
        workspace.close()


async def call(method: Callable[[Episode], Any], episode: Episode) -> Any:
    """A plain method may block, so it runs on a thread. An episode keeps one, since its state may be tied to it."""
    if inspect.iscoroutinefunction(method):
        return await method(episode)
    result = await _threads.setdefault(episode, DedicatedThread()).call(method, episode)
    return await result if inspect.isawaitable(result) else result


async def guarded(work: Callable[[], Awaitable[Any]]) -> Any:
    """The result of an environment's work, or an error for its episode. Our own two errors stop the run."""
    try:
        return await work()
    except (InputError, RunError):
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
            raise
        return environment_error(f"the environment raised {describe_plugin_error(error)}")


def _checked(outcome: object) -> Outcome:
    if isinstance(outcome, Reward):
        if outcome.status == "scored" and Verdict.of(outcome.score).status != "scored":
            return environment_error(f"the environment's reward is {outcome.score!r}, not a finite number")
        return outcome
    if isinstance(outcome, str) or (isinstance(outcome, list | tuple) and outcome and all(map(is_message, outcome))):
        return outcome
    return environment_error(
        f"the environment answered {reprlib.repr(outcome)}; return a Reward, text or chat messages"
    )
