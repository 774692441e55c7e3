"""Rows without an id, whose values hold for every series, as the weather's do."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from service.datasets.chunks import Series
from service.datasets.grid import Grid
from service.datasets.reading.observations import Observations
from service.datasets.reading.placing import check_totals
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.errors import InvalidData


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


def spread(shared: Series, series: Iterable[Series], grid: Grid) -> Iterator[Series]:
    """Fill the empty cells of each series, and extend it to where the shared rows end."""
    moments, total = grid.moments(np.array([shared.first_step]), shared.phase), 0
    for one in series:
        start = int(grid.nearest(moments, one.phase)[0]) - one.first_step
        length = max(len(one.values), start + len(shared.values))
        check_totals(0, total := total + length, one.values.shape[1])
        values = np.full((length, one.values.shape[1]), np.nan)
        values[max(start, 0) : max(start + len(shared.values), 0)] = shared.values[max(-start, 0) :]
        np.copyto(values[: len(one.values)], one.values, where=~np.isnan(one.values))
        yield replace(one, values=values)
