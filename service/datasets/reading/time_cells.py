"""Read a column of times. Its spelling is decided over the whole column, and each distinct cell is read once."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elman_engine.streaming import Integers
from service.datasets import zones
from service.datasets.parallel import in_parallel
from service.datasets.reading.table import Cells, Codes, distinct, encoded, picked, pieces, sample, texts
from service.datasets.times import EARLIEST, EPOCH_UNITS, LATEST, Order, Time, TimeSpelling, read_clock
from service.datasets.timing import NO_OFFSET, Mask, Timing
from service.datasets.zones import DAY

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?")
_YEAR_LAST = re.compile(r"(?<![\d:.,/-])\d\d?[ ./-]+(\d\d?[ ./-]+(\d{4}|\d\d)|[^\W\d]+[ ./-]+\d\d)(?![\d:])")


@dataclass
class Times:
    wall: Integers  # what the clock showed, or the number of a step
    ahead: Integers | None  # NO_OFFSET where a row has none
    valid: Mask
    spelling: TimeSpelling = TimeSpelling()  # noqa: RUF009 (frozen)
    zone: str | None = None  # where the format stores one
    counts_steps: bool = False

    def take(self, rows: Integers | Mask | Codes | slice) -> "Times":
        wall, ahead = picked(self.wall, rows), self.ahead
        if ahead is not None:
            ahead = picked(ahead, rows) if ahead.strides[0] else np.broadcast_to(ahead[:1], len(wall))
        valid = (
            np.ones(len(wall), bool) if len(wall) >= len(self.wall) and self.valid.all() else picked(self.valid, rows)
        )
        return replace(self, wall=wall, ahead=ahead, valid=valid)

    def put(self, rows: Integers | slice, other: "Times") -> None:
        """While all offsets are equal, they are held as one number."""
        self.wall[rows] = other.wall
        self.valid[rows] = other.valid
        if self.ahead is None and other.ahead is not None:
            is_first = isinstance(rows, slice) and rows.start == 0
            self.ahead = np.broadcast_to(other.ahead[0] if is_first else NO_OFFSET, len(self.wall))
        theirs = NO_OFFSET if other.ahead is None else other.ahead
        if self.ahead is not None and (self.ahead.strides[0] or np.any(theirs != self.ahead[0])):
            self.ahead = self.ahead if self.ahead.strides[0] else self.ahead.copy()
            self.ahead[rows] = theirs

    def moments(self, timing: Timing) -> tuple[Integers, Integers, Integers, Integers]:
        """Return each row's first moment, the rows with a second and those moments, and the rows with none."""
        if timing.grid.timezone is None:
            none = np.zeros(0, np.int64)
            return self.wall, none, none, none
        first, twice, second, never = np.empty_like(self.wall), [], [], []
        for piece in pieces(len(first)):
            part = self.take(piece)
            first[piece], last, skipped = timing.moments(part.wall, part.ahead)
            differs = last != first[piece]
            twice.append(np.flatnonzero(differs) + piece.start)
            second.append(last[differs])
            never.append(np.flatnonzero(skipped) + piece.start)
        return first, np.concatenate(twice), np.concatenate(second), np.concatenate(never)

    def set_clock(self, clock: "Times") -> None:
        """Give these dates a time of day."""
        self.wall //= DAY
        self.wall *= DAY
        self.wall += clock.wall
        self.ahead, self.valid = clock.ahead, self.valid & clock.valid


def each(cells: Sequence[str], read_one: Callable[[str], Time]) -> Times:
    wall, ahead, valid = np.zeros(len(cells), np.int64), np.full(len(cells), NO_OFFSET), np.zeros(len(cells), bool)
    for i, cell in enumerate(cells):
        try:
            wall[i], offset = read_one(cell)
        except (ValueError, ArithmeticError):
            # A column that is no time at all shows early, and is not worth the rest.
            if i == 2000 and not valid.any():
                break
            continue
        valid[i], ahead[i] = True, NO_OFFSET if offset is None else offset
    return Times(wall, ahead if np.any(ahead != NO_OFFSET) else None, valid)


def clocks(column: Cells) -> Times:
    codes, cells = distinct(column)
    return each(cells, read_clock).take(codes)


