"""Bring tables with times in the header, or with a column per series, to one row per reading."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.datasets.month_names import month_number
from service.datasets.reading import time_numbers, words
from service.datasets.reading.kinds import Kind, kind
from service.datasets.reading.room import check_size
from service.datasets.reading.table import Cells, Table, distinct, is_text, listed, sample, texts
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.datasets.times import read_clock
from service.errors import InvalidData

VALUE = "y"
_WITHIN_DAY = {"", "h", "hour ending", "p", "sp", "q", "qh", "int", "kwh", *words.PARTS["hour"], *words.PARTS["period"]}
_STEP_STEMS = {"d", "w", "m", "t", "step"}
# Columns for the intervals of a day, perhaps with an hour to spare for the day on which clocks go back.
_PER_DAY = {count + spare * count // 24: count for count in (24, 48, 96, 144, 288) for spare in (0, 1)}
_FLAGGED = r"^ *(-?[\d.,]+|:) [bcdefnprsuz]{1,3} *$"


def fill_down(table: Table, kinds: Sequence[Kind], report: Report) -> None:
    """Repeat a date or a year that is written once for its rows, beside the clock or the month of each."""
    for i in range(min(len(kinds) - 1, 3)):
        column, beside = table.columns[i : i + 2]
        coarse = kinds[i] == "time" or words.part(table.names[i]) == "year"
        finer = kinds[i + 1] == "clock" or words.part(table.names[i + 1]) not in (None, "year")
        start = texts(column.slice(0, 200)) if coarse and finer else []
        if start and start[0] and start.count("") > len(start) / 2:
            column = column.cast(pa.string()).fill_null("")
            filled = pc.fill_null_forward(pc.if_else(pc.equal(column, ""), None, column))
            table.columns[i] = pc.if_else(pc.equal(beside.cast(pa.string()).fill_null(""), ""), column, filled)
            report.note("filled_down", "Empty cells take the value above them.", column=table.names[i])


def header_times(table: Table, kinds: Sequence[Kind], forced: bool) -> tuple[str, dict[int, str]] | None:
    """Find columns that are headed by times, or by parts of one. Return which part, and each one's text."""
    headers = {i: name for i, name in enumerate(table.headers) if kinds[i] != "time"}
    parts = {words.part(name) for name in table.headers}
    has_dates = "time" in kinds or "day" in parts or any(words.time_rank(name) > 1 for name in table.headers)
    has_years = "year" in parts or (
        kinds[0] == "number" and time_numbers.numbering(sample(table.columns[0]), False) == "digits"
    )
    least = 2 if forced else 3
    if len(clocks := {i: name for i, name in headers.items() if kind(name) == "clock"}) >= least and has_dates:
        if len(clocks) > 2 and read_clock(clocks[max(clocks)])[0] == 0 < _rise(*list(clocks.values())[-3:-1]):
            clocks[max(clocks)] = "24:00"
        return "time", clocks
    stem, run = _numbered_run({i: name for i, name in headers.items() if i or kinds[i] != "text"})
    start, count = min(run.values(), default=0), len(run)
    if has_dates and stem in _WITHIN_DAY and start in (0, 1) and count in _PER_DAY and not _has_clock(table, kinds):
        is_hours = _PER_DAY[count] == 24
        return "hour" if is_hours else "period", {i: str(n + (not is_hours and not start)) for i, n in run.items()}
    if has_years and "month" in parts and not has_dates and (start, count) == (1, 31):
        return "day", {i: str(n) for i, n in run.items()}
    if has_years and not has_dates and "month" not in parts:
        months = {i: str(month) for i, name in headers.items() if (month := _month(name))}
        if len(set(months.values())) == len(months) >= (12 if run else least):
            return "month", months
        if len(quarters := {i: name for i, name in headers.items() if re.fullmatch(r"(?i:Q|Qtr|T) ?[1-4]", name)}) == 4:
            return "quarter", quarters
    dated = {i: text for i, name in headers.items() if (text := _date(name))}
    # Meters may be numbered 2001, 2002 and so on, but then another column has the times.
    if len(dated) >= least and (
        forced or not (has_dates or has_years) or all(kind(own) == "time" for own in dated.values())
    ):
        return "ds", dated
    if count >= (2 if forced else 12) and (forced or (not has_dates and _rows_are_series(table, kinds, stem, run))):
        return "step", {i: str(n) for i, n in run.items()}
    if forced:
        steps = [i for i in headers if kinds[i] in ("number", "missing") and words.id_rank(table.names[i]) < 1]
        return "step", {i: str(step) for step, i in enumerate(steps)}
    return None


