"""The running statistics of a stream. They depend on the data alone, take fixed memory, and forget.

A stream has one block for its target, one for each changing covariate channel, and then its static values.
A block runs a few *experts*, each a level plus a seasonal term, and blends them by their recent errors.
Covariates are blended with the target's weights, so that where y = b * x + e, the residual of y is b times
the residual of x, plus that of e.
"""

import math

from elman_engine.forecast.kernels import places as at
from elman_engine.kernels.compiling import entry, helper
from elman_engine.streaming import Floats, Integers


@entry
def absorb(
    plan: Integers,
    channels: Integers,
    statistics: Floats,
    slots: Integers,
    values: Floats,
    clock: Integers,
    starts: Integers,
    ends: Integers,
) -> None:
    """Run rows `starts[i]` to `ends[i]` through `statistics[slots[i]]`."""
    for i in range(len(slots)):
        for row in range(starts[i], ends[i]):
            step(plan, channels, statistics[slots[i]], values[row], clock[row])


@helper
def step(plan: Integers, channels: Integers, state: Floats, row: Floats, clock: int) -> None:
    """Take in one row."""
    size, changing = plan[at.BLOCK], 1 + plan[at.PAST] + plan[at.FUTURE]
    for c in range(changing):
        block = state[c * size : (c + 1) * size]
        value = channel_value(channels, c, row[channels[c, 0]])
        if block[at.AGE] > 0:
            value = _held(plan, block, value) if c else value
            _update(plan, block, state, value, clock, c == 0)
        elif not math.isnan(value):
            _begin(plan, block, value, clock)
        if c and not math.isnan(value + row[0]):
            rate = max(1 / block[at.AGE], 0.25 / plan[at.SPAN])
            block[at.PRODUCT] += rate * (block[at.RESIDUAL] * state[at.RESIDUAL] - block[at.PRODUCT])
            if state[at.RUN] == 1 and abs(block[at.RESIDUAL]) > at.FAR / 3 * block[at.UNIT + 2]:
                state[at.RUN] = 0  # the covariate moved as well, and may move back
    if state[at.AGE] > 0:
        _weigh(plan, state)
    for c in range(plan[at.STATIC]):
        value = channel_value(channels, changing + c, row[channels[changing + c, 0]])
        if not math.isnan(value):
            state[changing * size + 2 * c], state[changing * size + 2 * c + 1] = value, 1.0


@helper
def channel_value(channels: Integers, c: int, value: float) -> float:
    """Return a number as it is, and for a label whether it is the channel's own."""
    if not abs(value) < 1e150:
        return math.nan
    return value if channels[c, 2] == 0 else 1.0 * (value % channels[c, 2] == channels[c, 1])


@helper
def latest(plan: Integers, block: Floats) -> float:
    return block[at.SCALARS + int(block[at.CLOCK]) % plan[at.RING]]


@helper
def patience(plan: Integers, block: Floats) -> float:
    """Return the missing steps for which a covariate's value stands: more where its values come at longer gaps."""
    return max(plan[at.HOLD], block[at.WAIT + 2])


@helper
def _held(plan: Integers, block: Floats, value: float) -> float:
    """Return a covariate's value, or in a short gap its last one, as for hourly weather beside faster readings."""
    wait = block[at.WAIT]
    if math.isnan(value):
        block[at.WAIT] += 1
        return latest(plan, block) if wait < patience(plan, block) else value
    block[at.WAIT], block[at.WAIT + 1], block[at.WAIT + 2] = 0, wait, min(wait, block[at.WAIT + 1])
    return value


@helper
def wrap(index: int, length: int) -> int:
    """Return `index` modulo `length`, for an index less than one length out of range."""
    return index + length if index < 0 else index - length if index >= length else index


@helper
def growth(block: Floats, season: int) -> float:
    """Return the level over the one at which a slow profile was learned, for a series that is never negative."""
    if block[at.NEGATIVE] > 0 or block[at.BASIS + season] <= 0:
        return 1.0
    return min(max(block[at.LEVEL + at.PER_SEASON * season + at.SLOW] / block[at.BASIS + season], 0.0), 3.0)


