"""Connections that stay open, and are made again when they break: server-sent events and the WebSocket."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx
import orjson

from elman_client import frames
from elman_client.errors import Unavailable, from_problem
from elman_client.transport import Query, Transport

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_REOPEN_SECONDS = 0.2
# The service writes to an idle stream every 15 s.
_DEAD_SECONDS = 45


def follow(api: Transport, path: str, query: Query, after: int | None) -> Iterator[dict[str, Any]]:
    """Yield each event's data with its `id`, without end. A new connection carries on after the last id."""
    while True:
        with ExitStack() as stack:
            headers = {} if after is None else {"Last-Event-ID": str(after)}
            response = api.retrying(partial(_enter, stack, api, path, query, headers))
            with suppress(httpx.TransportError, Unavailable):
                for fields in _events(response.iter_bytes()):
                    data = orjson.loads(fields[b"data"])
                    if fields.get(b"event") == b"problem":
                        raise from_problem(data)
                    after = int(fields[b"id"])
                    yield data | {"id": after}
        time.sleep(_REOPEN_SECONDS)


def _enter(stack: ExitStack, api: Transport, path: str, query: Query, headers: dict[str, str]) -> httpx.Response:
    return stack.enter_context(api.open("GET", path, query, headers=headers, silence_seconds=_DEAD_SECONDS))


def _events(pieces: Iterable[bytes]) -> Iterator[dict[bytes, bytes]]:
    """Lines are split as bytes: `iter_lines` also splits at U+2028 and the like, which a label may hold."""
    fields: dict[bytes, bytes] = {}
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        for line in lines:
            if line.strip():
                name, _, value = line.partition(b":")
                fields[name] = value.strip()
            elif b"data" in fields:
                yield fields
                fields = {}


class Socket:
    """Asks one thing at a time, and sends it again on a new connection if no answer comes."""

    def __init__(self, api: Transport) -> None:
        self._api = api
        self._stack = ExitStack()
        self._connection: ClientConnection | None = None

    def ask(self, message: dict[str, Any]) -> dict[str, Any]:
        text = frames.to_json(message)
        return self._api.retrying(lambda: self._exchange(text))

    def close(self) -> None:
        self._connection = None
        self._stack.close()

    def _exchange(self, text: bytes) -> dict[str, Any]:
        from websockets.exceptions import InvalidStatus, WebSocketException

        try:
            connection = self._connection = self._connection or self._connect()
            connection.send(text, text=True)
            reply = orjson.loads(connection.recv(self._api.timeout))
        except InvalidStatus as error:
            refused = error.response
            raise self._api.refusal(refused.status_code, refused.headers, bytes(refused.body or b"")) from None
        except (OSError, WebSocketException) as error:
            kind = httpx.ReadError if self._connection else httpx.ConnectError
            self.close()
            raise kind(str(error)) from error
        del reply["id"]
        if "error" in reply:
            raise from_problem(reply["error"])
        return reply

    def _connect(self) -> "ClientConnection":
        from websockets.sync.client import connect

        url = f"ws{self._api.url.removeprefix('http')}/v1/stream"
        proxy: Any = None if self._api.direct else True
        opening = connect(url, additional_headers=self._api.headers, proxy=proxy, max_size=None, compression=None)
        connection = self._stack.enter_context(opening)
        self._api.reached = True
        return connection
