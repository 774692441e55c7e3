"""How a job's row moves between states, and how workers show that they are alive.

    queued -> running -> succeeded | failed | cancelled
                 `-> queued again, as a new attempt, when its worker stops or falls silent

A search is running with no worker while its trials run. Whoever locks both locks the search first.
"""

import socket
from typing import Any

import sqlalchemy as sa

from service.db.tables.jobs import UNFINISHED, checkpoints, jobs, workers

MAX_CRASHES = 3
# Queued jobs, and searches that are waiting for their trials.
WAITING = jobs.c.status.in_(UNFINISHED) & jobs.c.worker_id.is_(None)
_UNIX_EPOCH_JULIAN_DAY = 2440587.5


def now(db: sa.Connection) -> float:
    """Seconds since 1970 by the database's clock, which all machines share."""
    if db.dialect.name == "sqlite":
        return (db.execute(sa.select(sa.func.julianday("now"))).scalar_one() - _UNIX_EPOCH_JULIAN_DAY) * 86_400
    return db.execute(sa.select(sa.func.clock_timestamp())).scalar_one().timestamp()


def claim(db: sa.Connection, job_id: int, attempt: int, worker_id: str) -> sa.Row | None:
    """Start this attempt at a job, unless it is cancelled or taken. Safe to repeat."""
    free = (jobs.c.status == "queued") | ((jobs.c.status == "running") & (jobs.c.worker_id == worker_id))
    return db.execute(
        jobs.update()
        .where(jobs.c.id == job_id, jobs.c.attempt == attempt, free)
        .values(status="running", worker_id=worker_id, started_at=sa.func.coalesce(jobs.c.started_at, now(db)))
        .returning(jobs)
    ).first()


def finish(db: sa.Connection, which: sa.ColumnElement[bool], status: str, **values: Any) -> None:
    """End these jobs, where they are unfinished, and drop what they would have resumed from."""
    ended = db.scalars(
        jobs.update()
        .where(which, jobs.c.status.in_(UNFINISHED))
        .values(status=status, worker_id=None, finished_at=now(db), **values)
        .returning(jobs.c.id)
    ).all()
    db.execute(checkpoints.delete().where(checkpoints.c.job_id.in_(ended)))


def requeue(db: sa.Connection, which: sa.ColumnElement[bool], **values: Any) -> list[int]:
    """Take these running jobs from whoever has them, and return their ids."""
    statement = jobs.update().where(which, jobs.c.status == "running")
    changes = {"status": "queued", "worker_id": None, "attempt": jobs.c.attempt + 1} | values
    return list(db.scalars(statement.values(changes).returning(jobs.c.id)))


def beat(db: sa.Connection, worker_id: str) -> None:
    seen_at = now(db)
    if not db.execute(workers.update().where(workers.c.id == worker_id).values(seen_at=seen_at)).rowcount:
        db.execute(workers.insert().values(id=worker_id, host=socket.gethostname(), seen_at=seen_at))


def retire(db: sa.Connection, worker_id: str) -> None:
    """Hand a stopping worker's job back."""
    requeue(db, jobs.c.worker_id == worker_id)
    db.execute(workers.delete().where(workers.c.id == worker_id))


def replace_silent_workers(db: sa.Connection, timeout_seconds: float) -> list[int]:
    """Queue their jobs again and return the ids. A job that has lost too many workers fails instead."""
    # A frozen worker may hold locks on its own rows, and waiting for those would silence this one too.
    silent = sa.select(workers.c.id).where(workers.c.seen_at < now(db) - timeout_seconds)
    db.execute(workers.delete().where(workers.c.id.in_(silent.with_for_update(skip_locked=True))))
    unattended = sa.select(jobs.c.id).where(
        jobs.c.status == "running", jobs.c.worker_id.is_not(None), jobs.c.worker_id.not_in(sa.select(workers.c.id))
    )
    orphans = db.scalars(unattended.with_for_update(skip_locked=True)).all()
    if not orphans:
        return []
    error = (
        f"The job's worker died {MAX_CRASHES} times without reaching a new checkpoint. The usual cause is lack of "
        "memory: look at the worker's log, and give it more, or lower hidden_sizes, batch_size or last_steps."
    )
    finish(db, jobs.c.id.in_(orphans) & (jobs.c.crashes + 1 >= MAX_CRASHES), "failed", error=error)
    return requeue(db, jobs.c.id.in_(orphans), crashes=jobs.c.crashes + 1)
