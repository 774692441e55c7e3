"""The DBOS queue, which gives each attempt at a job to one worker. No other module imports DBOS.

The jobs table is the record, and workers fill the queue from it. So the API never loads DBOS, and a backup
or a move to another database can leave DBOS's tables out.
"""

import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID, WorkflowStatus

from service.db import Database

_NAME = "jobs"
_LOWEST_PRIORITY = 2**31 - 1
_ACTIVE = ("ENQUEUED", "PENDING")


class Queue:
    """This process's end of the queue. DBOS calls `execute(job_id, attempt)` on a thread, one call at a time."""

    def __init__(self, database_url: str, worker_id: str, execute: Callable[[int, int], None]) -> None:
        # With a handler in place, DBOS adds none of its own, and its warnings go to the service's log.
        logging.getLogger("dbos").addHandler(logging.NullHandler())

        # Jobs count their own crashes, since DBOS counts ordinary restarts too.
        @DBOS.workflow(name="train", max_recovery_attempts=None)
        def train(job_id: int, attempt: int) -> None:
            execute(job_id, attempt)

        self._train = train
        DBOS(
            config={
                "name": "elman",
                "system_database_engine": _engine(database_url),
                # Left to itself, DBOS hashes the code, and an upgrade would strand what is queued.
                "application_version": "1",
                "executor_id": worker_id,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )
        DBOS.launch()
        DBOS.register_queue(_NAME, worker_concurrency=1)

    def offer(self, attempts: Iterable[tuple[int, int]]) -> None:
        """Queue those of these (job id, attempt) that are not queued yet, and take the oldest job."""
        present = {workflow.workflow_id for workflow in _workflows()}
        for job_id, attempt in attempts:
            if (name := f"job-{job_id}-{attempt}") not in present:
                with SetWorkflowID(name), SetEnqueueOptions(priority=min(job_id, _LOWEST_PRIORITY)):
                    DBOS.enqueue_workflow(_NAME, self._train, job_id, attempt)
        DBOS.wake_queue(_NAME)

    def tidy(self, live_workers: Callable[[], Collection[str]]) -> None:
        """Delete what has run, and put back what a worker took before it died."""
        workflows = _workflows()
        if ended := [workflow.workflow_id for workflow in workflows if workflow.status not in _ACTIVE]:
            DBOS.delete_workflows(ended)
        owners = {str(workflow.executor_id) for workflow in workflows if workflow.status == "PENDING"}
        # Asked after the listing, so that a worker that has only just started counts as alive.
        if owners and (dead := owners.difference(live_workers())):
            DBOS.recover_workflows(sorted(dead))


def _workflows() -> list[WorkflowStatus]:
    return DBOS.list_workflows(load_input=False, load_output=False)


def _engine(database_url: str) -> sa.Engine:
    """A pool for DBOS, with the pragmas and timeouts of the service's own connections."""
    database = Database(database_url)
    if database.is_sqlite:

        @sa.event.listens_for(database.engine, "connect")
        def begin_before_writes(connection: sqlite3.Connection, _: object) -> None:
            connection.isolation_level = "IMMEDIATE"

    return database.engine
