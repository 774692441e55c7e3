"""A service of one command's own, in a private temporary folder that goes when the command ends."""

import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from service.cli import terminal

if TYPE_CHECKING:
    from elman_client import Client

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def scratch_service(*, private: bool, port: int = 0) -> Iterator["Client"]:
    """A private service needs a key that only this process knows, so the machine's other users cannot read it."""
    for ending in _ENDINGS:
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    with ExitStack() as stack:
        try:
            with terminal.working("Starting"):
                client = _start(stack, private, port)
            yield client
        finally:
            # A second Ctrl-C must not cut the clearing up short. Not SIG_IGN, which a restarted worker would inherit.
            for ending in _ENDINGS:
                signal.signal(ending, lambda *_: None)


def _start(stack: ExitStack, private: bool, port: int) -> "Client":
    from service.runtime.kernels import limit_library_threads
    from service.runtime.supervisor import supervised_workers
    from service.settings import Settings

    limit_library_threads()
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="elman-"))
    # Whatever the service and its children spool goes in there too.
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    settings = Settings(
        database_url=f"sqlite:///{folder}/elman.db",
        require_keys=private,
        allowed_hosts="",
        allowed_origins="",
        log_level="error",
        warm_up=False,
    )
    # The worker loads its libraries while this process loads the API's.
    stack.enter_context(supervised_workers(settings, 1))
    from elman_client import Client
    from service.db import Database, keys
    from service.runtime.serving import running

    service = stack.enter_context(running(settings, "127.0.0.1", port, workers=0))
    logging.captureWarnings(False)
    with closing(Database(settings.database_url)) as database:
        key = keys.create(database, "scratch", "admin") if private else ""
    return stack.enter_context(Client(service.url, key))