def readings(column: Cells, spelling: TimeSpelling) -> list[Times]:
    """Read a column in each order of day, month and year that fits the most of it, the usual order first."""
    if pa.types.is_timestamp(column.type):
        return [_typed(column)]
    if pa.types.is_dictionary(column.type):
        codes, written = encoded(column)
        return [times.take(codes) for times in readings(pa.chunked_array([written.fill_null("")]), spelling)]
    cells = sample(column)
    # An offset has one or two values, where the end of an interval moves with its start.
    if len({end[1] for cell in cells if (end := re.search(r"[ T]\d\d?:\d\d-(\d\d:\d\d)$", cell))}) > 2:
        spelling = replace(spelling, intervals=True)
    is_open = spelling.order is None and not spelling.format and any(map(_YEAR_LAST.search, cells))
    orders: Sequence[Order | None] = ("dmy", "mdy", "ymd") if is_open else (spelling.order,)
    spellings = [replace(spelling, order=order) for order in orders]
    if is_open:
        fit = [each(cells, own.read).valid.sum() for own in spellings]
        spellings = [own for own, count in zip(spellings, fit, strict=True) if count >= max(fit) - 1]
    if is_open or not pa.types.is_string(column.type) or spelling.format or spelling.intervals:
        quick = _epoch(column, spelling) if spelling.numbering in EPOCH_UNITS else None
        return [quick] if quick else _by_distinct(column, spellings, cells)
    return [_by_chunk(column, spelling, cells)]


def _typed(column: Cells) -> Times:
    instants = (
        column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64()).fill_null(LATEST + 1).to_numpy()
    )
    valid = (instants >= EARLIEST) & (instants <= LATEST)
    instants = np.where(valid, instants, 0)
    if column.type.tz is None:
        return Times(instants, None, valid)
    ahead = zones.offsets(column.type.tz, instants)
    return Times(instants + ahead, ahead, valid, zone=column.type.tz)


def _by_chunk(column: Cells, spelling: TimeSpelling, cells: list[str]) -> Times:
    """Let pyarrow convert the chunks that are all ISO 8601 or all epochs, and read the rest cell by cell."""
    times = Times(np.zeros(len(column), np.int64), None, np.zeros(len(column), bool), spelling)
    convert = _epoch if spelling.numbering in EPOCH_UNITS else _iso if any(map(_ISO.fullmatch, cells)) else None
    left, rows, start = [], [], 0
    converted = in_parallel(lambda chunk: convert(chunk, spelling) if convert else None, column.chunks)
    for chunk, quick in zip(column.chunks, converted, strict=True):
        if quick:
            times.put(slice(start, start + len(chunk)), quick)
        else:
            left.append(chunk)
            rows.append((start, start + len(chunk)))
        start += len(chunk)
    if len(left) == column.num_chunks:
        return _by_distinct(column, [spelling], cells)[0]
    if left:
        slow = _by_distinct(pa.chunked_array(left), [spelling], cells)[0]
        times.put(np.concatenate([np.arange(*ends) for ends in rows]), slow)
    return times


