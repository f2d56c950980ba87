"""Shares out a server's sessions, of which it often allows just one, among any number of episodes.

An episode takes a session when it has something to say, and keeps it until another needs it. It then gets a new one at
its next turn, and plays its earlier actions again. The server must answer those as it did before.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from openenv.core.client_types import StepResult
from openenv.core.generic_client import GenericEnvClient
from websockets.exceptions import WebSocketException

from grpo_env.credentials import redact
from grpo_env.web import MAX_ANSWER_BYTES, Server

Result = StepResult[dict[str, Any]]

PAUSE_SECONDS = 0.02


class ServerFailed(Exception):
    """Its text completes a sentence that starts with the server's name."""


class BadAction(Exception):
    """The server's schema does not allow the action, and its episode is as it was."""


class _Full(ServerFailed):
    pass


class _Client(GenericEnvClient):
    async def _ensure_connected(self) -> None:
        """The package would connect again in silence, and the next step would be paid by a session that is not ours."""


@dataclass(eq=False)
class Play:
    """One episode at the server: how it is reset, what that must show, and each action with what it showed."""

    reset: Mapping[str, Any]
    first: str | None = None
    steps: list[tuple[Mapping[str, Any], str]] = field(default_factory=list)
    client: _Client | None = None


class Sessions:
    """`shown` gives the text of an observation that must repeat."""

    def __init__(self, server: Server, most: int, seconds: float, shown: Callable[[Result], str]) -> None:
        self._server, self._most, self._seconds, self._shown = server, most, seconds, shown
        self._holders: set[Play] = set()
        self._idle: dict[Play, None] = {}  # the longest idle first
        self._queue = asyncio.Lock()

    async def reset(self, play: Play, arguments: Mapping[str, Any]) -> Result:
        """For looking at tasks, one after another in the same session."""
        play.reset = arguments
        result: Result = await (self._answer(play.client.reset(**arguments)) if play.client else self._open(play))
        return result

    async def step(self, play: Play, action: Mapping[str, Any]) -> Result:
        self._idle.pop(play, None)
        try:
            if not play.client:
                await self._open(play)
                for earlier, shown in play.steps:
                    if self._shown(await self._send(play, earlier)) != shown:
                        raise ServerFailed(
                            "answers the same actions differently, so each episode needs its own session"
                        )
            result = await self._send(play, action)
        finally:
            self._idle |= {play: None} if play.client else {}
        play.steps.append((action, self._shown(result)))
        return result

    async def close(self, play: Play) -> None:
        self._idle.pop(play, None)
        client, play.client = play.client, None
        try:
            with contextlib.suppress(OSError, WebSocketException):
                await (client.close() if client else asyncio.sleep(0))
        finally:
            if not play.client:
                self._holders.discard(play)

    async def _send(self, play: Play, action: Mapping[str, Any]) -> Result:
        assert play.client
        result: Result = await self._answer(play.client.step(dict(action)))
        return result

    async def _open(self, play: Play) -> Result:
        """A server that is full, with others' sessions or with one that we have just left, is asked again."""
        deadline = time.monotonic() + self._seconds
        while True:
            await self._wait_for_a_place(play)
            play.client = client = _Client(
                str(self._server),
                message_timeout_s=self._seconds,
                max_message_size_mb=MAX_ANSWER_BYTES >> 20,
                websocket_ping_timeout_s=self._seconds,
                headers=dict(self._server.headers),
            )
            try:
                await self._answer(client.connect())
                result: Result = await self._answer(client.reset(**play.reset))
            except _Full:
                await self.close(play)
                if self._holders:
                    deadline = time.monotonic() + self._seconds
                    if self._idle:
                        await self.close(next(iter(self._idle)))
                elif time.monotonic() > deadline:
                    raise
                await asyncio.sleep(PAUSE_SECONDS)
                continue
            if play.first not in (None, self._shown(result)):
                raise ServerFailed("gave another task than before for the same seed")
            return result

    async def _wait_for_a_place(self, play: Play) -> None:
        async with self._queue:
            while len(self._holders) >= self._most:
                await (self.close(next(iter(self._idle))) if self._idle else asyncio.sleep(PAUSE_SECONDS))
            self._holders.add(play)

    async def _answer(self, request: Any) -> Any:
        try:
            return await request
        except TimeoutError:
            raise ServerFailed(f"does not answer (timed out after {self._seconds:g} s)") from None
        except (OSError, WebSocketException, ValueError) as error:
            raise ServerFailed(f"is out of reach ({redact(str(error))[:200]})") from None
        except RuntimeError as error:
            said = redact(str(error)).removeprefix("Server error: ")[-300:]
            if said.endswith("(code: VALIDATION_ERROR)"):
                raise BadAction from None
            if not said.endswith("(code: CAPACITY_REACHED)"):
                raise ServerFailed(f"failed: {said}") from None
            if most := re.search(r"\d+/([1-9]\d*)", said):
                self._most = min(self._most, int(most[1]))
            raise _Full("has no free session") from None
