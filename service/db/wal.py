"""Keep SQLite's write-ahead log short, and clear of the WAL-reset bug.

Before 3.51.3, SQLite can lose committed pages if one connection starts a checkpoint while another commits and
so rewinds the log (sqlite.org/wal.html#walresetbug; test/walrestart.test in its source). One checkpointer and
one writer are enough, and even a FULL checkpoint goes ahead without the write lock when that is busy. So no
connection checkpoints by itself, and `Checkpointer` holds the write lock on one connection while it uses another.
"""

import logging
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from service.db.failures import is_busy
from service.db.turns import ATTEMPT_SECONDS

WAL_BYTES = 8 * 2**20
_READER_WAIT_SECONDS = 0.05
_RETRY_SECONDS = 0.2

log = logging.getLogger(__name__)


@sa.event.listens_for(sa.Pool, "connect")
def _leave_checkpoints_to_us(connection: object, _: object) -> None:
    # On every pool of the process, since the job queue brings its own.
    if isinstance(connection, sqlite3.Connection):
        connection.executescript(f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {WAL_BYTES}")


class Checkpointer:
    def __init__(self, path: str) -> None:
        self._path = path
        self._log = Path(f"{path}-wal")
        self._not_before = 0.0
        self._must_empty = False

    def log_bytes(self) -> int:
        with suppress(FileNotFoundError):
            return self._log.stat().st_size
        return 0

    def run_if_due(self) -> None:
        """Call between transactions. The next commit rewinds the log and cuts the file back to `WAL_BYTES`."""
        if (self._must_empty or self.log_bytes() > WAL_BYTES) and time.monotonic() >= self._not_before:
            self._run()

    def empty(self) -> bool:
        """Cut off the old pages that a rewound log still holds. If readers prevent it, `run_if_due` keeps trying."""
        self._must_empty = True
        self._run()
        return not self._must_empty

    def _run(self) -> None:
        try:
            if self._checkpoint() and (not self._must_empty or self._cut()):
                self._must_empty = False
                return
        except sqlite3.Error as error:
            # What was committed is safe in the log, so the caller's write stands.
            if not is_busy(error):
                log.warning("The write-ahead log could not be checkpointed: %s", error)
        self._not_before = time.monotonic() + _RETRY_SECONDS

    def _checkpoint(self) -> bool:
        with closing(self._connect()) as blocker, closing(self._connect()) as copier:
            blocker.execute("BEGIN IMMEDIATE")
            deadline = time.monotonic() + _READER_WAIT_SECONDS
            while True:
                busy, frames, copied = copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                if not busy and frames == copied:
                    return True
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.002)

    def _cut(self) -> bool:
        # A TRUNCATE checkpoint cannot run under another connection's lock. A commit of one page does the same.
        with closing(self._connect()) as db:
            db.executescript("PRAGMA journal_size_limit = 0; PRAGMA user_version = 0")
            return self.log_bytes() < 2 * db.execute("PRAGMA page_size").fetchone()[0]

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, isolation_level=None, timeout=ATTEMPT_SECONDS)
