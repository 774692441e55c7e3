"""What can be done with datasets."""

import sqlalchemy as sa

from service.datasets import store
from service.datasets.schemas import Dataset
from service.db import Database
from service.db.tables.datasets import revisions


def describe(database: Database, name: str) -> Dataset:
    with database.read() as db:
        r = store.latest(db, name)
        row = db.execute(sa.select(revisions).where(revisions.c.id == r.id)).one()
    return Dataset(name=name, revision=r.number, freq=r.rules.grid.freq, timezone=r.rules.grid.timezone, n_series=r.n_series, rows=r.rows, start=row.span[0], end=row.span[1], columns=r.rules.names, counters=r.rules.counters, created_at=row.created_at, categories={c.name: c.categories for c in r.rules.columns if c.categories}, report=row.report)
