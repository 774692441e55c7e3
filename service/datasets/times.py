"""Read one written time. Uploads and streamed readings both come through here."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Literal

from service.datasets.month_names import month_number
from service.datasets.zones import DAY, HOUR, MINUTE, SECOND

Order = Literal["dmy", "mdy", "ymd"]
Numbering = Literal["s", "ms", "us", "ns", "digits", "year.month", "year.quarter", "decimal year", "serial"]
# What the clock shows, in microseconds since 1970, and how far it is ahead of UTC where that is written.
Time = tuple[int, int | None]

EPOCH_UNITS: dict[Numbering, float] = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}
SERIAL_1970 = 25_569  # spreadsheets count days from 1899-12-30
EARLIEST, LATEST = -719_160 * DAY, 2_932_500 * DAY  # the years 1 to 9999
NUMBER = re.compile(r"-?\d{1,19}(?:[.,]\d{1,20})?(?:[eE]\+?\d\d?)?")
# Without seconds, what looks like an offset may be the end of an interval.
PLAIN_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)?)?)?", re.ASCII)

_START, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
_ORDINAL_1970 = _START.toordinal()
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2}
_ZONE_HOURS |= {"EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE = (
    rf"(?: ?(?P<zone>{'|'.join(_ZONE_HOURS)}))?(?: ?(?P<sign>[+-])(?P<zh>\d\d?)(?::?(?P<zm>\d\d)(?::(?P<zs>\d\d))?)?)?"
)
_HALF = r"[ap]\.? ?m\b\.?"
_CLOCK = re.compile(
    rf"(?P<early>[上下]午|午[前後]|오[전후])? ?(?P<h>\d\d?)"
    rf"(?:(?:[:.h时時시] ?)(?P<m>\d\d?)分?(?:[:.]?(?P<s>\d\d?)秒?(?:[.,:](?P<f>\d+))?)?|[h时時]|(?= ?{_HALF}))"
    rf" ?(?P<half>{_HALF})?(?: ?(?:Uhr|hrs|h)\b)?(?: ?[-–] ?\d\d?[:.]\d\d(?::\d\d)?(?P<span>$))?",
    re.IGNORECASE,
)
_CLOCK_AND_ZONE = re.compile(rf"(?P<clock>.+?){_ZONE}(?: [A-Z]{{3,5}}| [A-Z]\w+/[\w/]+| ?\([^()]*\)|\[[\w/+-]+\])?")
# Where the clock begins in a date with a time.
_CLOCK_START = re.compile(
    rf"(?:(?<=\d)[T_]|(?<=[日\s])|(?<=\d{{4}}:))(?=(?:[上下]午|午[前後]|오[전후])? ?\d\d?(?:[:h时時시]| ?{_HALF}"
    r"|\.\d\d(?:\.\d\d(?:\.\d{3,})?)?(?![.\d])))",
    re.IGNORECASE,
)
_PERIOD = re.compile(
    r"(?P<y>\d{4})[ :/.年-]*(?:(?P<kind>[QTKHSMW]|KW|CW|Qtr|Quarter) ?(?P<n>\d\d?)(?:-(?P<d>[1-7]))?"
    r"|第?(?P<quarter>[1-4一二三四])(?:季度?|Q))",
    re.IGNORECASE,
)
_PERIOD_FIRST = re.compile(r"(?:([QTH]|W|KW|CW|Qtr|Quarter|Week) ?(\d\d?)[ /.'-]+|([1-4])(Q)[ /'-]*)(\d{4}|\d\d)", re.I)
_FILLERS = re.compile(r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:de|del|of|at|um|à|г|r)\b|[@年月日년월일]|\(\w{1,3}\)", re.I)
_DAY_NAMES = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|mo|di|mi|do|fr|sa|so|\w+(tag|dag|di|dì)|mittwoch|dimanche"
)
_WRAPPED_EPOCH = re.compile(r"/Date\((-?\d+)(?:[+-]\d{4})?\)/")  # as .NET writes JSON

# Unusual ways to join a date and a clock, each with its plain form.
_RESPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r'^="(.*)"$', r"\1"),  # kept from a spreadsheet's conversions
        (r"^(\d{8})[T_ :-]?(\d\d)(\d\d)(\d\d)(?!\d)", r"\1 \2:\3:\4"),
        (r"^(\d{8})[T_ :-]?(\d\d)(\d\d)(?![\d:])", r"\1 \2:\3"),
        (r"^(\d{4}-\d\d-\d\d)[T_ -](\d\d)[.-](\d\d)[.-](\d\d)", r"\1 \2:\3:\4"),
        (r"^(\d+[./-]\d+[./-]\d+)[ T](\d\d)(?:-([AP]M))?$", r"\1 \2:00\3"),
        (r"^(\d\d[A-Za-z]{3}\d{2,4}):", r"\1 "),
        (r"^(\D+ \d\d?) (\d\d:.*) (\d{4})$", r"\1 \3 \2"),  # as the date command prints
        (r"^(\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?),? (\d+[./-]\d+[./-]\d+)$", r"\2 \1"),
        # An interval of two whole times goes by its start.
        (r"(?<=[\d)A-Z]) (?:[-–]|to|bis) (?=\d+[./-]\d+[./-]\d).*|(?<=[\dZ])/\d{4}-\d\d-.*", ""),
    )
]


class OrderNeeded(ValueError):
    """The day and the month could be either way round."""


@dataclass(frozen=True)
class TimeSpelling:
    """What a column of times settled that one time alone cannot."""

    format: str | None = None  # as for strptime
    order: Order | None = None
    numbering: Numbering | None = None
    intervals: bool = False  # 04:00-05:00 is an hour, and not a time with an offset
    interval_end: bool = False  # a time at a clock change is written by the clock that ran until then

    def read(self, text: str) -> Time:
        """Raise ValueError for what is no time."""
        if not self.format and PLAIN_ISO.fullmatch(text):
            with suppress(ValueError):  # 24:00, or a leap second
                return _of(datetime.fromisoformat(text))
        text = " ".join(unicodedata.normalize("NFKC", text).split())
        try:
            time = self._read(text if len(text) < 100 else "")
        except (ArithmeticError, LookupError) as error:
            raise ValueError(text) from error
        if not EARLIEST <= time[0] <= LATEST:
            raise ValueError(text)
        return time

    def _read(self, text: str) -> Time:
        if self.format:
            try:
                return _of(datetime.strptime(text, self.format))
            except ValueError:
                if text[4:5] + text[7:8] != "--":
                    raise
                return _of(datetime.fromisoformat(text))
        if wrapped := _WRAPPED_EPOCH.fullmatch(text):
            return read_number(wrapped[1], "ms")
        if NUMBER.fullmatch(text) and not (self.numbering is None and re.fullmatch(r"\d\d?\.\d{4}", text)):
            return read_number(text, self.numbering or numbering_of(text))
        for pattern, plain in _RESPELLINGS:
            text = pattern.sub(plain, text)
        start = next((start for start in _CLOCK_START.finditer(text) if _has_date(text[: start.start()])), None)
        if start is None:
            return read_date(text, self.order), None
        time_of_day, ahead = read_clock(text[start.end() :], self.intervals)
        return read_date(text[: start.start()], self.order) + time_of_day, ahead


def _has_date(text: str) -> bool:
    return len(re.findall(r"\d+", text)) > 1 or bool(re.search(r"\d{4}", text))


def _of(moment: datetime) -> Time:
    ahead = moment.utcoffset()
    return (moment.replace(tzinfo=None) - _START) // _TICK, None if ahead is None else ahead // _TICK


def _midnight(day: date) -> int:
    return (day.toordinal() - _ORDINAL_1970) * DAY


def numbering_of(text: str) -> Numbering:
    """Tell by its size what a number counts."""
    size = abs(float(text.replace(",", ".")))
    if size < 1e8:
        return "digits"
    return "s" if size < 1e11 else "ms" if size < 1e14 else "us" if size < 1e17 else "ns"


def read_number(text: str, numbering: Numbering) -> Time:
    number = Decimal(text.replace(",", "."))
    if numbering in EPOCH_UNITS:
        return int(number * Decimal(str(EPOCH_UNITS[numbering]))), 0
    if numbering == "serial":
        return round((number - SERIAL_1970) * 86_400) * SECOND, None
    if numbering == "year.month":
        whole, _, fraction = text.replace(",", ".").partition(".")
        return _midnight(date(int(whole), 10 if fraction == "1" else int(fraction), 1)), None
    if numbering == "year.quarter":
        return _midnight(date(int(number), int(number % 1 * 30) - 2, 1)), None
    if numbering == "decimal year":
        # Months are written by their start, often rounded down, or by their middle.
        return _midnight(date(int(number), min(int(number % 1 * 12 + Decimal("0.1")), 11) + 1, 1)), None
    digits = str(int(number))
    if len(digits) == 7 and not number % 1:
        return _of(datetime.strptime(digits, "%Y%j"))
    if number % 1 or len(digits) not in (4, 6, 8, 10, 12, 14):
        raise ValueError(text)
    month, day, hour, minute, second = (int(digits[i : i + 2] or i < 8) for i in range(4, 14, 2))
    return _midnight(date(int(digits[:4]), month, day)) + _time_of_day(hour, minute, second), None


def _time_of_day(hour: int, minute: int, second: int) -> int:
    if minute > 59 or second > 60 or hour > 24:
        raise ValueError
    return hour * HOUR + minute * MINUTE + second * SECOND


def read_clock(text: str, intervals: bool = True) -> Time:
    """Read a time of day. `24:00` ends the day, and an interval such as `00:15-00:30` goes by its start."""
    text = text.strip()
    clock, ahead = _CLOCK.fullmatch(text), None
    unspaced = clock and clock["span"] is not None and re.search(r"\d ?-\d\d:\d\d$", text)
    if clock is None or (unspaced and (clock["s"] or not intervals)):
        parts = _CLOCK_AND_ZONE.fullmatch(text)
        if parts is None or (clock := _CLOCK.fullmatch(parts["clock"].strip())) is None:
            raise ValueError(text)
        if parts["sign"]:
            ahead = int(parts["sign"] + "1") * _time_of_day(*(int(parts[part] or 0) for part in ("zh", "zm", "zs")))
        elif parts["zone"]:
            ahead = _ZONE_HOURS[parts["zone"]] * HOUR
    hour = int(clock["h"])
    if (half := clock["half"] or clock["early"]) and hour <= 12:
        hour = hour % 12 + 12 * bool(re.search("[pP下後후]", half))
    fraction = int((clock["f"] or "").ljust(6, "0")[:6])
    return _time_of_day(hour, int(clock["m"] or 0), int(clock["s"] or 0)) + fraction, ahead


def read_date(text: str, order: Order | None) -> int:
    """Read a day, or the first day of a week, month, quarter or year."""
    text = text.strip(" ,-")
    if first := _PERIOD_FIRST.fullmatch(text):
        text = f"{_year(first[5])}{(first[1] or first[4]).replace('eek', '')}{first[2] or first[3]}"
    if period := _PERIOD.fullmatch(text):
        return _midnight(_period_start(period))
    if re.fullmatch(r"\d{8}|\d{4}-\d{3}", text):
        return read_number(text.replace("-", ""), "digits")[0]
    plain = _FILLERS.sub(" ", text).lower()
    if re.search(r"[^\w\s./,'-]", plain):
        raise ValueError(text)
    numbers = re.findall(r"\d+", plain)
    words = [word for word in re.findall(r"[^\W\d_]+", plain) if not _DAY_NAMES.fullmatch(word)]
    if len(words) > 1:
        raise ValueError(text)
    if words:
        year, day = _around_month(numbers, order)
        return _midnight(date(year, month_number(words[0]), day))
    return _midnight(date(*_all_numbers(numbers, order)))


def _period_start(period: re.Match[str]) -> date:
    year, kind = int(period["y"]), (period["kind"] or "Q").upper()
    number = int(period["n"] or unicodedata.numeric(period["quarter"]))
    if kind.endswith("W"):
        return date.fromisocalendar(year, number, int(period["d"] or 1))
    return date(year, (number - 1) * {"M": 1, "H": 6, "S": 6}.get(kind, 3) + 1, 1)


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    return int(digits) + (0 if len(digits) == 4 else 2000 if int(digits) < 45 else 1900)


def _around_month(numbers: list[str], order: Order | None) -> tuple[int, int]:
    """Return the year and the day of a date whose month is a word."""
    if len(numbers) == 1:
        return _year(numbers[0]), 1
    first, second = numbers
    return (_year(first), int(second)) if len(first) == 4 or order == "ymd" else (_year(second), int(first))


def _all_numbers(numbers: list[str], order: Order | None) -> tuple[int, int, int]:
    if numbers and len(numbers[0]) == 4 and len(numbers) <= 3:
        year, month, day = map(int, (*numbers, "1", "1")[:3])
        return year, month, day
    if len(numbers) == 2 and len(numbers[1]) == 4:
        return int(numbers[1]), int(numbers[0]), 1
    a, b, c = numbers
    if order == "ymd" and len(c) <= 2:
        return _year(a), int(b), int(c)
    year = _year(c)
    if order is None and a != b and max(int(a), int(b)) <= 12:
        raise OrderNeeded
    return (year, int(a), int(b)) if order == "mdy" or (order is None and int(b) > 12) else (year, int(b), int(a))
