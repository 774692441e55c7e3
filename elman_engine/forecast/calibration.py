"""Bands at any level, from errors on rows that the weights have not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from elman_engine.errors import InvalidInput
from elman_engine.network import Array
from elman_engine.streaming import Floats

LEVELS = np.array([0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999])
NOMINAL = 0.8  # the level that the network is trained for
FEW_ROWS = 200
GROWTH = 0.25  # errors grow with this power of the step: halfway between noise and a random walk
NORMAL_REACH = NormalDist().inv_cdf(0.9)
_DEPTHS = -np.log1p(-LEVELS)
# Before any evidence, errors are taken to be logistic: a little heavier in the tails than normal.
_PRIOR = np.log((1 + LEVELS) / (1 - LEVELS)) / np.log(9)


@dataclass(frozen=True, eq=False)
class Calibration:
    """At step j, the band of level LEVELS[i] ends `steps[j] * shape[side, i]` reaches from the centre."""

    steps: Floats  # (h,)
    shape: Floats  # (2, levels): below, above

    @classmethod
    def prior(cls, h: int) -> Self:
        return cls(np.ones(h), np.stack([_PRIOR, _PRIOR]))

    @classmethod
    def fit(cls, errors: Array, rows: int) -> Self:
        """Fit to `errors` (origins, h) in reaches, NaN where unknown, which come from `rows` different rows."""
        h, known = errors.shape[1], np.isfinite(errors)
        if not known.any():
            return cls.prior(h)
        # The fewer the rows, the less the network has learned of how its errors grow with the step. So the guess
        # for a group of steps moves from its own reach towards the factor of the group before, and some more.
        steps, doubt, factor, before = np.zeros(h), FEW_ROWS / (FEW_ROWS + rows), 0.0, 1.0
        for group in np.split(np.arange(h), [edge for edge in (1, 3, 7, 15, 31, 63, 127, 255, 511) if edge < h]):
            sizes = np.abs(errors[:, group][known[:, group]])
            own = np.log(max(float(np.quantile(sizes, NOMINAL)), 0.1)) if len(sizes) else 0.0
            step = 1 + group.mean()
            guess = doubt * (factor + GROWTH * np.log(step / before))
            # Errors j steps ahead overlap, so that about one row in j is fresh evidence.
            evidence = min(rows / (1 + group[-1]), len(sizes))
            factor, before = guess + (own - guess) * evidence / (evidence + 10), step
            steps[group] = factor
        scaled = (errors / np.exp(steps))[known]
        return cls(np.exp(steps), np.stack([_side(-scaled[scaled < 0], rows), _side(scaled[scaled > 0], rows)]))

    def multiples(self, quantiles: Sequence[float]) -> Floats:
        """Return (h, quantiles): how many reaches from the centre each lies, negative below it."""
        q = np.asarray(quantiles, np.float64)
        if q.ndim != 1 or not ((q > 0) & (q < 1)).all():
            raise InvalidInput("Quantiles must lie between 0 and 1, both excluded.")
        depth = -np.log(2 * np.minimum(q, 1 - q))
        beyond = np.maximum(depth / _DEPTHS[-1], 1)
        below, above = (np.interp(depth, _DEPTHS, side) * beyond for side in self.shape)
        return self.steps[:, None] * np.where(q < 0.5, -below, above)


def _side(sizes: Array, rows: int) -> Floats:
    """Return the quantiles of one side over its nominal one, drawn towards the prior where rows are few."""
    if len(sizes) < 10:
        return _PRIOR
    seen = np.quantile(sizes, LEVELS) / np.quantile(sizes, NOMINAL)
    evidence = min(rows / 2, len(sizes)) * (1 - LEVELS)
    trust = evidence / (evidence + 5)
    return np.maximum.accumulate(np.where(LEVELS > 0, trust * seen + (1 - trust) * _PRIOR, 0))
