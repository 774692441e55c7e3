"""Work on the pieces of a large table on two threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

PieceT = TypeVar("PieceT")
ResultT = TypeVar("ResultT")


def in_parallel(function: Callable[[PieceT], ResultT], pieces: Iterable[PieceT]) -> Iterator[ResultT]:
    """Map in order, with only a few results waiting in memory. A lone piece starts no thread."""
    rest = iter(pieces)
    if len(first := list(islice(rest, 2))) < 2:
        yield from map(function, first)
        return
    waiting: deque[Future[ResultT]] = deque()
    with ThreadPoolExecutor(2) as pool:
        for piece in chain(first, rest):
            waiting.append(pool.submit(function, piece))
            if len(waiting) > 4:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
