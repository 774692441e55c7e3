"""Bring a database to this release's schema."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from service.db.database import Database
from service.errors import Conflict
from service.folders import opened

if TYPE_CHECKING:
    from alembic.config import Config

_ADVISORY_LOCK = 0x656C6D616E  # "elman"
_ANY_TEXT = ("UTF8", "SQL_ASCII")
_PACKAGE = Path(__file__).parents[1]
_SCRIPTS = _PACKAGE / "_migrations" if (_PACKAGE / "_migrations").exists() else _PACKAGE.parent / "migrations"


@cache
def known_revisions() -> list[str]:
    """Oldest first. They are read from the files' names, so that an ordinary start need not import Alembic."""
    return sorted(path.name.partition("_")[0] for path in (_SCRIPTS / "versions").glob("[0-9]*.py"))


def stored_revision(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    return db.scalar(sa.text("SELECT version_num FROM alembic_version"))


def is_current(database: Database) -> bool:
    with database.read() as db:
        return _is_current(db, database)


def alembic_config(db: sa.Connection | None = None) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """Apply what is missing in one transaction. Safe to run from several processes at once."""
    current = is_current(database)
    if database.is_sqlite:
        _use_wal(database)
    if current:
        return
    from alembic import command

    with _alone(database) as db:
        if not _is_current(db, database):
            command.upgrade(alembic_config(db), "head")


def _is_current(db: sa.Connection, database: Database) -> bool:
    stored, known = stored_revision(db), known_revisions()
    if stored is not None and stored not in known:
        raise Conflict(
            f"{database.location} has schema {stored}, and this release knows none after {known[-1]}. It was written "
            "by a newer release or by another program, and is left untouched. Upgrade elman-service, or use another.",
            code="wrong_schema",
        )
    return stored == known[-1]


def _use_wal(database: Database) -> None:
    # Two processes that change the journal mode at once fail without waiting, so they take turns.
    with opened(Path(database.location).parent) as folder, database.engine.connect() as db:
        if db.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":
            fcntl.flock(folder, fcntl.LOCK_EX)
            db.exec_driver_sql("PRAGMA journal_mode = WAL")


@contextmanager
def _alone(database: Database) -> Iterator[sa.Connection]:
    with database.engine.connect() as db:
        if not database.is_sqlite and (encoding := db.scalar(sa.text("SHOW server_encoding"))) not in _ANY_TEXT:
            raise Conflict(f"{database.location} is in {encoding}, which cannot hold every name. Create it in UTF8.")
        # Closed rather than pooled afterwards, so that the settings below reach nobody else.
        db.detach()
        if database.is_sqlite:
            # Rebuilding a table with foreign keys on would delete the rows that cascade from it.
            db.exec_driver_sql("PRAGMA foreign_keys = OFF")
            db.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        yield db
        if database.is_sqlite and (orphan := db.exec_driver_sql("PRAGMA foreign_key_check").first()):
            raise Conflict(f"Migrating would leave rows of {orphan[0]} without their {orphan[2]}, so it was undone.")
        db.commit()
