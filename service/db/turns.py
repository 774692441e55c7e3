"""Share SQLite's one write lock fairly.

SQLite keeps no queue: a writer that finds the lock taken sleeps and looks again, so whoever writes back to back
would keep it until the others give up. Here threads take turns, and a process that is kept waiting knocks, by
holding a shared lock on the database's folder. Writers listen for that now and then, and stand back.
"""

import fcntl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from service.db.failures import is_busy, unavailable
from service.folders import opened, try_lock

# How long one attempt at the lock lasts. Within it, SQLite sleeps for at most 20 ms at a time.
ATTEMPT_SECONDS = 0.05
_LISTEN_SECONDS = 0.2


class Turns:
    """The writers of one process. They share `engine`, whose connections wait for `ATTEMPT_SECONDS`."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._folder = engine, Path(str(engine.url.database)).parent
        self._next, self._turn = threading.Lock(), threading.Lock()
        self._listen_at = 0.0

    @contextmanager
    def take(self, deadline: float) -> Iterator[None]:
        # A thread can take a lock back before its waiter has woken, but not while that waiter holds `_next`.
        _acquire(self._next, deadline)
        try:
            _acquire(self._turn, deadline)
        finally:
            self._next.release()
        try:
            yield
        finally:
            self._turn.release()

    @contextmanager
    def begin(self, deadline: float) -> Iterator[sa.Connection]:
        """A transaction that holds the write lock from its start, for the thread whose turn it is."""
        with self._engine.begin() as db:
            if time.monotonic() > self._listen_at:
                self._stand_back()
            if not _began(db):
                self._knock(db, deadline)
            yield db

    def _stand_back(self) -> None:
        # Not for long, since whoever knocks may be frozen.
        until = time.monotonic() + ATTEMPT_SECONDS
        with opened(self._folder) as folder:
            while not try_lock(folder) and time.monotonic() < until:
                time.sleep(0.001)
        self._listen_at = time.monotonic() + _LISTEN_SECONDS

    def _knock(self, db: sa.Connection, deadline: float) -> None:
        with opened(self._folder) as folder:
            while time.monotonic() < deadline:
                try_lock(folder, fcntl.LOCK_SH)
                if _began(db):
                    return
        raise unavailable("database_busy")


def _acquire(lock: threading.Lock, deadline: float) -> None:
    if not lock.acquire(timeout=max(0, deadline - time.monotonic())):
        raise unavailable("database_busy")


def _began(db: sa.Connection) -> bool:
    try:
        # A read that turns into a write would fail at once if another writer came between.
        db.exec_driver_sql("BEGIN IMMEDIATE")
    except sa.exc.OperationalError as error:
        if not is_busy(error):
            raise
        return False
    return True
