"""The loops over rows that serving and training make, all through the same statistics and features."""

import math

import numpy as np

from elman_engine.forecast.kernels import places as at
from elman_engine.forecast.kernels.features import candidates, inputs
from elman_engine.forecast.kernels.statistics import step, wrap
from elman_engine.kernels.compiling import entry, helper
from elman_engine.network import Array
from elman_engine.streaming import Floats, Integers

UNIT, FLOOR, SEASONAL, SCALE, PEAK = range(5)  # columns of `facts`
FACTS = 5


@helper
def _note(plan: Integers, state: Floats, unit: float, clock: int, facts: Floats) -> None:
    facts[UNIT] = unit
    facts[PEAK] = max(state[at.PEAK], state[at.ALARM]) if state[at.SEEN] >= plan[at.SETTLED] else math.nan
    facts[FLOOR] = -math.inf if state[at.NEGATIVE] > 0 else 0.0
    facts[SCALE] = state[at.NAIVE] if state[at.SEEN] > 1 else math.nan
    lag = wrap(clock % plan[at.RING] - plan[at.CYCLE], plan[at.RING])
    facts[SEASONAL] = state[at.SCALARS + lag] if state[at.AGE] >= plan[at.CYCLE] else math.nan


@entry
def read(
    plan: Integers,
    channels: Integers,
    fitted: Floats,
    statistics: Floats,
    slots: Integers,
    values: Floats,
    clock: Integers,
    starts: Integers,
    ends: Integers,
    x: Array,
) -> None:
    """Take in rows `starts[i]` to `ends[i]` of each series, and write the inputs after each, end to end."""
    done = 0
    for i in range(len(slots)):
        for row in range(starts[i], ends[i]):
            step(plan, channels, statistics[slots[i]], values[row], clock[row])
            inputs(plan, fitted, statistics[slots[i]], x[done])
            done += 1


@entry
def read_and_expect(
    plan: Integers,
    channels: Integers,
    fitted: Floats,
    statistics: Floats,
    slots: Integers,
    values: Floats,
    clock: Integers,
    bounds: Integers,
    scratch: Floats,
    x: Array,
    before: Array,
    base: Floats,
    options: Array,
    facts: Floats,
) -> None:
    """Do as `read`, and also write what a one-step forecast made before each row needs."""
    for i in range(len(slots)):
        state = statistics[slots[i]]
        for row in range(bounds[i], bounds[i + 1]):
            if row == bounds[i]:
                inputs(plan, fitted, state, before[row])
            else:
                for k in range(x.shape[1]):
                    before[row, k] = x[row - 1, k]
            ahead, future = clock[row : row + 1], values[row : row + 1]
            unit = candidates(
                plan, channels, fitted, state, ahead, future, np.int64(0), scratch, base[row], options[row]
            )
            _note(plan, state, unit, clock[row], facts[row])
            step(plan, channels, state, values[row], clock[row])
            inputs(plan, fitted, state, x[row])


@entry
def look_ahead(
    plan: Integers,
    channels: Integers,
    fitted: Floats,
    statistics: Floats,
    slots: Integers,
    clock: Integers,
    future: Floats,
    first_column: int,
    scratch: Floats,
    x: Array,
    base: Floats,
    options: Array,
    facts: Floats,
) -> None:
    """Write what a forecast of each stream needs."""
    for i in range(len(slots)):
        state = statistics[slots[i]]
        inputs(plan, fitted, state, x[i])
        unit = candidates(
            plan, channels, fitted, state, clock[i], future[i], first_column, scratch, base[i], options[i]
        )
        _note(plan, state, unit, clock[i, 0], facts[i])


@entry
def fill_batch(
    plan: Integers,
    channels: Integers,
    fitted: Floats,
    snapshots: Floats,
    windows: Integers,
    scored: Integers,
    values: Floats,
    clock: Integers,
    state: Floats,
    scratch: Floats,
    x: Array,
    options: Array,
    targets: Array,
    units: Floats,
) -> None:
    """Replay each window from its snapshot, and write its inputs and the examples at its `scored` steps.

    A row of `windows` holds the snapshot, the row at which it was taken, the window's first row, and the
    first and the end row of the targets that count. Targets are residuals of the blend, NaN where none counts.
    """
    steps, count, h = len(x), len(windows), targets.shape[1]
    for w in range(count):
        snapshot, taken, start, low, high = windows[w, 0], windows[w, 1], windows[w, 2], windows[w, 3], windows[w, 4]
        for k in range(len(state)):
            state[k] = snapshots[snapshot, k]
        done = 0
        for row in range(min(taken, start), start + steps):
            live = taken <= row < high - 1
            if live:
                step(plan, channels, state, values[row], clock[row])
            if row >= start:
                inputs(plan, fitted, state, x[row - start, w])
            if done < len(scored) and row - start == scored[done]:
                n, reach = done * count + w, min(h, high - row - 1) if live else 0
                base, unit = scratch[at.MAX_EXPERTS + 1, :reach], 0.0
                if reach:
                    ahead, future = clock[row + 1 : row + 1 + reach], values[row + 1 : row + 1 + reach]
                    unit = candidates(
                        plan, channels, fitted, state, ahead, future, np.int64(0), scratch, base, options[n]
                    )
                units[n] = unit if unit > 0 else 0.0
                for j in range(h):
                    targets[n, j] = math.nan
                for j in range(max(low - row - 1, 0), reach if unit > 0 else 0):
                    residual = (values[row + 1 + j, 0] - base[j]) / unit
                    targets[n, j] = 1e3 if residual > 1e3 else -1e3 if residual < -1e3 else residual
                done += 1


@entry
def delay(top: Array, first: Array, bounds: Integers) -> None:
    """Turn the hidden state after each row into the one before it. `first` has each series' starting state."""
    for i in range(len(first)):
        for row in range(bounds[i + 1] - 1, bounds[i] - 1, -1):
            source = top[row - 1] if row > bounds[i] else first[i]
            for k in range(len(source)):
                top[row, k] = source[k]


@entry
def within(slots: Integers, count: int) -> bool:
    outside = 0
    for i in range(len(slots)):
        outside += not 0 <= slots[i] < count
    return outside == 0


@entry
def covers(bounds: Integers, count: int) -> bool:
    falls = 0
    for i in range(1, len(bounds)):
        falls += bounds[i] < bounds[i - 1]
    return len(bounds) > 0 and falls == 0 and bounds[0] == 0 and bounds[-1] == count
