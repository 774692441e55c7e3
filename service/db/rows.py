"""Statements over many rows, alike on SQLite and PostgreSQL."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

Result = sa.CursorResult[*tuple[Any, ...]]

# Few enough that the driver's cache of prepared statements holds every length.
_ROWS_PER_STATEMENT = 64


class ManyRows:
    """A statement that joins against a list of tuples, sent as one JSON parameter.

    That is one round trip, with no limit on the number of rows. `build` gets the tuples as a table
    whose columns are named and typed as `columns` are.
    """

    def __init__(self, columns: Sequence[sa.ColumnClause[Any]], build: Callable[[sa.Subquery], sa.Executable]) -> None:
        self._statement = cache(lambda dialect: build(_table(dialect, columns)))

    def run(self, db: sa.Connection, rows: Sequence[Sequence[Any]], **parameters: Any) -> Result:
        return db.execute(self._statement(db.dialect.name), {"rows": orjson.dumps(rows).decode(), **parameters})


def _table(dialect: str, columns: Sequence[sa.ColumnClause[Any]]) -> sa.Subquery:
    rows = sa.bindparam("rows", type_=sa.Text)
    cells: list[sa.ColumnElement[Any]]
    if dialect == "sqlite":
        source = sa.func.json_each(rows).table_valued("value")
        cells = [sa.func.json_extract(source.c.value, sa.literal_column(f"'$[{i}]'")) for i in range(len(columns))]
    else:
        source = sa.func.jsonb_array_elements(sa.cast(rows, postgresql.JSONB)).table_valued("value")
        cells = [sa.cast(source.c.value.op("->>")(sa.literal_column(str(i))), c.type) for i, c in enumerate(columns)]
    return sa.select(*(cell.label(column.name) for cell, column in zip(cells, columns, strict=True))).subquery("given")


class ManyUpdates:
    """Set some columns of many rows. Each row is given as a tuple of `columns`, the first of which is its key."""

    def __init__(self, columns: Sequence[sa.Column[Any]]) -> None:
        key, *rest = columns
        self._joined = ManyRows(
            columns,
            lambda given: key.table.update().where(key == given.c[key.name]).values({c: given.c[c.name] for c in rest}),
        )
        assignments = ", ".join(f"{column.name} = v.column{i}" for i, column in enumerate(rest, 2))
        self._sql = f"UPDATE {key.table.name} SET {assignments} FROM (VALUES {{}}) AS v WHERE {key.name} = v.column1"
        self._row = f"({', '.join('?' * len(columns))})"

    def run(self, db: sa.Connection, rows: Sequence[tuple[Any, ...]]) -> None:
        if db.dialect.name != "sqlite":
            self._joined.run(db, rows)
            return
        # SQLite takes three times as long to read wide rows from JSON, and `executemany` waits for the GIL at each.
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            part = rows[start : start + _ROWS_PER_STATEMENT]
            db.exec_driver_sql(self._sql.format(", ".join([self._row] * len(part))), tuple(chain.from_iterable(part)))


def insert(dialect: str, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that offers `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def upsert(db: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert rows, overwriting those that have the same primary key."""
    if rows:
        db.execute(_upsert(db.dialect.name, table), rows)


@cache
def _upsert(dialect: str, table: sa.Table) -> sa.Insert:
    statement = insert(dialect, table)
    rest = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)
