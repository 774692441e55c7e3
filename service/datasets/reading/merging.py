"""Make one row of the rows that share a step."""

import numpy as np

from elman_engine.streaming import Floats, Integers
from service.datasets.reading import clock_changes
from service.datasets.reading.observations import Observations
from service.datasets.reading.settling import RESAMPLE
from service.datasets.report import Report
from service.datasets.rules import Aggregate, Rules, quoted
from service.datasets.timing import Mask
from service.datasets.zones import HOUR
from service.errors import InvalidData

# Under jitter, so large a share of the readings may give way to a neighbour that is nearer to their step.
_CROWDED = 0.01


def merge(
    found: Observations, steps: Integers, apart: Integers, phases: Integers, rules: Rules, report: Report
) -> Integers:
    """Merge rows in place, and return their steps. Rows are sorted, and `apart` is how far each is past its step."""
    follows = np.append(False, (steps[1:] == steps[:-1]) & (found.series[1:] == found.series[:-1]))
    if not follows.any():
        return steps
    rows = np.flatnonzero(follows | np.append(follows[1:], False))
    distances = apart[rows]
    repeats = _repeats(found, rows, follows[rows], distances, rules)
    found.note(report, "duplicates", "Kept one of each row that is repeated exactly.", rows[repeats])
    report.duplicates = int(repeats.sum())
    rows, distances = rows[~repeats], distances[~repeats]
    starts = np.flatnonzero(~follows[rows])
    if rules.agg:
        message = f"Merged the readings of each step by their {rules.agg}. Counters and categories keep their last."
        found.note(report, "resampled" if rules.resampled else "merged", message, rows[follows[rows]])
    else:
        _settle_conflicts(found, rows, starts, distances, steps, phases, rules, report)
    for column in found.columns:
        how = "last" if column.labels is not None or column.name in rules.counters else rules.agg or "mean"
        column.values[rows[starts]] = _reduce(column.values[rows], starts, how)
    found.keep(~follows)
    return steps[~follows]


def _repeats(found: Observations, rows: Integers, follows: Mask, distances: Integers, rules: Rules) -> Mask:
    """Mark the rows that have the time and the values of an earlier one."""
    new_time = ~follows | np.append(True, distances[1:] != distances[:-1])
    repeats = np.zeros(len(rows), bool)
    shared = np.flatnonzero(~new_time | np.append(~new_time[1:], False))
    keys = [np.nan_to_num(column.values[rows[shared]], nan=np.inf) for column in found.columns]
    keys.append(np.cumsum(new_time)[shared])
    order = np.lexsort(keys)
    same = np.logical_and.reduce([key[order][1:] == key[order][:-1] for key in keys])
    repeats[shared[order[1:][same]]] = True
    # Where one time has several values, it is a coarse stamp, and equal values are readings like any other.
    if rules.agg and np.any(~new_time & ~repeats):
        differing = np.unique(keys[-1][(~new_time & ~repeats)[shared]])
        if len(differing) > len(np.unique(keys[-1])) / 10:
            repeats[:] = False
    return repeats


def _settle_conflicts(
    found: Observations,
    rows: Integers,
    starts: Integers,
    distances: Integers,
    steps: Integers,
    phases: Integers,
    rules: Rules,
    report: Report,
) -> None:
    """Without `agg`, a step may have two values only at a clock change, or now and then under jitter."""
    differs = [
        _reduce(own, starts, "min") < _reduce(own, starts, "max")
        for own in (column.values[rows] for column in found.columns)
    ]
    ends, grid = np.append(starts[1:], len(rows)), rules.grid
    groups = np.flatnonzero(np.logical_or.reduce(differs))
    firsts = rows[starts[groups]]
    if len(groups) and grid.has_times and grid.width <= 2 * HOUR and not grid.in_utc and not rules.resampled:
        night = clock_changes.may_repeat(grid.moments(steps[firsts], phases[found.series[firsts]])) & (
            (ends - starts)[groups] == 2
        )
        message = (
            "A local hour comes twice, as when clocks go back, and was merged by its mean. Set timezone to keep both."
        )
        found.note(report, "repeated_hour", message, rows[ends[groups[night]] - 1], warn=True)
        groups = groups[~night]
    same_time = [
        group
        for group in groups[: int(_CROWDED * len(found)) + 1].tolist()
        if not np.diff(distances[starts[group] : ends[group]]).all()
    ]
    jitters = (
        rules.tolerance
        and np.count_nonzero(distances[starts[groups]])
        and any(note.code == "jitter" and (note.count or 0) > len(found) / 10 for note in report.notes)
    )
    if same_time or (len(groups) and not (jitters and len(groups) <= _CROWDED * len(found))):
        group = (same_time or groups)[0]
        at = next(i for i, own in enumerate(differs) if own[group])
        raise _conflict(
            found, rows[starts[group] : ends[group]], at, steps, phases, rules, len(groups), bool(same_time)
        )
    losers = [
        np.delete(rows[a:b], np.abs(distances[a:b]).argmin()) for a, b in zip(starts[groups], ends[groups], strict=True)
    ]
    if losers:
        message = "Left out readings whose step has a nearer one. Set agg to merge them instead."
        found.note(report, "crowded_steps", message, lost := np.concatenate(losers), warn=True)
        for column in found.columns:
            column.values[lost] = np.nan


def _conflict(
    found: Observations,
    rows: Integers,
    at: int,
    steps: Integers,
    phases: Integers,
    rules: Rules,
    count: int,
    same_time: bool,
) -> InvalidData:
    values = found.columns[at].values[rows]
    pair = int(rows[np.nanargmin(values)]), int(rows[np.nanargmax(values)])
    time = rules.grid.labels(steps[rows[:1]], int(phases[found.series[rows[0]]]))[0]
    name, more = quoted(found.columns[at].name), f" So do the rows of {count - 1:,} more steps." * (count > 1)
    problem = f"{'have the same time' if same_time else 'fall in the same step'}, {time}, and differ in {name}"
    merge = "Set agg to how they are merged, such as mean, sum or last, or id_col if they are of different series"
    remedy = merge if same_time else RESAMPLE
    lines = sorted(int(found.lines[row]) for row in pair)
    return InvalidData(f"{found.place(*pair)} {problem}.{more} {remedy}.", code="conflicting_rows", lines=lines)


def _reduce(values: Floats, starts: Integers, how: Aggregate) -> Floats:
    """Merge each run of values that begins at one of `starts`. Missing ones do not count."""
    if how in ("min", "max"):
        return (np.fmin if how == "min" else np.fmax).reduceat(values, starts)
    known = ~np.isnan(values)
    counts = np.add.reduceat(known, starts, dtype=np.int64)
    if how in ("sum", "mean"):
        merged = np.add.reduceat(np.where(known, values, 0), starts) / (np.maximum(counts, 1) if how == "mean" else 1)
        return np.where(counts > 0, merged, np.nan)
    kept, first = values[known], np.cumsum(counts) - counts
    if how == "median":
        kept = kept[np.lexsort((kept, np.repeat(np.arange(len(starts)), counts)))]
    kept = np.append(kept, np.nan)
    if how == "median":
        merged = (kept[first + (counts - 1) // 2] + kept[first + counts // 2]) / 2
    else:
        merged = kept[first if how == "first" else first + counts - 1]
    return np.where(counts > 0, merged, np.nan)
