"""What the network and the readout see of a stream's statistics. Everything here is free of the series' units."""

import math

from elman_engine.forecast.kernels import places as at
from elman_engine.forecast.kernels.statistics import (
    channel_value,
    growth,
    latest,
    patience,
    ready,
    season_terms,
    shifting,
    wrap,
)
from elman_engine.kernels.compiling import helper
from elman_engine.network import Array
from elman_engine.streaming import Floats, Integers

# The rows of `fitted`, which has a column per channel. The target's holds instead the share by which a band widens
# without known-future values, and the steps in a year (0 where the time of year is no input).
CENTRE, WIDTH, BINARY = 0, 1, 2
SUNDAY = 3  # days after 1970-01-01, where clocks start


@helper
def unit_of(block: Floats) -> float:
    """Return the size of a typical residual, or 0 for a series that has never moved."""
    unit = max(block[at.UNIT], 0.1 * block[at.UNIT + 2], 0.002 * block[at.SWING])
    return unit if unit > 1e-14 * abs(block[at.LEVEL]) + 1e-140 else 0.0


@helper
def _inverse(size: float) -> float:
    return 1 / size if size > 1e-140 else 0.0


@helper
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@helper
def _squash(value: float) -> float:
    """Leave small values as they are, and bring the rest within ±5."""
    value = _clip(value, 1e6)
    return value / math.sqrt(1 + 0.04 * value * value)


@helper
def _contrast(a: float, b: float) -> float:
    """Return about log(a / b), within ±2."""
    return 2 * (a - b) / (a + b + 1e-140)


@helper
def inputs(plan: Integers, fitted: Floats, state: Floats, x: Array) -> None:
    """Write the network's inputs for the latest row to `x`."""
    for i in range(len(x)):
        x[i] = 0
    if state[at.AGE] == 0:
        return
    unit, pace = unit_of(state), plan[at.PACE]
    scale = _inverse(unit)
    _lags(plan, state, scale, x)
    i = plan[at.LAGS]
    for k in range(at.RESIDUALS):
        x[i + k] = _squash(state[at.RESIDUAL + k] * scale)
    i += at.RESIDUALS
    for k in range(at.MEANS - 1):
        x[i + k] = _squash((state[at.MEAN + k] - state[at.MEAN + k + 1]) * scale)
    i += at.MEANS - 1
    x[i], x[i + 1] = _squash(state[at.DRIFT] * pace * scale), _squash(state[at.DRIFT + 1] * pace * scale)
    x[i + 2], x[i + 3] = 2 * _contrast(state[at.UNIT + 1], unit), 2 * _contrast(state[at.UNIT + 2], unit)
    x[i + 4], x[i + 5] = _contrast(state[at.SWING], unit), _contrast(10 * unit, abs(state[at.MEAN]))
    x[i + 6], x[i + 7], x[i + 8] = state[at.MISSING], state[at.MISSING + 1], 2 * state[at.ZEROS]
    x[i + 9] = 2 * max(1 - state[at.SEEN] / (3 * plan[at.RING]), 0.0) ** 2
    i += 10
    for k in range(plan[at.EXPERTS]):
        if ready(plan, state[at.AGE], k):
            x[i + k] = 2 * _contrast(state[at.ERROR + k], 0.5 * (unit + state[at.UNIT + 2]))
    i += plan[at.EXPERTS]
    for season in range(plan[at.SEASONS] + 1):
        period = plan[at.PERIOD + season] if season < plan[at.SEASONS] else fitted[WIDTH, 0]
        if period > 0:
            turns = state[at.CLOCK] / period
            angle = 2 * math.pi * (turns - math.floor(turns))
            sin, cos = math.sin(angle), math.cos(angle)
            x[i], x[i + 1], x[i + 2], x[i + 3] = sin, cos, 2 * sin * cos, cos * cos - sin * sin
        i += 4
    _covariates(plan, fitted, state, x[i:])


@helper
def _lags(plan: Integers, block: Floats, scale: float, x: Array) -> None:
    """Write the latest values."""
    clock, age, ring, lags = int(block[at.CLOCK]), int(block[at.AGE]), plan[at.RING], plan[at.LAGS]
    place, mean = clock % ring, block[at.MEAN] if plan[at.SEASONS] else block[at.LEVEL]
    swing = _inverse(max(block[at.SWING], unit_of(block))) if scale else 0.0
    for back in range(min(lags, age)):
        x[back] = _clip(0.5 * (block[at.SCALARS + wrap(place - back, ring)] - mean) * swing, 4.0)


@helper
def _channel_scale(fitted: Floats, c: int, block: Floats) -> float:
    return 1.0 if fitted[BINARY, c] else _inverse(max(math.sqrt(block[at.SQUARE]), 0.3 * block[at.SWING]))


