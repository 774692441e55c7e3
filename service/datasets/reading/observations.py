"""Give a table's columns their roles, and read each row as an observation of one series at one time."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elman_engine.streaming import Floats, Integers
from service.datasets.reading import ids, junk, layouts, numbered_hours, time_columns, value_columns
from service.datasets.reading.kinds import Kind
from service.datasets.reading.room import check_size
from service.datasets.reading.table import Codes, Table, listed, picked, ranked
from service.datasets.reading.time_cells import Times
from service.datasets.reading.time_parts import Parts
from service.datasets.reading.value_columns import Values
from service.datasets.report import EXAMPLES, Report
from service.datasets.rules import Rules
from service.datasets.schemas import FileOptions
from service.datasets.timing import Mask
from service.errors import InvalidData


@dataclass
class Observations:
    ids: list[str]  # sorted; "" stands for rows without one
    series: Codes
    times: Times | None
    columns: list[Values]
    lines: Codes
    noun: str

    def __len__(self) -> int:
        return len(self.series)

    def keep(self, rows: Integers | Codes | Mask) -> None:
        """Pick or reorder rows, one array at a time to spare memory."""
        self.series = picked(self.series, rows)
        self.lines = picked(self.lines, rows)
        self.times = self.times and self.times.take(rows)
        for column in self.columns:
            column.values = picked(column.values, rows)

    def drop(self, rows: Mask) -> None:
        self.keep(~rows)
        self.series, self.ids = ranked(self.series, self.ids)

    def bounds(self) -> Integers:
        """Where each series starts and ends, once rows are in the order of their series."""
        return np.searchsorted(self.series, np.arange(len(self.ids) + 1, dtype=np.int32))

    def row(self, at: int) -> Floats:
        return np.array([column.values[at] for column in self.columns])

    def place(self, *rows: int) -> str:
        lines = list(dict.fromkeys(sorted(int(self.lines[row]) for row in rows)))
        return f"{self.noun}{'s' * (len(lines) > 1)} {' and '.join(map(str, lines))}"

    def note(self, report: Report, code: str, message: str, rows: Integers, warn: bool = False) -> None:
        """Report rows by their lines and their series."""
        if len(rows):
            lines = np.unique(self.lines[rows[:10_000]])
            report.note(code, message, warn=warn, lines=lines, **self.by_series(np.bincount(self.series[rows])))

    def by_series(self, counts: Integers) -> dict[str, object]:
        most = [i for i in np.argsort(-counts, kind="stable")[:EXAMPLES].tolist() if counts[i] and self.ids[i]]
        return {"count": int(counts.sum()), "unique_ids": [self.ids[i] for i in most], "counts": counts[most].tolist()}


@dataclass(frozen=True)
class Precedent:
    """What an earlier upload settled, for reading more rows of the same kind."""

    rules: Rules
    report: Report
    strict: bool = False  # the rows of a request, in which nothing is a title or a total
    added: Sequence[str] | None = None  # the columns that are new, where there may be any


def read(table: Table, options: FileOptions, precedent: Precedent | None, report: Report) -> Observations:
    """Read a table, whose columns are released on the way."""
    kinds = time_columns.column_kinds(table)
    options = _as_before(table, options, precedent) if precedent else options
    report.layout = "long"
    layouts.fill_down(table, kinds, report)
    in_header = None if options.layout == "long" else layouts.header_times(table, kinds, options.layout == "transposed")
    if in_header:
        table, names = layouts.melt(table, kinds, *in_header, report)
        time_format = "steps" if in_header[0] == "step" else options.time_format
        options = options.model_copy(update={"time_col": names, "layout": "long", "time_format": time_format})
        report.layout, kinds = "transposed", [*time_columns.column_kinds(table)[:-1], "number"]
    parts = time_columns.choose(table, kinds, options)
    table, times = _timed_rows(table, kinds, parts, options, precedent, report)
    for i in parts.values():
        table.release(i)
    report.rows_read = len(np.unique(table.lines)) if in_header else len(table)
    skipped = [
        table.need(name, "skip_col") for name in options.skip_col if not in_header or table.find(name) is not None
    ]
    free = [i for i in range(len(kinds)) if i not in parts.values() and i not in skipped]
    id_columns = _id_columns(table, kinds, free, times, options, precedent, report)
    series, names = ids.read(table, id_columns) if id_columns else (np.zeros(len(table), np.int32), [""])
    report.time_columns = [table.names[i] for i in parts.values()]
    report.id_columns = [table.names[i] for i in id_columns]
    report.skipped_columns = [table.names[i] for i in skipped]
    free = [i for i in free if i not in id_columns]
    for i in (*id_columns, *skipped):
        table.release(i)
    rules = precedent.rules if precedent else None
    columns = value_columns.read(table, kinds, free, options, rules, times, report)
    found = Observations(names, series, times, columns, table.lines, table.noun)
    _note_lookalikes(found, report)
    return _stacked(found, report) if options.layout == "wide" else found


def _note_lookalikes(found: Observations, report: Report) -> None:
    """Ids and labels are kept as written, though one that differs only in case or a final period may be a slip."""
    message = "Some differ only in letter case, width or a final period, and are kept apart."
    if alike := _lookalikes(found.ids):
        report.note("similar_ids", message, warn=True, count=len(alike), unique_ids=alike[:EXAMPLES])
    for column in found.columns:
        if alike := _lookalikes(column.labels or ()):
            report.note("similar_labels", message, warn=True, count=len(alike), column=column.name)


def _lookalikes(labels: Sequence[str]) -> list[str]:
    keys = [unicodedata.normalize("NFKC", label).casefold().removesuffix(".") for label in labels]
    counts = Counter(keys)
    return [label for label, key in zip(labels, keys, strict=True) if counts[key] > 1]


def _as_before(table: Table, options: FileOptions, precedent: Precedent) -> FileOptions:
    """Give columns the roles that they had in the first upload, where this file has them."""
    rules, first = precedent.rules, precedent.report

    def present(*choices: Sequence[str]) -> list[str]:
        return next((list(own) for own in choices if own and all(table.find(name) is not None for name in own)), [])

    is_long = any(table.find(name) is not None for name in (*rules.names, *(precedent.added or ())))
    time_col = present(["ds"] * ("ds" not in rules.names), first.time_columns if is_long else [])
    update = {
        "layout": options.layout
        or ("long" if is_long or precedent.strict else first.layout if first.layout != "long" else None),
        "time_col": options.time_col or time_col or ["none"] * (not rules.grid.has_times and not first.time_columns),
        "id_col": options.id_col
        or present(["unique_id"], first.id_columns)
        or ["none"] * (precedent.strict or is_long),
        "skip_col": [*options.skip_col, *(name for name in first.skipped_columns if present([name]))],
        "na_values": [*rules.na_values, *options.na_values],
    }
    if precedent.strict and not update["time_col"]:
        raise InvalidData("The rows have no ds. Give each its time.")
    return options.model_copy(update=update)


def _timed_rows(
    table: Table, kinds: Sequence[Kind], parts: Parts, options: FileOptions, precedent: Precedent | None, report: Report
) -> tuple[Table, Times | None]:
    strict, times = bool(precedent and precedent.strict), None
    if parts:
        settled, steps = (precedent.rules.times, not precedent.rules.grid.has_times) if precedent else (None, False)
        times = time_columns.read(table, parts, options, settled, steps, report)
        zone = precedent.rules.grid.timezone if precedent else getattr(options, "timezone", None)
        numbered_hours.to_clock(table, parts, times, zone)
        if not (keep := times.valid).all():
            junk.check_timeless(table, kinds, parts, keep, strict, report)
            times = times.take(keep)
    else:
        keep = (
            np.ones(len(table), bool)
            if strict or report.format not in ("csv", "workbook")
            else junk.data_rows(table, kinds, report)
        )
        report.note("no_times", "No column holds times, so the rows are steps in their order. time_col picks one.")
    if not keep.all():
        whole, table = table, table.take(keep)
        whole.columns.clear()
    junk.check_lengths(table, report)
    return table, times


def _id_columns(
    table: Table,
    kinds: Sequence[Kind],
    free: Sequence[int],
    times: Times | None,
    options: FileOptions,
    precedent: Precedent | None,
    report: Report,
) -> list[int]:
    if options.id_col == ["none"] and "none" not in table.names:
        return []
    if options.id_col:
        given = list(dict.fromkeys(table.need(name, "id_col") for name in options.id_col))
        if not set(given) <= set(free):
            raise InvalidData("id_col: a column cannot also be in time_col or skip_col.")
        return given
    chosen = ids.choose(table, kinds, free, times.wall if times else None)
    names = [table.names[i] for i in chosen]
    if names and names != ["unique_id"]:
        report.note("id_columns", f"Series are told apart by {listed(names)}. id_col picks other columns.")
    return chosen


def _stacked(found: Observations, report: Report) -> Observations:
    """Make each column of numbers a series of `y`. Columns of text go with every series."""
    numeric = [column for column in found.columns if column.labels is None]
    if not numeric:
        raise InvalidData("layout: no column holds numbers, so none can be a series. Leave layout out.")
    report.layout, count = "wide", len(numeric)
    check_size(len(found) * count, len(found.columns) - count + 1)
    names = [f"{own}/{column.name}" if own else column.name for column in numeric for own in found.ids]
    series, names = ranked(
        (np.arange(count, dtype=np.int32)[:, None] * len(found.ids) + found.series).ravel().astype(np.int32), names
    )
    times = found.times and found.times.take(np.tile(np.arange(len(found), dtype=np.int32), count))
    columns = [
        replace(column, values=np.tile(column.values, count)) for column in found.columns if column.labels is not None
    ]
    target = replace(numeric[0], name=layouts.VALUE, values=np.concatenate([column.values for column in numeric]))
    return Observations(names, series, times, [target, *columns], np.tile(found.lines, count), found.noun)
