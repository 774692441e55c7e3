"""End an SSE stream or a WebSocket when its key is revoked or the server stops."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# WebSocket close codes, with their reasons.
REVOKED = (1008, "The API key was revoked.")
STOPPING = (1012, "The server is stopping. Connect again.")
_CHECK_SECONDS = 1

Ending = tuple[int, str]


class Stream:
    """Closes the stream towards the client, which the route then sees as an ordinary disconnection."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._is_websocket = scope["type"] == "websocket"
        self._open = self._cut = False

    async def run(self, app: ASGIApp, reason_to_end: Callable[[], Awaitable[Ending | None]]) -> None:
        watcher = asyncio.create_task(self._watch(reason_to_end))
        try:
            await app(self._scope, self._receive, self._pass_on)
        finally:
            watcher.cancel()
        if self._open and not self._is_websocket:
            await self._close(STOPPING)

    async def _pass_on(self, message: Message) -> None:
        if self._cut:
            return
        kind = message["type"]
        self._open = kind in ("http.response.start", "websocket.accept", "websocket.send") or message.get(
            "more_body", False
        )
        await self._send(message)

    async def _watch(self, reason_to_end: Callable[[], Awaitable[Ending | None]]) -> None:
        ending = None
        while not (ending and self._open):
            await asyncio.sleep(_CHECK_SECONDS)
            ending = await reason_to_end()
        await self._close(ending)

    async def _close(self, ending: Ending) -> None:
        self._open, self._cut = False, True
        with suppress(OSError):
            if self._is_websocket:
                await self._send({"type": "websocket.close", "code": ending[0], "reason": ending[1]})
            else:
                await self._send({"type": "http.response.body"})