@helper
def _standard(fitted: Floats, c: int, value: float) -> float:
    return _clip((value - fitted[CENTRE, c]) / fitted[WIDTH, c], 4.0)


@helper
def _covariates(plan: Integers, fitted: Floats, state: Floats, x: Array) -> None:
    size, ring, changing = plan[at.BLOCK], plan[at.RING], plan[at.PAST] + plan[at.FUTURE]
    for c in range(1, changing + 1):
        block, i = state[c * size : (c + 1) * size], (c - 1) * at.CHANNEL_INPUTS
        if block[at.AGE] > 0:
            scale, place = 0.5 * _channel_scale(fitted, c, block), int(block[at.CLOCK]) % ring
            x[i] = 0.5 * _standard(fitted, c, block[at.SCALARS + place])
            x[i + 1], x[i + 2] = _squash(block[at.RESIDUAL] * scale), _squash(block[at.RESIDUAL + 2] * scale)
            x[i + 3] = _squash((block[at.MEAN] - block[at.MEAN + 3]) * scale)
            for back in range(1, min(at.CHANNEL_INPUTS - 3, int(block[at.AGE])) if c <= plan[at.PAST] else 0):
                x[i + 3 + back] = _squash((block[at.SCALARS + wrap(place - back, ring)] - block[at.LEVEL]) * scale)
    for c in range(plan[at.STATIC]):
        entry = (changing + 1) * size + 2 * c
        x[changing * at.CHANNEL_INPUTS + c] = state[entry + 1] * _standard(fitted, changing + 1 + c, state[entry])


@helper
def candidates(
    plan: Integers,
    channels: Integers,
    fitted: Floats,
    state: Floats,
    clock: Integers,
    future: Floats,
    first_column: int,
    scratch: Floats,
    base: Floats,
    out: Array,
) -> float:
    """Write the blend's forecast for the steps at `clock` to `base`, and possible corrections to `out`.

    `future` has the known-future values of those steps, starting from the panel's column `first_column`.
    `out` has a row per candidate, and a last one for the width of the band. Returns the unit of them all.
    """
    h, experts, unit = len(base), plan[at.EXPERTS], unit_of(state)
    scale, pace = _inverse(unit), plan[at.PACE]
    _project(plan, state, state, clock, scratch, base)
    for k in range(experts):
        own = _inverse(max(unit, state[at.ERROR + k])) if unit and ready(plan, state[at.AGE], k) else 0.0
        for j in range(h):
            out[k, j] = _clip((scratch[k, j] - base[j]) * own, 8.0)
    last, recent = _clip(state[at.RESIDUAL] * scale, 20.0), _clip(state[at.RESIDUAL + 1] * scale, 20.0)
    revert = _squash((state[at.MEAN + at.MEANS - 1] - state[at.MEAN]) * scale)
    drift = _squash(state[at.DRIFT + 1] * pace * scale) / pace
    for j in range(h):
        out[experts, j], out[experts + 1, j], out[experts + 2, j] = last, recent, revert
    for j in range(h):
        out[experts + 3, j] = drift * min(j + 1, 4 * pace)
        out[experts + 4, j] = _clip(-base[j] * scale, 2.0) * state[at.ZEROS]
    _outlook(plan, state, clock, scale, out[experts + 5], out[len(out) - 1])
    # Where errors grow with the value, as they do for counts, the recent residual is better carried as a share.
    usual = state[at.RECENT] - 0.5 * state[at.RESIDUAL + 2] + unit
    share = state[at.RESIDUAL + 2] * scale * _inverse(usual) if state[at.NEGATIVE] == 0 else 0.0
    for j in range(h):
        out[experts + 6, j] = _clip(share * (base[j] - state[at.RECENT]), 8.0)
    for c in range(1 + plan[at.PAST], 1 + plan[at.PAST] + plan[at.FUTURE]):
        row = experts + at.TARGET_CANDIDATES + (c - 1 - plan[at.PAST]) * at.CHANNEL_CANDIDATES
        column = future[:, channels[c, 0] - first_column]
        _foresee(plan, channels, fitted, state, c, clock, column, scratch, base, out, row)
    return unit if state[at.AGE] else math.nan


@helper
def _next_phase(phase: int, clock: Integers, j: int, period: int) -> int:
    return wrap(phase + 1, period) if j and clock[j] == clock[j - 1] + 1 else clock[j] % period