@helper
def _begin(plan: Integers, block: Floats, value: float, clock: int) -> None:
    block[at.AGE], block[at.SEEN], block[at.CLOCK] = 1, 1, clock
    block[at.SUM] = block[at.SUM + 1] = block[at.SCALARS + clock % plan[at.RING]] = block[at.LEVEL] = value
    for i in range(at.MEANS):
        block[at.MEAN + i] = value
    block[at.NEGATIVE] = plan[at.MEMORY] if value < 0 else 0


@helper
def _update(plan: Integers, block: Floats, target: Floats, value: float, clock: int, is_target: bool) -> None:
    ring, age = plan[at.RING], block[at.AGE]
    place = clock % ring
    if place == 0 or clock != block[at.CLOCK] + 1:
        _realign(plan, block, clock)
    known = not math.isnan(value)
    short, long = clock % plan[at.CYCLE], clock % plan[at.PERIOD + 1]
    terms = _terms(plan, block, target, place, short, long)
    expected = 0.0
    for k in range(1, plan[at.EXPERTS]):
        if ready(plan, age, k):
            expected += target[at.WEIGHT + k] * (block[at.LEVEL + k] + terms[k] - block[at.LEVEL])
    expected += block[at.LEVEL]
    block[at.MISSING] = not known
    block[at.MISSING + 1] += (block[at.MISSING] - block[at.MISSING + 1]) / plan[at.PACE]
    if known:
        block[at.SEEN] += 1
        if is_target:
            reading, value = value, _trimmed(plan, block, value, expected)
            _track_run(plan, block, reading, expected, terms)
            if shifting(block):
                value, block[at.TRIMMED] = reading, False
        _track_errors(plan, block, value, value - expected, place, short)
        _track_experts(plan, block, value, terms, short)
    else:
        # The slow profiles alone fill a gap: a blend that fed on its own lags would run away with their drift.
        value = block[at.LEVEL]
        for season in range(plan[at.SEASONS]):
            k = at.PER_SEASON * season + at.SLOW
            if ready(plan, age, k) and (season == 0 or block[at.ERROR + k] < block[at.ERROR + at.SLOW]):
                value = block[at.LEVEL + k] + terms[k]
        block[at.RESIDUAL], block[at.RUN] = block[at.RESIDUAL + 1], 0
    for season in range(max(plan[at.SEASONS], 1)):
        period = plan[at.PERIOD + season]
        block[at.SUM + season] += value - (block[at.SCALARS + wrap(place - period, ring)] if age >= period else 0.0)
    block[at.SCALARS + place], block[at.AGE], block[at.CLOCK] = value, age + 1, clock
    _track_means(plan, block, known)
    if block[at.RUN] == plan[at.PACE]:
        _shift(plan, block, place)
    for season in range(plan[at.SEASONS]):
        if age + 1 == plan[at.PERIOD + season]:
            _open_season(plan, block, season, place, long if season else short)
        elif age >= plan[at.PERIOD + season] and block[at.MISSING + 1] < 0.9 and not shifting(block):
            _track_profiles(plan, block, season, place, long if season else short)


@helper
def ready(plan: Integers, age: float, expert: int) -> bool:
    """Whether an expert has seen its season once."""
    return expert == 0 or age >= plan[at.PERIOD + (expert > at.PER_SEASON)]


@helper
def _terms(plan: Integers, block: Floats, target: Floats, place: int, short: int, long: int) -> tuple[float, ...]:
    """Return each expert's seasonal term for the step that is about to be taken in."""
    a = b = (0.0, 0.0, 0.0, 0.0)
    echo = 0.0
    if plan[at.SEASONS] > 0:
        a = season_terms(plan, block, 0, short, wrap(place - plan[at.PERIOD], plan[at.RING]), growth(target, 0))
    if plan[at.SEASONS] > 1:
        b = season_terms(plan, block, 1, long, wrap(place - plan[at.PERIOD + 1], plan[at.RING]), growth(target, 1))
        echo = b[0] + block[plan[at.ECHOES] + short]
    return 0.0, a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3], echo


