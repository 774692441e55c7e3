"""Decide what a column of bare numbers counts, if it is a time."""

import re
from collections.abc import Sequence

import numpy as np

from service.datasets.reading.time_cells import each
from service.datasets.times import NUMBER, Numbering, numbering_of, read_number


def numbering(cells: Sequence[str], named: bool) -> Numbering | None:
    """Look at a sample. A column that is not `named` as a time must hold dates near the present."""
    cells = [cell.replace(",", ".") for cell in cells if NUMBER.fullmatch(cell)]
    if not cells:
        return None
    numbers = np.array(cells, float)
    low, high = np.quantile(numbers, [0.02, 0.98], method="nearest")
    if np.all(numbers % 1 == 0) and _are_digits(cells, 1500 if named else 1700):
        return "digits"
    if low >= 1500 and high < 2200:
        fractions = {cell.partition(".")[2] for cell in cells}
        if fractions == {"1", "2", "3", "4"}:
            return "year.quarter"
        return "year.month" if all(re.fullmatch(r"0[1-9]|1[012]?", own) for own in fractions) else "decimal year"
    if named and low >= 20_000 and high < 60_000:
        return "serial"
    unit = numbering_of(str(high))
    seconds = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}.get(unit)
    if seconds and (high / seconds < 4.2e9 if named else low / seconds > 9e8 and high / seconds < 2.2e9):
        return unit
    # Epochs of data that ends before 1973, such as pandas writes.
    return "ms" if named and low < -1e11 else "s" if named and low < -1e8 else None


def _are_digits(cells: Sequence[str], earliest_year: int) -> bool:
    """Whether they are written as 2024, 202403, 20240301 and so on."""
    times = each(cells, lambda cell: read_number(cell, "digits"))
    years = times.wall.astype("M8[us]").astype("M8[Y]").astype(int) + 1970
    earliest = np.where([len(cell) < 6 or cell[4] == "." for cell in cells], earliest_year, 1800)
    return bool(np.mean(times.valid & (years >= earliest) & (years < 2200)) > 0.95)
