"""The one thread that serves sessions. Requests that arrive while it commits share the next commit."""

import asyncio
import logging
import queue
import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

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
# A commit's fixed cost is that of twenty readings, so a burst of requests is best not split.
_GATHERING_TURNS = 4


class _Request(NamedTuple):
    tasks: Sequence[Task]
    rows: int
    done: "asyncio.Future[None]"


class Committer:
    """Create it on the event loop, and `close` it there."""

    def __init__(self, database: Database, versions: VersionCache, cache_bytes: int) -> None:
        self._database, self._versions, self._cache = database, versions, Cache(cache_bytes)
        self._loop = asyncio.get_running_loop()
        self._arrived: list[_Request] = []
        self._waiting_rows = 0
        self._queue: queue.SimpleQueue[list[_Request]] = queue.SimpleQueue()  # an empty list closes it
        # These two are the thread's own.
        self._waiting: deque[_Request] = deque()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="sessions", daemon=True)
        self._thread.start()

    def submit(self, tasks: Sequence[Task], rows: int = 1) -> "asyncio.Future[None]":
        """Queue tasks, in order. The future is done when their outcomes are set and their changes are durable."""
        if self._waiting_rows + rows > MAX_WAITING_ROWS:
            raise Overloaded(f"More than {MAX_WAITING_ROWS:,} readings are waiting. Send these again shortly.")
        self._waiting_rows += rows
        if not self._arrived:
            self._loop.call_soon(self._hand_over, 0, _GATHERING_TURNS)
        done = self._loop.create_future()
        self._arrived.append(_Request(tasks, rows, done))
        return done

    async def close(self) -> None:
        self._queue.put([])
        await asyncio.to_thread(self._thread.join, 10)

    def _hand_over(self, seen: int, turns_left: int) -> None:
        """Wait for a turn of the loop that brings no more requests. No timer is involved."""
        if turns_left and seen < len(self._arrived):
            self._loop.call_soon(self._hand_over, len(self._arrived), turns_left - 1)
            return
        self._queue.put(self._arrived)
        self._arrived = []

    def _work(self) -> None:
        while True:
            self._collect(wait=not self._waiting)
            if not self._waiting:
                return
            requests = [self._waiting.popleft()]
            rows = requests[0].rows
            while self._waiting and (rows := rows + self._waiting[0].rows) <= _TASKS_PER_COMMIT:
                requests.append(self._waiting.popleft())
            self._serve_requests(requests, may_be_passed=True)

    def _collect(self, *, wait: bool) -> None:
        while (wait and not self._closed) or not self._queue.empty():
            requests, wait = self._queue.get(), False
            self._closed |= not requests
            self._waiting += requests

    def _serve_requests(self, requests: list[_Request], *, may_be_passed: bool) -> None:
        tasks, failure = [task for request in requests for task in request.tasks], None
        try:
            while tasks := self._serve(tasks[:_TASKS_PER_COMMIT]) + tasks[_TASKS_PER_COMMIT:]:
                if may_be_passed and (passing := self._passing(tasks)):
                    self._serve_requests(passing, may_be_passed=False)
        except Exception as error:
            failure = error
        self._loop.call_soon_threadsafe(self._settle, requests, failure)

    def _passing(self, unfinished: Sequence[Task]) -> list[_Request]:
        """Take the small requests that need not wait for long work. Those of one session stay in order."""
        self._collect(wait=False)
        if not self._waiting:
            return []
        busy, passing, rows = {task.session for task in unfinished}, [], 0
        for _ in range(len(self._waiting)):
            request = self._waiting.popleft()
            sessions = {task.session for task in request.tasks}
            if rows + request.rows <= _TASKS_PER_COMMIT and busy.isdisjoint(sessions):
                passing.append(request)
                rows += request.rows
            else:
                self._waiting.append(request)
                busy |= sessions
        return passing

    def _serve(self, tasks: Sequence[Task]) -> list[Task]:
        """Make one commit, and return the tasks that it had no time for."""
        try:
            return self._commit(tasks) if tasks else []
        except Exception as error:
            if explain(error):
                raise
            self._serve_apart(tasks)
            return []

    def _serve_apart(self, tasks: Sequence[Task]) -> None:
        """A session that cannot be served, say for damaged weights, must not fail the others in its batch."""
        for task in tasks:
            task.clear()
        if len(tasks) > 1:
            for half in tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :]:
                while half:
                    half = self._serve(half)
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
