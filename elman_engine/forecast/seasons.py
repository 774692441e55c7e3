"""Which cycles a forecaster tracks: those of the calendar, or one that the data shows."""

import numpy as np

from elman_engine.streaming import Calendar, Floats, Integers, Panel

DAY = 86_400
YEAR = 365.2425 * DAY
LONGEST = 2016  # a week of 5-minute readings; a stream's state grows with its longest season
SERIES, ROWS = 32, 4096  # how much is searched for a cycle


def steps_per_year(calendar: Calendar) -> float:
    """Return 0 for a table without times."""
    return YEAR / calendar.step_seconds * (calendar.days_per_week or 7) / 7 if calendar.step_seconds else 0.0


def infer(panel: Panel, ends: Integers, calendar: Calendar) -> tuple[int, ...]:
    """Return up to two season lengths, shortest first, reading no row of series i from `ends[i]` on."""
    seasons = _of_calendar(calendar, int((ends - panel.bounds[:-1]).max()))
    found = _strongest_cycle(panel, ends, seasons)
    return seasons if found is None else tuple(sorted({found, *seasons[:1]}))


def _of_calendar(calendar: Calendar, longest: int) -> tuple[int, ...]:
    step, year = calendar.step_seconds, steps_per_year(calendar)
    if not step:
        return ()
    lengths = [seconds / step for seconds in (1, 60, 3600, DAY, (calendar.days_per_week or 7) * DAY)]
    seasons = [round(n) for n in lengths if 2 <= round(n) <= LONGEST and abs(n - round(n)) < 1e-6][-2:]
    if step >= DAY and year >= 1.5:
        week = seasons[-1] if seasons else 1
        # A year of days is only of use once it has come round, and its length keeps the weekdays in step.
        if not seasons or longest >= 1.25 * year:
            seasons.append(round(year / week) * week)
    return tuple(seasons)


def _strongest_cycle(panel: Panel, ends: Integers, known: tuple[int, ...]) -> int | None:
    """Return a lag at which the series repeat far better than at the known ones, and than at half that lag."""
    chosen = np.argsort(panel.bounds[:-1] - ends, kind="stable")[:SERIES]
    tails = [panel.values[max(panel.bounds[i], ends[i] - ROWS) : ends[i], 0] for i in chosen]
    reach = min(len(tails[0]) // 3, LONGEST)
    curves = [curve for tail in tails if len(tail) >= 2 * reach > 4 and (curve := _correlations(tail)) is not None]
    if not curves:
        return None
    curve = np.mean([curve[: reach + 1] for curve in curves], axis=0)
    peaks = 2 + np.flatnonzero((curve[2:-1] > curve[1:-2]) & (curve[2:-1] >= curve[3:]))
    peaks = peaks[curve[peaks] - np.minimum.accumulate(curve)[peaks] > 0.4]
    if not len(peaks):
        return None
    best = int(peaks[np.argmax(curve[peaks] >= 0.9 * curve[peaks].max())])
    rival = max((curve[season] for season in known if season <= reach), default=0.0)
    noise = 4 / np.sqrt(len(curves) * len(tails[0]))
    needed = max(0.7 if known else 0.3, noise, 1 - (1 - rival) / 3 if known else 0)
    return best if curve[best] > needed and all(abs(best - season) > 0.02 * season for season in known) else None


def _correlations(values: Floats) -> Floats | None:
    """Return the autocorrelation at every lag, about a straight line. None for a series that does not vary."""
    known = np.abs(values) < 1e150
    if known.sum() < 8 or not np.ptp(values[known]):
        return None
    time, scaled = np.arange(len(values)), (values - values[known].mean()) / np.ptp(values[known])
    rest = np.where(known, scaled - np.polyval(np.polyfit(time[known], scaled[known], 1), time), 0.0)
    sums, pairs = (np.fft.irfft(np.abs(np.fft.rfft(a, 2 * len(a))) ** 2)[: len(a)] for a in (rest, known * 1.0))
    return sums / np.maximum(pairs, 1) / (sums[0] / pairs[0]) if sums[0] > 1e-12 else None
