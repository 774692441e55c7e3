"""A training worker: one process that runs one job at a time."""

import logging
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import sqlalchemy as sa

import elman_engine as ee
from service.db import Database
from service.db.tables.jobs import jobs, workers
from service.jobs import execution, lifecycle, search
from service.jobs.attempt import Attempt, is_passing, patiently
from service.jobs.queue import Queue
from service.settings import Settings

_POLL_SECONDS = 0.05
_TIDY_SECONDS = 1.0
_CHECKPOINT_WAIT_SECONDS = 2.5
_WARNING_SECONDS = 30
_BEATS_PER_TIMEOUT = 5
_NICENESS = 5

log = logging.getLogger(__name__)


def run(settings: Settings) -> NoReturn:
    """Work until SIGTERM or SIGINT, then checkpoint, hand the job back and end the process."""
    _give_way_to_serving()
    worker = Worker(settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, worker.stop)
    # Suspended by Ctrl-Z inside a write, it would keep SQLite's one lock from every other process.
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    # A normal exit would wait for DBOS's threads, and the job's may be deep in a kernel.
    try:
        worker.work()
    except Exception:
        log.exception("The worker cannot go on.")
        os._exit(1)
    os._exit(0)


def _give_way_to_serving() -> None:
    """Be the last to get a core, and the first to be killed when memory runs out."""
    os.nice(_NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings.database_url)
        self._id = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        # Plain flags, since a signal handler must take no lock.
        self._stopping = False
        self._busy = False
        self._next_warning = 0.0

    def stop(self, *_: object) -> None:
        self._stopping = True

    def work(self) -> None:
        patiently(self._database.write, lambda db: lifecycle.beat(db, self._id))
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()
        queue = Queue(self._settings.database_url, self._id, self._execute)
        log.info("The worker is ready.", extra={"worker": self._id})
        # Not on this thread: DBOS's calls return only when the database is back, and a stop cannot wait for that.
        threading.Thread(target=self._keep_looking, args=(queue,), name="queue", daemon=True).start()
        while not self._stopping:
            time.sleep(_POLL_SECONDS)
        self._retire()

    def _keep_looking(self, queue: Queue) -> None:
        next_tidy = 0.0
        while not self._stopping:
            if not self._busy:
                # In an outage our own query fails first, which keeps out of DBOS's pauses of up to 90 s.
                with self._despite_outage():
                    self._find_work(queue)
                    if time.monotonic() >= next_tidy:
                        next_tidy = time.monotonic() + _TIDY_SECONDS
                        queue.tidy(self._live_workers)
            time.sleep(_POLL_SECONDS)

    def _find_work(self, queue: Queue) -> None:
        """Take a queued job or, when there is none, a new trial of a search. So plain jobs go before trials."""
        with self._database.read() as db:
            query = sa.select(jobs.c.id, jobs.c.attempt, jobs.c.status).order_by(jobs.c.id)
            waiting = db.execute(query.where(lifecycle.WAITING)).all()
        if queued := [(job.id, job.attempt) for job in waiting if job.status == "queued"]:
            queue.offer(queued)
        elif not self._busy and any(search.advance(self._database, job.id) for job in waiting):
            self._find_work(queue)

    def _execute(self, job_id: int, attempt: int) -> None:
        self._busy = True
        try:
            if self._stopping:
                return
            if job := patiently(self._database.write, lambda db: lifecycle.claim(db, job_id, attempt, self._id)):
                ee.set_threads(self._settings.worker_threads or patiently(self._database.read, _share_of_cores))
                execution.execute(Attempt(self._database, job), self._settings, lambda: self._stopping)
        except Exception:
            # Even its failure could not be recorded. Only this worker's death now frees the job.
            log.exception("The worker cannot go on.", extra={"job": job_id})
            os._exit(1)
        finally:
            self._busy = False

    def _keep_beating(self) -> None:
        timeout = self._settings.worker_timeout_seconds
        previous, judge_from = time.monotonic(), 0.0
        while not self._stopping:
            with self._despite_outage(), self._database.write() as db:
                lifecycle.beat(db, self._id)
                if time.monotonic() - previous > timeout / 2:
                    # What kept this worker from the database may have kept the others: give them time to beat.
                    judge_from = time.monotonic() + timeout / 2
                previous = time.monotonic()
                if previous >= judge_from and (freed := lifecycle.replace_silent_workers(db, timeout)):
                    log.warning("A silent worker's job is queued again.", extra={"jobs": freed})
            time.sleep(timeout / _BEATS_PER_TIMEOUT)

    def _live_workers(self) -> list[str]:
        with self._database.read() as db:
            return list(db.scalars(sa.select(workers.c.id)))

    def _retire(self) -> None:
        deadline = time.monotonic() + _CHECKPOINT_WAIT_SECONDS
        while self._busy and time.monotonic() < deadline:
            time.sleep(0.01)
        with self._despite_outage(), self._database.write() as db:
            lifecycle.retire(db, self._id)

    @contextmanager
    def _despite_outage(self) -> Iterator[None]:
        """Skip the block if the database is unavailable, and say so now and then."""
        try:
            yield
        except Exception as error:
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + _WARNING_SECONDS
                log.warning(
                    "The worker cannot use the database, and keeps trying.",
                    extra={"cause": str(error)},
                    exc_info=not is_passing(error),
                )


def _share_of_cores(db: sa.Connection) -> int:
    neighbours = db.scalar(sa.select(sa.func.count()).where(workers.c.host == socket.gethostname()))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // (neighbours or 1))
