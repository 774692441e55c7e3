"""Put observations on their grid, and lay them out as series."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from elman_engine.streaming import Integers
from service.datasets import limits, zones
from service.datasets.chunks import Extent, Series
from service.datasets.grid import Grid
from service.datasets.reading import clock_changes, merging
from service.datasets.reading.clock_changes import Lookup
from service.datasets.reading.observations import Observations
from service.datasets.reading.room import check_totals, claim, past_limit
from service.datasets.reading.table import pieces
from service.datasets.reading.time_cells import Times
from service.datasets.report import Report
from service.datasets.rules import Rules, quoted
from service.datasets.timing import NO_OFFSET, Timing, duration
from service.datasets.zones import DAY
from service.errors import InvalidData


@dataclass
class Placed:
    """One row per step that has a reading, in the order of series and steps."""

    found: Observations
    steps: Integers
    phases: Integers

    def extents(self) -> list[Extent]:
        bounds = self.found.bounds()
        first, last = self.steps[bounds[:-1]], self.steps[bounds[1:] - 1]
        return list(map(Extent, self.found.ids, self.phases.tolist(), first.tolist(), (last - first + 1).tolist()))

    def series(self) -> Iterator[Series]:
        bounds = self.found.bounds().tolist()
        for extent, start, end in zip(self.extents(), bounds, bounds[1:], strict=False):
            values = np.full((len(self.found.columns), extent.length), np.nan)
            at = slice(None) if end - start == extent.length else self.steps[start:end] - extent.first_step
            for own, column in zip(values, self.found.columns, strict=True):
                own[at] = column.values[start:end]
            yield Series(extent.unique_id, extent.phase, extent.first_step, values.T)


def by_series(found: Observations) -> None:
    """Bring each series' rows together, in the file's order."""
    if np.any(found.series[1:] < found.series[:-1]):
        # NumPy sorts 16-bit keys in linear time.
        keys = [(found.series >> shift).astype(np.uint16) for shift in (0, 16) if len(found.ids) >> shift]
        found.keep(np.lexsort(keys) if len(keys) > 1 else np.argsort(keys[0], kind="stable"))


def in_order(found: Observations, known: Mapping[str, Extent], grid: Grid) -> Times:
    """Number rows that have no times, going on from where each series ends."""
    extents = [known.get(unique_id, Extent("", 0, 0, 0)) for unique_id in found.ids]
    phases, firsts, lengths = np.array([extent[1:] for extent in extents], np.int64).T
    steps = np.arange(len(found)) + (firsts + lengths - found.bounds()[:-1])[found.series]
    return Times(grid.moments(steps, phases[found.series]), None, np.ones(len(found), bool), counts_steps=True)


def known_phases(found: Observations, times: Times, timing: Timing, known: Mapping[str, Extent]) -> Integers:
    """Return each series' phase: the one that it has, or that of its earliest reading, as if that were streamed."""
    if times.counts_steps == timing.grid.has_times:
        raise InvalidData("The dataset has times, and no column of times was found in these rows. Set time_col.")
    if timing.grid.timezone is None and times.ahead is not None and np.any(times.wall % DAY):
        zoned = (times.ahead != NO_OFFSET) & (times.ahead != 0)
        if zoned.any():
            problem = "the time has an offset, and this data has no timezone"
            raise InvalidData(f"{found.place(int(zoned.argmax()))}: {problem}. Send local times alone.")
    earliest = np.minimum.reduceat(times.moments(timing)[0], found.bounds()[:-1])
    own = timing.first_phases(earliest).tolist()
    return np.array([known[name].phase if name in known else phase for name, phase in zip(found.ids, own, strict=True)])


def place(found: Observations, rules: Rules, phases: Integers, report: Report, stored: Lookup | None = None) -> Placed:
    """Rows are in the order of their series, and have times."""
    assert found.times is not None
    timing, grid = rules.timing, rules.grid
    moments, twice, later, skipped = found.times.moments(timing)
    if len(skipped):
        by_id = dict(zip(found.ids, phases.tolist(), strict=True))
        _drop_skipped(found, skipped, grid, report)
        return place(found, rules, np.array([by_id[name] for name in found.ids]), report, stored)
    found.times = None
    if len(twice):
        second = clock_changes.resolve(found, grid, moments, twice, later, phases, stored)
        moments[twice[second]] = later[second]
        message = "Read repeated local times in the file's order: summer time, then winter time."
        found.note(report, "clock_change", message, twice[second])
    if np.any((moments[1:] < moments[:-1]) & (found.series[1:] == found.series[:-1])):
        moments = _sorted(found, moments)
    same_series = found.series[1:] == found.series[:-1]
    report.observations = len(found)
    report.repeated_times = int(np.count_nonzero((moments[1:] == moments[:-1]) & same_series))
    report.first_time, report.last_time = (_written(grid, int(moment)) for moment in (moments.min(), moments.max()))
    _refuse_stray(found, moments, grid)
    steps = _to_steps(found, moments, phases, timing)
    if timing.tolerance and moments.any():
        furthest = max(int(moments.max()), -int(moments.min()))
        message = f"Moved readings to the nearest step of {grid.freq}, by at most {duration(furthest)}."
        found.note(report, "jitter", message, np.flatnonzero(moments), warn=furthest > grid.width / 4)
    placed = Placed(found, merging.merge(found, steps, moments, phases, rules, report), phases)
    del moments, steps
    _count_gaps(placed, report)
    return placed