def _rise(clock: str, following: str) -> int:
    return read_clock(following)[0] - read_clock(clock)[0]


def _numbered_run(headers: dict[int, str]) -> tuple[str, dict[int, int]]:
    """Find the most columns that are headed by one stem and numbers that count up, as d_1, d_2 and so on are."""
    by_stem: dict[str, dict[int, int]] = {}
    for i, name in headers.items():
        if found := re.fullmatch(r"([^\W\d_]*(?: [^\W\d_]+)?)[ _.-]?(\d{1,6})h?", name.lower()):
            by_stem.setdefault(found[1], {})[i] = int(found[2])
    stem, run = max(by_stem.items(), key=lambda own: len(own[1]), default=("", {}))
    return (stem, run) if np.all(np.diff(list(run.values())) == 1) else ("", {})


def _rows_are_series(table: Table, kinds: Sequence[Kind], stem: str, run: dict[int, int]) -> bool:
    """Where each row has a name of its own and there are no times, numbered columns may be its steps."""
    names = texts(table.columns[0].slice(0, 1000))
    if kinds[0] != "text" or len(set(names)) < len(names) or words.part(table.names[0]):
        return False
    if stem in _STEP_STEMS or words.part(stem):
        return True
    if any(own == "number" and i not in run for i, own in enumerate(kinds)):
        return False
    columns = f"{quoted(table.names[min(run)])} to {quoted(table.names[max(run)])}"
    problem = f"The columns {columns} could be the steps of each row's series, or the values of one step"
    raise InvalidData(f"{problem}. Set layout to transposed for the first, or to long for the second.")


def _has_clock(table: Table, kinds: Sequence[Kind]) -> bool:
    cells = [cell for i, own in enumerate(kinds) if own in ("time", "clock") for cell in sample(table.columns[i], 10)]
    return any(re.search(r"\d:\d", cell) and not re.search(r"\b00?:00", cell) for cell in cells)


def _month(name: str) -> int | None:
    with suppress(ValueError):
        return int(found[1]) if (found := re.fullmatch(r"M?(0?[1-9]|1[012])[月월]?", name)) else month_number(name)
    return None


def _date(name: str) -> str | None:
    if kind(name) == "time":
        return name
    # Years come with a letter before them, or a remark after them: X2020, 2020 [YR2020].
    found = re.fullmatch(r"(?:X|Y|F|FY|YR)?(\d{4}(?:\.\d\d?|\d\d|\d{4})?)(?: ?[\[(].*|\*)?", name)
    return found[1] if found and time_numbers.numbering([found[1]], False) else None


