"""Which rows train, which decide when to stop, and which are scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elman_engine.bptt import stream
from elman_engine.errors import InvalidInput
from elman_engine.network import Array, Network
from elman_engine.streaming import Integers
from elman_engine.supervised import Criterion, logits

TRAINING, VALIDATION, SCORED = range(3)
MANY_SERIES = 10
LEAD_IN_ROWS = 256
VALIDATION_ROWS = 20_000


def parts_of(bounds: Integers, truth: Array, share: float) -> Array:
    """Return each row's part. Half of the held-out `share` is for validation, and the other half is scored.

    With many series, whole series are held out, the same ones whatever the seed. With few, each one's last targets are.
    """
    labelled = np.count_nonzero(~np.isnan(truth), axis=1) > 0
    if not labelled.any():
        raise InvalidInput("The output columns have no values. Choose others, or add the targets.")
    lengths, before = np.diff(bounds), np.concatenate([[0], labelled.cumsum()])
    targets = np.diff(before[bounds])
    if (count := np.count_nonzero(targets)) >= MANY_SERIES:
        ranks = np.full(len(lengths), count)
        ranks[targets > 0] = np.random.default_rng(0).permutation(count)
        from_the_end, total = np.repeat(ranks, lengths), np.full(len(labelled), count)
    else:
        from_the_end, total = np.repeat(before[bounds[1:]], lengths) - before[:-1] - 1, np.repeat(targets, lengths)
    held = np.floor(share * total + 1e-9)
    parts = (from_the_end < held).astype(np.int8) + (from_the_end < np.ceil(held / 2))
    return np.where(held > 0, parts, TRAINING)


@dataclass(frozen=True)
class Stretches:
    """The validation rows, up to a limit, each series' with some rows before them to settle the state."""

    x: Array
    y: Array
    bounds: Integers

    @classmethod
    def of(cls, x: Array, y: Array, bounds: Integers, chosen: Array) -> Self | None:
        rows = np.flatnonzero(chosen & ~np.isnan(y).all(axis=1))
        if not len(rows):
            return None
        groups = np.split(rows, np.flatnonzero(np.diff(bounds.searchsorted(rows, "right"))) + 1)
        index, room = [], max(VALIDATION_ROWS // min(len(groups), 64), 1)
        for group in groups:
            first = max(group[0] - LEAD_IN_ROWS, bounds[bounds.searchsorted(group[0], "right") - 1])
            index.append(np.arange(first, group[:room][-1] + 1))
            if sum(map(len, index)) >= 2 * VALIDATION_ROWS or len(index) == 1000:
                break
        taken = np.concatenate(index)
        return cls(x[taken], np.where(chosen[taken, None], y[taken], np.nan), np.cumsum([0, *map(len, index)]))

    def loss(self, net: Network, criterion: Criterion) -> float:
        slots = np.arange(len(self.bounds) - 1)
        top = stream(net, self.x, self.bounds, np.zeros((len(slots), net.architecture.state_size), net.dtype), slots)
        summed, count, _ = criterion.errors(logits(net, top), self.y)
        return summed / count