def _iso(chunk: Cells, _: TimeSpelling) -> Times | None:
    for unit, zone in (("us", None), ("us", "UTC"), ("ns", None), ("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            chunk.slice(0, 1).cast(pa.timestamp(unit, zone))
            moments = chunk.cast(pa.timestamp(unit, zone)).cast(pa.int64()).to_numpy() // (1000 if unit == "ns" else 1)
            valid = (moments >= EARLIEST) & (moments <= LATEST)
            if zone is None:
                return Times(moments, None, valid)
            if pc.all(pc.ends_with(chunk, "Z")).as_py():
                return Times(moments, np.zeros(len(chunk), np.int64), valid)
            ends = pc.utf8_slice_codeunits(chunk, -6).dictionary_encode()
            offsets = each(texts(ends.dictionary), lambda end: read_clock("00:00:00.0" + re.sub(r"^[\d:.]*", "", end)))
            if offsets.ahead is not None and offsets.valid.all():
                ahead = offsets.ahead[ends.indices.to_numpy()]
                return Times(moments + ahead, ahead, valid)
    return None


def _epoch(cells: Cells, spelling: TimeSpelling) -> Times | None:
    unit = EPOCH_UNITS[spelling.numbering or "s"]
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            numbers = cells.cast(kind).to_numpy(zero_copy_only=False)
            valid = (numbers >= EARLIEST / unit) & (numbers <= LATEST / unit)
            numbers = np.where(valid, numbers, 0)
            if numbers.dtype.kind == "f":
                wall = np.rint(numbers * unit).astype(np.int64)
            else:
                wall = numbers * int(unit) if unit >= 1 else numbers // 1000
            return Times(wall, np.zeros(len(wall), np.int64), valid, spelling)
    return None


def _by_distinct(column: Cells, spellings: list[TimeSpelling], cells: list[str]) -> list[Times]:
    spaces = _spaces_before_clock(cells) if pa.types.is_string(column.type) and not spellings[0].format else 0
    if not spaces:
        return _fitting(*distinct(column), spellings)
    # Ten million times have only thousands of dates and of clock times between them.
    (date_codes, days), (clock_codes, hours) = _halves(column, spaces)
    found = _fitting(date_codes, days, spellings)
    clock = each(hours, lambda text: read_clock(text, spellings[0].intervals))
    for times in found:
        for piece in pieces(len(column)):
            part = times.take(piece)
            part.set_clock(clock.take(clock_codes[piece]))
            times.put(piece, part)
        if len(rows := np.flatnonzero(~times.valid)):
            codes, odd = distinct(column.filter(~times.valid))
            times.put(rows, each(odd, times.spelling.read).take(codes))
    return found


def _halves(column: Cells, spaces: int) -> list[tuple[Codes, list[str]]]:
    """Split each cell at a space, and return the distinct cells on either side."""
    known: list[dict[str, int]] = [{}, {}]
    codes, start = np.empty((2, len(column)), np.int32), 0
    for chunk in column.chunks:
        parts = pc.split_pattern(pc.utf8_trim_whitespace(chunk.fill_null("")), " ", max_splits=spaces)
        for side, ends in enumerate(((0, spaces), (spaces,))):
            half = pc.binary_join(pc.list_slice(parts, *ends), " ").dictionary_encode()
            places = [known[side].setdefault(cell, len(known[side])) for cell in half.dictionary.to_pylist()]
            codes[side, start : start + len(chunk)] = np.array(places, np.int32)[half.indices.to_numpy()]
        start += len(chunk)
    return [(own, list(cells)) for own, cells in zip(codes, known, strict=True)]


def _spaces_before_clock(cells: list[str]) -> int:
    for cell in cells:
        if found := re.fullmatch(r"([^:T]*\d[^:T]*) (\d\d?:\d\d.*)", cell):
            with suppress(ValueError):
                read_clock(found[2])
                return found[1].count(" ") + 1
    return 0


def _fitting(codes: Codes, cells: list[str], spellings: list[TimeSpelling]) -> list[Times]:
    found = [replace(each(cells, spelling.read), spelling=spelling) for spelling in spellings]
    most = max(times.valid.sum() for times in found)
    best = [times for times in found if times.valid.sum() == most]
    different = [
        times for i, times in enumerate(best) if not any(np.array_equal(times.wall, own.wall) for own in best[:i])
    ]
    if [times.spelling.order for times in best[:2]] == ["dmy", "mdy"] and np.array_equal(best[0].wall, best[1].wall):
        # Nothing told the two orders apart, so neither is settled.
        different[0].spelling = replace(best[0].spelling, order=None)
    return [times.take(codes) for times in different]


def likeliest(found: Sequence[Times]) -> Times | None:
    """Choose among orders that all fit: the one with far fewer gaps, or else the one that the rows are sorted by."""
    if len(found) == 1:
        return found[0]
    walls = [times.wall[times.valid][:1_000_000] for times in found]
    known = [np.unique(wall) for wall in walls]
    spans = [int(np.ptp(own)) if len(own) else 0 for own in known]
    fills = [
        len(own) / (span / np.median(np.diff(own)) + 1) if span else 1.0 for own, span in zip(known, spans, strict=True)
    ]
    # Uneven steps can also overfill a span.
    fills = [min(fill, 1 / fill) for fill in fills]
    left = [i for i, fill in enumerate(fills) if fill * 1.5 > max(fills)]
    turns = {i: min(np.sum(np.diff(walls[i]) < 0), np.sum(np.diff(walls[i]) > 0)) for i in left}
    # A few dates may be sorted by chance.
    left = [i for i in left if turns[i] == 0 and len(np.unique(known[i] // DAY)) > 12] or left
    if len(left) > 1 and found[left[-1]].spelling.order == "ymd":
        # Two-digit days read as years give a long yearly series that hardly any file is.
        left = left[-1:] if all(spans[left[-1]] * 10 < spans[i] for i in left[:-1]) else left[:-1]
    return found[left[0]] if len(left) == 1 else None
