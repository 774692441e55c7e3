"""Tell what a single cell looks like, for a first look at a table."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from service.datasets.numbers import fits_mark, is_missing_number, split_number
from service.datasets.times import NUMBER, PLAIN_ISO, TimeSpelling, read_clock

Kind = Literal["missing", "number", "time", "clock", "text"]

_SPELLINGS = (TimeSpelling(order="dmy"), TimeSpelling(order="mdy"), TimeSpelling(order="ymd"))


def kind(cell: str) -> Kind:
    return "text" if len(cell) > 100 else _kind(cell.strip())


@lru_cache(4096)
def _kind(cell: str) -> Kind:
    if NUMBER.fullmatch(cell) or cell.lower() in ("true", "false"):
        return "number"
    if is_missing_number(cell):
        return "missing"
    if not any(map(str.isdigit, cell)):
        return "number" if split_number(cell) else "text"
    if PLAIN_ISO.fullmatch(cell):
        return "time"
    # A line that is not yet split would otherwise be tried in every spelling.
    if re.search(r"[;|\t]|\w,\d{4}-|:\d\d,\d+[.,]", cell):
        return "text"
    parts = split_number(cell)
    is_number = parts is not None and (fits_mark(parts[1], ".") or fits_mark(parts[1], ","))
    if not (is_number and parts and not parts[3]):
        for spelling in _SPELLINGS if re.search(r"\d\D+\d", cell) else _SPELLINGS[:1]:
            with suppress(ValueError):
                spelling.read(cell)
                return "time"
    if is_number and not cell.lower().endswith(("am", "pm")):
        return "number"
    with suppress(ValueError):
        read_clock(cell)
        return "clock"
    return "text"


def usual_kind(cells: Iterable[str]) -> Kind:
    """The kind of most cells that are not missing."""
    counts = Counter(map(kind, cells))
    del counts["missing"]
    return max(counts, key=lambda own: (counts[own], own != "text"), default="missing")
