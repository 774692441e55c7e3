"""Passes over a panel's target for the naive forecasts and their errors."""

import math

from elman_engine.kernels.compiling import entry
from elman_engine.streaming import Floats, Integers


@entry
def keep_latest(table: Floats, slots: Integers, values: Floats, starts: Integers, ends: Integers) -> None:
    """Note each value at its row modulo the season, and in the table's last column."""
    season = table.shape[1] - 1
    for i in range(len(slots)):
        for row in range(starts[i], ends[i]):
            if not math.isnan(values[row, 0]):
                table[slots[i], row % season] = table[slots[i], season] = values[row, 0]


@entry
def mean_changes(values: Floats, starts: Integers, ends: Integers, lag: int, out: Floats) -> None:
    """Write the mean absolute change over `lag` steps of each series, or NaN where it has no such pair."""
    for i in range(len(out)):
        total, pairs = 0.0, 0
        for row in range(starts[i] + lag, ends[i]):
            change = abs(values[row, 0] - values[row - lag, 0])
            if change < math.inf:
                total, pairs = total + change, pairs + 1
        out[i] = total / pairs if pairs else math.nan
