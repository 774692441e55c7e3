"""Run one training worker in this process."""

import os
import signal
import socket
from contextlib import closing

import sqlalchemy as sa

from service.db import Database
from service.db.migrate import migrate
from service.db.tables.jobs import workers
from service.errors import Unavailable
from service.jobs.lifecycle import now
from service.runtime import kernels, logs
from service.settings import Settings


def work(settings: Settings) -> None:
    # Until `run` takes the signals over, there is nothing to hand back.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))
    logs.configure(settings)
    with closing(Database(settings.database_url)) as database:
        migrate(database)
    if settings.warm_up:
        kernels.warm_up()

    from service.jobs.worker import run

    run(settings)


def check_heartbeat(settings: Settings) -> None:
    host = socket.gethostname()
    with closing(Database(settings.database_url)) as database, database.read() as db:
        recent = workers.c.seen_at > now(db) - settings.worker_timeout_seconds
        if not db.scalar(sa.select(sa.exists().where(workers.c.host == host, recent))):
            raise Unavailable(f"No worker on {host} has been heard from for {settings.worker_timeout_seconds:g} s.")
