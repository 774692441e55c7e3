"""List, inspect and close sessions, read their history, and store their own future values."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from service.db import Database
from service.db.tables.models import aliases, models, versions
from service.db.tables.sessions import expired_sessions, sessions
from service.errors import InvalidData
from service.models.store import VersionCache, find_model
from service.sessions import future, live, replies
from service.sessions.entries import CELLS, Entry
from service.sessions.history import Histories
from service.sessions.layout import Layout, load_layout
from service.sessions.schemas import HistoryQuery, LiveScores, ModelScores, Row, Session, SessionQuery
from service.web.schemas import Page

# Read before a stretch of history, to know whether a counter was in a dip at its start.
_COUNTER_LEAD_STEPS = 10_000

_relative_mae = sessions.c.mae / sa.func.nullif(sessions.c.seasonal_naive_mae, 0)
_ORDERS: dict[str, sa.ColumnElement[Any]] = {
    "id": sessions.c.name,
    "error": _relative_mae.desc().nulls_last(),
    "anomaly": sessions.c.anomaly_at.desc().nulls_last(),
    "silence": sessions.c.active_at,
}
_DESCRIBED = sa.select(
    *(column for column in sessions.c if column is not sessions.c.tail),
    _relative_mae.label("relative_mae"),
    models.c.name.label("model"),
    aliases.c.name.label("alias"),
    versions.c.number.label("version"),
).select_from(
    sessions.join(models)
    .outerjoin(aliases, aliases.c.id == sessions.c.alias_id)
    .join(versions, versions.c.id == live.serving_version_id)
)


def list_sessions(database: Database, query: SessionQuery) -> Page[Session]:
    with database.read() as db:
        chosen = sa.select(sessions.c.id).order_by(_ORDERS[query.sort], sessions.c.id)
        if query.model:
            chosen = chosen.where(sessions.c.model_id == find_model(db, query.model))
        if query.search:
            chosen = chosen.where(sessions.c.name.icontains(query.search, autoescape=True))
        # Sorting ids alone, and joining only one page of them, keeps a long list quick.
        page, total = query.fetch(db, chosen)
        ids = [row["id"] for row in page]
        rows = {row["id"]: row for row in db.execute(_DESCRIBED.where(sessions.c.id.in_(ids))).mappings()}
        layouts = {key: load_layout(db, key) for key in {row["rule_set_id"] for row in rows.values()}}
    found = [rows[key] for key in ids if key in rows]
    return Page(items=[_session(row, layouts[row["rule_set_id"]]) for row in found], total=total)


def describe(database: Database, name: str) -> Session:
    with database.read() as db:
        row = db.execute(_DESCRIBED.where(sessions.c.name == name)).mappings().first()
        if row is None:
            raise live.absences(db, [name])[name]
        return _session(row, load_layout(db, row["rule_set_id"]))


def _session(row: sa.RowMapping, layout: Layout) -> Session:
    unscored = {} if row["scored"] else dict.fromkeys(["mae", "seasonal_naive_mae", "coverage"])
    return Session(
        **row,
        session=row["name"],
        freq=layout.rules.grid.freq,
        timezone=layout.rules.grid.timezone,
        columns=layout.names,
        cutoff=None if row["last_step"] is None else layout.label(row["phase"], row["last_step"]),
        logged=row["entries"] - row["opening_entries"],
        scores=LiveScores.model_validate({**row, **unscored}),
    )


def model_scores(database: Database, name: str) -> ModelScores:
    averaged = [sessions.c.mae, sessions.c.seasonal_naive_mae, sessions.c.coverage, _relative_mae.label("relative_mae")]
    query = sa.select(
        sa.func.count().label("sessions"),
        *(sa.func.coalesce(sa.func.sum(c), 0).label(c.name) for c in (sessions.c.scored, sessions.c.anomalies)),
        *(sa.func.avg(column).filter(sessions.c.scored > 0).label(column.name) for column in averaged),
    )
    with database.read() as db:
        row = db.execute(query.where(sessions.c.model_id == find_model(db, name))).mappings().one()
    return ModelScores(model=name, **row)


def history(database: Database, name: str, query: HistoryQuery) -> dict[str, Any]:
    """The steps that hold a reading or an opening row, in order of time."""
    with database.read() as db:
        session = live.find(db, name)
        entries = {}
        if session.last_step is not None:
            rules, phase = session.layout.rules, session.phase
            last = min(session.last_step, rules.bound(query.end, phase)) if query.end else session.last_step
            first = last - query.last + 1
            if query.start:
                first = max(first, rules.bound(query.start, phase))
            lead = _COUNTER_LEAD_STEPS if rules.counters and not query.raw else 0
            histories = Histories(db, [(session, first - lead, last)])
            entries = histories.entries(session, np.arange(first, last + 1))
            if lead and entries:
                _count_increments(session, histories, entries, first - lead)
    table = replies.table(session, [entries[step] for step in sorted(entries)])
    return {"session": name, "timezone": session.layout.rules.grid.timezone, "history": table}


def _count_increments(session: live.Live, histories: Histories, entries: dict[int, Entry], start: int) -> None:
    """Put the increments that the model reads in place of the counters' values."""
    rules, last = session.layout.rules, max(entries)
    steps, raw = histories.numbers(session, start, last)
    values = np.full((last - start + 1, raw.shape[1]), np.nan)
    values[steps - start] = raw
    values = rules.increments(values, np.array([0, len(values)]))
    for position in map(rules.names.index, rules.counters):
        for step, entry in entries.items():
            entry[position + CELLS] = float(values[step - start, position])


def close(database: Database, name: str) -> None:
    with database.write() as db:
        for table in (sessions, expired_sessions):
            if db.execute(table.delete().where(table.c.name == name)).rowcount:
                return
        raise live.absences(db, [name])[name]


def store_future(database: Database, cache: VersionCache, name: str, rows: list[Row]) -> None:
    with database.write() as db:
        session = live.find(db, name, lock=True)
        if session.last_step is None:
            raise InvalidData(f"Session {name!r} has no reading yet, so its times are not settled. Send one first.")
        values = future.read_rows(session.layout, rows, session.phase)
        future.check_columns(cache.get(db, session.version_id), session.layout, values)
        future.store(db, {session.id: values}, own=True)
