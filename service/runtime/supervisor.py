"""Keep training workers running as children of `elman serve`.

Parent and child share a socket. The child writes to it often, which shows that it is not frozen, and
sees it close when the parent dies, however that happens.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from service.settings import Settings

_START_SECONDS = 10.0
_STOP_SECONDS = 20
_ORPHAN_SECONDS = 3
_LONGEST_PAUSE_SECONDS = 8

log = logging.getLogger(__name__)


@contextmanager
def supervised_workers(settings: Settings, count: int) -> Iterator[threading.Event]:
    """Run workers until the block ends, or until the event that it is given is set."""
    stop = threading.Event()
    keepers = [threading.Thread(target=_keep, args=(settings, stop), daemon=True) for _ in range(count)]
    for keeper in keepers:
        keeper.start()
    try:
        yield stop
    finally:
        stop.set()
        for keeper in keepers:
            keeper.join()


def _keep(settings: Settings, stop: threading.Event) -> None:
    pause = 0.0
    while not stop.wait(pause):
        started = time.monotonic()
        try:
            status = _run_worker(settings, stop)
        except OSError:
            log.exception("A worker could not be started.")
        else:
            if not stop.is_set():
                log.warning("A worker ended, and is started again.", extra={"exit_status": status})
        ran_a_while = time.monotonic() - started > _LONGEST_PAUSE_SECONDS
        pause = 0.0 if ran_a_while else min(2 * pause + 0.25, _LONGEST_PAUSE_SECONDS)


def _run_worker(settings: Settings, stop: threading.Event) -> int:
    # -P keeps a `service` folder in the user's working directory from hiding this package.
    command = [sys.executable, "-P", "-c", "from service.cli import main; main()", "worker", "--supervised"]
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            worker = subprocess.Popen(command, stdin=theirs.fileno(), env=os.environ | settings.as_environment())
        if _watch(ours, stop, settings.worker_timeout_seconds):
            worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_STOP_SECONDS)
        worker.kill()
        return worker.wait()


def _watch(line: socket.socket, stop: threading.Event, frozen_seconds: float) -> bool:
    """Return True when the worker is to stop or has ended, and False when it is frozen."""
    tick = 0.25
    line.settimeout(tick)
    # Counting ticks instead of reading a clock spares the workers of a machine that was suspended.
    silent = -_START_SECONDS
    while not stop.is_set():
        try:
            if not line.recv(64):
                break
            silent = 0.0
        except TimeoutError:
            silent += tick
        if silent > frozen_seconds:
            log.warning("A worker is frozen, and is killed.")
            return False
    return True


def answer_to_parent() -> None:
    """In a supervised worker: show signs of life, and end with the parent."""

    def beat() -> None:
        with suppress(OSError):
            while True:
                os.write(sys.stdin.fileno(), b".")
                time.sleep(0.25)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    threading.Thread(target=beat, name="parent", daemon=True).start()
