"""Find a column's zone from its offsets, and read the hours that clocks skip or repeat."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from elman_engine.streaming import Floats, Integers
from service.datasets import zones
from service.datasets.grid import Grid
from service.datasets.reading.observations import Observations
from service.datasets.reading.table import spread
from service.datasets.timing import Mask
from service.datasets.zones import HOUR

# The values that a dataset holds for a series at a step.
Lookup = Callable[[str, int], Floats | None]


def zone_of(wall: Integers, ahead: Integers) -> str | None:
    """Name a zone that has these offsets at these times."""
    if ahead.min() == ahead.max() and not ahead[0] % zones.MINUTE:
        return zones.offset_text(int(ahead[0])) if ahead[0] else "UTC"
    changes = np.flatnonzero(np.diff(ahead))[:2000]
    rows = np.concatenate([spread(len(wall), 2000), changes, changes + 1])
    return next(
        (name for name in zones.COMMON if np.all(zones.offsets(name, wall[rows] - ahead[rows]) == ahead[rows])), None
    )


def may_repeat(wall: Integers) -> Mask:
    """Whether the clocks of some zone show each time twice, as the start or as the end of an interval."""
    repeats = np.zeros(len(wall), bool)
    for name in zones.COMMON:
        for lead in (0, 1) if not repeats.all() else ():
            first, last, _ = zones.localise(name, wall - lead)
            repeats |= first != last
    return repeats


def labels_ends(found: Observations, wall: Integers, zone: str) -> bool:
    """Whether the rows at clock changes make more sense if each time is the end of its interval."""
    on_the_change = np.flatnonzero(wall % (HOUR // 2) == 0)
    times, where = np.unique(wall[on_the_change], return_inverse=True)
    as_start, as_end = zones.localise(zone, times), zones.localise(zone, times - 1)
    # How many rows of one series may show each time.
    room = [np.where(skipped, 0, 1 + (first != last)) for first, last, skipped in (as_start, as_end)]
    telling = (room[0] != room[1])[where] & ~np.isnan(found.columns[0].values[on_the_change])
    pairs, counts = np.unique([found.series[on_the_change[telling]], where[telling]], axis=1, return_counts=True)
    faults = [np.maximum(counts - own[pairs[1]], 0).sum() for own in room]
    return bool(faults[1] < faults[0])


def resolve(
    found: Observations,
    grid: Grid,
    first: Integers,
    twice: Integers,
    later: Integers,
    phases: Integers,
    stored: Lookup | None,
) -> Mask:
    """Say which of the rows `twice` mean their `later` moment. Each series' rows are in the file's order."""
    order = np.lexsort((first[twice], found.series[twice]))
    rows = twice[order]
    cuts = np.flatnonzero((np.diff(found.series[rows]) != 0) | (np.diff(first[rows]) > 6 * HOUR)) + 1
    second: list[int] = []
    for places in map(np.sort, np.split(order, cuts)):
        night, series = twice[places], int(found.series[twice[places[0]]])
        around = (night[0] - 1, night[-1] + 1)
        before, after = (row if 0 <= row < len(found) and found.series[row] == series else None for row in around)
        if _runs_backwards(first, night, before, after):
            places, night, before, after = places[::-1], night[::-1], after, before
        early, late = (grid.nearest(moments, phases[series]).tolist() for moments in (first[night], later[places]))
        taken = {} if before is None else {int(grid.nearest(first[[before]], phases[series])[0]): found.row(before)}
        # Only rows that start within the hour, and do not show the clock going back, need what is stored.
        for step in early if before is None and np.sum(np.diff(early) < 0) != 1 else ():
            if stored and early.count(step) != 2 and (values := stored(found.ids[series], step)) is not None:
                taken[step] = np.append(values, np.full(len(found.columns) - len(values), np.nan))
        second += _second_pass(found, night.tolist(), early, late, taken, before is None and after is not None)
    return np.isin(twice, second)


def _runs_backwards(first: Integers, night: Integers, before: int | None, after: int | None) -> bool:
    around = [first[row] for row in (before, night[0], after) if row is not None]
    return len(around) > 1 and all(a > b for a, b in pairwise(around))


def _second_pass(
    found: Observations,
    night: list[int],
    early: list[int],
    late: list[int],
    taken: dict[int, Floats],
    only_leaves: bool,
) -> Iterator[int]:
    """A time is the second of its kind once the clock has gone back, or where the first is taken."""
    turns = [i for i in range(1, len(night)) if early[i] < early[i - 1]]
    each_once = len(set(early)) == len(early)
    # Rows that start within the hour and lead out of it, showing no time twice, are its second pass.
    turn = turns[0] if len(turns) == 1 else 0 if only_leaves and each_once and not turns else len(night)
    counts, seen = Counter(early), set()
    for i, row in enumerate(night):
        values = found.row(row)
        held = taken.get(early[i])
        is_twin = held is not None and counts[early[i]] != 2 and bool(np.all((held == values) | np.isnan(values)))
        is_second = not is_twin and (i >= turn or (held is not None and (counts[early[i]] != 2 or early[i] in seen)))
        seen.add(early[i])
        taken.setdefault(late[i] if is_second else early[i], values)
        if is_second:
            turn = min(turn, i) if each_once else turn
            yield row