@helper
def season_terms(
    plan: Integers, block: Floats, season: int, phase: int, place: int, scale: float
) -> tuple[float, float, float, float]:
    """Return the slow, fast, lag and scaled terms at a phase, whose latest value is at `place` in the ring."""
    slow = plan[at.TABLES + season] + phase
    return block[slow], block[slow + plan[at.PERIOD + season]], block[at.SCALARS + place], scale * block[slow]


@helper
def _realign(plan: Integers, block: Floats, clock: int) -> None:
    """Fill the steps that a change of clocks skips, and add the sums up afresh so that rounding cannot gather."""
    ring, last = plan[at.RING], int(block[at.CLOCK])
    for skipped in range(last + 1, min(clock, last + ring)):
        block[at.SCALARS + skipped % ring] = block[at.SCALARS + last % ring]
    _add_up(plan, block, clock % ring)


@helper
def _add_up(plan: Integers, block: Floats, place: int) -> None:
    """Sum each season's values before `place` in the ring."""
    ring = plan[at.RING]
    for season in range(max(plan[at.SEASONS], 1)):
        total = 0.0
        for back in range(min(plan[at.PERIOD + season], int(block[at.AGE]))):
            total += block[at.SCALARS + wrap(place - 1 - back, ring)]
        block[at.SUM + season] = total


@helper
def _track_errors(plan: Integers, block: Floats, value: float, residual: float, place: int, phase: int) -> None:
    first, slow, pace = 1 / (block[at.SEEN] - 1), 1 / plan[at.SPAN], 1 / plan[at.PACE]
    size, rate = abs(residual), max(first, 2 * slow)
    if block[at.UNIT] > 0 and not shifting(block):
        spread = plan[at.SPREADS] + phase
        block[spread] += at.SLOW_RATE * (min(size / block[at.UNIT], 6.0) - 1 - block[spread])
    block[at.UNIT] += rate * (size - block[at.UNIT])
    block[at.UNIT + 1] += max(first, 2 * pace) * (size - block[at.UNIT + 1])
    block[at.UNIT + 2] += max(first, slow / 4) * (size - block[at.UNIT + 2])
    block[at.SQUARE] += max(first, slow / 4) * (size * size - block[at.SQUARE])
    block[at.SWING] += rate * (abs(value - block[at.MEAN]) - block[at.SWING])
    lag = plan[at.CYCLE] if block[at.AGE] >= plan[at.CYCLE] else 1
    naive = abs(value - block[at.SCALARS + wrap(place - lag, plan[at.RING])])
    block[at.NAIVE] += max(first, slow / 4) * (naive - block[at.NAIVE])
    block[at.ZEROS] += rate * ((value == 0) - block[at.ZEROS])
    block[at.NEGATIVE] = plan[at.MEMORY] if value < 0 else max(block[at.NEGATIVE] - 1, 0)
    block[at.RESIDUAL] = residual
    block[at.RESIDUAL + 1] += 0.4 * (residual - block[at.RESIDUAL + 1])
    block[at.RESIDUAL + 2] += 0.15 * (residual - block[at.RESIDUAL + 2])
    block[at.RECENT] += 0.15 * (value - block[at.RECENT])
    block[at.RESIDUAL + 3] += 0.4 * pace * (residual - block[at.RESIDUAL + 3])


