"""Times that are split over several columns."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from elman_engine.streaming import Integers
from service.datasets.grid import first_day, weekday
from service.datasets.month_names import month_number
from service.datasets.reading import time_cells, words
from service.datasets.reading.kinds import Kind
from service.datasets.reading.table import Cells, Table, distinct, sample, texts
from service.datasets.reading.time_cells import Times, each
from service.datasets.times import NUMBER, Time
from service.datasets.timing import MAX_INTEGER_DS
from service.datasets.zones import DAY, HOUR, MINUTE, SECOND
from service.errors import InvalidData

# The column of each part: "date", "clock", or a key of `words.PARTS`.
Parts = dict[str, int]

_IN_ORDER = ("year", "month", "day", "hour", "minute", "second")
_COUNTED_ROWS = 100_000
_WITHIN_YEAR = (("month", "day"), ("day of year",), ("week",), ("month",), ("quarter",))


def whole_numbers(column: Cells) -> Times:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if not column.null_count:
            numbers = column.cast(pa.int64()).to_numpy()
            return Times(
                numbers.copy(), None, (numbers >= -MAX_INTEGER_DS) & (numbers <= MAX_INTEGER_DS), counts_steps=True
            )
    return replace(_part(column, _whole), counts_steps=True)


def _whole(cell: str) -> Time:
    number = float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else 0.5
    if number % 1 or abs(number) > MAX_INTEGER_DS:
        raise ValueError(cell)
    return int(number), None


def _numbered(cell: str) -> Time:
    """Read 3, Q3, M03, 3月 or March."""
    digits = re.fullmatch(r"[^\d-]{0,8}?(\d{1,4})(?:[.,]0+)?\D{0,8}", cell)
    return int(digits[1]) if digits else month_number(cell), None


def _part(column: Cells, read_one: Callable[[str], Time] = _numbered) -> Times:
    codes, cells = distinct(column)
    return each(cells, read_one).take(codes)


def counts_periods(table: Table, i: int) -> bool:
    """Whether a column named for a period counts without a gap or a year, as `Week 7` or `1-11, 1-12, 2-01` do."""
    if not words.part(table.names[i]) or not 2 < len(table) <= _COUNTED_ROWS:
        return False
    counts = [[int(number) for number in re.findall(r"\d{1,9}", cell)] for cell in texts(table.columns[i])]
    counts = [own for own in counts if own]
    if len(counts) < 0.9 * len(table) or {len(own) for own in counts} not in ({1}, {2}) or counts[0][0] > 1:
        return False
    low, high = min(own[-1] for own in counts), max(own[-1] for own in counts)
    return all(b == ([*a[:-1], a[-1] + 1] if a[-1] < high else [a[0] + 1, low]) for a, b in pairwise(counts))


def of_columns(table: Table, kinds: Sequence[Kind], columns: Sequence[int]) -> Parts:
    """Tell which part each of the given columns is: by its cells, by its name, or else by its place."""
    if len(columns) == 1:
        return {"date": columns[0]}
    parts: Parts = {}
    for i in columns:
        long = all(len(cell) >= 5 for cell in sample(table.columns[i], 4))
        role = (
            "clock"
            if kinds[i] == "clock"
            else "date"
            if kinds[i] == "time" and not parts
            else words.part(table.names[i])
        )
        following = [own for own in _IN_ORDER[3 * ("date" in parts) :] if own not in parts]
        parts[role or ("date" if long and not parts else following[0] if following else "")] = i
    if len(parts) < len(columns) or "" in parts or not {"date", "year"} & parts.keys():
        raise InvalidData(
            "time_col: give one column, a date and a time of day, or year, month, day and so on in order."
        )
    return dict(sorted(parts.items(), key=lambda part: part[0] not in ("date", "year")))


def by_name(table: Table, kinds: Sequence[Kind], free: Sequence[int]) -> Parts:
    """Find a year with the finest parts that go with it."""
    named: Parts = {}
    for i in sorted(free):
        # Beside a year, MM is the month; after a month, it is the minute.
        role = "month" if table.names[i].lower() == "mm" else words.part(table.names[i])
        if role and kinds[i] != "time" and _part(table.columns[i].slice(0, 50)).valid.mean() > 0.5:
            named.setdefault(role, i)
    within = next((roles for roles in _WITHIN_YEAR if named.keys() >= set(roles)), ())
    return {role: named[role] for role in ("year", *within)} if "year" in named and within else {}


def of_day(look: Table, kinds: Sequence[Kind], dates: Times, taken: Parts) -> Parts:
    """Find the time of day that goes with dates that have none. Unless named so, it must vary within a date."""
    if np.any(dates.wall[dates.valid] % DAY):
        return {}
    order = np.argsort(dates.wall, kind="stable")
    same_day = np.diff(dates.wall[order]) == 0
    found: Parts = {}
    for i in sorted(range(len(kinds)), key=lambda i: -words.time_rank(look.names[i])):
        name = look.names[i]
        named = words.time_rank(name) > 1 or words.part(name) == "hour"
        role = "clock" if kinds[i] == "clock" else "minute" if name.lower() == "mm" else words.part(name)
        role = role or ("hour" if named and kinds[i] == "number" else "")
        if i in taken.values() or role not in ("clock", "hour", "minute", "second", "period") or role in found:
            continue
        times = time_of_day(look.columns[i], role)
        varies = np.any(np.diff(times.wall[order])[same_day])
        if times.valid[dates.valid].mean() > 0.9 and (
            varies or (named and role == "clock") or role in ("minute", "second")
        ):
            found[role] = i
    for roles in (("clock",), ("hour", "minute", "second"), ("hour", "minute"), ("hour",), ("period",)):
        if found.keys() >= set(roles):
            return {role: found[role] for role in roles}
    return {}


def time_of_day(column: Cells, role: str) -> Times:
    if role == "clock":
        return time_cells.clocks(column)
    part = _part(column)
    number, highest = part.wall, int(part.wall.max(initial=0))
    if role == "period":
        # Markets and meters number the half or quarter hours of a day from 1.
        per_day = next((count for count in (24, 48, 96, 144, 288) if count * 0.9 <= highest <= count * 1.05), 0)
        return Times((number - 1) * (DAY // max(per_day, 1)), None, part.valid & (number >= 1) & (number <= per_day))
    if role == "hour" and highest >= 100:  # written as 0, 30, 100 ... 2330
        valid = part.valid & (number <= 2400) & (number % 100 < 60)
        return Times(number // 100 * HOUR + number % 100 * MINUTE, None, valid)
    unit, most = {"hour": (HOUR, 24), "minute": (MINUTE, 59), "second": (SECOND, 60)}[role]
    if role == "hour" and not part.valid.any():
        return time_cells.clocks(column)
    return Times(number * unit, None, part.valid & (number <= most))


def add_clock(table: Table, parts: Parts, days: Times) -> Times:
    clocks = [
        time_of_day(table.columns[i], role) for role, i in parts.items() if role in ("clock", "period", *_IN_ORDER[3:])
    ]
    for clock in clocks[1:]:
        clocks[0].wall += clock.wall
        clocks[0].valid &= clock.valid
    if clocks:
        if _midnight_is_last(days.wall[:_COUNTED_ROWS] // DAY, clocks[0].wall[:_COUNTED_ROWS]):
            clocks[0].wall[clocks[0].wall == 0] = DAY
        days.set_clock(clocks[0])
    return days


def _midnight_is_last(days: Integers, clocks: Integers) -> bool:
    """Whether 00:00 stands for 24:00: at the edge of its date's rows, it is beside the latest time of day."""
    new = np.append(True, (np.diff(days) != 0) | (np.diff(clocks) != 0))
    days, clocks = days[new], clocks[new]
    before, after = np.append(False, np.diff(days) == 0), np.append(np.diff(days) == 0, False)
    edges = np.flatnonzero((clocks == 0) & (before != after))
    beside = clocks[edges + np.where(after[edges], 1, -1)]
    return len(edges) > 0 and len(np.unique(clocks)) > 2 and bool(np.mean(beside == clocks.max()) > 0.9)


def dates(table: Table, parts: Parts) -> Times:
    """Join a year and the parts within it."""
    read = {
        role: _part(table.columns[i]) for role, i in parts.items() if role not in ("clock", "period", *_IN_ORDER[3:])
    }
    number = {role: part.wall for role, part in read.items()}
    year = np.where(number["year"] < 100, (number["year"] + 55) % 100 + 1945, number["year"])
    month = number["month"] if "month" in number else number.get("quarter", 1) * 3 - 2
    months = (year - 1970) * 12 + month - 1
    first, end = first_day(months), first_day(months + (1 if "month" in number else 12))
    days = first + number.get("day", number.get("day of year", 1)) - 1
    if "week" in number:
        first, end = first + 3 - weekday(first + 3), end + 3 - weekday(end + 3)
        days = first + 7 * (number["week"] - 1)
    valid = (year >= 1000) & (year < 9999) & (month >= 1) & (month <= 12) & (days >= first) & (days < end)
    return Times(days * DAY, None, np.logical_and.reduce([valid, *(part.valid for part in read.values())]))
