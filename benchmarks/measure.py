"""What the benchmarks share: their sizes, a server, a clock and Markdown tables."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import psutil

from tests.support.databases import empty_database
from tests.support.processes import Process, Server, wait_for

T = TypeVar("T")
QUICK = "--quick" in sys.argv
DATABASES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}
MB = 1e6

# A benchmark that is told to stop first ends its servers and drops its databases.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def size(full: T, quick: T) -> T:
    return quick if QUICK else full


def run_peer(script: str, *args: object, given: str | None = None) -> str:
    """Run a script of `peers/` in the environment of this benchmark's peers, and return its last line."""
    command = [Path(os.environ["BENCHMARK_PEER"], "bin", "python"), Path(__file__).with_name("peers") / script]
    done = subprocess.run([*command, *map(str, args)], input=given, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return done.stdout.splitlines()[-1]


def seconds(call: Callable[..., object], *args: Any, **options: Any) -> float:
    started = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - started


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as it comes, and an empty line after the last."""

    def show(cells: Sequence[object]) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    show(header)
    show(["---"] * len(header))
    for row in rows:
        show(row)
    print(flush=True)


def wait_for_kernels(process: Process, count: int) -> None:
    """Wait until the log shows that so many processes have loaded the kernels."""
    wait_for(lambda: process.output().count("The kernels are ready") >= count)


@contextmanager
def serve(kind: str = "sqlite", workers: int = 1, **settings: object) -> Iterator[Server]:
    """`elman serve` on an empty database, once it and its workers have loaded the kernels."""
    with (
        tempfile.TemporaryDirectory() as folder,
        empty_database(kind, Path(folder)) as url,
        Server(url, workers, warm_up=1, **settings) as server,
    ):
        server.api.timeout = 600
        wait_for_kernels(server, 1 + workers)
        yield server


def api_process(server: Server) -> psutil.Process:
    return psutil.Process(server.process.pid)


def worker_process(server: Server) -> psutil.Process:
    [worker] = (child for child in api_process(server).children() if "worker" in child.cmdline())
    return worker


def megabytes(process: psutil.Process) -> float:
    """The resident memory of a process and of all that it has started."""
    total = process.memory_info().rss
    for child in process.children(recursive=True):
        try:
            total += child.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total / MB


@contextmanager
def watching(probe: Callable[[], float]) -> Iterator[list[float]]:
    """Collect what `probe` returns, at the start and then twenty times a second."""
    seen, done = [probe()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            seen.append(probe())

    with ThreadPoolExecutor(1) as pool:
        watched = pool.submit(watch)
        try:
            yield seen
        finally:
            done.set()
        watched.result()
