"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from service.db.failures import unavailable
from service.db.wal import Checkpointer
from service.errors import InvalidData

BUSY_SECONDS = 20
SILENT_NETWORK_SECONDS = 10
IDLE_TRANSACTION_SECONDS = 15


class Database:
    """A pool of connections. Work happens inside `read()` or `write()`, never across a wait for a client."""

    def __init__(self, url: str | sa.URL) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgresql_engine(self.url)
        # SQLite's waiting writers poll, so a busy thread would starve the others of this process.
        self._turn = threading.Lock()
        self.checkpointer = Checkpointer(self.location) if self.is_sqlite else None

    @property
    def location(self) -> str:
        """The file's path, or the server's URL without anything secret."""
        return str(self.url.database if self.is_sqlite else self.url.set(drivername="postgresql", query={}))

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN")
            yield db

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Commit, durably, when the block ends; roll back if it raises. Blocks must not nest."""
        if self.checkpointer is None:
            with self.engine.begin() as db:
                yield db
            return
        if not self._turn.acquire(timeout=BUSY_SECONDS):
            raise unavailable("database_busy")
        try:
            with self.engine.begin() as db:
                # A read that turns into a write fails at once if another writer came between.
                db.exec_driver_sql("BEGIN IMMEDIATE")
                yield db
            self.checkpointer.run_if_due()
        finally:
            self._turn.release()

    def close(self) -> None:
        self.engine.dispose()


def _parse(text: str | sa.URL) -> sa.URL:
    advice = "ELMAN_DATABASE_URL must be sqlite:///path/to/file.db or postgresql://user:password@host/name."
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InvalidData(advice) from error
    if url.get_backend_name() in ("postgresql", "postgres"):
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


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    engine = _engine(url, connect_args={"isolation_level": None, "timeout": BUSY_SECONDS})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA cache_size = -16000")

    return engine


def postgresql_arguments(url: sa.URL) -> dict[str, Any]:
    """Connection parameters under which neither end waits for long on one that is frozen or cut off."""
    silence_ms = SILENT_NETWORK_SECONDS * 1000
    on_server = {
        # Without these, a process lost inside a transaction would keep its row locks for good.
        "idle_in_transaction_session_timeout": IDLE_TRANSACTION_SECONDS * 1000,
        "tcp_user_timeout": silence_ms,
        "tcp_keepalives_idle": 5,
        "tcp_keepalives_interval": 2,
    }
    ours = " ".join(f"-c {name}={value}" for name, value in on_server.items())
    defaults = {"connect_timeout": 5, "tcp_user_timeout": silence_ms, "keepalives_idle": 5, "keepalives_interval": 2}
    arguments = {name: value for name, value in defaults.items() if name not in url.query}
    return arguments | {"options": f"{ours} {url.query.get('options', '')}", "client_encoding": "utf8"}


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    return _engine(url, pool_pre_ping=True, connect_args=postgresql_arguments(url))
