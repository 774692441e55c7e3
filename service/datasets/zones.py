"""Time zones, for arrays of microseconds since 1970.

A *wall* time is what a local clock shows, counted as if it were UTC.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from elman_engine.streaming import Integers
from service.errors import InvalidData

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_ERA_DAYS = 4096
# No zone has rules before 1800, and nobody knows those after 2200.
_FIRST_ERA, _LAST_ERA = -15, 20

# One zone for each set of rules that many people live under.
COMMON = """
Europe/Berlin Europe/London Europe/Athens America/New_York America/Chicago America/Denver America/Los_Angeles
Australia/Sydney Australia/Adelaide Pacific/Auckland America/Halifax America/St_Johns America/Anchorage Atlantic/Azores
America/Mexico_City America/Sao_Paulo America/Santiago America/Asuncion America/Havana Europe/Moscow Europe/Istanbul
Asia/Jerusalem Asia/Beirut Asia/Tehran Africa/Cairo Africa/Casablanca
""".split()  # noqa: SIM905


@lru_cache(256)
def zone(name: str) -> tzinfo:
    """Look up an IANA name, or a fixed offset such as `+02:00`."""
    if fixed := re.fullmatch(r"([+-])([01]\d|2[0-3]):([0-5]\d)", name):
        return timezone(int(fixed[1] + "1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3])))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InvalidData(f"timezone: {name!r} is unknown. Use a name such as Europe/Berlin, or UTC.") from error


def offset_text(offset: int) -> str:
    minutes, seconds = divmod(abs(offset) // SECOND, 60)
    return f"{'-' if offset < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")


def offsets(name: str, instants: Integers) -> Integers:
    """Return what the zone's clocks are ahead of UTC at each instant."""
    changes, ahead = _table(name, instants)
    return ahead[np.searchsorted(changes, instants, "right")]


def localise(name: str, wall: Integers) -> tuple[Integers, Integers, NDArray[np.bool_]]:
    """Return the first and the last instant at which clocks show each time, and whether they skip it.

    A skipped time is read by the clock as it stood before the change.
    """
    changes, ahead = _table(name, wall)
    first = np.searchsorted(changes + ahead[:-1], wall, "right")
    last = np.searchsorted(changes + ahead[1:], wall, "right")
    return wall - ahead[np.minimum(first, last)], wall - ahead[last], first > last


def _table(name: str, moments: Integers) -> tuple[Integers, Integers]:
    ends = (int(moments.min()) - 2 * DAY, int(moments.max()) + 2 * DAY) if moments.size else (0, 0)
    return _eras(name, *(min(max(end // (_ERA_DAYS * DAY), _FIRST_ERA), _LAST_ERA) for end in ends))


@lru_cache(256)
def _eras(name: str, first: int, last: int) -> tuple[Integers, Integers]:
    """Return the instants at which the offset changes, and the offsets before, between and after them."""
    changes = [change for era in range(first, last + 1) for change in _changes(name, era)]
    ahead = [_offset(zone(name), second) for second in (first * _ERA_DAYS * 86_400, *changes)]
    return np.array(changes, np.int64) * SECOND, np.array(ahead, np.int64) * SECOND


@lru_cache(4096)
def _changes(name: str, era: int) -> list[int]:
    # zoneinfo does not list its changes, so look every four days and bisect. No two are closer than that.
    rules, found = zone(name), []
    samples = range(era * _ERA_DAYS * 86_400, (era + 1) * _ERA_DAYS * 86_400 + 1, 4 * 86_400)
    ahead = [_offset(rules, second) for second in samples]
    for i in np.flatnonzero(np.diff(ahead)).tolist():
        low, high = samples[i], samples[i + 1]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if _offset(rules, middle) == ahead[i] else (low, middle)
        found.append(high)
    return found


def _offset(rules: tzinfo, second: int) -> int:
    return int(((EPOCH + timedelta(seconds=second)).astimezone(rules).utcoffset() or timedelta()).total_seconds())
