"""Run a reader in a process of its own, so that a large file holds up nothing and its memory is given back."""

import importlib
import multiprocessing
import os
import resource
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from service.errors import InvalidData, ServiceError

HeadT = TypeVar("HeadT")
ItemT = TypeVar("ItemT")

_ITEMS_PER_MESSAGE = 256

# One file at a time, since each takes the cores and several times its size in memory.
_turn = threading.Lock()
_starting = threading.Lock()
_spare: list[tuple[BaseProcess, Connection]] = []


def warm_up() -> None:
    """Have a process ready, so that the next file does not wait for it to load its libraries."""
    with _starting:
        if not _spare:
            _spare.append(_start())


def _start() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(theirs,), daemon=True)
    with theirs:
        process.start()
    return process, ours


@contextmanager
def isolated(
    reader: Callable[..., tuple[HeadT, Iterable[ItemT]]], *args: Any, memory_bytes: int, reuse: bool
) -> Iterator[tuple[HeadT, Iterable[ItemT]]]:
    """Call a module's function, whose items arrive as they are made. Its errors are raised here.

    With `reuse`, the process goes on to the next file. Otherwise it ends, which gives all its memory back.
    """
    with _turn:
        with _starting:
            process, pipe = _spare.pop() if _spare and _spare[0][0].is_alive() else _start()
            _spare.clear()
        finished = False

        def receive() -> Any:
            nonlocal finished
            try:
                message = pipe.recv()
            except (EOFError, OSError) as error:
                raise _out_of_memory(memory_bytes) from error
            finished = message is None
            if isinstance(message, Exception):
                raise message
            return message

        try:
            pipe.send((reader, args, memory_bytes))
            yield receive(), chain.from_iterable(iter(receive, None))
        finally:
            with _starting:
                if finished and reuse and not _spare:
                    _spare.append((process, pipe))
                else:
                    process.kill()
                    process.join()
                    pipe.close()
            warm_up()


def _out_of_memory(limit: int) -> InvalidData:
    problem = (
        f"The file is damaged, or reading it takes more memory than is free, or than the limit of {limit >> 30} GB"
    )
    return InvalidData(f"{problem}. Save it as CSV, or upload a part and append the rest.", code="limit_exceeded")


def _run(parent: Connection) -> None:
    os.nice(5)
    # When the machine runs out of memory, Linux is to end this process and not the service.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # pyarrow loads pandas when it makes its first array.
    for module in ("service.datasets.reading.upload", "pandas"):
        importlib.import_module(module)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            reader, args, memory_bytes = parent.recv()
            allowed = memory_bytes if soft == resource.RLIM_INFINITY else min(soft, memory_bytes)
            resource.setrlimit(resource.RLIMIT_DATA, (allowed, hard))
            _serve(parent, reader, args, memory_bytes)
            importlib.import_module("pyarrow").default_memory_pool().release_unused()
    os._exit(0)


def _serve(parent: Connection, reader: Callable[..., Any], args: tuple[Any, ...], memory_bytes: int) -> None:
    try:
        head, items = reader(*args)
        parent.send(head)
        rest = iter(items)
        while batch := list(islice(rest, _ITEMS_PER_MESSAGE)):
            parent.send(batch)
        parent.send(None)
    except MemoryError:
        parent.send(_out_of_memory(memory_bytes))
    except Exception as error:
        if not isinstance(error, ServiceError):
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
        parent.send(error)


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(0)