def melt(
    table: Table, kinds: Sequence[Kind], part: str, cells: dict[int, str], report: Report
) -> tuple[Table, list[str]]:
    """Stack the columns that are headed by times. Return the new table, and its time columns."""
    if not cells:
        raise InvalidData("layout: no column is headed by a time or holds numbers. Leave layout out.")
    others = [i for i in range(len(kinds)) if i not in cells]
    timed = [] if part in ("ds", "step") else _time_columns(table, kinds, others, part)
    kept = [
        i
        for i in others
        if i in timed or kinds[i] == "text" or (kinds[i] == "number" and (i == 0 or words.id_rank(table.names[i]) > 0))
    ]
    if left := [table.names[i] for i in others if i not in kept and kinds[i] != "missing"]:
        report.note(
            "summary_columns", f"Left out columns beside those headed by times: {listed(left)}.", count=len(left)
        )
    table = _without_empty_rows(table, list(cells), report)
    check_size(len(table) * len(cells), len(kept) + 2)
    stacked = [table.columns[i] for i in cells]
    stacked = _without_flags([column.cast(pa.string()) if is_text(column) else column for column in stacked], report)
    if len({column.type for column in stacked}) > 1:
        stacked = [column.cast(pa.string()) for column in stacked]
    header = _coded(np.repeat(np.arange(len(cells), dtype=np.int32), len(table)), list(cells.values()))
    columns = [_tiled(table.columns[i], len(cells)) for i in kept]
    columns += [header, pa.chunked_array([chunk for column in stacked for chunk in column.chunks], stacked[0].type)]
    names = ["year" if i in timed and i == 0 and part in ("month", "quarter") else table.names[i] for i in kept]
    melted = replace(
        table, headers=[*names, part, VALUE], names=[], columns=columns, lines=np.tile(table.lines, len(cells))
    )
    if part in ("hour", "period"):
        melted = _without_spare_hours(melted, len(table), len(cells))
    report.note(
        "times_in_header", f"Stacked {len(cells):,} columns that are headed by times into one.", count=len(cells)
    )
    return melted, [*(melted.names[kept.index(i)] for i in timed), melted.names[-2]]


def _without_spare_hours(melted: Table, days: int, intervals: int) -> Table:
    """Drop the empty cells from the 24th hour on, so that each day has its own length."""
    keep = pc.not_equal(melted.columns[-1].cast(pa.string()).fill_null(""), "").to_numpy().copy()
    keep[: days * _PER_DAY[intervals] * 23 // 24] = True
    return melted if keep.all() else melted.take(keep)


def _time_columns(table: Table, kinds: Sequence[Kind], others: Sequence[int], part: str) -> list[int]:
    dates = [i for i in others if kinds[i] == "time"] if part in ("time", "hour", "period") else []
    named = [i for i in others if words.part(table.names[i]) in ("year", "month", "day")]
    return dates[:1] or named or sorted(others, key=lambda i: -words.time_rank(table.names[i]))[:1]


def _without_empty_rows(table: Table, columns: Sequence[int], report: Report) -> Table:
    used = np.zeros(len(table), bool)
    for i in columns:
        used |= pc.not_equal(table.columns[i].cast(pa.string()).fill_null(""), "").to_numpy()
    if used.all() or not used.any():
        return table
    report.note(
        "skipped_rows", "Skipped rows that hold no reading.", count=int((~used).sum()), lines=table.lines[~used]
    )
    return table.take(used)


def _without_flags(columns: list[Cells], report: Report) -> list[Cells]:
    """Statistical tables mark some figures with letters, such as p for provisional. A unit would be on all."""
    spaced = {
        i
        for i, own in enumerate(columns)
        if pa.types.is_string(own.type) and pc.any(pc.match_substring(own, " ")).as_py()
    }
    flagged = sum(pc.sum(pc.match_substring_regex(columns[i], _FLAGGED)).as_py() for i in spaced)
    if not 0 < flagged < 0.8 * sum(map(len, columns)):
        return columns
    report.note("flags", "Read figures such as 4.2 p without their letters.", warn=True, count=flagged)
    return [pc.replace_substring_regex(own, _FLAGGED, r"\1") if i in spaced else own for i, own in enumerate(columns)]


def _tiled(column: Cells, times: int) -> Cells:
    codes, cells = distinct(column)
    return _coded(np.tile(codes, times), cells)


def _coded(codes: Cells, cells: list[str]) -> Cells:
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, pa.array(cells, pa.string()))])
