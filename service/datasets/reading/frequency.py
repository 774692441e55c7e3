"""Find the rate at which readings come, and where on its grid each series sits."""

import re

import numpy as np

from elman_engine.streaming import Integers
from service.datasets.grid import (
    FIRST_WEEKDAY,
    LAST_DAY,
    LAST_WEEKDAY,
    MEAN_MONTH,
    UNITS,
    WEEKDAYS,
    Grid,
    month_parts,
    month_phase,
    weekday,
)
from service.datasets.rules import quoted
from service.datasets.timing import rounded
from service.datasets.zones import DAY, HOUR, MINUTE, SECOND
from service.errors import InvalidData

_USUAL = np.array(
    [n * unit for unit in (1000, 10_000, 100_000) for n in (1, 2, 5)]
    + [n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [n * HOUR for n in (1, 2, 3, 4, 6, 8, 12, 24, 7 * 24, 14 * 24)]
)
_ALIASES = {
    **dict.fromkeys(("t", "min", "mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("s", "sec", "second", "seconds"), "s"),
    **dict.fromkeys(("h", "hr", "hour", "hours", "hourly"), "h"),
    **dict.fromkeys(("d", "day", "days", "daily"), "D"),
    **dict.fromkeys(("w", "week", "weeks", "weekly"), "W"),
    **dict.fromkeys(("mo", "month", "months", "monthly"), "MS"),
    **dict.fromkeys(("quarter", "quarters", "quarterly"), "QS"),
    **dict.fromkeys(("year", "years", "yearly", "annual", "as"), "YS"),
    "a": "Y",
    "b": "B",
    "us": "us",
}
_DAY_NAMES = "|".join(WEEKDAYS)
_PICKS = 15


def parse(text: str) -> str:
    """Return the name of a frequency that a user gave, in any of pandas' spellings or in words."""
    count, unit = re.findall(r"(?s)\s*(\d{0,6}) ?(.*)", text)[0]
    unit = unit if unit == "ms" else "min" if unit == "m" and count else _ALIASES.get(unit.lower(), unit.upper())
    unit = re.sub(r"^(B?[QY][SE]?)-[A-Z]{3}$", r"\1", unit)
    n = int(count or 1)
    if n and unit in UNITS and n * UNITS[unit] <= 3660 * DAY:
        return _fixed(n * UNITS[unit])
    if 0 < n <= 100 and re.fullmatch(rf"B?[MQY][SE]?|W-({_DAY_NAMES})", unit):
        return f"{n if n > 1 else ''}{unit}"
    if n == 1 and re.fullmatch(rf"B|SM[SE]|C(-({_DAY_NAMES}))+", unit):
        return unit if unit[0] != "C" else _mask([day for day, name in enumerate(WEEKDAYS) if name in unit])
    raise InvalidData(f"freq: {quoted(text)} is unknown. Use one such as 15min, h, D, B, W, MS, QS or YS.")


def _fixed(width: int) -> str:
    unit = next(unit for unit, size in UNITS.items() if width % size == 0)
    return f"{width // UNITS[unit] if width > UNITS[unit] else ''}{unit}"


def _mask(days: list[int]) -> str:
    return (
        "B" if days == [0, 1, 2, 3, 4] else "D" if len(days) == 7 else "-".join(["C", *(WEEKDAYS[day] for day in days)])
    )


def _months(count: int) -> str:
    unit, size = next((unit, size) for unit, size in (("Y", 12), ("Q", 3), ("M", 1)) if count % size == 0)
    return f"{count // size if count > size else ''}{unit}"


def infer(gaps: Integers, wall: Integers) -> str | None:
    """Name the rate, given the positive gaps between readings and some of their local times. None if unsteady."""
    sizes, counts = np.unique(gaps, return_counts=True)
    usual, middle = int(sizes[counts.argmax()]), int(np.quantile(gaps, 0.5, method="lower"))
    exact = np.mean(gaps % usual == 0) >= 0.9 and counts.max() >= len(gaps) / 4
    if middle >= 13 * DAY and (by_calendar := _by_calendar(gaps, wall, exact and len(gaps) > 1 and usual < 360 * DAY)):
        return by_calendar
    if middle < 7 * DAY and np.mean(gaps % DAY == 0) >= 0.9 and (days := _weekdays(wall // DAY)):
        return days
    width = usual if exact else _jittered(gaps, middle) or _finest(sizes, counts)
    if width == DAY:
        # Count days from the usual time of day, so that jitter does not cross midnight.
        offset = (int(wall[len(wall) // 2]) + HOUR) % DAY - HOUR
        return _weekdays((wall - offset + DAY // 2) // DAY) or "D"
    return _fixed(width) if width else None


def _by_calendar(gaps: Integers, wall: Integers, equal_days: bool) -> str | None:
    """Name a rate in months or half months, unless a fixed number of days fits better, as 28 may."""
    anchors = set(month_parts(Grid("M").phases(wall))[1].tolist())
    if np.median(gaps) < 18 * DAY:
        halves = "SMS" if anchors in ({0, 14}, {0, 15}) else "SME" if anchors == {14, LAST_DAY} else None
        return halves if len(gaps) > 2 else None
    months = np.rint(gaps / MEAN_MONTH).astype(np.int64)
    fit = np.mean((months > 0) & (np.abs(gaps - months * MEAN_MONTH) < 8 * DAY))
    return (
        _months(_commonest_divisor(months[months > 0]))
        if fit >= 0.9 and (len(anchors) == 1 or not equal_days)
        else None
    )


def _commonest_divisor(months: Integers) -> int:
    usual = int(np.bincount(months).argmax())
    return usual if np.mean(months % usual == 0) >= 0.98 else int(np.gcd.reduce(months))


def _jittered(gaps: Integers, middle: int) -> int | None:
    """The width of which nearly all gaps are about a multiple, and half are about one."""
    single = gaps[np.abs(gaps - middle) <= 0.4 * middle]
    mean = float(single.mean())
    slack = max(0.007 * mean, 3 * single.std() / np.sqrt(len(single)))
    width = int(_USUAL[np.abs(_USUAL - mean).argmin()])
    width = width if abs(width - mean) <= slack else int(rounded(np.array([round(mean)]), int(slack))[0])
    multiples = np.rint(gaps / width)
    near = (multiples > 0) & (np.abs(gaps - multiples * width) <= width / 4)
    return width if near.mean() >= 0.85 and np.mean(near & (multiples == 1)) >= 0.5 else None


def _finest(sizes: Integers, counts: Integers) -> int | None:
    """The width of a grid that holds every reading exactly, if a fair share of them are neighbours on it."""
    return int(sizes[0]) if not np.any(sizes % sizes[0]) and counts[0] >= counts.sum() / 4 else None


def _weekdays(days: Integers) -> str | None:
    """Name the week mask, if some weekdays never have a reading and the others mostly do."""
    days = np.unique(days)
    used = np.unique(weekday(days)).tolist()
    name, span = _mask(used), int(days[-1] - days[0]) + 1
    enough = span >= 7 if name == "B" else span >= 21
    return name if 1 < len(used) < 7 and enough and len(days) >= 0.6 * span * len(used) / 7 else None


def settle_phases(grid: Grid, moments: Integers, bounds: Integers) -> tuple[Integers, int]:
    """Return the phase that fits each series best, rounded where its times jitter, and the commonest one."""
    picks = moments[bounds[:-1, None] + (np.diff(bounds)[:, None] - 1) * np.arange(_PICKS) // (_PICKS - 1)]
    own = grid.phases(picks)
    phases, slack = own[:, 0].copy(), np.zeros(len(picks), np.int64)
    if len(uneven := np.flatnonzero(np.any(own != own[:, :1], axis=1))):
        for rows in np.array_split(uneven, len(uneven) // 2000 + 1):
            phases[rows], slack[rows] = _best(grid, picks[rows], own[rows])
    distinct, where = np.unique(phases, return_inverse=True)
    usual = int(distinct[np.bincount(where, np.diff(bounds)).argmax()])
    # A series too short to show its jitter, or its anchor, sits with the others if it can.
    slack = np.where(np.diff(bounds) < 3, np.maximum(slack, np.median(slack)), slack)
    return np.where(np.median(distances(grid, picks, usual), axis=1) <= slack, usual, phases), usual


def distances(grid: Grid, moments: Integers, phases: Integers | int) -> Integers:
    return np.abs(grid.moments(grid.nearest(moments, phases), phases) - moments)


def _best(grid: Grid, picks: Integers, own: Integers) -> tuple[Integers, Integers]:
    """Choose among the phases of a few readings of each series, and say how far rounding may have moved it."""
    if grid.months:
        month, _, time_of_day = month_parts(own[:, :1])
        own = np.hstack([own, month_phase(month, np.array([LAST_DAY, FIRST_WEEKDAY, LAST_WEEKDAY]), time_of_day)])
    apart = distances(grid, picks[:, None, :], own[:, :, None])
    rows, best = np.arange(len(picks)), apart.sum(axis=2).argmin(axis=1)
    phases, spread = own[rows, best], np.quantile(apart[rows, best], 0.75, axis=1).astype(np.int64)
    slack = np.where(spread > 0, np.clip(2 * spread, grid.width // 10, grid.width // 2), 0)
    centres = rounded(grid.moments(grid.nearest(picks[:, 0], phases), phases), slack)
    return np.where(slack > 0, grid.phases(centres), phases), slack


def aligned_phase(grid: Grid, ahead: int) -> int:
    """The phase of steps that start as the calendar's do, or end so if the name asks for it."""
    name = grid.freq or ""
    if grid.months:
        business, at_end = "B" in name, not name.endswith("S")
        anchor = (LAST_WEEKDAY if business else LAST_DAY) if at_end else FIRST_WEEKDAY * business
        return int(month_phase((grid.months - 1) * at_end, anchor, 0))
    if grid.width % (7 * DAY) == 0:
        return ((WEEKDAYS.index(name[-3:]) if "-" in name else 0) - 3) % 7 * DAY
    return -ahead % grid.width if grid.in_utc else 0


def named(grid: Grid, phase: int) -> str | None:
    """Add to a frequency's name the anchor that most series have."""
    if grid.months:
        anchor = int(month_parts(phase)[1])
        count, unit = re.findall(r"(\d*)(\D)", _months(grid.months))[0]
        return count + {0: "{}S", LAST_DAY: "{}E", FIRST_WEEKDAY: "B{}S", LAST_WEEKDAY: "B{}E"}.get(
            anchor, "{}"
        ).format(unit)
    if grid.has_times and grid.width % (7 * DAY) == 0:
        return f"{_fixed(grid.width)}-{WEEKDAYS[weekday(phase // DAY)]}"
    return grid.freq
