"""Copy every table from one database to another of either kind, in bounded memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from service.db.database import Database
from service.db.tables import jobs, metadata
from service.errors import Conflict

_BATCH_BYTES = 32 * 2**20
_SMALL_ROW_BYTES = 2048

Rows = Sequence[Sequence[Any]]


def copy_tables(source: Database, target: Database) -> dict[str, int]:
    """Both have this release's schema. The queue's own tables stay behind: workers rebuild them from `jobs`."""
    tables = [table for table in metadata.sorted_tables if table is not jobs.workers]
    with source.read() as reader, target.write() as writer:
        for db in (reader, writer):
            if db.dialect.name == "postgresql":
                db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        # An id that was ever given out may still be in a running server's cache, with other contents.
        if any(_last_id(table, writer) or writer.scalar(sa.select(sa.exists(table.select()))) for table in tables):
            raise Conflict(f"{target.location} has been used, and is left as it is. Restore into a new database.")
        counts = {table.name: _copy(table, reader, writer) for table in tables}
        # Last, since PostgreSQL does not roll a sequence back.
        for table in tables:
            if last := _last_id(table, reader):
                _set_last_id(table, last, writer)
        return counts


def _copy(table: sa.Table, reader: sa.Connection, writer: sa.Connection) -> int:
    count = 0
    for rows in _batches(table, reader):
        _insert(table, rows, writer)
        count += len(rows)
    if count and writer.dialect.name == "postgresql":
        writer.exec_driver_sql(f"ANALYZE {table.name}")
    return count


def _batches(table: sa.Table, db: sa.Connection) -> Iterator[Rows]:
    # JSON travels as its text, which keeps SQL's NULL apart from JSON's null.
    columns = [sa.cast(column, sa.Text) if isinstance(column.type, sa.JSON) else column for column in table.c]
    wide = [column for column in columns if isinstance(column.type, sa.LargeBinary | sa.Text)]
    longest = db.execute(sa.select(sa.func.count(), *(sa.func.max(sa.func.length(c)) for c in wide)).select_from(table))
    row_bytes = _SMALL_ROW_BYTES + sum(length or 0 for length in longest.one()[1:])
    # In key order, a row comes after any row of its own table that it refers to.
    query = sa.select(*columns).order_by(*table.primary_key)
    return db.execute(query.execution_options(yield_per=max(1, _BATCH_BYTES // row_bytes))).partitions()


def _insert(table: sa.Table, rows: Rows, db: sa.Connection) -> None:
    quote = db.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(quote(column.name) for column in table.c)})"
    if db.dialect.name == "sqlite":
        db.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(table.c))})", [*map(tuple, rows)])
        return
    connection: Any = db.connection.driver_connection
    with connection.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _last_id(table: sa.Table, db: sa.Connection) -> int | None:
    """The last id handed out. Its row may be gone, and the id must still not be used again."""
    if not table.kwargs.get("sqlite_autoincrement"):
        return None
    if db.dialect.name == "sqlite":
        return db.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
    return db.scalar(
        sa.text("SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id'))"), {"name": table.name}
    )


def _set_last_id(table: sa.Table, last: int, db: sa.Connection) -> None:
    values = {"name": table.name, "last": last}
    if db.dialect.name == "sqlite":
        db.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        db.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), values)
    else:
        db.execute(sa.text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :last)"), values)
