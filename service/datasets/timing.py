"""Put times on a grid by settled rules: a whole column of them, or one streamed reading."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from elman_engine.streaming import Integers
from service.datasets import zones
from service.datasets.grid import Grid, Phases, month_of
from service.datasets.times import NUMBER, OrderNeeded, Time, TimeSpelling
from service.datasets.zones import DAY, HOUR, MINUTE, SECOND
from service.errors import InvalidData

Mask = NDArray[np.bool_]

# Stands for the offset of a time that was written without one.
NO_OFFSET = np.iinfo(np.int64).min
MAX_INTEGER_DS = 2**53
_ROUND = (DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 5 * MINUTE, MINUTE, 10 * SECOND, SECOND, 100_000, 10_000, 1000)


@dataclass(frozen=True)
class Timing:
    """The part of the reading rules that concerns time."""

    grid: Grid
    spelling: TimeSpelling
    phase: int = 0
    tolerance: int = 0
    resampled: bool = False

    def moments(self, wall: Integers, ahead: Integers | None) -> tuple[Integers, Integers, Mask]:
        """Return the first and the last moment that each time may mean, and whether the clocks skip it.

        On a grid without a zone, a time with an offset counts as what its clock showed.
        """
        zone, never = self.grid.timezone, np.zeros(len(wall), bool)
        if zone is None or (ahead is None and not self.grid.in_utc):
            return wall, wall, never
        if ahead is None:
            return self._localise(zone, wall)
        bare = ahead == NO_OFFSET
        moments = wall - np.where(bare, 0, ahead)
        if not self.grid.in_utc:
            as_written = bare | (zones.localise(zone, wall)[0] == moments)
            moments = np.where(as_written, wall, moments + zones.offsets(zone, moments))
        elif bare.any():
            first, last, skipped = self._localise(zone, wall)
            return np.where(bare, first, moments), np.where(bare, last, moments), skipped & bare
        return moments, moments, never

    def _localise(self, zone: str, wall: Integers) -> tuple[Integers, Integers, Mask]:
        # The end of an interval belongs to the clock that ran during it.
        lead = int(self.spelling.interval_end)
        first, last, skipped = zones.localise(zone, wall - lead)
        if self.tolerance and not lead:
            # A reading that is a little early for a step just after the change may be written by that step's clock.
            _, later, still_skipped = zones.localise(zone, wall + self.tolerance)
            later -= self.tolerance
            early = ~still_skipped & (skipped | (later > last))
            first, last, skipped = (
                np.where(early & skipped, later, first),
                np.where(early, later, last),
                skipped & ~early,
            )
        return first + lead, last + lead, skipped

    def steps(self, moments: Integers, phase: Phases) -> tuple[Integers, Mask]:
        """Return each moment's step, and whether it is too far from that to count."""
        if self.resampled and self.grid.months:
            return month_of(moments) // self.grid.months, np.zeros(len(moments), bool)
        steps = self.grid.floor(moments, phase) if self.resampled else self.grid.nearest(moments, phase)
        if self.resampled and not self.grid.weekdays:
            return steps, np.zeros(len(moments), bool)
        apart = self.grid.moments(steps, phase)
        apart -= moments
        return steps, np.abs(apart, out=apart) > (self.grid.width - 1 if self.resampled else self.tolerance)

    def first_phases(self, moments: Integers) -> Integers:
        """Return the phases of new series that start at these moments: the usual one wherever it fits."""
        own = self.grid.phases(rounded(moments, self.tolerance // 2) if self.tolerance else moments)
        return np.where(self.steps(moments, self.phase)[1], own, self.phase)

    def describe(self, phase: int, step: int) -> str:
        before, after = self.grid.labels(np.array([step, step + 1]), phase)
        within = f", give or take {duration(self.tolerance)}" if self.tolerance else ""
        return f"the grid of {self.grid.freq or 'whole numbers'}, which has steps at {before} and {after}{within}"


def rounded(moments: Integers, slack: int | Integers) -> Integers:
    """Return the roundest time within `slack` of each moment."""
    result = moments
    for unit in reversed(_ROUND):
        near = (moments + unit // 2) // unit * unit
        result = np.where(np.abs(near - moments) <= slack, near, result)
    return result


def duration(microseconds: int) -> str:
    size, unit = next(
        (size, unit)
        for size, unit in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s"), (1000, "ms"))
        if microseconds >= 2 * size or unit == "ms"
    )
    return f"{round(microseconds / size, 1):,g} {unit}"


def place(timing: Timing, ds: str, phase: int | None) -> tuple[tuple[int, ...], int]:
    first, last, skipped = _moments(timing, [_read(timing, ds)])
    moments = np.concatenate([first, last])
    if skipped[0]:
        raise InvalidData(f'ds: the clocks of {timing.grid.timezone} skip "{ds}". Send the time with its offset.')
    if phase is None:
        phase = int(timing.first_phases(moments[:1])[0])
    steps, off = _exact_steps(timing, moments, phase)
    if off.all():
        grid = timing.describe(phase, int(timing.grid.floor(moments, phase)[0]))
        remedy = (
            "The data was resampled by freq and agg: send one merged reading per step"
            if timing.resampled
            else "Send a time on the grid"
        )
        raise InvalidData(f'ds: "{ds}" is off {grid}. {remedy}.', code="off_grid")
    return tuple(dict.fromkeys(steps[~off].tolist())), phase


def steps_of(timing: Timing, times: Sequence[str], phase: int) -> list[int | None]:
    written: dict[int, Time] = {}
    for i, ds in enumerate(times):
        with suppress(InvalidData):
            written[i] = _read(timing, ds)
    first, last, skipped = _moments(timing, list(written.values()))
    steps, off = _exact_steps(timing, first, phase)
    sure = ~(off | skipped) & (first == last)
    found = dict(compress(zip(written, steps.tolist(), strict=True), sure.tolist()))
    return [found.get(i) for i in range(len(times))]


def _exact_steps(timing: Timing, moments: Integers, phase: int) -> tuple[Integers, Mask]:
    """One raw reading is not the sum or the mean of its step, so it has no place where steps were resampled."""
    return (replace(timing, resampled=False) if timing.resampled else timing).steps(moments, phase)


def bound(timing: Timing, ds: str, phase: Phases, before: bool = False) -> Integers:
    """Return the last step that is not after a time or, with `before`, that is before it."""
    return timing.grid.floor(_moments(timing, [_read(timing, ds, ranges=True)])[0] - before, phase)


def _moments(timing: Timing, times: Sequence[Time]) -> tuple[Integers, Integers, Mask]:
    wall, offsets = np.array([wall for wall, _ in times], np.int64), [ahead for _, ahead in times]
    if offsets.count(None) == len(offsets):
        return timing.moments(wall, None)
    return timing.moments(wall, np.array([NO_OFFSET if ahead is None else ahead for ahead in offsets]))


def _read(timing: Timing, ds: str, ranges: bool = False) -> Time:
    shown = ds.encode(errors="replace").decode()
    if not timing.grid.has_times:
        number = float(ds.replace(",", ".")) if NUMBER.fullmatch(ds.strip()) else 0.5
        if number % 1 or abs(number) > MAX_INTEGER_DS:
            raise InvalidData(
                f'ds: "{shown}" is not a whole number. This data has no times: send the number of a step.'
            )
        return int(number), None
    try:
        wall, ahead = timing.spelling.read(ds)
    except ValueError as error:
        problem = "could be day first or month first" if isinstance(error, OrderNeeded) else "is not a time"
        raise InvalidData(f'ds: "{shown}" {problem}. Send one such as 2026-03-01T10:00:00.') from error
    if ahead and timing.grid.timezone is None and not ranges:
        raise InvalidData(f'ds: "{shown}" has an offset, and this data has no timezone. Send the local time alone.')
    return wall, ahead
