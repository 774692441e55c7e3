"""Count the cells that a reading is about to hold, since a few bytes can stand for very many."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from service.datasets import limits
from service.errors import InvalidData

_room = ContextVar("room", default=math.inf)


class Outgrown(Exception):
    """A reading needs more cells than it was given room for."""


@contextmanager
def room_for(cells: int) -> Iterator[None]:
    token = _room.set(cells)
    try:
        yield
    finally:
        _room.reset(token)


def claim(cells: int) -> None:
    if cells > _room.get():
        raise Outgrown


def past_limit(what: str, limit: int, remedy: str = "Split it") -> InvalidData:
    return InvalidData(f"The data has more than the limit of {limit:,} {what}. {remedy}.", code="limit_exceeded")


def check_width(columns: int) -> None:
    if columns > limits.MAX_FILE_COLUMNS:
        raise past_limit("columns", limits.MAX_FILE_COLUMNS, "Write it with one row per reading")


def check_size(rows: int, columns: int) -> None:
    """Check a file's table, before it is made."""
    check_width(columns)
    for count, limit, what in ((rows, limits.MAX_ROWS, "rows"), (rows * columns, limits.MAX_CELLS, "cells")):
        if count > limit:
            raise past_limit(f"{what} in a file", limit, "Upload a part, and append the rest")
    claim(rows * columns)


def check_totals(series: int, steps: int, columns: int) -> None:
    """Check what a dataset would hold."""
    for count, limit, what in (
        (series, limits.MAX_SERIES, "series"),
        (columns, limits.MAX_COLUMNS, "value columns"),
        (steps, limits.MAX_STEPS, "steps, gaps included"),
        (steps * columns, limits.MAX_CELLS, "values, gaps included"),
    ):
        if count > limit:
            raise past_limit(what, limit, "Split it into several datasets, or start one from later rows")
