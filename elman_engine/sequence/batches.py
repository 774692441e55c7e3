"""The two ways to walk through the training rows: in batches of windows, or one sample at a time.

Each is an objective for `Run.fit`, and keeps all that it remembers in `carry`, which is checkpointed.
"""

from dataclasses import dataclass

import numpy as np

from elman_engine.bptt import Tape, forward, lags, propagate
from elman_engine.network import Array, Network
from elman_engine.sequence.settings import SequenceSettings
from elman_engine.streaming import Integers
from elman_engine.supervised import Criterion, differentiate


@dataclass(frozen=True)
class Rows:
    """Encoded rows, with one more at the end that has inputs of zero and no target."""

    x: Array
    y: Array
    starts: Integers  # of the series that have a target
    ends: Integers  # one past each one's last target

    @property
    def longest(self) -> int:
        return int((self.ends - self.starts).max())


def reach(settings: SequenceSettings, longest: int) -> tuple[int, int]:
    """The most earlier rows, and the most new rows, of one series in one update."""
    window = min(settings.window or longest, longest)
    full = longest if settings.update == "sample" else 0
    return min(full if settings.bptt_steps is None else settings.bptt_steps, longest - window), window


class Windows:
    """Lanes that each walk through one series after another, carrying the state from window to window.

    With k-step BPTT a window starts k rows early, from the state as it was there, and those rows have no
    targets. So each sample's error goes back exactly k steps, wherever the window was cut.
    """

    def __init__(self, net: Network, criterion: Criterion, rows: Rows, settings: SequenceSettings) -> None:
        self.net, self.criterion, self.rows, self.settings = net, criterion, rows, settings
        self.memory, self.window = reach(settings, rows.longest)
        self.scattered = settings.shuffle and self.window < rows.longest
        lanes = settings.batch_size if self.scattered else min(settings.batch_size, len(rows.starts))
        self.carry = {
            "lanes": np.zeros((3, lanes), np.int64),  # the row where its state stands, its first new row, its end
            "state": np.zeros((lanes, net.architecture.state_size), net.dtype),
            "next_series": np.zeros(1, np.int64),
        }

    def __call__(self, params: Array, step: int, rng: np.random.Generator) -> tuple[float, Array]:
        (first, new, end), state = self.carry["lanes"], self.carry["state"]
        if len(idle := np.flatnonzero(new >= end)):
            new[idle], end[idle] = self._next(len(idle), step, rng)
            first[idle], state[idle] = new[idle], 0
        # Windows of varying length keep the cuts from falling on the same rows in every pass.
        window = rng.integers(-(-self.window // 2), self.window + 1) if self.scattered else self.window
        stop = np.minimum(new + window, end)
        index = first + np.arange((stop - first).max())[:, None]
        index[index >= stop] = -1
        x, y = self.rows.x.take(index, axis=0), self.rows.y.take(np.where(index < new, -1, index), axis=0)
        kept = np.maximum(stop - self.memory, first)
        net, k = self.net.with_params(params), self.settings.bptt_steps
        loss, gradient, state[:] = differentiate(net, self.criterion, x, y, k, state, kept - first)
        first[:], new[:] = kept, stop
        return loss, gradient.params

    def _next(self, count: int, step: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
        starts, ends = self.rows.starts, self.rows.ends
        if not self.settings.shuffle:
            series = (self.carry["next_series"] + np.arange(count)) % len(starts)
            self.carry["next_series"] += count
        elif step or not self.scattered:
            series = rng.choice(len(starts), count, replace=self.scattered)
        else:  # the lanes begin spread over all rows
            series = rng.choice(len(starts), count, p=(ends - starts) / (ends - starts).sum())
            return rng.integers(starts[series], ends[series]), ends[series]
        return starts[series], ends[series]


class Samples:
    """An update after each row that has a target. Its error goes back through the last k states as they were."""

    def __init__(self, net: Network, criterion: Criterion, rows: Rows, settings: SequenceSettings) -> None:
        self.net, self.criterion, self.rows = net, criterion, rows
        self.memory = reach(settings, rows.longest)[0]
        self.labelled = np.flatnonzero(~np.isnan(rows.y).all(axis=1))
        self.carry = {"states": np.zeros((self.memory + 2, 1, net.architecture.state_size), net.dtype)}

    def __call__(self, params: Array, step: int, rng: np.random.Generator) -> tuple[float, Array]:
        net, rows, states, turn = (
            self.net.with_params(params),
            self.rows,
            self.carry["states"],
            step % len(self.labelled),
        )
        stop = self.labelled[turn] + 1
        start = rows.starts[rows.ends.searchsorted(stop)]
        new = max(self.labelled[turn - 1] + 1 if turn else 0, start)
        if new == start:
            states[-1] = 0
        fresh = forward(net, rows.x[new:stop, None], states[-1]).hidden
        states[:] = np.concatenate([states, fresh])[-len(states) :]
        length = min(self.memory + 1, stop - start)
        y = np.full((length, 1, rows.y.shape[1]), np.nan, net.dtype)
        y[-1] = rows.y[stop - 1]
        tape = Tape.of(net, rows.x[stop - length : stop, None], states[-length - 1 :])
        loss, gradient = propagate(net, tape, y, lags(None, length), self.criterion.groups, self.criterion.knobs)
        return loss, gradient.params
