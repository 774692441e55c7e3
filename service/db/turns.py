"""Share SQLite's one write lock fairly.

SQLite keeps no queue: a writer that finds the lock taken sleeps for up to 100 ms and looks again. So whoever
writes back to back would keep the lock until the others give up.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from service.db.failures import unavailable

_LONGEST_RUN_SECONDS = 1.5
_PAUSE_SECONDS = 0.11
# Polling soon finds a lock that is free for a twentieth of the time, so a process that leaves it so never pauses.
_GAP_WORTH = 19


class Turns:
    """The writers of one process take turns, and after a long run of them the other processes get one."""

    def __init__(self) -> None:
        self._next, self._turn = threading.Lock(), threading.Lock()
        self._run_seconds = self._left_at = 0.0

    @contextmanager
    def take(self, wait_seconds: float) -> Iterator[None]:
        self._enter(wait_seconds)
        started = time.monotonic()
        try:
            self._run_seconds = max(0, self._run_seconds - _GAP_WORTH * (started - self._left_at))
            if self._run_seconds > _LONGEST_RUN_SECONDS:
                time.sleep(_PAUSE_SECONDS)
                self._run_seconds = 0
            yield
        finally:
            self._left_at = time.monotonic()
            self._run_seconds += self._left_at - started
            self._turn.release()

    def _enter(self, wait_seconds: float) -> None:
        # A thread can take a lock back before its waiter has woken, but not while that waiter holds `_next`.
        deadline = time.monotonic() + wait_seconds
        if self._next.acquire(timeout=wait_seconds):
            try:
                if self._turn.acquire(timeout=max(0, deadline - time.monotonic())):
                    return
            finally:
                self._next.release()
        raise unavailable("database_busy")
