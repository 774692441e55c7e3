"""Run the API and its workers."""

import gc
import ipaddress
import logging
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import uvicorn
from fastapi import FastAPI

from service.app import create_app
from service.db import Database
from service.db.migrate import migrate
from service.errors import Unavailable
from service.runtime import kernels, logs
from service.runtime.supervisor import supervised_workers
from service.runtime.transport import Protocol
from service.settings import Settings

_DRAIN_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    url: str
    thread: threading.Thread

    def wait(self) -> None:
        """Serve until SIGTERM or Ctrl-C."""
        with suppress(KeyboardInterrupt):
            while self.thread.is_alive():
                time.sleep(0.1)
            raise Unavailable("The API stopped by itself. The log above says why.")


@contextmanager
def running(settings: Settings, host: str = "127.0.0.1", port: int = 0, workers: int = 1) -> Iterator[Service]:
    """Migrate, then serve in the background until the block ends. Port 0 picks a free one.

    Call from the main thread, where SIGTERM then raises KeyboardInterrupt as Ctrl-C does.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logs.configure(settings)
    _allow_many_connections()
    with _bind(host, port) as listener:
        with closing(Database(settings.database_url)) as database:
            migrate(database)
        log.info("Database: %s", database.location)
        address, port = listener.getsockname()[:2]
        app = create_app(settings, loopback=ipaddress.ip_address(address).is_loopback)
        server = uvicorn.Server(_config(app, settings))
        thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
        with supervised_workers(settings, workers) as stop_workers:
            try:
                _start(server, thread)
                url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
                log.info("Ready at %s", url, extra={"workers": workers})
                if app.state.gate.keys_required:
                    log.info("Calls need an API key. `elman keys create NAME --scope admin` makes one.")
                threading.Thread(target=_settle, args=(settings,), name="warm-up", daemon=True).start()
                yield Service(url, thread)
            finally:
                stop_workers.set()
                server.should_exit = app.state.gate.stopping = True
                thread.join()


def _config(app: FastAPI, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan="on",
        http=Protocol,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        # Longer than a proxy's or a client's usual minute, so that they are the ones to close an idle connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        ws_max_size=settings.max_body_mb * 2**20,
        ws_per_message_deflate=False,
        # Many clients answer a ping only while they read, and a meter's may not for a quarter of an hour.
        ws_ping_timeout=None,
    )


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise Unavailable(
            f"Cannot listen on {host}:{port}: {error.strerror}. Pick another --host or --port."
        ) from error
    # Connections inherit this, so that one whose client has vanished gives its slot back.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    if sys.platform == "linux":  # where the first probe would come after two hours
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
    return listener


def _start(server: uvicorn.Server, thread: threading.Thread) -> None:
    thread.start()
    while not server.started:
        thread.join(0.005)
        if not thread.is_alive():
            raise Unavailable("The API did not start. The log above says why.")


def _settle(settings: Settings) -> None:
    if settings.warm_up:
        kernels.warm_up()
    # What is loaded by now stays for good, and scanning it would pause requests at every full collection.
    gc.collect()
    gc.freeze()
    # By default, the objects of a few requests in flight are enough to set off a collection.
    gc.set_threshold(50_000)


def _allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