def _to_steps(found: Observations, moments: Integers, phases: Integers, timing: Timing) -> Integers:
    """Return each row's step, and leave in `moments` how far it is past that step."""
    steps, grid = np.empty_like(moments), timing.grid
    for piece in pieces(len(found)):
        own = phases[found.series[piece]]
        steps[piece], off = timing.steps(moments[piece], own)
        if off.any():
            row, phase = piece.start + int(off.argmax()), int(own[off.argmax()])
            where = timing.describe(phase, int(grid.floor(moments[[row]], phase)[0]))
            problem = f"{quoted(_written(grid, int(moments[row])))} is off {where}"
            remedy = "Fix the time, or upload all rows with another freq and an agg"
            raise InvalidData(f"{found.place(row)}: {problem}. {remedy}.", code="off_grid")
        moments[piece] -= grid.moments(steps[piece], own)
    return steps


def _sorted(found: Observations, moments: Integers) -> Integers:
    bounds = found.bounds().tolist()
    order = np.empty(len(found), np.int32)
    for start, end in pairwise(bounds):
        order[start:end] = np.argsort(moments[start:end], kind="stable") + start
    found.keep(order)
    return moments[order]


def _written(grid: Grid, moment: int) -> str | int:
    """Write a moment that need not be on the grid."""
    if not grid.has_times:
        return moment
    second, phase = divmod(moment, zones.SECOND)
    return Grid("s", grid.timezone, not grid.in_utc).labels(np.array([second]), phase)[0]


def _drop_skipped(found: Observations, skipped: Integers, grid: Grid, report: Report) -> None:
    """A table with a cell for every hour of every day has empty ones for the hour that never was."""
    rows = np.zeros(len(found), bool)
    rows[skipped] = True
    numbers = [column.values[skipped] for column in found.columns if column.labels is None]
    holds = ~np.isnan(numbers).all(axis=0) if numbers and not rows.all() else rows[skipped]
    if holds.any():
        row = int(skipped[holds.argmax()])
        time = _written(Grid("s"), int(found.times.wall[row])) if found.times else ""
        raise InvalidData(
            f"{found.place(row)}: the clocks of {grid.timezone} skip {time}. The times may ignore daylight saving, be "
            "in another zone, or label the end of each interval with too few rows to tell. Set timezone to a fixed "
            "offset such as +01:00, or leave it out."
        )
    found.note(report, "skipped_hour", "Skipped empty rows at times that the clocks skip.", skipped)
    found.drop(rows)


def _refuse_stray(found: Observations, moments: Integers, grid: Grid) -> None:
    """Refuse a time that is ages from nearly all others, as a mistyped year or an unset clock is."""
    if len(moments) < 3:
        return
    look = np.sort(moments[:: len(moments) // 10_000 + 1])
    few = len(look) // 200 + 1
    for row, (low, high) in (
        (int(moments.argmax()), (look[0], look[-1 - few])),
        (int(moments.argmin()), (look[few], look[-1])),
    ):
        away = max(int(moments[row]) - int(high), int(low) - int(moments[row]))
        if away > max(5 * int(high - low), 100 * grid.width, 366 * DAY if grid.has_times else limits.SPARSE_STEPS):
            problem = f"{quoted(_written(grid, int(moments[row])))} is {away // grid.width:,} steps from the other rows"
            raise InvalidData(f"{found.place(row)}: {problem}. Fix the time or remove the row.", code="stray_time")


def _count_gaps(placed: Placed, report: Report) -> None:
    found, lengths = placed.found, np.array([extent.length for extent in placed.extents()], np.int64)
    gaps = lengths - np.diff(found.bounds())
    total = int(lengths.sum(dtype=np.float64))
    allowed = min(max(limits.SPARSE_STEPS, limits.MAX_STEPS_PER_ROW * len(found)), limits.MAX_STEPS)
    if total > allowed:
        jumps = np.where(np.diff(found.series) == 0, np.diff(placed.steps), 0)
        row = int(jumps.argmax())
        widest = f"{found.place(row, row + 1)} are {int(jumps[row]):,} steps apart"
        raise past_limit("steps for so many rows", allowed, f"{widest}. Fix those times, or set a longer freq with agg")
    check_totals(len(found.ids), total, len(found.columns))
    claim(total * len(found.columns))
    # Shared rows are no series, and may come less often.
    first = int(not found.ids[0])
    gaps[:first] = 0
    if (count := int(gaps.sum())) > 0:
        after = np.flatnonzero((np.diff(placed.steps) > 1) & (np.diff(found.series) == 0)) + 1
        after = after[found.series[after] >= first]
        report.gaps = count
        message = "Some steps have no row, and count as missing. The lines are those after the gaps."
        report.note("gaps", message, warn=count > total / 5, lines=found.lines[after], **found.by_series(gaps))
