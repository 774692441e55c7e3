"""What an unfinished job resumes from: the engine's checkpoint or, for a search, its best trial so far."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from service.db.tables.jobs import checkpoints, job_metrics, jobs

# Written in a transaction of its own, a part this size does not keep SQLite's other writers waiting.
PART_BYTES = 8 * 2**20


class Part(NamedTuple):
    job_id: int
    step: int
    remaining: int  # the parts that follow it
    data: bytes


def split(job_id: int, step: int, data: bytes) -> Iterator[Part]:
    starts = range(0, len(data), PART_BYTES)
    for i, start in enumerate(starts, 1):
        yield Part(job_id, step, len(starts) - i, data[start : start + PART_BYTES])


def save(part: Part, db: sa.Connection) -> None:
    """Call it for each part in order. The earlier checkpoint stands until the last is stored."""
    db.execute(checkpoints.insert().values(part._asdict()))
    if not part.remaining:
        _keep_only(db, part.job_id, part.step)
        db.execute(jobs.update().where(jobs.c.id == part.job_id).values(crashes=0))


def load(job_id: int, db: sa.Connection) -> tuple[int, bytes | None]:
    """Return the step and the data of a job's whole checkpoint, or 0 and None."""
    own = checkpoints.c.job_id == job_id
    step = db.scalar(sa.select(checkpoints.c.step).where(own, checkpoints.c.remaining == 0)) or 0
    parts = sa.select(checkpoints.c.data).where(own, checkpoints.c.step == step)
    return step, b"".join(db.scalars(parts.order_by(checkpoints.c.remaining.desc()))) or None


def rewind(job_id: int, step: int, db: sa.Connection) -> None:
    """Forget what a job wrote after this step, since it will be made again."""
    _keep_only(db, job_id, step)
    db.execute(job_metrics.delete().where(job_metrics.c.job_id == job_id, job_metrics.c.step > step))


def _keep_only(db: sa.Connection, job_id: int, step: int) -> None:
    db.execute(checkpoints.delete().where(checkpoints.c.job_id == job_id, checkpoints.c.step != step))
