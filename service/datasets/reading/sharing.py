"""Rows without an id, whose values hold for every series, as the weather's do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from service.datasets.chunks import Series
from service.datasets.grid import Grid
from service.datasets.reading.observations import Observations
from service.datasets.reading.placing import Placed
from service.datasets.reading.room import check_totals, claim
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.datasets.timing import duration
from service.datasets.zones import DAY
from service.errors import InvalidData

SERIES_COMPARED = 10


def check(found: Observations, n_columns: int, report: Report) -> None:
    """Refuse rows without an id that hold what can only be one series' own: `y`, or all that there is."""
    rows = np.flatnonzero(found.series == 0)
    held = {column.name: ~np.isnan(column.values[rows]) for column in found.columns}
    used = [name for name, own in held.items() if own.any()]
    if "y" in used or len(used) == n_columns:
        name = "y" if "y" in used else used[0]
        place = found.place(int(rows[held[name].argmax()]))
        raise InvalidData(
            f"{place}: the row has a value for {quoted(name)} and no id. Fill in the id, or check id_col."
        )
    found.note(report, "shared_rows", "Rows without an id apply to every series.", rows)


def check_alike(shared: Series, some: Sequence[Series], names: Sequence[str], remedy: str) -> None:
    """Refuse to share a column in which series mostly differ. Its rows are totals, or one meter's without its id."""
    for i in np.flatnonzero(~np.isnan(shared.values[:, : len(names)]).all(axis=0)).tolist():
        compared = differing = 0
        for one, other in pairwise(some):
            steps = max(one.first_step, other.first_step), min(one.end, other.end)
            apart = one.between(*steps).values[:, i] - other.between(*steps).values[:, i]
            compared += int(np.sum(~np.isnan(apart)))
            differing += int(np.sum(np.abs(apart) > 0))
        if differing > compared / 2:
            problem = f"Rows without an id have values for {quoted(names[i])}, in which the series differ"
            raise InvalidData(f"{problem}. Fill in the id, or {remedy}.")


def series_of(placed: Placed, grid: Grid, report: Report) -> Iterator[Series]:
    """Lay rows out as series, the shared one first. Hourly weather beside quarter hours holds for its whole hour."""
    series = placed.series()
    if placed.found.ids[0]:
        return series
    shared = next(series)
    rows = placed.steps[: placed.found.bounds()[1]] - shared.first_step
    gaps = np.diff(rows)
    stride = int(np.median(gaps)) if len(gaps) else 1
    if grid.has_times and 1 < stride <= DAY // grid.width and np.sum(gaps == stride) >= max(len(gaps) / 2, 2):
        steps = np.arange(rows[-1] + stride)
        latest = rows[np.searchsorted(rows, steps, "right") - 1]
        shared = replace(shared, values=np.where((steps - latest < stride)[:, None], shared.values[latest], np.nan))
        report.note("held_rows", f"Rows without an id come every {duration(stride * grid.width)}, and hold so long.")
    return chain([shared], series)


def spread(series: Iterator[Series], grid: Grid) -> Iterator[Series]:
    """If the first series is the shared one, fill the others' empty cells with it, and extend them to its end."""
    shared = next(series)
    if shared.unique_id:
        yield from chain([shared], series)
        return
    moments, total = grid.moments(np.array([shared.first_step]), shared.phase), 0
    for one in series:
        start = int(grid.nearest(moments, one.phase)[0]) - one.first_step
        length = max(len(one.values), start + len(shared.values))
        check_totals(0, total := total + length, one.values.shape[1])
        claim(total * one.values.shape[1])
        values = np.full((length, one.values.shape[1]), np.nan)
        values[max(start, 0) : max(start + len(shared.values), 0)] = shared.values[max(-start, 0) :]
        np.copyto(values[: len(one.values)], one.values, where=~np.isnan(one.values))
        yield replace(one, values=values)
