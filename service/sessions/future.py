"""Values of known-future covariates, stored ahead of their time for one session or for all of a model's."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from service.db.rows import ManyRows, upsert
from service.db.tables.sessions import model_futures, session_futures
from service.errors import InvalidData
from service.sessions.layout import Label, Layout
from service.sessions.live import Live

Values = dict[str, float | str | None]  # by column

_OWN = ManyRows(
    [session_futures.c.session_id, sa.column("first", sa.BigInteger), sa.column("last", sa.BigInteger)],
    lambda given: (
        sa.select(session_futures)
        .join(given, given.c.session_id == session_futures.c.session_id)
        .where(session_futures.c.step.between(given.c.first, given.c.last))
    ),
)
_SHARED = ManyRows(
    [model_futures.c.model_id, model_futures.c.ds],
    lambda given: sa.select(model_futures.c.ds, model_futures.c.name, model_futures.c.value).join(
        given, (given.c.model_id == model_futures.c.model_id) & (given.c.ds == model_futures.c.ds)
    ),
)


def read_rows(layout: Layout, rows: Sequence[dict[str, Any]], phase: int | None) -> list[tuple[int, int, Values]]:
    """Place rows of future values. Return each one's phase, step and the values that it names."""
    placed, repeated = [], set()
    for i, row in enumerate(rows):
        try:
            if row.get("ds") is None:
                raise InvalidData("A future value needs its `ds`.")
            if counters := [name for name in layout.rules.counters if name in row]:
                raise InvalidData(f"{counters[0]!r} is a counter, whose readings cannot be known ahead.")
            steps, row_phase = layout.rules.place(row["ds"], phase)
            cells = zip(layout.names, layout.cells(row), strict=True)
            values = {name: cell for name, cell in cells if cell is not None or name in row}
        except InvalidData as error:
            raise InvalidData(f"future[{i}]: {error.detail}", code=error.code) from error
        # A local time that happens twice is its first step, then its second.
        placed.append((row_phase, steps[-1] if steps in repeated else steps[0], values))
        repeated.add(steps)
    return placed


def store_own(db: sa.Connection, rows: Sequence[tuple[int, int, Values]]) -> None:
    """Store (session id, step, values). An empty value withdraws the one before it."""
    _store(db, session_futures, [({"session_id": key, "step": step}, values) for key, step, values in rows])


def store_shared(db: sa.Connection, model_id: int, rows: Sequence[tuple[Label, Values]]) -> None:
    _store(db, model_futures, [({"model_id": model_id, "ds": str(ds)}, values) for ds, values in rows])


def _store(db: sa.Connection, table: sa.Table, rows: Sequence[tuple[dict[str, Any], Values]]) -> None:
    latest = {
        (*key.values(), name): key | {"name": name, "value": orjson.dumps(value).decode()}
        for key, values in rows
        for name, value in values.items()
    }
    # In a fixed order, so that two writers cannot deadlock.
    upsert(db, table, [latest[key] for key in sorted(latest)])


class Futures:
    """The stored values for some steps of some sessions of one model. A session's own value comes first."""

    def __init__(self, db: sa.Connection, wanted: Sequence[tuple[Live, Sequence[int], Sequence[Label]]]) -> None:
        self._own: dict[int, dict[int, Values]] = defaultdict(lambda: defaultdict(dict))
        self._shared: dict[str, Values] = defaultdict(dict)
        spans = [(live.id, min(steps), max(steps)) for live, steps, _ in wanted]
        for key, step, name, value in _OWN.run(db, spans).all():
            if value != "null":
                self._own[key][step][name] = orjson.loads(value)
        model_id = wanted[0][0].model_id
        times = set().union(*(labels for _, _, labels in wanted))
        for ds, name, value in _SHARED.run(db, [(model_id, str(ds)) for ds in times]).all():
            self._shared[ds][name] = orjson.loads(value)

    def has_own(self, live: Live) -> bool:
        return live.id in self._own

    def at(self, live: Live, step: int, ds: Label) -> Values:
        shared = self._shared.get(str(ds), {})
        return shared | self._own[live.id][step] if self.has_own(live) else shared
