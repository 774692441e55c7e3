"""Take readings back. The session gets a new internal id, which voids every cache and snapshot of it."""

import sqlalchemy as sa

from service.datasets.timing import bound
from service.db import Database
from service.db.rows import upsert
from service.db.tables.sessions import session_futures, sessions
from service.sessions import live, log
from service.sessions.entries import STEP, Entry
from service.sessions.live import Live

_UNSCORED = {"scored": 0, "mae": 0, "seasonal_naive_mae": 0, "coverage": 0, "anomalies": 0, "anomaly_at": None}


def delete_readings(database: Database, name: str, start: str | None) -> None:
    """Delete the readings from a time on or, without one, all of them and their scores. The opening rows stay."""
    with database.write() as db:
        session = live.find(db, name, lock=True)
        row = dict(db.execute(sa.select(sessions).where(sessions.c.id == session.id)).mappings().one())
        opening, readings = _kept_entries(db, session, row["opening_entries"], start)
        futures = db.execute(sa.select(session_futures).where(session_futures.c.session_id == session.id)).all()
        db.execute(sessions.delete().where(sessions.c.id == row.pop("id")))

        row |= {"entries": 0, "tail": "", "opening_entries": len(opening)} | ({} if start else _UNSCORED)
        row["last_step"] = session.opening_step if session.revision_id else None
        db.execute(sessions.insert(), row)
        session = live.find(db, name)
        for entries in filter(None, (opening, readings)):
            log.store(db, log.append(session, entries))
        live.save(db, [session])
        if session.last_step is not None:
            upsert(db, session_futures, [stored._asdict() | {"session_id": session.id} for stored in futures])


def _kept_entries(db: sa.Connection, session: Live, opening: int, start: str | None) -> tuple[list[Entry], list[Entry]]:
    """The entries that the session was opened with, and the latest of each step before `start`."""
    entries, end = log.after(db, session, 0, session.entries if start else opening)
    # Retention may have cut the start of the log.
    opening = max(0, opening - (end - len(entries)))
    if not start:
        return entries[:opening], []
    last_step = int(bound(session.layout.rules.timing, start, session.phase, before=True)[0])
    by_step = {entry[STEP]: entry for entry in entries[opening:] if entry[STEP] <= last_step}
    return entries[:opening], [by_step[step] for step in sorted(by_step)]
