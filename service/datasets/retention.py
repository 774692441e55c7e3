"""Delete datasets, and the chunks that nothing reads any more."""

import time
from bisect import bisect_left
from itertools import pairwise

import sqlalchemy as sa

from service.datasets import store
from service.datasets.rules import quoted
from service.db import Database
from service.db.tables.datasets import chunks, datasets, revisions
from service.db.tables.jobs import UNFINISHED, jobs
from service.db.tables.models import versions
from service.db.tables.sessions import sessions
from service.errors import Conflict

# Long enough for whoever has just looked a revision up to read it or to pin it, and for any upload to be written.
GRACE_SECONDS = 3600
_CHUNKS_PER_DELETE = 500


def delete(database: Database, name: str) -> None:
    with database.write() as db:
        dataset_id = store.latest(db, name).dataset_id
        own = sa.select(revisions.c.id).where(revisions.c.dataset_id == dataset_id)
        # Whoever pins a revision locks its row too, so none can do so between the check and the deletion.
        db.execute(own.with_for_update())
        if session := db.scalar(sa.select(sessions.c.name).where(sessions.c.revision_id.in_(own)).limit(1)):
            raise Conflict(
                f"The session {quoted(session)} continues a series of {quoted(name)}. Delete its sessions first."
            )
        if job := db.scalar(
            sa.select(jobs.c.id).where(jobs.c.revision_id.in_(own), jobs.c.status.in_(UNFINISHED)).limit(1)
        ):
            raise Conflict(f"Job {job} is training on {quoted(name)}. Wait for it, or cancel it.")
        db.execute(sa.delete(datasets).where(datasets.c.id == dataset_id))


def sweep_drafts(database: Database) -> None:
    """Remove what processes that died were writing."""
    long_ago = time.time() - GRACE_SECONDS
    with database.write() as db:
        db.execute(sa.delete(revisions).where(revisions.c.number.is_(None), revisions.c.created_at < long_ago))
        db.execute(sa.delete(datasets).where(datasets.c.name.is_(None), datasets.c.created_at < long_ago))


def prune(database: Database, dataset_id: int) -> None:
    """Delete the chunks that later ones replace in every revision that is pinned, recent or the latest."""
    with database.read() as db:
        published = db.execute(
            sa.select(revisions.c.id, revisions.c.created_at)
            .where(revisions.c.dataset_id == dataset_id, revisions.c.number.is_not(None))
            .order_by(revisions.c.id)
        ).all()
        pins = [sa.select(table.c.revision_id) for table in (sessions, versions)]
        pinned = set(db.scalars(sa.union(*pins, sa.select(jobs.c.revision_id).where(jobs.c.status.in_(UNFINISHED)))))
        long_ago = time.time() - GRACE_SECONDS
        kept = [own.id for own, following in pairwise(published) if own.id in pinned or following.created_at > long_ago]
        if len(kept) >= len(published) - 1:
            return
        following_id = sa.func.lead(chunks.c.revision_id).over(
            partition_by=(chunks.c.unique_id, chunks.c.block), order_by=chunks.c.revision_id
        )
        lives = (
            sa.select(chunks.c.id, chunks.c.revision_id, following_id.label("until"))
            .where(store.seen_by(published[-1].id))
            .subquery()
        )
        replaced = db.execute(sa.select(lives).where(lives.c.until.is_not(None))).all()
    dead = [chunk_id for chunk_id, since, until in replaced if bisect_left(kept, since) == bisect_left(kept, until)]
    for i in range(0, len(dead), _CHUNKS_PER_DELETE):
        with database.write() as db:
            db.execute(sa.delete(chunks).where(chunks.c.id.in_(dead[i : i + _CHUNKS_PER_DELETE])))
