"""Run one training worker in this process."""

import signal
from contextlib import closing

from service.db import Database
from service.db.migrate import migrate
from service.runtime import kernels, logs
from service.settings import Settings


def work(settings: Settings) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logs.configure(settings)
    with closing(Database(settings.database_url)) as database:
        migrate(database)
    if settings.warm_up:
        kernels.warm_up()

    from service.jobs.worker import run

    run(settings)
