"""Markets and meters number a day's intervals from 1, so a day of a clock change has 23 or 25 hours of them."""

import numpy as np

from elman_engine.streaming import Integers
from service.datasets import zones
from service.datasets.reading import time_parts
from service.datasets.reading.table import Table
from service.datasets.reading.time_cells import Times
from service.datasets.reading.time_parts import Parts
from service.datasets.zones import DAY, HOUR


def to_clock(table: Table, parts: Parts, times: Times, zone: str | None) -> None:
    """Move the rows of such days to what the clock showed. Without a zone, take one that changes on that date."""
    role = next((role for role in ("hour", "period") if role in parts), None)
    if role is None or "minute" in parts:
        return
    clock = time_parts.time_of_day(table.columns[parts[role]], role)
    known = np.unique(clock.wall[clock.valid])
    if len(known) < 2 or (role == "hour" and (known[0], known[1]) != (HOUR, 2 * HOUR)):
        return
    # An hour's number stands for its end, and a period's for its start.
    lead, step = HOUR * (role == "hour"), known[1] - known[0]
    days, starts = times.wall - clock.wall, clock.wall - lead
    dates, where = np.unique(days, return_inverse=True)
    lengths = np.zeros(len(dates), np.int64)
    np.maximum.at(lengths, where, starts + step)
    odd = np.flatnonzero(np.abs(lengths - DAY) == HOUR)
    for name in [zone] if zone else zones.COMMON:
        midnights, next_ones = (zones.localise(name, dates[odd] + shift)[0] for shift in (0, DAY))
        fits = next_ones - midnights == lengths[odd]
        for day, midnight in zip(odd[fits], midnights[fits], strict=True):
            rows = np.flatnonzero((where == day) & (starts >= 0))
            if _counts_on(starts[rows], int(step)):
                instants = midnight + starts[rows]
                times.wall[rows], times.valid[rows] = instants + zones.offsets(name, instants) + lead, True
        odd = odd[~fits]


def _counts_on(starts: Integers, step: int) -> bool:
    """Some files call the repeated hour 25 and put it in the night. Here it must follow the one before it."""
    last = starts.max()
    return bool(np.any(starts[:-1] + starts[1:] == 2 * last - step))
