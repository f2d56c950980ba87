"""How an environment is asked to answer a turn, whichever way it was written.

An environment defines `respond`, for one episode, or `advance`, for a list of them. Each class is given the other
in terms of the one that it wrote, so both can be called on any environment, and through `super()`. Whatever either
raises makes an error of the episode that caused it.
"""

import asyncio
import contextlib
import functools
import inspect
import pickle
import reprlib
import weakref
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from grpo_env import concurrency
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.errors import InputError, RunError, describe_plugin_error
from grpo_env.rewards.rubric import Reward
from grpo_env.rewards.verdict import Cause, Verdict
from grpo_env.task import Task, is_message
from grpo_env.terminal import one_line

if TYPE_CHECKING:
    from grpo_env.environments.environment import Environment

Respond = Callable[[Episode], Awaitable[Outcome]]
Advance = Callable[[Sequence[Episode]], Sequence[Outcome]]

_threads: weakref.WeakKeyDictionary[Episode, concurrency.JobThread] = weakref.WeakKeyDictionary()


async def answer(env: "Environment", episode: Episode) -> Outcome:
    """The environment's answer to the episode's latest action."""
    if env.answers_in_batches or "advance" in vars(env):
        return await _guarded(functools.partial(_in_batches, env.advance), episode)
    return await _guarded(env.respond, episode)


def answer_all(respond: Respond, episodes: Sequence[Episode]) -> list[Outcome]:
    return concurrency.run(concurrency.gather(_guarded(respond, episode) for episode in episodes))


async def replay(env: "Environment", task: Task, actions: Sequence[str]) -> Reward | None:
    """The reward for these actions, played from the start. None if the episode would have gone on after them."""
    return await play_again(env, Episode(task, prompt=env.messages(task)), actions)


async def play_again(env: "Environment", episode: Episode, actions: Sequence[str]) -> Reward | None:
    for action in actions:
        episode.actions.append(action)
        if isinstance(outcome := await answer(env, episode), Reward):
            return outcome
        episode.observations.append(outcome)
    return None


async def complete_group(env: "Environment", episodes: Sequence[Episode], rewards: Sequence[Reward]) -> list[Reward]:
    """The rewards of one task's ended episodes, after the verifiers that score whole groups have seen them all."""
    rubric = env.owner(episodes[0].task).rubric
    if not rubric or not rubric.scores_groups or len(episodes) < 2:
        return list(rewards)
    return await rubric.score_group([episode.submission for episode in episodes], rewards)


def complete_class(cls: "type[Environment]") -> None:
    """Give a new subclass whichever of `respond` and `advance` it did not write.

    If it wrote both, `advance` is used.
    """
    writer = next(parent for parent in cls.__mro__ if {"respond", "advance"} & vars(parent).keys())
    if writer is not cls and "answers_in_batches" in vars(writer):
        return
    respond, advance = vars(writer).get("respond"), vars(writer).get("advance")
    added: dict[str, Any] = {"answers_in_batches": advance is not None}
    if advance is None:
        added["respond"] = respond = respond if inspect.iscoroutinefunction(respond) else _on_own_thread(respond)
        added["advance"] = lambda self, episodes: answer_all(respond.__get__(self), episodes)
    elif respond is None:
        added["respond"] = lambda self, episode: _in_batches(advance.__get__(self), episode)
    for name, value in added.items():
        setattr(cls, name, value)


def _on_own_thread(respond: Any) -> Callable[..., Awaitable[Outcome]]:
    """A plain `respond` may block.

    Each episode gets one thread for all its turns, since its state may be tied to it.
    """

    @functools.wraps(respond)
    async def threaded(env: "Environment", episode: Episode) -> Any:
        thread = _threads.get(episode) or _threads.setdefault(episode, concurrency.JobThread())
        outcome = await asyncio.wrap_future(thread.submit(lambda: respond.__get__(env)(episode)))
        return await outcome if inspect.isawaitable(outcome) else outcome

    return threaded


async def _in_batches(advance: Advance, episode: Episode) -> Outcome:
    """Calls `advance` on the caller's thread, with all the episodes that are waiting for it."""

    def start(episodes: list[Episode]) -> Future[list[Outcome]]:
        return concurrency.on_caller(lambda: _advance(advance, episodes))

    outcomes, place = await concurrency.in_batch(start, episode, key=advance)
    return (await asyncio.wrap_future(outcomes))[place]


def _advance(advance: Advance, episodes: list[Episode]) -> list[Outcome]:
    """If a batch raises, its episodes are put back as they were and asked one by one, to find the one to blame."""
    before = None
    with contextlib.suppress(Exception):
        before = pickle.dumps([(episode.state, episode.tries) for episode in episodes]) if len(episodes) > 1 else None
    try:
        outcomes = list(advance(episodes))
    except (InputError, RunError):
        raise
    except (Exception, SystemExit) as error:
        if before is None:
            return [_raised(error)] * len(episodes)
        for episode, (state, tries) in zip(episodes, pickle.loads(before), strict=True):
            episode.state, episode.tries = state, tries
        return [_advance(advance, [episode])[0] for episode in episodes]
    if len(outcomes) != len(episodes):
        return [_error(f"advance gave {len(outcomes)} answers for {len(episodes)} episodes")] * len(episodes)
    return outcomes


async def _guarded(respond: Respond, episode: Episode) -> Outcome:
    try:
        outcome: object = await respond(episode)
    except (InputError, RunError):
        raise
    except (Exception, SystemExit) as error:
        return _raised(error)
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():  # by us, and not by something that it awaited
            raise
        return _raised(error)
    if isinstance(outcome, Reward):
        is_sound = outcome.status != "scored" or Verdict.of(outcome.score).status == "scored"
        return outcome if is_sound else _error(f"the environment's reward is {outcome.score!r}, not a finite number")
    if isinstance(outcome, str) or (isinstance(outcome, list | tuple) and outcome and all(map(is_message, outcome))):
        return outcome
    return _error(f"the environment answered {reprlib.repr(outcome)}; return a Reward, text or chat messages")


def _raised(error: BaseException) -> Reward:
    return _error(f"the environment raised {describe_plugin_error(error)}")


def _error(reason: str) -> Reward:
    return Reward(None, one_line(reason, 400), status="error", cause=Cause.ENVIRONMENT)
