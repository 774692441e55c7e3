"""Run the reader in a process of its own, so that a large file holds up nothing and its memory is given back."""

import multiprocessing
import os
import resource
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from service.errors import InvalidData, ServiceError

ResultT = TypeVar("ResultT")


def isolated(function: Callable[..., ResultT], *args: Any, memory_bytes: int) -> ResultT:
    """Call a module's function with arguments that can be pickled. Its errors are raised here."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(theirs, function, args, memory_bytes), daemon=True)
    with ours:
        with theirs:
            process.start()
        try:
            result, error = ours.recv()
        except EOFError:
            result, error = None, _out_of_memory(memory_bytes)
    process.join()
    if error:
        raise error
    return result


def _out_of_memory(limit: int) -> InvalidData:
    problem = f"The file is damaged, or reading it takes more than the limit of {limit >> 30} GB of memory"
    return InvalidData(f"{problem}. Save it as CSV, or upload a part and append the rest.", code="limit_exceeded")


def _run(parent: Connection, function: Callable[..., Any], args: tuple[Any, ...], memory_bytes: int) -> None:
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()
    os.nice(5)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or soft > memory_bytes:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, hard))
    try:
        parent.send((function(*args), None))
    except MemoryError:
        parent.send((None, _out_of_memory(memory_bytes)))
    except Exception as error:
        if not isinstance(error, ServiceError):
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
        parent.send((None, error))


def _leave_with(parent: Connection) -> None:
    """The parent sends nothing, so the pipe turns readable only when it has closed its end or died."""
    parent.poll(None)
    os._exit(0)
