"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from service.db.turns import ATTEMPT_SECONDS, Turns
from service.db.wal import Checkpointer
from service.errors import InvalidData

BUSY_SECONDS = 20
SILENT_NETWORK_SECONDS = 10
IDLE_TRANSACTION_SECONDS = 15
_PURGE_SECONDS = 5
_OLDEST_SQLITE = (3, 35)  # for RETURNING


class Database:
    """A pool of connections. Work happens inside `read()` or `write()`, never across a wait for a client."""

    def __init__(self, url: str | sa.URL) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url, BUSY_SECONDS) if self.is_sqlite else _postgresql_engine(self.url)
        # SQLite's writers have a connection of their own, whose cache then stays valid from one commit to the next.
        self._writer = _sqlite_engine(self.url, ATTEMPT_SECONDS) if self.is_sqlite else self.engine
        self._turns = Turns(self._writer)
        self.checkpointer = Checkpointer(self.location) if self.is_sqlite else None

    @property
    def location(self) -> str:
        """The file's path, or the server's URL without anything secret."""
        return str(self.url.database if self.is_sqlite else self.url.set(drivername="postgresql", query={}))

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """All the queries of the block see the database as it was at the first."""
        with self.engine.connect() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN")
            else:
                db.execution_options(isolation_level="REPEATABLE READ")
            yield db

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Commit, durably, when the block ends; roll back if it raises. Blocks must not nest."""
        if self.checkpointer is None:
            with self.engine.begin() as db:
                yield db
            return
        deadline = time.monotonic() + BUSY_SECONDS
        with self._turns.take(deadline):
            with self._turns.begin(deadline) as db:
                yield db
            self.checkpointer.run_if_due()

    def purge(self) -> None:
        """Leave no copy of deleted rows in SQLite's files. Behind a long read, a later write finishes this."""
        deadline = time.monotonic() + _PURGE_SECONDS
        while self.checkpointer:
            with self._turns.take(time.monotonic() + BUSY_SECONDS):
                if self.checkpointer.empty() or time.monotonic() > deadline:
                    return
            time.sleep(0.2)

    def close(self) -> None:
        self.engine.dispose()
        self._writer.dispose()


def _parse(text: str | sa.URL) -> sa.URL:
    advice = "ELMAN_DATABASE_URL must be sqlite:///path/to/file.db or postgresql://user:password@host/name."
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InvalidData(advice) from error
    if url.get_backend_name() in ("postgresql", "postgres"):
        # The rest of the password would pass for the host, which error messages show.
        if str(text).count("@") > 1:
            raise InvalidData("ELMAN_DATABASE_URL holds more than one @. In a name or a password, write it as %40.")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or not url.database or url.database == ":memory:":
        raise InvalidData(advice)
    return url.set(drivername="sqlite", database=str(Path(url.database).expanduser().resolve()))


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
    return sa.create_engine(
        url,
        json_serializer=lambda value: orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,
        pool_size=5,
        max_overflow=10,
        pool_timeout=BUSY_SECONDS,
        **options,
    )


def _sqlite_engine(url: sa.URL, busy_seconds: float) -> sa.Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InvalidData(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the service needs 3.35. "
            "Use one from `uv python install`, or PostgreSQL."
        )
    path = Path(str(url.database))
    engine = _engine(url, connect_args={"isolation_level": None, "timeout": BUSY_SECONDS})

    @sa.event.listens_for(engine, "do_connect")
    def create_privately(*_: object) -> None:
        # SQLite would let everyone read the file, and gives its log the same mode. One that exists must not be
        # opened here: closing it would drop all the locks that this process holds on it.
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
            f"PRAGMA cache_size = -16000; PRAGMA busy_timeout = {busy_seconds * 1000:.0f}"
        )

    return engine


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    """Neither end waits for long on one that is frozen or cut off, and the server's defaults cannot weaken a commit."""
    silence_ms = SILENT_NETWORK_SECONDS * 1000
    defaults = {"connect_timeout": 5, "tcp_user_timeout": silence_ms, "keepalives_idle": 5, "keepalives_interval": 2}
    arguments = {name: value for name, value in defaults.items() if name not in url.query} | {"client_encoding": "utf8"}
    engine = _engine(url, pool_pre_ping=True, isolation_level="READ COMMITTED", connect_args=arguments)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Not as start-up options, which PgBouncer refuses. Without the timeouts, a process lost inside a
        # transaction would keep its row locks for good.
        connection.execute(
            f"SET idle_in_transaction_session_timeout = {IDLE_TRANSACTION_SECONDS * 1000};"
            f"SET tcp_user_timeout = {silence_ms}; SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2;"
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    return engine
