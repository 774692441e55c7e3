"""Find the column of times, or the columns that a time is split over, and read it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.datasets.reading import time_cells, time_numbers, time_parts, words
from service.datasets.reading.kinds import Kind, kind, usual_kind
from service.datasets.reading.table import Table, is_text, sample, spread, texts
from service.datasets.reading.time_cells import Times
from service.datasets.reading.time_parts import Parts
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.datasets.schemas import FileOptions
from service.datasets.times import Numbering, TimeSpelling
from service.datasets.zones import DAY
from service.errors import InvalidData

_NUMBERINGS: dict[str, Numbering] = {f"epoch_{unit}": unit for unit in ("s", "ms", "us", "ns")} | {"excel": "serial"}
_CANDIDATES = 8
UNREADABLE = "is not a time. Fix it, or set time_format, dayfirst or time_col"


def column_kinds(table: Table) -> list[Kind]:
    size = 60 if len(table.columns) < 200 else 8
    return [
        "time" if pa.types.is_timestamp(column.type) else usual_kind(_filled_sample(column, size))
        for column in table.columns
    ]


def _filled_sample(column: pa.ChunkedArray, size: int) -> list[str]:
    cells = sample(column, size)
    if is_text(column) and not any(cells):
        return sample(column.filter(pc.not_equal(column, "")), size)
    return cells


def spelling_of(options: FileOptions, settled: TimeSpelling | None = None) -> TimeSpelling:
    spelling = settled or TimeSpelling()
    if options.dayfirst is not None:
        spelling = replace(spelling, order="dmy" if options.dayfirst else "mdy")
    if options.time_format in _NUMBERINGS:
        return replace(spelling, numbering=_NUMBERINGS[options.time_format], format=None)
    if options.time_format in (None, "steps"):
        return spelling
    fields = re.findall("%(.?)", (options.time_format or "").replace("%%", ""))
    if not fields or len(set(fields)) < len(fields) or not set(fields) <= set("aAbBdfGHIjmMpSuUVwWyYzZ"):
        raise InvalidData(f"time_format: give one such as %d/%m/%Y %H:%M, or one of {', '.join(_NUMBERINGS)} or steps.")
    return replace(spelling, format=options.time_format)


def choose(table: Table, kinds: Sequence[Kind], options: FileOptions) -> Parts:
    """Return the column of each part of the time, or nothing for rows that have none."""
    if options.time_col == ["none"] and "none" not in table.names:
        return {}
    if options.time_col:
        return time_parts.of_columns(table, kinds, [table.need(name, "time_col") for name in options.time_col])
    look = table.take(spread(len(table), 1200))
    ranks = [words.time_rank(name) for name in table.names]
    taken = {table.find(name) for name in (*options.id_col, *options.skip_col)}
    free = sorted(
        (i for i in range(len(ranks)) if i not in taken), key=lambda i: (-ranks[i], ranks[i] < 2 and kinds[i] != "time")
    )
    if free and ranks[free[0]] == 3:
        return {"date": free[0]}
    spelling = spelling_of(options)
    dated = [i for i in free if _may_be_date(look, i, kinds[i], ranks[i], spelling)][:_CANDIDATES]
    candidates = [parts for parts in (*({"date": i} for i in dated), time_parts.by_name(table, kinds, free)) if parts]
    found = [(parts, times) for parts in candidates if (times := _tried(look, parts, options))]
    found = [_with_clock(look, kinds, parts, times, options) for parts, times in found]
    found = [(parts, times) for parts, times in found if _is_credible(parts, times, kinds, ranks)]
    return _finest(found, ranks) if found else _without_dates(table, look, kinds, free, options)


def _may_be_date(look: Table, i: int, own: Kind, rank: int, spelling: TimeSpelling) -> bool:
    if own == "time" or (spelling.format and own != "missing") or (spelling.numbering and rank):
        return True
    cells = sample(look.columns[i], 20) if own == "number" else []
    return bool(cells) and (time_numbers.numbering(cells, rank > 0) is not None or _is_month_dot_year(cells))


def _tried(look: Table, parts: Parts, options: FileOptions) -> Times | None:
    times = _readings(look, parts, spelling_of(options), options.time_format == "steps")[0]
    return times if times.valid.mean() >= 0.3 and not times.counts_steps else None


def _with_clock(
    look: Table, kinds: Sequence[Kind], parts: Parts, dates: Times, options: FileOptions
) -> tuple[Parts, Times]:
    whole = parts | time_parts.of_day(look, kinds, dates, parts)
    return (parts, dates) if whole == parts else (whole, _tried(look, whole, options) or dates)


def _is_credible(parts: Parts, times: Times, kinds: Sequence[Kind], ranks: Sequence[int]) -> bool:
    """Numbers under a name that says nothing of time must also advance at a steady rate."""
    i = parts.get("date")
    if i is None or kinds[i] == "time" or ranks[i]:
        return True
    steps = np.abs(np.diff(times.wall[times.valid][:600]))
    steps = steps[steps > 0]
    if len(steps) < 2 or (times.spelling.numbering == "decimal year" and i):
        return False
    return bool(np.mean(np.abs(steps - np.median(steps)) <= 0.11 * np.median(steps)) > 0.8)


def _finest(found: list[tuple[Parts, Times]], ranks: Sequence[int]) -> Parts:
    """Take the first candidate, unless another tells more rows apart and is its like, or the first is a weak one."""
    best, times = found[0]
    for parts, other in found[1:]:
        ours, theirs = (np.unique(own.wall[own.valid]) for own in (times, other))
        step = int(np.diff(ours).min()) if len(ours) > 1 else 0
        apart = (other.wall - times.wall)[times.valid & other.valid]
        refines = not np.any(ours % DAY) and np.all((apart >= -DAY) & (apart < step * 1.11 + DAY))
        weak = len(ours) == 1 or ranks[best.get("date", best.get("year", 0))] < 2
        if len(theirs) > 1.5 * len(ours) and (refines or weak):
            best, times = parts, other
    return best


def _without_dates(
    table: Table, look: Table, kinds: Sequence[Kind], free: Sequence[int], options: FileOptions
) -> Parts:
    """Find a column that counts steps. One that is named as a time and is none must not pass for a label."""
    for i in free:
        name, cells = look.names[i], texts(look.columns[i])[:600]
        as_text = kinds[i] == "text" and (words.time_rank(name) > 1 or words.part(name)) and re.search(r"\d", cells[0])
        if as_text and time_parts.counts_periods(table, i):
            continue
        if as_text or (kinds[i] == "number" and words.means_date(name) and len(cells[0]) > 4):
            raise look.refusal(0, i, UNREADABLE + " (time_col=none reads the rows in order)")
        if kinds[i] == "number" and (words.counts_steps(name) or options.time_format == "steps"):
            steps = time_parts.whole_numbers(look.columns[i])
            rises = np.diff(steps.wall[:600])
            cyclic = words.part(name) and np.any(rises < 0) and not any(words.id_rank(own) > 1 for own in look.names)
            if (
                steps.valid.mean() > 0.9
                and np.isin(rises, (-1, 0, 1)).sum() >= 0.7 * len(rises)
                and rises.any()
                and not cyclic
            ):
                return {"date": i}
    return {}


def read(
    table: Table, parts: Parts, options: FileOptions, settled: TimeSpelling | None, steps: bool, report: Report
) -> Times:
    """Read every row's time. The file's own order of day and month goes before a `settled` one."""
    spelling = spelling_of(options, settled and replace(settled, order=None, numbering=None))
    found = _readings(table, parts, spelling, steps or options.time_format == "steps")
    known = [times for times in found if settled and settled.order and times.spelling.order == settled.order]
    times = known[0] if known else time_cells.likeliest(found)
    column = next(iter(parts.values()))
    if times is None:
        row = int(np.argmax((found[0].wall != found[1].wall) & found[0].valid))
        raise table.refusal(
            row, column, "could be day first or month first, as could all others. Set dayfirst to true or false"
        )
    _check_years(table, column, times)
    how = _DESCRIPTIONS.get(times.spelling.numbering or times.spelling.order or "")
    if how and not times.counts_steps:
        report.note("time_spelling", f"Times are read {how}.", column=table.names[column])
    return times


_DESCRIPTIONS: Mapping[str, str] = {
    **{unit: f"as {unit} since 1970 in UTC" for unit in ("s", "ms", "us", "ns")},
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
    "serial": "as a spreadsheet's day numbers. time_format=steps reads them as steps",
    "year.month": "as year.month, so .1 is October",
    "year.quarter": "as year.quarter",
    "decimal year": "as years with a fraction",
}


def _readings(table: Table, parts: Parts, spelling: TimeSpelling, steps: bool) -> list[Times]:
    if spelling.format and len(parts) > 1:
        joined = pc.binary_join_element_wise(*(table.columns[i].cast(pa.string()) for i in parts.values()), " ")
        return time_cells.readings(joined, spelling)
    if "date" not in parts:
        return [time_parts.add_clock(table, parts, time_parts.dates(table, parts))]
    column = table.columns[parts["date"]]
    cells = sample(column, 400) if not pa.types.is_timestamp(column.type) else []
    if steps:
        return [time_parts.whole_numbers(column)]
    if (
        not (spelling.format or spelling.numbering)
        and usual_kind(cells[:60]) == "number"
        and not _is_month_dot_year(cells)
    ):
        spelling = replace(
            spelling,
            numbering=time_numbers.numbering(cells, words.time_rank(table.names[parts["date"]]) > 0)
            or time_numbers.numbering(cells, True),
        )
        if spelling.numbering is None:
            return [time_parts.whole_numbers(column)]
    return [time_parts.add_clock(table, parts, dates) for dates in time_cells.readings(column, spelling)]


def _is_month_dot_year(cells: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(0?[1-9]|1[012])\.(19|20)\d\d", cell) for cell in cells if kind(cell) == "number")


def _check_years(table: Table, column: int, times: Times) -> None:
    """`05-Jan` may be January 2005, but not where such "years" are what changes from row to row."""
    cells, steps = sample(table.columns[column], 6), np.abs(np.diff(times.wall[:100]))
    short = all(re.fullmatch(r"\d\d\W*[^\W\d]{3,}\W*|[^\W\d]{3,}\W*\d\d", cell) for cell in cells)
    if short and not times.spelling.format and steps.any() and np.median(steps[steps > 0]) >= 365 * DAY:
        example = quoted("%d-%b" if cells[0][0].isdigit() else "%b-%d")
        raise table.refusal(0, column, f"seems to have no year. Add one, or set time_format, such as {example}")
