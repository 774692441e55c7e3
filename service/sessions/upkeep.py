"""Expire silent sessions and cut old logs, where the settings ask for it."""

import asyncio
import logging
import time

import sqlalchemy as sa

from service.db import Database
from service.db.rows import upsert
from service.db.tables.sessions import expired_sessions, segments, sessions, snapshots
from service.models.store import VersionCache
from service.sessions import live
from service.sessions.fleet import SESSIONS_PER_TRANSACTION
from service.sessions.rebuilding import oldest_step
from service.settings import Settings

logger = logging.getLogger(__name__)

_ROUNDS_PER_PERIOD = 10


async def keep_up(database: Database, versions: VersionCache, settings: Settings) -> None:
    expiry, retention = settings.session_expiry_seconds, settings.reading_retention_seconds
    while periods := [seconds for seconds in (expiry, retention) if seconds]:
        await asyncio.sleep(min(*periods, 6000) / _ROUNDS_PER_PERIOD)
        try:
            while expiry and await asyncio.to_thread(expire, database, time.time() - expiry):
                pass
            if retention:
                await asyncio.to_thread(cut_logs, database, versions, time.time() - retention)
        except Exception:
            logger.exception("Session upkeep failed, and will be tried again")


def expire(database: Database, silent_since: float) -> int:
    """Close some of the sessions that have been silent, leaving only their names. Return how many."""
    silent = sa.select(sessions.c.id).where(sessions.c.active_at < silent_since).limit(SESSIONS_PER_TRANSACTION)
    statement = sessions.delete().where(sessions.c.id.in_(silent.with_for_update(skip_locked=True)))
    with database.write() as db:
        closed = db.execute(statement.returning(sessions.c.name, sessions.c.unique_id)).mappings().all()
        upsert(db, expired_sessions, [{**row, "created_at": time.time()} for row in closed])
    return len(closed)


def cut_logs(database: Database, versions: VersionCache, sealed_before: float) -> None:
    """Delete the old segments that no rebuild reads, whether it starts from a snapshot or from nothing."""
    own_snapshots = sa.select(sa.func.min(snapshots.c.step)).where(snapshots.c.session_id == sessions.c.id)
    is_old = segments.c.created_at < sealed_before
    query = (
        live.whole_rows.with_only_columns(
            sessions.c.id, sessions.c.last_step, live.serving_version_id, own_snapshots.scalar_subquery()
        )
        .where(sa.exists().where(segments.c.session_id == sessions.c.id, is_old))
        .order_by(sessions.c.id)
    )
    with database.read() as db:
        cuts = [
            {"session": key, "step": min(oldest_step(last_step, versions.get(db, version_id).model), saved)}
            for key, last_step, version_id, saved in db.execute(query).all()
            if saved is not None
        ]
    unread = segments.c.session_id == sa.bindparam("session"), segments.c.high_step < sa.bindparam("step")
    for first in range(0, len(cuts), SESSIONS_PER_TRANSACTION):
        with database.write() as db:
            db.execute(segments.delete().where(*unread, is_old), cuts[first : first + SESSIONS_PER_TRANSACTION])