@helper
def _project(plan: Integers, block: Floats, target: Floats, clock: Integers, table: Floats, base: Floats) -> None:
    """Write each expert's forecast to a row of `table`, and their blend to `base`."""
    h, ring, now, level = len(base), plan[at.RING], int(block[at.CLOCK]), block[at.LEVEL]
    place = now % ring
    for season in range(plan[at.SEASONS]):
        period, k, scale = plan[at.PERIOD + season], at.PER_SEASON * season, growth(target, season)
        present, phase, short = now % period, 0, 0
        for j in range(h):
            phase = _next_phase(phase, clock, j, period)
            lag = wrap(place - wrap(present - phase, period), ring)
            terms = season_terms(plan, block, season, phase, lag, scale)
            table[k + at.SLOW, j], table[k + at.FAST, j], table[k + at.LAG, j], table[k + at.SCALED, j] = terms
            if season:
                short = _next_phase(short, clock, j, plan[at.CYCLE])
                table[at.ECHO, j] = terms[0] + block[plan[at.ECHOES] + short]
    for j in range(h):
        table[0, j], base[j] = level, level
    for k in range(1, plan[at.EXPERTS]):
        own, weight = block[at.LEVEL + k], target[at.WEIGHT + k] if ready(plan, block[at.AGE], k) else 0.0
        for j in range(h):
            table[k, j] += own
            base[j] += weight * (table[k, j] - level)


@helper
def _outlook(plan: Integers, block: Floats, clock: Integers, scale: float, smooth: Array, width: Array) -> None:
    """Write how the longest slow profile, smoothed, moves from now on, and how wide errors run at each phase."""
    cycle, short, total = plan[at.CYCLE], 0, 0.0
    season = max(plan[at.SEASONS] - 1, 0)
    period, slow = plan[at.PERIOD + season], plan[at.TABLES + season]
    window = cycle if season else min(period, 2 * (period // 16) + 3)
    edge = (int(block[at.CLOCK]) + window // 2) % period
    doubt = 0.5 * _clip(abs(block[at.RUN + 1]) * scale, 100.0) if shifting(block) else 0.0
    for j in range(len(clock)):
        short = _next_phase(short, clock, j, cycle)
        width[j] = max(1 + 0.8 * block[plan[at.SPREADS] + short], doubt)
        edge = wrap(edge + 1, period)
        total += block[slow + edge] - block[slow + wrap(edge - window, period)]
        smooth[j] = _clip(total * (scale / window), 4.0) if plan[at.SEASONS] else 0.0


@helper
def _foresee(
    plan: Integers,
    channels: Integers,
    fitted: Floats,
    state: Floats,
    c: int,
    clock: Integers,
    values: Floats,
    scratch: Floats,
    base: Floats,
    out: Array,
    row: int,
) -> None:
    """Write the candidates of one known-future channel, from `row` on. All are 0 where it is as expected."""
    h, block = len(base), state[c * plan[at.BLOCK] : (c + 1) * plan[at.BLOCK]]
    expected = scratch[at.MAX_EXPERTS, :h]
    _project(plan, block, state, clock, scratch, expected)
    scale, smooth, unit = _channel_scale(fitted, c, block), 0.0, unit_of(state)
    slope = block[at.PRODUCT] * _inverse(block[at.SQUARE]) * _inverse(unit)
    swing = _inverse(max(state[at.SWING], unit)) if unit else 0.0
    gain, blind = 2.0 if fitted[BINARY, c] else 0.6, (1 + fitted[CENTRE, 0]) ** (1 / plan[at.FUTURE])
    # Between values that come at regular gaps, the last one stands. So does one that is given for a step ahead.
    last, life = latest(plan, block), block[at.WAIT + 2] - block[at.WAIT]
    for j in range(h):
        value = channel_value(channels, c, values[j])
        if not math.isnan(value):
            last, life = value, patience(plan, block)
        elif life > 0:
            value, life = last, life - 1
        known = block[at.AGE] > 0 and not math.isnan(value)
        if not known:
            value = expected[j]
            out[len(out) - 1, j] *= blind
        surprise = gain * _clip((value - expected[j]) * scale, 6.0)
        smooth += 0.25 * (surprise - smooth)
        out[row, j], out[row + 1, j] = surprise, smooth
        out[row + 2, j] = _clip((value - expected[j]) * slope, 20.0)
        out[row + 3, j] = surprise * _clip((base[j] - state[at.MEAN]) * swing, 3.0)
        if fitted[BINARY, c]:
            out[row + 4, j] = (
                _clip(_day_off(plan, state, block, clock[j], value) * _inverse(unit), 10.0) if known else 0.0
            )
        else:
            out[row + 4, j] = surprise * _standard(fitted, c, 0.5 * (value + expected[j]))


@helper
def _day_off(plan: Integers, target: Floats, block: Floats, clock: int, flag: float) -> float:
    """Return how unusual a flag is at this time of the week, times how a Sunday differs: holidays look like Sundays."""
    season = 0 if plan[at.PERIOD] == 7 else 1
    week, slow = plan[at.PERIOD + season], plan[at.TABLES + season]
    day = week // 7
    if week != 7 * day or block[at.AGE] < week:
        return 0.0
    now, sunday = slow + clock % week, slow + SUNDAY * day + clock % day
    return 2 * (flag - block[at.BASIS + season] - block[now]) * (target[sunday] - target[now])
