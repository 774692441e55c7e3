"""The steps that a dataset's readings sit on.

A *step* is an absolute index on the grid. A *phase* says where within its steps one series sits: five past the
hour, on Tuesdays, on the 30th. A *moment* is microseconds since 1970: in UTC where steps have a fixed length
in a zone, and by the local clock otherwise.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from elman_engine.streaming import Calendar, Integers
from service.datasets import zones
from service.datasets.zones import DAY, HOUR, MINUTE, SECOND

Phases = int | Integers

WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
UNITS = {"W": 7 * DAY, "D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
MONTHS = {"Y": 12, "Q": 3, "M": 1}
MEAN_MONTH = 2_629_746 * SECOND
# A month's anchor is its day counted from 0, or one of these.
LAST_DAY, FIRST_WEEKDAY, LAST_WEEKDAY = 30, 31, 32
_ANCHORS = 33


def month_phase(month: Any, anchor: Any, time_of_day: Any) -> Any:
    """Pack the phase of a series that has readings in the `month`th month of each step."""
    return (month * _ANCHORS + anchor) * DAY + time_of_day


def month_parts(phase: Any) -> tuple[Any, Any, Any]:
    return phase // DAY // _ANCHORS, phase // DAY % _ANCHORS, phase % DAY


def month_of(moments: Integers) -> Integers:
    return moments.astype("M8[us]").astype("M8[M]").astype(np.int64)


def first_day(months: Integers) -> Integers:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def weekday(days: Any) -> Any:
    """Monday is 0, and 1970-01-01 was a Thursday."""
    return (days + 3) % 7


@dataclass(frozen=True)
class Grid:
    """`freq` is `15min`, `h`, `D`, `W-SUN`, `B`, `C-MON-WED`, `SMS`, `MS`, `ME`, `M`, `QS`, `YE` and the like.

    Without times it is None, or a number where `ds` rises by more than 1. An anchor in the name tells where most
    series sit; each one's phase decides. Steps of a day or more follow the local clock, shorter ones only with `wall`.
    """

    freq: str | None
    timezone: str | None = None
    wall: bool = False

    @cached_property
    def _name(self) -> tuple[int, str]:
        count, unit = re.findall(r"(\d*)(.*)", self.freq or "")[0]
        return int(count or 1), unit

    @cached_property
    def has_times(self) -> bool:
        return bool(self._name[1])

    @cached_property
    def months(self) -> int:
        """Months per step, or 0."""
        count, unit = self._name
        return count * MONTHS.get(unit.removeprefix("B")[:1], 0)

    @cached_property
    def halves(self) -> tuple[int, ...]:
        """The two anchors of a month that has two steps."""
        return {"SMS": (0, 14), "SME": (14, LAST_DAY)}.get(self._name[1], ())

    @cached_property
    def weekdays(self) -> tuple[int, ...]:
        """The days that have a step, where some have none."""
        kind, *days = self._name[1].split("-")
        return (0, 1, 2, 3, 4) if kind == "B" else tuple(map(WEEKDAYS.index, days)) if kind == "C" else ()

    @cached_property
    def width(self) -> int:
        """The usual distance between two steps."""
        count, unit = self._name
        if self.halves:
            return MEAN_MONTH // 2
        return self.months * MEAN_MONTH or (DAY if self.weekdays else count * UNITS.get(unit.split("-")[0], 1))

    @cached_property
    def is_even(self) -> bool:
        """Whether all steps are `width` apart."""
        return not (self.months or self.halves or self.weekdays)

    @cached_property
    def in_utc(self) -> bool:
        """Whether moments are instants, not times on the local clock."""
        return self.timezone is not None and not self.wall and self.width % DAY != 0 and self.is_even

    @cached_property
    def calendar(self) -> Calendar:
        if self.weekdays:
            return Calendar(7 * 86_400 / len(self.weekdays), len(self.weekdays))
        return Calendar(self.width / SECOND if self.has_times else None)

    def moments(self, steps: Integers, phase: Phases) -> Integers:
        steps = np.asarray(steps, np.int64)
        if self.weekdays:
            week, rank = np.divmod(steps, len(self.weekdays))
            return (week * 7 + np.array(self.weekdays)[rank] - 3) * DAY + phase
        if self.halves:
            return Grid("M").moments(steps // 2, month_phase(0, np.array(self.halves)[steps % 2], phase))
        if not self.months:
            return steps * self.width + phase
        month, anchor, time_of_day = month_parts(phase)
        months = steps * self.months + month
        first, last = first_day(months), first_day(months + 1) - 1
        days = np.where(anchor == FIRST_WEEKDAY, first + np.maximum(weekday(first) - 4, 0) * 2 % 3, first + anchor)
        days = np.where(anchor == LAST_WEEKDAY, last - np.maximum(weekday(last) - 4, 0), np.minimum(days, last))
        return days * DAY + time_of_day

    def floor(self, moments: Integers, phase: Phases) -> Integers:
        """Return the step at or before each moment."""
        if self.weekdays:
            week, day = np.divmod((moments - phase) // DAY + 3, 7)
            return week * len(self.weekdays) + np.searchsorted(self.weekdays, day, "right") - 1
        if self.halves:
            first, second = (Grid("M").floor(moments, month_phase(0, anchor, phase)) for anchor in self.halves)
            return first + second + 1
        if not self.months:
            return (moments - phase) // self.width
        steps = (month_of(moments) - month_parts(phase)[0]) // self.months
        return steps - (self.moments(steps, phase) > moments)

    def nearest(self, moments: Integers, phase: Phases) -> Integers:
        if self.is_even:
            return self.floor(moments + (self.width - 1) // 2, phase)
        steps = self.floor(moments, phase)
        return steps + (self.moments(steps + 1, phase) - moments < moments - self.moments(steps, phase))

    def phases(self, moments: Integers) -> Integers:
        """Return the phase of a series that has a step at exactly each moment."""
        if not self.months:
            return moments % (DAY if self.halves else self.width)
        months, days = month_of(moments), moments // DAY
        anchors = np.where(days + 1 == first_day(months + 1), LAST_DAY, days - first_day(months))
        return month_phase(months % self.months, anchors, moments % DAY)

    def step_at(self, unix_seconds: float, phase: int) -> int:
        """Return the step at or before an instant. A grid without a zone is taken to be in UTC."""
        moment = np.array([round(unix_seconds * SECOND)])
        if self.timezone and not self.in_utc:
            moment += zones.offsets(self.timezone, moment)
        return int(self.floor(moment, phase)[0])

    def clock(self, steps: Integers, phase: Phases) -> Integers:
        """Count steps since 1970 by the local clock, as `Panel.clock` does."""
        return self.local(steps, phase)[0] // self.width if self.in_utc else np.asarray(steps, np.int64)

    def local(self, steps: Integers, phase: Phases) -> tuple[Integers, Integers | None]:
        """Return what the local clock shows at each step and, in a zone, how far that is ahead of UTC."""
        moments = self.moments(steps, phase)
        if self.timezone is None:
            return moments, None
        if not self.in_utc:
            return moments, moments - zones.localise(self.timezone, moments)[0]
        ahead = zones.offsets(self.timezone, moments)
        return moments + ahead, ahead

    def labels(self, steps: Integers, phase: Phases) -> list[Any]:
        """Return each step's `ds`: ISO 8601 with an offset only in a zone, or an integer without times."""
        wall, ahead = self.local(steps, phase)
        if not self.has_times:
            return wall.tolist()
        whole = self.width % SECOND == 0 and not np.any(phase % SECOND)
        text = np.datetime_as_string(wall.astype("M8[us]"), "s" if whole else "us" if np.any(wall % 1000) else "ms")
        if ahead is not None and ahead.size:
            distinct = np.unique(ahead)
            suffixes = np.array([zones.offset_text(offset) for offset in distinct.tolist()])
            text = np.strings.add(text, suffixes[np.searchsorted(distinct, ahead)])
        return text.tolist()
