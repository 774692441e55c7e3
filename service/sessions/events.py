"""A session's events. They come from the database, so they show what any replica took."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from service.db import Database
from service.errors import ServiceError
from service.sessions import live, observing
from service.sessions.committer import Committer
from service.sessions.history import LATEST
from service.sessions.tasks import Task, Terms
from service.web.lean import to_json
from service.web.problems import problem

POLL_SECONDS = 0.2


class Watcher:
    """Wakes the streams whose session has changed. One query serves them all, and none runs while none is open."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watching: dict[asyncio.Event, str] = {}
        self._polling: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, name: str) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        self._watching[changed] = name
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            yield changed
        finally:
            del self._watching[changed]

    async def _poll(self) -> None:
        seen: dict[asyncio.Event, object] = {}
        while watching := dict(self._watching):
            heads = await asyncio.to_thread(self._heads, set(watching.values()))
            previous, seen = seen, {changed: heads.get(name) for changed, name in watching.items()}
            for changed, head in seen.items():
                if head is None or head != previous.get(changed):
                    changed.set()
            await asyncio.sleep(POLL_SECONDS)

    def _heads(self, names: set[str]) -> dict[str, tuple[int, ...]]:
        try:
            with self._database.read() as db:
                return live.heads(db, names)
        except Exception:
            # Every stream wakes, meets the same failure and reports it.
            return {}


async def open_stream(
    committer: Committer, watcher: Watcher, name: str, terms: Terms, after: int | None
) -> AsyncIterator[dict[str, Any]]:
    """Raise now if there is no such session. The first event holds the readings after position `after`."""
    first = Task(name, terms, after=LATEST if after is None else after)
    await observing.read(committer, first)
    return _events(committer, watcher, first)


async def _events(committer: Committer, watcher: Watcher, task: Task) -> AsyncIterator[dict[str, Any]]:
    sent = None
    with watcher.watch(task.session) as changed:
        while True:
            if sent != (current := (task.reached, task.reply["version"], task.reply["cutoff"])):
                sent = current
                yield {"id": str(task.reached), "event": "forecast", "data": to_json(task.reply).decode()}
            # After readings there may be more than one event holds.
            if not task.reply["observations"]["ds"]:
                await changed.wait()
            changed.clear()
            task = Task(task.session, task.terms, after=task.reached)
            try:
                await observing.read(committer, task)
            except ServiceError as error:
                yield {"event": "problem", "data": to_json(problem(error)).decode()}
                return
