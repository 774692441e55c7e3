"""Training examples. Each window is replayed from a snapshot of the statistics, so memory stays bounded."""

from dataclasses import dataclass, replace

import numpy as np

from elman_engine.forecast.kernels import rows
from elman_engine.forecast.layout import Layout, scratch
from elman_engine.forecast.model import run_statistics
from elman_engine.forecast.scores import naive_scales
from elman_engine.forecast.settings import ForecastSettings
from elman_engine.network import Array
from elman_engine.streaming import Floats, Integers, Panel

SPACING = 32  # rows between snapshots
SNAPSHOT_BYTES = 192 << 20
MAX_WEIGHT = 4.0


@dataclass(frozen=True)
class Batch:
    x: Array  # (steps, windows, inputs)
    options: Array  # (origins, candidates + 1, h), with origins in the order of `at_origins`
    targets: Array  # (origins, h)
    weights: Array  # (origins,): they make the loss a mean of scaled errors, as MASE is
    scored: Integers  # the steps that forecast

    def at_origins(self, steps: Array) -> Array:
        """Return (origins, size) from (steps, windows, size)."""
        return steps[self.scored].reshape(-1, steps.shape[2])


@dataclass(frozen=True)
class Windows:
    """How the rows of a panel become a batch."""

    panel: Panel
    layout: Layout
    fitted: Floats
    h: int
    dtype: str

    def replay(self, snapshots: Floats, windows: Integers, scored: Integers) -> Batch:
        """Return the batch of `windows`, as `rows.fill_batch` reads them. Its weights are the origins' units."""
        layout, origins = self.layout, len(scored) * len(windows)
        x = np.empty((scored[-1] + 1, len(windows), layout.n_inputs), self.dtype)
        options = np.ones((origins, layout.n_candidates + 1, self.h), self.dtype)
        targets, units = np.empty((origins, self.h), self.dtype), np.empty(origins)
        source = snapshots, windows, scored, self.panel.values, self.panel.clock
        work = np.empty(layout.size), scratch(self.h)
        rows.fill_batch(layout.plan, layout.channels, self.fitted, *source, *work, x, options, targets, units)
        return Batch(x, options, targets, units, scored)


def scored_steps(window: int) -> Integers:
    """Return the steps of a window that forecast. Neighbours would teach much the same, and the first only warm up."""
    return np.arange(window - 1, min(window // 3, 32), -3)[::-1].copy()


@dataclass(frozen=True)
class Region:
    """The windows whose targets lie in given rows. An entry may start at its own row, or some rows later."""

    entries: Integers  # (n, 5), as `rows.fill_batch` reads them
    counts: Integers  # of starts, for each entry
    odds: Floats  # cumulative
    scales: Floats
    rows: int


class Examples:
    """The windows of one panel."""

    def __init__(self, panel: Panel, layout: Layout, fitted: Floats, settings: ForecastSettings) -> None:
        self.panel, self.layout, self.fitted, self.h = panel, layout, fitted, settings.h
        self.windows, self.scored = (
            Windows(panel, layout, fitted, self.h, settings.dtype),
            scored_steps(settings.window),
        )
        self.series, self.taken = _snapshot_rows(panel, layout.size, settings.seed)
        self.snapshots = np.zeros((len(self.taken), layout.size))
        self._take_snapshots()

    def _take_snapshots(self) -> None:
        """Make the first snapshot of every series, then from those the second, and so on."""
        follows = np.append(np.diff(self.series) == 0, False)
        slots = np.flatnonzero(np.diff(self.series, prepend=-1))
        starts = self.panel.bounds[self.series[slots]]
        while len(slots):
            run_statistics(self.layout, self.snapshots, slots, self.panel, starts, self.taken[slots])
            slots = slots[follows[slots]] + 1
            self.snapshots[slots], starts = self.snapshots[slots - 1], self.taken[slots - 1]

    def region(self, lows: Integers, highs: Integers, known: Integers) -> Region | None:
        """Return the windows that forecast rows `lows[i]` to `highs[i]` of series i, or None if there are none.

        A series' errors count in units of its seasonal naive error before row `known[i]`.
        """
        scales = naive_scales(self.panel, known, self.layout.cycle)
        begin, low, high, scale = (array[self.series] for array in (self.panel.bounds, lows, highs, scales))
        first = np.maximum(
            np.where(self.taken == begin, begin - self.scored[-1], self.taken), low - self.h - self.scored[-1]
        )
        counts = np.minimum(self.taken + SPACING, high - 1 - self.scored[0]) - first
        usable = (counts > 0) & (high > np.maximum(low, begin + 1)) & (scale > 0)
        if not usable.any():
            return None
        entries = np.stack([np.arange(len(first)), self.taken, first, low, high], axis=1)[usable]
        # Scores are means over series, so a long series is drawn more often than a short one, but not in proportion.
        odds = np.cumsum(counts[usable] / np.sqrt((high - low + self.scored[-1])[usable]))
        return Region(entries, counts[usable], odds / odds[-1], scale[usable], int((highs - lows)[scales > 0].sum()))

    def sample(self, region: Region, count: int) -> Batch:
        """Return the same `count` windows every time."""
        return self.draw(region, count, np.random.default_rng(0))

    def draw(self, region: Region, count: int, rng: np.random.Generator) -> Batch:
        """Return `count` random windows, spread evenly over the region."""
        chosen = np.searchsorted(region.odds, (np.arange(count) + rng.random(count)) / count)
        windows = region.entries[chosen]
        windows[:, 2] += (rng.random(count) * region.counts[chosen]).astype(np.int64)
        batch = self.windows.replay(self.snapshots, windows, self.scored)
        weights = np.minimum(batch.weights.reshape(-1, count) / region.scales[chosen], MAX_WEIGHT).ravel()
        known = max(np.count_nonzero(batch.targets == batch.targets), 1)
        return replace(batch, weights=(weights / known).astype(batch.x.dtype))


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
