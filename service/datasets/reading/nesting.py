"""Spread JSON records that each hold a whole series, as monitoring systems answer, into one row per reading."""

from collections.abc import Iterator, Sequence
from typing import Any

from service.datasets.reading import time_numbers, words
from service.datasets.reading.kinds import kind
from service.datasets.reading.room import check_size
from service.datasets.times import EPOCH_UNITS

_LOOKED_AT = 20


def spread(records: Sequence[Any]) -> Sequence[Any]:
    """Return the readings, each with its record's other fields, or the records if they hold no list of times."""
    if not all(isinstance(record, dict) for record in records):
        return records
    timed = next((key for record in records[:_LOOKED_AT] for key in record if _holds_times(record, key)), None)
    if timed is None:
        return records
    series = [record for record in records if record.get(timed)]
    if not all(isinstance(record[timed], list) for record in series):
        return records
    check_size(sum(len(record[timed]) for record in series), max(map(len, series)))
    return [row for record in series for row in _readings(record, timed)]


def wrapped(record: dict[str, Any]) -> str | None:
    """Name the field, if there is one, that lists records which each hold a series."""
    firsts = {key: own[0] for key, own in record.items() if isinstance(own, list) and own and isinstance(own[0], dict)}
    return next((key for key, first in firsts.items() if any(_holds_times(first, name) for name in first)), None)


def _holds_times(record: dict[str, Any], key: str) -> bool:
    """Beside a `ds` of the record's own, a list is several values of one reading."""
    items = record[key]
    if not isinstance(items, list) or not items or not isinstance(record.get("ds", []), list):
        return False
    first = items[0]
    if any(words.time_rank(name) > 1 for name in (first if isinstance(first, dict) else [key])):
        return True
    cells = first.values() if isinstance(first, dict) else first if isinstance(first, list) else [first]
    return any(
        kind(cell) == "time" or time_numbers.numbering([cell], False) in EPOCH_UNITS
        for cell in map(str, list(cells)[:8])
    )


def _readings(record: dict[str, Any], timed: str) -> Iterator[dict[str, Any]]:
    items = record[timed]
    # Values stand beside a plain list of times, in lists of its length. Any other list describes the series.
    beside = not isinstance(items[0], list | dict)
    lists = [key for key, own in record.items() if beside and isinstance(own, list) and len(own) == len(items)]
    shared = {key: own for key, own in record.items() if not isinstance(own, list)}
    names = record.get("columns")
    for i, item in enumerate(items):
        if isinstance(item, list) and isinstance(names, list) and len(names) == len(item):
            item = dict(zip(map(str, names), item, strict=True))
        yield shared | (item if isinstance(item, dict) else {key: record[key][i] for key in lists or [timed]})
