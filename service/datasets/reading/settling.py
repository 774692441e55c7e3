"""Settle the zone, the grid and the tolerance of a new dataset."""

from dataclasses import replace

import numpy as np

from elman_engine.streaming import Integers
from service.datasets import zones
from service.datasets.grid import Grid
from service.datasets.reading import clock_changes, frequency
from service.datasets.reading.observations import Observations
from service.datasets.reading.table import Codes, pieces
from service.datasets.reading.time_cells import Times
from service.datasets.report import Report
from service.datasets.schemas import UploadOptions
from service.datasets.timing import NO_OFFSET, Timing, duration
from service.datasets.zones import DAY, HOUR
from service.errors import InvalidData

RESAMPLE = "Set freq to the step that you want, such as h, and agg to how its readings are merged, such as mean"
_LOOKED_AT = 400_000


def settle(found: Observations, times: Times, options: UploadOptions, report: Report) -> tuple[Timing, Integers]:
    """Return the timing, and each series' phase. Rows are in the order of their series."""
    if times.counts_steps:
        return _of_steps(found, times, options)
    zone = _zone(found, times, options, report)
    look = _look(found, times)
    wall, instants = _on_both_clocks(times.take(look), zone)
    gaps = [_gaps(found.series[look], own) for own in (wall, instants)]
    natural, by_wall = _rate(gaps, wall)
    if natural is None and options.freq is None:
        raise _no_rate(gaps[1])
    grid = Grid(frequency.parse(options.freq) if options.freq else natural, zone)
    own_width = Grid(natural).width if natural else 0
    resampled = own_width < 0.9 * grid.width and (len(gaps[1]) > 0 or options.agg is not None)
    if grid.in_utc and HOUR % grid.width and grid.width > HOUR and DAY % grid.width == 0 and (resampled or by_wall):
        grid = replace(grid, wall=True)
    spelling = times.spelling
    if zone and grid.in_utc and times.ahead is None and clock_changes.labels_ends(found, times.wall, zone):
        spelling = replace(spelling, interval_end=True)
        report.note("interval_ends", "The clock changes show that each time labels the end of its interval.")
    timing = Timing(grid, spelling)
    moments = times.moments(timing)[0]
    if resampled and not _fits_exactly(grid, moments, options):
        phase = frequency.aligned_phase(grid, int(wall[0] - instants[0]))
        return _named(replace(timing, phase=phase, resampled=True)), np.full(len(found.ids), phase)
    phases, phase = frequency.settle_phases(grid, moments, found.bounds())
    furthest = max(
        int(frequency.distances(grid, moments[piece], phases[found.series[piece]]).max())
        for piece in pieces(len(found))
    )
    tolerance = min(max(grid.width // 10, 2 * furthest), grid.width // 2 + DAY * bool(grid.months)) if furthest else 0
    return _named(replace(timing, phase=phase, tolerance=tolerance)), phases


def _fits_exactly(grid: Grid, moments: Integers, options: UploadOptions) -> bool:
    """Whether readings are merely sparse on the grid that was asked for."""
    return options.agg is None and np.ptp(grid.phases(moments)) == 0


def _named(timing: Timing) -> Timing:
    return replace(timing, grid=replace(timing.grid, freq=frequency.named(timing.grid, timing.phase)))


def _of_steps(found: Observations, times: Times, options: UploadOptions) -> tuple[Timing, Integers]:
    refuse_time_options(options)
    gaps = _gaps(found.series, times.wall)
    width = int(np.gcd.reduce(gaps)) if len(gaps) > 1 else 1
    grid = Grid(str(width) if width > 1 else None)
    phases = grid.phases(times.wall[found.bounds()[:-1]])
    return Timing(grid, times.spelling, int(phases[0])), phases


def refuse_time_options(options: UploadOptions) -> None:
    if options.freq or options.timezone:
        raise InvalidData(
            "freq and timezone need times, and no column of dates was found. Set time_col and time_format."
        )


def _zone(found: Observations, times: Times, options: UploadOptions, report: Report) -> str | None:
    if zone := options.timezone or times.zone:
        zones.zone(zone)
        return zone
    if times.ahead is None:
        return None
    if (bare := times.ahead == NO_OFFSET).any():
        place = found.place(int(bare.argmax()), int(bare.argmin()))
        raise InvalidData(
            f"{place}: one time has an offset and the other has none. Set timezone to the zone of local times."
        )
    zone = clock_changes.zone_of(times.wall, times.ahead)
    if zone is None and not np.any(times.wall % DAY):
        report.note("timezone", "The offsets fit no one zone, so the dates are kept without them. timezone sets one.")
        return None
    if zone != "UTC":
        which = f"The offsets are those of {zone}" if zone else "The offsets fit no one zone, so times are kept in UTC"
        report.note("timezone", f"{which}. timezone sets another zone.")
    return zone or "UTC"


def _look(found: Observations, times: Times) -> Integers:
    """Pick rows to judge the rate by: whole series where they are short, else a stretch of time."""
    bounds = found.bounds()
    if len(found) <= _LOOKED_AT:
        return np.arange(len(found))
    picked = np.unique(found.series[np.linspace(0, len(found) - 1, 40).astype(np.int64)])
    parts = []
    for series in picked.tolist():
        wall, share = times.wall[bounds[series] : bounds[series + 1]], _LOOKED_AT // len(picked)
        every = len(wall) // share + 1
        # Stretches of about a thousand readings, all along the series.
        stretch = max(int(np.ptp(wall)) // max(len(wall) // 1000, 1), 1)
        parts.append(bounds[series] + np.flatnonzero((wall - wall[0]) // stretch % every == 0))
    return np.concatenate(parts)


def _on_both_clocks(times: Times, zone: str | None) -> tuple[Integers, Integers]:
    wall, instants = (
        Timing(Grid("s", zone, by_wall), times.spelling).moments(times.wall, times.ahead)[0]
        for by_wall in (True, False)
    )
    return wall, instants


def _gaps(series: Codes, moments: Integers) -> Integers:
    """The distances between neighbouring times of a series or, where each has one, of all series."""
    gaps: Integers = np.diff(moments)[np.diff(series) == 0]
    if np.any(gaps < 0):
        gaps = np.diff(moments[np.lexsort((moments, series))])[np.diff(series) == 0]
    if not gaps.any():
        gaps = np.diff(np.unique(moments)).astype(np.int64)
    return gaps[gaps > 0]


def _rate(gaps: list[Integers], wall: Integers) -> tuple[str | None, bool]:
    """Infer the rate on whichever clock, the local one or UTC, the gaps are more even by."""
    if not len(gaps[1]):
        return None, False
    evenness = [
        np.unique(own // (HOUR // 2), return_counts=True)[1].max(initial=0)
        for own in (gaps[0] + HOUR // 4, gaps[1] + HOUR // 4)
    ]
    by_wall = (
        len(gaps[0]) > 0
        and (np.median(gaps[1]) > 20 * HOUR or evenness[0] >= evenness[1])
        and np.median(gaps[1]) > 1.5 * HOUR
    )
    return frequency.infer(gaps[0] if by_wall else gaps[1], wall), bool(by_wall)


def _no_rate(gaps: Integers) -> InvalidData:
    if not len(gaps):
        return InvalidData(
            "All rows have one time, so the rate of readings is unknown. Set freq, such as h or D, or check time_col."
        )
    low, high = (duration(int(gap)) for gap in np.quantile(gaps, [0.1, 0.9]))
    return InvalidData(
        f"The readings come at no steady rate: most are {low} to {high} apart. {RESAMPLE}.", code="irregular"
    )
