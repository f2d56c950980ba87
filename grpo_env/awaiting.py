"""Ways for a coroutine to wait: for several others, for blocking work, and for a batch that it has joined."""

import asyncio
import contextvars
import functools
import math
import queue
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import anyio

T = TypeVar("T")
R = TypeVar("R")


async def each(function: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int | None = None) -> list[R]:
    """Call `function` on all the items side by side. If one call fails, the others are cancelled, and it is raised.

    pages = await each(fetch, urls, at_once=8)
    """
    items = list(items)
    if len(items) == 1:
        return [await function(items[0])]
    results: dict[int, R] = {}
    places = iter(range(len(items)))

    async def call_the_next() -> None:
        for place in places:
            results[place] = await function(items[place])
            if not at_once:
                return

    try:
        async with anyio.create_task_group() as group:
            for _ in range(min(len(items), at_once or len(items))):
                group.start_soon(call_the_next)
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    return [results[place] for place in range(len(items))]


async def in_thread(function: Callable[..., R], *arguments: Any) -> R:
    """Call a function that blocks, without holding up other episodes. If the caller is cancelled, it does not wait.

    output = await in_thread(sandbox.run, program)
    """
    unlimited = anyio.CapacityLimiter(math.inf)
    return await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=unlimited)


def is_being_cancelled() -> bool:
    """Tells our own cancelling of this task from a `CancelledError` out of something that a plugin awaited."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


class DedicatedThread:
    """As `in_thread`, but always the same one, for state that is tied to a thread, such as a SQLite connection.

    It is a daemon, which a `ThreadPoolExecutor` is not, so a plugin that hangs cannot keep the process alive.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] | None = None

    async def call(self, function: Callable[..., R], *arguments: Any) -> R:
        if self._jobs is None:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=_do_jobs, args=(self._jobs,), daemon=True).start()
            self._stop = weakref.finalize(self, self._jobs.put, None)
        result: Future[R] = Future()
        self._jobs.put(functools.partial(contextvars.copy_context().run, _fill, result, function, arguments))
        return await asyncio.wrap_future(result)

    def close(self) -> None:
        """The thread ends after its last job. A later call starts another."""
        if self._jobs is not None:
            self._stop()
            self._jobs = None


def _do_jobs(jobs: "queue.SimpleQueue[Callable[[], None] | None]") -> None:
    while job := jobs.get():
        job()
        del job  # it may hold the last reference to the thread's owner


def _fill(result: Future[R], function: Callable[..., R], arguments: Sequence[Any]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(function(*arguments))
        except StopIteration as error:  # an asyncio future refuses to hold one
            result.set_exception(RuntimeError("StopIteration").with_traceback(error.__traceback__))
        except BaseException as error:
            result.set_exception(error)


@dataclass
class _Batch(Generic[T, R]):
    items: list[T]
    done: anyio.Event = field(default_factory=anyio.Event)
    results: Sequence[R] | None = None


class Batcher(Generic[T, R]):
    """Joins the items of all coroutines that arrive at the same moment. The first to arrive does the work for all."""

    def __init__(self) -> None:
        self._open: dict[int, _Batch[T, R]] = {}  # by the thread of their event loop

    async def join(self, item: T, work: Callable[[list[T]], Awaitable[Sequence[R]]]) -> R:
        while batch := self._open.get(threading.get_ident()):
            place = len(batch.items)
            batch.items.append(item)
            await batch.done.wait()
            if batch.results is not None:  # otherwise the first was cancelled or failed, and this one tries again
                return batch.results[place]
        return await self._lead(_Batch([item]), work)

    async def _lead(self, batch: _Batch[T, R], work: Callable[[list[T]], Awaitable[Sequence[R]]]) -> R:
        try:
            self._open[threading.get_ident()] = batch
            try:
                size = 0
                while size < len(batch.items):
                    size = len(batch.items)
                    await anyio.lowlevel.checkpoint()
            finally:
                del self._open[threading.get_ident()]
            batch.results = await work(batch.items)
            return batch.results[0]
        finally:
            batch.done.set()
