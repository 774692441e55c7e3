"""Training examples. Each window is replayed from a snapshot of the statistics, so memory stays bounded."""

from dataclasses import dataclass

import numpy as np

from elman_engine.forecast.kernels import rows
from elman_engine.forecast.layout import Layout, scratch
from elman_engine.network import Array
from elman_engine.streaming import Floats, Integers, Panel

STEPS = 20  # of a window
SCORED = np.arange(7, STEPS, 3)  # the steps that forecast; those before only warm the hidden state
SPACING = 32
SNAPSHOT_BYTES = 192 << 20
MAX_WEIGHT = 4.0


@dataclass(frozen=True)
class Batch:
    x: Array  # (STEPS, windows, inputs)
    options: Array  # (origins, candidates + 1, h), with origins in the order of x[SCORED]
    targets: Array  # (origins, h)
    weights: Array  # (origins,): they make the loss a mean of scaled errors, as MASE is


@dataclass(frozen=True)
class Region:
    """The windows whose targets lie in given rows. Entry i may start at `firsts[i]` or some rows later."""

    entries: Integers  # (n, 5), as `rows.fill_batch` reads them
    counts: Integers  # of starts, for each entry
    odds: Floats  # cumulative
    scales: Floats


class Examples:
    """Windows of one panel."""

    def __init__(self, panel: Panel, layout: Layout, fitted: Floats, h: int, dtype: str, seed: int) -> None:
        self.panel, self.layout, self.fitted, self.h, self.dtype = panel, layout, fitted, h, np.dtype(dtype)
        self.series, self.taken = _snapshot_rows(panel, layout.size, seed)
        self.snapshots = np.zeros((len(self.taken), layout.size))
        follows = np.diff(self.series, prepend=-1) == 0
        starts = np.where(follows, np.roll(self.taken, 1), panel.bounds[self.series])
        rows.take_snapshots(
            layout.plan, layout.channels, self.snapshots, follows, panel.values, panel.clock, starts, self.taken
        )

    def region(self, lows: Integers, highs: Integers, scales: Floats) -> Region | None:
        """Return the windows that forecast rows `lows[i]` to `highs[i]` of series i, whose errors count by `scales`."""
        begins, low, high, scale = (
            self.panel.bounds[self.series],
            lows[self.series],
            highs[self.series],
            scales[self.series],
        )
        first = np.where(self.taken == begins, begins - SCORED[-1], self.taken)
        first = np.maximum(first, low - self.h - SCORED[-1])
        counts = np.minimum(self.taken + SPACING, high - 1 - SCORED[0]) - first
        usable = (counts > 0) & (high > np.maximum(low, begins + 1)) & (scale > 0)
        if not usable.any():
            return None
        entries = np.stack([np.arange(len(first)), self.taken, first, low, high], axis=1)[usable]
        # Scores are means over series, so a long series is drawn more often than a short one, but not in proportion.
        odds = np.cumsum(counts[usable] / np.sqrt((high - low + STEPS)[usable]))
        return Region(entries, counts[usable], odds / odds[-1], scale[usable])

    def draw(self, region: Region, count: int, rng: np.random.Generator) -> Batch:
        """Return `count` random windows, spread evenly over the region."""
        chosen = np.searchsorted(region.odds, (np.arange(count) + rng.random(count)) / count)
        windows = region.entries[chosen]
        windows[:, 2] += (rng.random(count) * region.counts[chosen]).astype(np.int64)
        layout, origins = self.layout, len(SCORED) * count
        x = np.empty((STEPS, count, layout.n_inputs), self.dtype)
        options = np.ones((origins, layout.n_candidates + 1, self.h), self.dtype)
        targets, units = np.empty((origins, self.h), self.dtype), np.empty(origins)
        source = self.snapshots, windows, SCORED, self.panel.values, self.panel.clock
        work = np.empty(layout.size), scratch(self.h)
        rows.fill_batch(layout.plan, layout.channels, self.fitted, *source, *work, x, options, targets, units)
        weights = np.minimum(units.reshape(-1, count) / region.scales[chosen], MAX_WEIGHT).ravel()
        known = max(np.count_nonzero(targets == targets), 1)
        return Batch(x, options, targets, (weights / known).astype(self.dtype))


def _snapshot_rows(panel: Panel, size: int, seed: int) -> tuple[Integers, Integers]:
    """Return the series and the row of each snapshot: one every SPACING rows, or a sample of those."""
    counts = -(-np.diff(panel.bounds) // SPACING)
    series = np.repeat(np.arange(len(panel)), counts)
    taken = panel.bounds[series] + SPACING * (np.arange(len(series)) - (np.cumsum(counts) - counts)[series])
    room = max(SNAPSHOT_BYTES // (8 * size), 64)
    if len(taken) <= room:
        return series, taken
    kept = np.sort(np.random.default_rng(seed).choice(len(taken), room, replace=False))
    return series[kept], taken[kept]
