"""Generated series, which teach a network what a small table cannot: how levels, trends and seasons usually behave.

Alone with a few dozen windows, it would learn their accidents.
"""

import numpy as np

from elman_engine.streaming import Floats, Panel

ROWS = 60_000
PRIOR_STEPS = 300  # on generated series alone
ADDED_STEPS = 400  # those, and some for the generated batches among the table's own
_HORIZONS = 15  # a table of so many horizons weighs as much as the generated series
_LEAST_SHARE = 0.2
_HARMONICS = 6


def share(values: int, h: int) -> float:
    """Return the share of generated batches for a table with so many values of the target: 0 unless it is small."""
    worth = _HORIZONS * max(h, 12)
    found = worth / (worth + values)
    return found if found > _LEAST_SHARE else 0.0


def panel(seasons: tuple[int, ...], h: int, columns: int, seed: int) -> Panel:
    """Return series that may have these seasons. Their covariates are missing."""
    rng, length = np.random.default_rng(seed), min(max(8 * max(seasons, default=1), 4 * h, 120), ROWS // 4)
    count = ROWS // length
    values = np.full((count * length, columns), np.nan)
    values[:, 0] = np.concatenate([_series(length, seasons, rng) for _ in range(count)])
    clock = rng.integers(100_000, size=(count, 1)) + np.arange(length)
    return Panel(values, clock.ravel(), np.arange(count + 1) * length)


def _series(length: int, seasons: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """A sum of parts, each of random size and often absent. It adds, multiplies, or is the rate of a count."""
    steps = np.arange(length)

    def size(chance: float) -> float:
        return rng.lognormal() * (rng.random() < chance)

    def shocks(memory: float) -> Floats:
        """Each value keeps `memory` of the one before: 0 is noise, and 1 a random walk."""
        spectrum = np.fft.rfft([rng.standard_t(5, length), memory**steps], 2 * length).prod(axis=0)
        return np.fft.irfft(spectrum)[:length]

    y = (size(0.75) + 0.01) * shocks(0) + 0.4 * size(0.6) * shocks(1)
    y += 0.6 * size(0.4) * shocks(rng.uniform(0.3, 0.98))
    y += 0.08 * size(0.5) * np.cumsum(rng.normal() + 0.1 * size(0.7) * shocks(0.97))
    for season in seasons:
        swing = 3 * size(0.6)
        for k in range(1, min(season // 2, _HARMONICS) + 1):
            drift = 0.07 * size(0.5) / np.sqrt(season)
            for wave in np.sin, np.cos:
                y += swing / k * (rng.normal() + drift * shocks(1)) * wave(2 * np.pi * k * steps / season)
    y = (y - y.mean()) / y.std() * np.exp(rng.uniform(-3.5, -0.5))
    form = rng.random()
    return rng.poisson(np.exp(y + rng.uniform(-2, 2))) * 1.0 if form < 0.1 else np.exp(y) if form < 0.55 else 1 + y
