"""Decides which requests reach OpenEnv's server, which has no access control of its own."""

import secrets
from collections.abc import Mapping

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Its other routes would start episodes outside any session, and so past the limit on those.
_ROUTES = {("websocket", "/ws"), ("http", "/schema"), ("http", "/metadata"), ("http", "/health")}


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope, dict(scope["headers"]))
        await (PlainTextResponse(*refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope, headers: Mapping[bytes, bytes]) -> tuple[str, int] | None:
        if (scope["type"], scope["path"]) not in _ROUTES:
            return "Episodes are played through the WebSocket at /ws.", 404
        if scope["path"] == "/health":
            return None
        if not self._token:  # then it is on loopback, which any web page in the user's browser can reach
            return ("A web page needs a token.", 403) if b"origin" in headers else None
        is_right = secrets.compare_digest(headers.get(b"authorization", b""), f"Bearer {self._token}".encode())
        return None if is_right else ("Send the host's token, as a bearer token.", 401)