@helper
def _trimmed(plan: Integers, block: Floats, value: float, expected: float) -> float:
    """Track the peak error, and return the value, trimmed if it looks like a glitch.

    One error can at most double the peak, so spikes that recur soon become usual and a glitch hides nothing.
    A value beyond that is trimmed, but never two in a row: a true shift is followed from its second step.
    """
    residual, peak, seen = value - expected, block[at.PEAK], block[at.SEEN]
    size = min(abs(residual), abs(residual - block[at.RESIDUAL]))
    if seen <= plan[at.SETTLED] or peak == 0:
        block[at.PEAK] = 3 * min(block[at.UNIT + 1], block[at.UNIT])
        return value
    # Where residuals linger, as in a smooth series, the peak is small beside them, and little of one is news.
    news = peak / max(peak, 4 * block[at.UNIT + 2])
    block[at.ALARM] = max(0.85 * block[at.ALARM], abs(residual) * news * news)
    peak = max(peak, min(block[at.UNIT], size))
    block[at.PEAK] = max(peak * (1 - max(0.3 / seen, 1 / at.PEAK_SPAN)), min(size, 2 * peak))
    block[at.TRIMMED] = size > 2 * peak and seen > 2 * plan[at.RING] and not block[at.TRIMMED]
    return expected + math.copysign(abs(residual) - size + peak, residual) if block[at.TRIMMED] else value


@helper
def shifting(block: Floats) -> bool:
    """Whether the level may have jumped. Until that is settled, nothing is learned about the seasons."""
    return block[at.RUN] > 1


@helper
def _track_run(plan: Integers, block: Floats, value: float, expected: float, terms: tuple[float, ...]) -> None:
    """Count the values in a row that lie far from what was expected before them, and all by about as much."""
    count = block[at.RUN]
    if count:
        distance, unit = value, max(block[at.BEFORE + at.UNIT], block[at.BEFORE + at.UNIT + 2])
        for k in range(plan[at.EXPERTS]):
            distance -= block[at.BEFORE + at.WEIGHT + k] * (block[at.BEFORE + at.LEVEL + k] + terms[k])
        change = distance - block[at.RUN + 1]
        mean = block[at.RUN + 1] + change / (count + 1)
        variance = (count * block[at.RUN + 2] + change * (distance - mean)) / (count + 1)
        even = variance <= (3 * unit) ** 2 + (0.05 * mean) ** 2
        goes_on = even and distance * mean > 0 and abs(distance) > 0.5 * at.FAR * unit and abs(mean) > at.FAR * unit
        block[at.RUN], block[at.RUN + 1], block[at.RUN + 2] = (count + 1) * goes_on, mean, variance
    elif block[at.SEEN] > plan[at.SETTLED] and abs(value - expected) > at.FAR * max(block[at.UNIT], block[at.UNIT + 2]):
        for i in range(at.BEFORE):
            block[at.BEFORE + i] = block[i]
        block[at.RUN], block[at.RUN + 1], block[at.RUN + 2] = 1, value - expected, 0


@helper
def _shift(plan: Integers, block: Floats, place: int) -> None:
    """The run has lasted a whole cycle, so the level has jumped. Make it as if it had always been there."""
    shift, ring, before = block[at.RUN + 1], plan[at.RING], block[at.BEFORE :]
    for back in range(int(block[at.RUN] - before[at.TRIMMED]), min(ring, int(block[at.AGE]))):
        block[at.SCALARS + wrap(place - back, ring)] += shift
    _add_up(plan, block, wrap(place + 1, ring))
    for i in (at.UNIT, at.UNIT + 1, at.UNIT + 2, at.SWING, at.NAIVE, at.SQUARE, at.PEAK, at.DRIFT, at.DRIFT + 1):
        block[i] = before[i]
    for i in (at.RECENT, at.BASIS, at.BASIS + 1):
        block[i] = before[i] + shift
    for i in range(at.RESIDUALS):
        block[at.RESIDUAL + i] = 0
    for i in range(at.MEANS):
        block[at.MEAN + i] = before[at.MEAN + i] + shift
    for k in range(plan[at.EXPERTS]):
        block[at.ERROR + k] = before[at.ERROR + k]
        block[at.LEVEL + k] = before[at.LEVEL + k] + (0 if k % at.PER_SEASON == at.LAG else shift)
    block[at.RUN] = 0


