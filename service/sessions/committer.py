"""The one thread that serves sessions. Requests that arrive while it commits share the next commit."""

import asyncio
import logging
import queue
import threading
from collections.abc import Sequence

from service.db import Database
from service.db.failures import explain
from service.errors import Overloaded, Unavailable
from service.models.store import VersionCache
from service.sessions import batch
from service.sessions.live import Cache
from service.sessions.tasks import Task

logger = logging.getLogger(__name__)

MAX_WAITING_ROWS = 300_000
# Bounds how long the write lock is held, and how many states are in use beyond the cache's limit.
_TASKS_PER_COMMIT = 2048

_Request = tuple[Sequence[Task], int, "asyncio.Future[None]"]


class Committer:
    """Create it on the event loop, and `close` it there."""

    def __init__(self, database: Database, versions: VersionCache, cache_bytes: int) -> None:
        self._database, self._versions, self._cache = database, versions, Cache(cache_bytes)
        self._loop = asyncio.get_running_loop()
        self._arrived: list[_Request] = []
        self._queue: queue.SimpleQueue[list[_Request] | None] = queue.SimpleQueue()
        self._waiting_rows = 0
        self._thread = threading.Thread(target=self._work, name="sessions", daemon=True)
        self._thread.start()

    def submit(self, tasks: Sequence[Task], rows: int = 1) -> "asyncio.Future[None]":
        """Queue tasks, in order. The future is done when their outcomes are set and their changes are durable."""
        if self._waiting_rows + rows > MAX_WAITING_ROWS:
            raise Overloaded(f"More than {MAX_WAITING_ROWS:,} readings are waiting. Send these again shortly.")
        self._waiting_rows += rows
        if not self._arrived:
            # Once the loop has run the other requests that are ready now. No timer is involved.
            self._loop.call_soon(self._hand_over)
        done = self._loop.create_future()
        self._arrived.append((tasks, rows, done))
        return done

    async def close(self) -> None:
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join, 10)

    def _hand_over(self) -> None:
        self._queue.put(self._arrived)
        self._arrived = []

    def _work(self) -> None:
        while requests := self._queue.get():
            while not self._queue.empty() and sum(rows for _, rows, _ in requests) < _TASKS_PER_COMMIT:
                if (more := self._queue.get()) is None:
                    self._queue.put(None)
                    break
                requests += more
            tasks = [task for tasks, _, _ in requests for task in tasks]
            try:
                for start in range(0, len(tasks), _TASKS_PER_COMMIT):
                    self._serve(tasks[start : start + _TASKS_PER_COMMIT])
            except Exception as error:
                self._loop.call_soon_threadsafe(self._settle, requests, error)
            else:
                self._loop.call_soon_threadsafe(self._settle, requests, None)

    def _serve(self, tasks: Sequence[Task]) -> None:
        try:
            while tasks:
                tasks = self._commit(tasks)
        except Exception as error:
            if explain(error):
                raise
            self._serve_apart(tasks)

    def _serve_apart(self, tasks: Sequence[Task]) -> None:
        """A session that cannot be served, say for damaged weights, must not fail the others in its batch."""
        for task in tasks:
            task.clear()
        if len(tasks) > 1:
            self._serve(tasks[: len(tasks) // 2])
            self._serve(tasks[len(tasks) // 2 :])
        else:
            logger.exception("A session could not be served", extra={"session": tasks[0].session})
            tasks[0].error = Unavailable(f"Session {tasks[0].session!r} cannot be served. The server's log says why.")

    def _commit(self, tasks: Sequence[Task]) -> list[Task]:
        writes = any(task.readings for task in tasks)
        with self._database.write() if writes else self._database.read() as db:
            lives, left = batch.serve(db, tasks, self._cache, self._versions, writes)
        self._cache.put(lives)
        return left

    def _settle(self, requests: list[_Request], error: Exception | None) -> None:
        for _, rows, done in requests:
            self._waiting_rows -= rows
            if done.cancelled():
                continue
            if error is None:
                done.set_result(None)
            else:
                done.set_exception(error)
