"""Who may call what: the scope that each route needs, and the keys that carry scopes."""

import asyncio
import math
import re
import time

from service.db import Database, keys
from service.db.keys import Key
from service.errors import Forbidden, Unauthenticated

# Each includes those before it.
SCOPES = ("read", "ingest", "admin")

# Matched against a method and a route's template, never against a request's own path.
_RULES = [
    (None, r"(GET|HEAD) (/|/static/.*|/docs|/openapi\.json|/healthz|/readyz|/v1/access)"),
    ("read", r"(GET|HEAD) (/v1/.*|/metrics)"),
    ("read", r"POST /v1/models/.*/(forecast|predict|backtest|trace|memory-profile)"),
    ("read", r"POST /v1/sessions/\{\w+\}/forecast"),
    ("ingest", r"POST /v1/(sessions|observations|(sessions|models)/\{\w+\}/(observations|future))"),
    ("ingest", r"PUT /v1/sessions/\{\w+\}"),
    ("ingest", r"WEBSOCKET /v1/stream"),
]
_REFRESH_SECONDS = 1
_TRUST_SECONDS = 3


def scope_needed(method: str, template: str) -> str | None:
    """None means public. What no rule names needs `admin`."""
    return next((scope for scope, rule in _RULES if re.fullmatch(rule, f"{method} {template}")), "admin")


class Keyring:
    """A copy of the table of keys, which is never trusted for longer than `_TRUST_SECONDS`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys: dict[str, Key] = {}
        self._read_at = -math.inf
        self._reading: asyncio.Task[None] | None = None

    async def admit(self, authorization: bytes | None, needed: str) -> Key:
        scheme, _, secret = (authorization or b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthenticated("Send an API key as `Authorization: Bearer KEY`. `elman keys create` makes one.")
        key = await self.find(keys.digest(secret.strip()))
        if key is None:
            raise Unauthenticated("The API key is unknown or revoked. `elman keys create` makes another.")
        if SCOPES.index(key.scope) < SCOPES.index(needed):
            raise Forbidden(
                f"This call needs a key with the scope {needed}, and this key has {key.scope}.",
                code="insufficient_scope",
                scope=needed,
            )
        return key

    async def find(self, digest: str) -> Key | None:
        now = time.monotonic()
        age = now - self._read_at
        if age < _TRUST_SECONDS and digest in self._keys:
            if age > _REFRESH_SECONDS:
                self._refresh()
            return self._keys[digest]
        # A key made a moment ago works at once, and a flood of wrong keys costs one query at a time.
        while self._read_at < now:
            await asyncio.shield(self._refresh())
        return self._keys.get(digest)

    def _refresh(self) -> asyncio.Task[None]:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
            # A failure is reported by the requests that wait for it, and there may be none.
            self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._reading

    async def _read(self) -> None:
        started = time.monotonic()
        self._keys = {key.digest: key for key in await asyncio.to_thread(keys.load, self._database)}
        self._read_at = started