@helper
def _track_experts(plan: Integers, block: Floats, value: float, terms: tuple[float, ...], short: int) -> None:
    age, pace, slow = block[at.AGE], 2 / (plan[at.PACE] + 1), 1 / plan[at.SPAN]
    rate, error_rate = max(pace, 1 / block[at.SEEN]), max(slow, 1 / age)
    for k in range(plan[at.EXPERTS]):
        if k == at.SLOW or k == at.PER_SEASON + at.SLOW:
            since = age - plan[at.PERIOD + (k > at.SLOW)]
            if since < 0:
                return
            rate, error_rate = max(pace, 1 / (since + 2)), max(slow, 1 / (since + 2))
        error = value - terms[k] - block[at.LEVEL + k]
        block[at.LEVEL + k] += rate * error
        block[at.ERROR + k] += error_rate * (abs(error) - block[at.ERROR + k])
        if k == at.ECHO and not shifting(block):
            block[plan[at.ECHOES] + short] += 0.25 * error - 0.05 * block[plan[at.ECHOES] + short]


@helper
def _track_means(plan: Integers, block: Floats, known: bool) -> None:
    age, cycle = block[at.AGE], plan[at.CYCLE]
    mean, first, rate = block[at.SUM] / min(age, cycle), 1 / age, 1 / plan[at.PACE]
    if known and age > cycle:
        change, since = mean - block[at.MEAN], 1 / (age - cycle)
        block[at.DRIFT] += max(since, rate / 2) * (change - block[at.DRIFT])
        block[at.DRIFT + 1] += max(since, rate / 10) * (change - block[at.DRIFT + 1])
    block[at.MEAN] = mean
    for i in range(1, at.MEANS):
        block[at.MEAN + i] += max(first, 2 * rate) * (mean - block[at.MEAN + i])
        rate *= 0.45


@helper
def _open_season(plan: Integers, block: Floats, season: int, place: int, phase: int) -> None:
    """Start a season's experts from its first full turn."""
    period, slow = plan[at.PERIOD + season], plan[at.TABLES + season]
    mean = block[at.BASIS + season] = block[at.SUM + season] / period
    for back in range(period):
        entry = slow + wrap(phase - back, period)
        block[entry] = block[entry + period] = block[at.SCALARS + wrap(place - back, plan[at.RING])] - mean
    first, block[at.RUN] = at.PER_SEASON * season, 0
    for k in range(first + 1, first + at.PER_SEASON + 1 + season):
        block[at.LEVEL + k] = 0.0 if k == first + at.LAG else mean
        block[at.ERROR + k] = block[at.ERROR + season]


@helper
def _track_profiles(plan: Integers, block: Floats, season: int, place: int, phase: int) -> None:
    """Learn from the value half a season back. The last season's mean is centred on it, so no trend leaks in."""
    period = plan[at.PERIOD + season]
    mean, delay = block[at.SUM + season] / period, (period - 1) // 2
    value = block[at.SCALARS + wrap(place - delay, plan[at.RING])] - mean
    slow = plan[at.TABLES + season] + wrap(phase - delay, period)
    first = 1 / math.floor((block[at.AGE] - delay - 1) / period + 1)
    limit = 2 * block[at.ERROR + at.PER_SEASON * season + at.SLOW] if first < 0.4 else math.inf
    rate = max(first, at.SLOW_RATE)
    block[slow] += rate * min(max(value - block[slow], -limit), limit)
    block[slow + period] += max(first, at.FAST_RATE) * (value - block[slow + period])
    block[at.BASIS + season] += rate / period * (mean - block[at.BASIS + season])


@helper
def _weigh(plan: Integers, block: Floats) -> None:
    """Give each expert a weight that falls with the eighth power of its error."""
    count, least, total = 1, block[at.ERROR], 0.0
    while count < plan[at.EXPERTS] and ready(plan, block[at.AGE], count):
        least = min(least, block[at.ERROR + count])
        count += 1
    for k in range(count):
        ratio = (least + 1e-300) / (block[at.ERROR + k] + 1e-300)
        square = ratio * ratio
        block[at.WEIGHT + k] = (square * square) * (square * square)
        total += block[at.WEIGHT + k]
    for k in range(count):
        block[at.WEIGHT + k] *= 1 / total
