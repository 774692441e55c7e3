"""The one middleware: origin, key, limits, errors, metrics and the log, at a few microseconds a request."""

from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from time import perf_counter
from typing import Any

from fastapi import FastAPI
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect

from service.db.keys import Key
from service.errors import InvalidData, Overloaded
from service.settings import Settings
from service.web import bodies, problems, streams
from service.web.access import Keyring
from service.web.origins import OriginCheck, is_forwarded
from service.web.request_log import RequestLog, assign_id
from service.web.routing import Endpoint, Endpoints

_NO_SNIFFING = (b"x-content-type-options", b"nosniff")
_JSON = (b"content-type", b"application/json")
_CLIENT_LEFT = 499

Headers = dict[bytes, bytes]


@dataclass(slots=True)
class Slots:
    """A limit on what may happen at once. Whoever finds it full is turned away, not queued."""

    limit: int
    what: str
    used: int = 0

    def __enter__(self) -> None:
        if self.used >= self.limit:
            raise Overloaded(f"The server is at its limit of {self.limit} {self.what}. Try again in a moment.")
        self.used += 1

    def __exit__(self, *_: object) -> None:
        self.used -= 1


class Gate:
    """Decides which requests reach the routes. Make it once the application has all of them."""

    def __init__(self, app: FastAPI, *, loopback: bool) -> None:
        settings: Settings = app.state.settings
        self.endpoints = Endpoints(app.routes)
        self.keys_required = settings.require_keys or bool(settings.allowed_hosts) or not loopback
        self.requests = Slots(settings.max_requests, "requests in progress")
        self.large_bodies = Slots(settings.max_large_requests, "large requests in progress")
        self.streams = Slots(settings.max_streams, "open streams")
        self.stopping = False
        self._origins = OriginCheck(settings, keys_required=self.keys_required)
        self.keyring = Keyring(app.state.database)
        self._body_limit = settings.max_body_mb << 20
        self._upload_limit = settings.max_upload_mb << 20

    def requires_key(self, scope: Scope, headers: Headers) -> bool:
        return self.keys_required or is_forwarded(scope, headers)

    async def admit(self, scope: Scope, headers: Headers, endpoint: Endpoint) -> Key | None:
        self._origins.check(headers.get(b"host", b""), headers.get(b"origin"))
        key = None
        if endpoint.needed and (b"authorization" in headers or self.requires_key(scope, headers)):
            key = await self.keyring.admit(headers.get(b"authorization"), endpoint.needed)
        bodies.check_url(scope["path"], scope["query_string"])
        if endpoint.refuses_query and scope["query_string"]:
            raise InvalidData("query: This call takes none. Remove all from the ? on.", code="invalid_request")
        return key

    async def with_large_body(
        self, app: ASGIApp, scope: Scope, receive: Receive, send: Send, endpoint: Endpoint, length: int
    ) -> None:
        limit = self._upload_limit if endpoint.is_upload else self._body_limit
        if length > limit:
            raise bodies.too_large(limit)
        with ExitStack() as held:
            # A body of unstated size takes its slot once it proves to be large.
            take_slot = cache(lambda: held.enter_context(self.large_bodies))
            if length:
                take_slot()
            body = bodies.bounded(receive, limit, on_large=take_slot)
            await app(scope, body if endpoint.is_upload else await bodies.checked_json(body), send)

    async def reason_to_end(self, key: Key | None) -> streams.Ending | None:
        if self.stopping:
            return streams.STOPPING
        # While the database is down the key cannot be checked, but neither is there anything to send.
        with suppress(Exception):
            if key and not await self.keyring.find(key.digest):
                return streams.REVOKED
        return None


class Guard:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app, self._gate, self._log = app, gate, RequestLog()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        started = perf_counter()
        headers: Headers = dict(scope["headers"])
        identity = (b"x-request-id", assign_id(headers.get(b"x-request-id")))
        endpoint = self._gate.endpoints.find(scope.get("method", "WEBSOCKET"), scope["path"])
        status, key, bug = 0, None, None

        # Not itself a coroutine, which saves one for each message.
        def reply(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message.get("status") or (101 if message["type"] == "websocket.accept" else 403)
                message["headers"] = [*message.get("headers", ()), identity, _NO_SNIFFING]
            return send(message)

        try:
            scope["auth"] = key = await self._gate.admit(scope, headers, endpoint)
            await self._serve(scope, receive, reply, headers, endpoint)
        except (ClientDisconnect, WebSocketDisconnect):
            status = status or _CLIENT_LEFT
        except Exception as error:
            scope["problem"] = problems.problem(error)
            bug = error if scope["problem"]["status"] == 500 else None
            with suppress(OSError):
                await _refuse(scope, receive, reply, status, error)
        finally:
            seconds = perf_counter() - started
            endpoint.tally.add(status, seconds)
            if status >= 400 or endpoint.needed == "admin" or "problem" in scope or self._log.verbose:
                self._log.write(_describe(scope, endpoint, key) | {"status": status, "seconds": round(seconds, 4)}, bug)

    async def _serve(self, scope: Scope, receive: Receive, send: Send, headers: Headers, endpoint: Endpoint) -> None:
        gate, app = self._gate, endpoint.app or self._app
        if endpoint.needed is None:
            await app(scope, receive, send)
        elif endpoint.is_stream:
            with gate.streams:
                await streams.Stream(scope, receive, send).run(app, partial(gate.reason_to_end, scope["auth"]))
        else:
            length = int(headers.get(b"content-length", 0))
            if not (endpoint.app or endpoint.is_upload):
                # FastAPI would not read what `curl -d` labels as a form. The check of the origin stops real forms.
                scope["headers"] = [_JSON, *scope["headers"]]
            with gate.requests:
                if length > bodies.LARGE_BYTES or b"transfer-encoding" in headers:
                    await gate.with_large_body(app, scope, receive, send, endpoint, length)
                elif length and not endpoint.is_upload:
                    await app(scope, await bodies.checked_json(receive), send)
                else:
                    await app(scope, receive, send)


async def _refuse(scope: Scope, receive: Receive, send: Send, status: int, error: Exception) -> None:
    """Once a reply has begun, the server can only drop the connection, which shows that the reply is cut short."""
    if not status:
        await problems.problem_response(error)(scope, receive, send)
    elif status == 101:
        with suppress(RuntimeError):
            await send({"type": "websocket.close", "code": 1011, "reason": scope["problem"]["code"]})


def _describe(scope: Scope, endpoint: Endpoint, key: Key | None) -> dict[str, Any]:
    # Neither the query nor any header, where a secret could be.
    fields = {"method": scope.get("method", endpoint.method), "path": scope["path"][:200]}
    fields |= {"client": scope["client"][0]} if scope.get("client") else {}
    fields |= {"key": key.name} if key else {}
    return fields | ({"code": scope["problem"]["code"]} if "problem" in scope else {})
