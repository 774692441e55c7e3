"""How the engine spreads work over cores. The work is split by its shape alone, so results never depend on them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
MAX_THREADS = 16
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_limit = _CORES
_pool = ThreadPoolExecutor(MAX_THREADS - 1, "elman-engine")  # starts a thread only when one is needed


def set_threads(count: int | None) -> None:
    """Hold each call in this process to `count` threads. None allows one per core."""
    global _limit
    _limit = max(count or _CORES, 1)


def threads_for(tasks: int) -> int:
    return min(tasks, _limit, MAX_THREADS)


def share(task: Callable[[int, int], T], count: int, threads: int) -> list[T]:
    """Return [task(index, thread) for index in range(count)], where `thread` tells the threads apart."""
    if threads == 1:
        return [task(index, 0) for index in range(count)]
    results: list[Any] = [None] * count
    waiting = iter(range(count))

    def work(thread: int) -> None:
        for index in waiting:
            results[index] = task(index, thread)

    helpers = [_pool.submit(work, thread) for thread in range(1, threads)]
    try:
        work(0)
    finally:
        for helper in helpers:
            if not helper.cancel():  # on a busy machine it may never have started
                helper.result()
    return results
