"""Back up and restore. A backup of either database is a SQLite file, so restoring one also moves between them."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from service.db.copying import copy_tables
from service.db.database import Database
from service.db.migrate import is_current, migrate, stored_revision
from service.errors import Conflict, InvalidData, NotFound
from service.folders import opened


def back_up(database: Database, path: Path) -> None:
    """Write one consistent moment of a database that may be in use. The file appears whole or not at all."""
    if path.exists():
        raise Conflict(f"{path} exists already. Name a new file.")
    if not path.parent.is_dir():
        raise NotFound(f"There is no folder {path.parent}. Make it first.")
    _require_schema(database)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".elman-backup-") as folder:
        draft = Path(folder, "backup.db")
        if database.is_sqlite:
            _snapshot(database, draft)
        else:
            _export(database, draft)
        draft.chmod(0o600)
        _sync(draft)
        draft.rename(path)
    _sync(path.parent)


def restore(path: Path, database: Database) -> dict[str, int]:
    """Fill an empty database in one transaction, and return the rows of each table. The file stays as it is."""
    with closing(_file(path)) as source:
        _require_schema(source)
        current = is_current(source)
        _require_sound(source)
        migrate(database)
        if current:
            return copy_tables(source, database)
        with tempfile.TemporaryDirectory() as folder, closing(_file(Path(folder, "upgraded.db"))) as upgraded:
            _snapshot(source, Path(upgraded.location))
            migrate(upgraded)
            return copy_tables(upgraded, database)


def _file(path: Path) -> Database:
    return Database(sa.URL.create("sqlite", database=str(path)))


def _require_schema(database: Database) -> None:
    if database.is_sqlite and not Path(database.location).is_file():
        raise NotFound(f"There is no file {database.location}.")
    with database.read() as db:
        if stored_revision(db) is None:
            raise InvalidData(f"{database.location} is not a database of elman-service.")


def _require_sound(file: Database) -> None:
    # Reading a damaged table can skip rows without any error.
    with file.read() as db:
        if db.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
            raise InvalidData(f"{file.location} is damaged. Restore another backup.")


def _snapshot(database: Database, path: Path) -> None:
    with database.engine.connect() as db:
        db.exec_driver_sql("VACUUM INTO ?", (str(path),))


def _export(database: Database, path: Path) -> None:
    if not is_current(database):
        raise Conflict("The database has an older schema. Back it up with the release that wrote it, or with pg_dump.")
    with closing(_file(path)) as target:
        migrate(target)
        copy_tables(database, target)
    # Out of WAL mode, the file can be read from a read-only disk.
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = DELETE")


def _sync(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)
