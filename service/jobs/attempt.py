"""One worker's hold on one job, and the progress that it reports."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from elman_engine.progress import Progress
from service.db import Database
from service.db.failures import explain
from service.db.tables.jobs import job_metrics, jobs
from service.errors import Unavailable
from service.jobs import checkpoints
from service.jobs.schemas import Plan

ResultT = TypeVar("ResultT")

REPORT_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_CHECKPOINT_SHARE = 0.05
_DENSE_STEP_BITS = 10

log = logging.getLogger(__name__)


class Interrupted(Exception):
    """The job was cancelled or given to another worker, or this worker is stopping."""


def is_passing(error: Exception) -> bool:
    """Whether the database is down, busy or full, so that the same statement can succeed later."""
    return isinstance(explain(error) or error, Unavailable)


def patiently(
    transaction: Callable[[], AbstractContextManager[sa.Connection]], action: Callable[[sa.Connection], ResultT]
) -> ResultT:
    """Run `action` in a transaction, again and again for as long as the database is unavailable."""
    warned = False
    while True:
        try:
            with transaction() as db:
                return action(db)
        except Exception as error:
            if not is_passing(error):
                raise
            if not warned:
                log.warning("The job waits for the database.", extra={"cause": str(error)})
            warned = True
            time.sleep(_RETRY_SECONDS)


class Attempt:
    """A claimed job. A replaced worker may well be alive, so each write first checks that the job is still its own."""

    def __init__(self, database: Database, job: sa.Row) -> None:
        self.database, self.job = database, job
        self.plan = Plan.model_validate(job.plan)
        self.itself = jobs.c.id == job.id

    def read(self, action: Callable[[sa.Connection], ResultT]) -> ResultT:
        return patiently(self.database.read, action)

    def write(self, action: Callable[[sa.Connection], ResultT]) -> ResultT:
        def while_held(db: sa.Connection) -> ResultT:
            if self.job.search_id:
                db.execute(sa.select(jobs.c.id).where(jobs.c.id == self.job.search_id).with_for_update(key_share=True))
            self._hold(db)
            return action(db)

        return patiently(self.database.write, while_held)

    def write_once(self, action: Callable[[sa.Connection], None]) -> None:
        """Write to the job's own rows, without waiting for a database that is unavailable."""
        with self.database.write() as db:
            self._hold(db)
            action(db)

    def _hold(self, db: sa.Connection) -> None:
        """Lock the job until the transaction ends, or raise Interrupted."""
        own = sa.select(jobs.c.id).where(
            self.itself,
            jobs.c.status == "running",
            jobs.c.attempt == self.job.attempt,
            jobs.c.worker_id == self.job.worker_id,
        )
        if db.scalar(own.with_for_update(key_share=True)) is None:
            raise Interrupted


class Reporter:
    """The engine's progress callback. It writes metrics in batches, and a checkpoint now and then."""

    def __init__(self, attempt: Attempt, checkpoint_seconds: float, stopping: Callable[[], bool]) -> None:
        self._attempt, self._checkpoint_seconds, self._stopping = attempt, checkpoint_seconds, stopping
        self._latest: Progress | None = None
        self._validation_loss: float | None = None
        self._unrecorded_validation_loss: float | None = None
        self._points: list[dict[str, Any]] = []
        self._next_report = time.monotonic() + REPORT_SECONDS
        self._next_checkpoint = time.monotonic() + checkpoint_seconds

    @property
    def has_begun(self) -> bool:
        return self._latest is not None

    def __call__(self, progress: Progress) -> None:
        self._latest = progress
        if progress.validation_loss is not None:
            self._validation_loss = self._unrecorded_validation_loss = progress.validation_loss
        # Every one of the first 1,024 steps, then 512 for each doubling: under 10,000 for the longest job.
        if progress.step % (1 << max(0, progress.step.bit_length() - _DENSE_STEP_BITS)) == 0:
            point = {"step": progress.step, "phase": progress.phase, "loss": progress.loss}
            self._points.append(point | {"validation_loss": self._unrecorded_validation_loss})
            self._unrecorded_validation_loss = None
        if self._stopping():
            self._report(progress, checkpoint=True)
            raise Interrupted
        if (moment := time.monotonic()) >= self._next_report:
            self._report(progress, checkpoint=moment >= self._next_checkpoint)

    def flush(self, db: sa.Connection) -> None:
        """Write the progress so far. Safe to repeat, as it is after a commit whose answer was lost."""
        if self._latest is None:
            return
        job_id = self._attempt.job.id
        progress = {name: getattr(self._latest, name) for name in ("step", "max_steps", "phase", "loss")}
        progress["validation_loss"] = self._validation_loss
        db.execute(jobs.update().where(self._attempt.itself).values(progress=progress))
        if self._points:
            again = job_metrics.c.step >= self._points[0]["step"]
            db.execute(job_metrics.delete().where(job_metrics.c.job_id == job_id, again))
            db.execute(job_metrics.insert().values(job_id=job_id), self._points)

    def _report(self, progress: Progress, checkpoint: bool) -> None:
        started = time.monotonic()
        try:
            self._attempt.write_once(self.flush)
            self._points.clear()
            if checkpoint:
                for part in checkpoints.split(self._attempt.job.id, progress.step, progress.checkpoint()):
                    self._attempt.write_once(partial(checkpoints.save, part))
        except Exception as error:
            # Training goes on without the database, and the next report carries these points too.
            if not is_passing(error):
                raise
        ended = time.monotonic()
        self._next_report = ended + REPORT_SECONDS
        if checkpoint:
            # A large network checkpoints less often, so that saving stays a small share of its time.
            pause = min((ended - started) / _CHECKPOINT_SHARE, 30 * self._checkpoint_seconds)
            self._next_checkpoint = ended + max(self._checkpoint_seconds, pause)
