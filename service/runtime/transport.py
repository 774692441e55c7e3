"""uvicorn's HTTP protocol, with three changes. They rest on its internals, so pyproject.toml bounds its version."""

import asyncio
import sys
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# From here on the data goes to the real transport at once, whose flow control then sees it.
_HELD_BYTES = 16_384
MAX_HEAD_BYTES = 2**20


class _Gathering:
    """Sends what is written in one turn of the event loop as one packet.

    uvicorn writes a reply's head and body apart, and each WebSocket message alone. For small replies those
    system calls are a fifth of the server's work.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._call_soon = asyncio.get_running_loop().call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _HELD_BYTES:
            self._flush()
            self._transport.write(data)
            return
        if not self._held:
            self._call_soon(self._flush)
        self._held += data

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)


class Protocol(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(_Gathering(transport))  # type: ignore[arg-type]

    def data_received(self, data: bytes) -> None:
        self._data = data
        HttpToolsProtocol.data_received(self, data)
        self._data = b""
        # uvicorn keeps a request's line and headers however long they grow, and they come before any key.
        in_head = self.cycle is None or self.cycle.scope is not self.scope
        self._head_bytes = self._head_bytes + len(data) if in_head else 0
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response("The request's line and headers are too long.")

    def _should_upgrade(self) -> bool:
        return True

    def handle_websocket_upgrade(self) -> None:
        """Java's client and `curl --http2` offer to upgrade to HTTP/2, and uvicorn would drop that request's body."""
        if super()._should_upgrade():
            super().handle_websocket_upgrade()
            return
        method, offer = self.parser.get_method(), sys.exception()
        if method == b"CONNECT" or not isinstance(offer, httptools.HttpParserUpgrade):
            self.send_400_response("This server is not a proxy.")
            return
        headers = b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"%s %s HTTP/1.1\r\n%s\r\n%s" % (method, self.url, headers, self._data[offer.args[0] :]))
