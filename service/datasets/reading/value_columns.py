"""Decide which columns are numbers, which are categories and which are left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elman_engine.streaming import Floats
from service.datasets import limits
from service.datasets.numbers import SHORT, Mark, NumberSpelling
from service.datasets.reading import time_parts, values, words
from service.datasets.reading.kinds import Kind
from service.datasets.reading.room import past_limit
from service.datasets.reading.table import Table, listed
from service.datasets.reading.time_cells import Times
from service.datasets.report import Report
from service.datasets.rules import Rules, quoted
from service.datasets.schemas import FileOptions
from service.errors import InvalidData


@dataclass
class Values:
    name: str
    values: Floats
    labels: list[str] | None = None
    spelling: NumberSpelling = NumberSpelling()  # noqa: RUF009 (frozen)


def read(
    table: Table,
    kinds: Sequence[Kind],
    free: Sequence[int],
    options: FileOptions,
    rules: Rules | None,
    times: Times | None,
    report: Report,
) -> list[Values]:
    """Read the `free` columns. Under `rules`, those that the rules know keep their names and kinds."""
    known = {i: at for at, name in enumerate(rules.names if rules else ()) if (i := table.find(name)) is not None}
    as_text = {table.need(name, "text_col") for name in getattr(options, "text_col", ())}
    as_text |= {i for i, at in known.items() if rules and rules.columns[at].categories is not None}
    used = [i for i in free if i in known or i in as_text or not _left_out(table, i, kinds[i], len(free), report)]
    if len(used) > limits.MAX_COLUMNS and options.layout != "wide":
        raise past_limit("value columns", limits.MAX_COLUMNS, "If each column is a series, set layout=wide")
    numeric = [
        i
        for i in used
        if i not in as_text and (i in known or values.holds_numbers(table.columns[i], options.na_values))
    ]
    evidence = {i: values.evidence(table.columns[i], options.na_values) for i in numeric}
    marks = {own.mark for own in evidence.values() if own.mark}
    order = times.spelling.order if times else None
    found = []
    for i in used:
        if i in evidence:
            before = rules.spelling(known.get(i, 0)) if rules else None
            fallback = before.decimal if before else _customary_mark(order, report.separator, evidence[i])
            mark = options.decimal or values.decimal_mark(table, i, evidence[i], marks, report.separator, fallback)
            spelling = NumberSpelling(mark, (before and before.unit) or evidence[i].unit)
            column = _numbers(table, i, spelling, options, len(used) > 1 and i not in known, report)
        else:
            column = _categories(table, i, options, i in as_text, report)
        if column:
            found.append(replace(column, name=rules.names[known[i]]) if rules and i in known else column)
        table.release(i)
    if not found:
        remedy = "Check separator, header_row, time_col and id_col"
        raise InvalidData(f"No column is left to hold values. The columns are {listed(table.names)}. {remedy}.")
    _note_spellings(found, report)
    return found


def _customary_mark(order: str | None, separator: str | None, own: values.Evidence) -> Mark | None:
    """Where the month comes first, decimals follow a point. Where the day does, between semicolons, a comma is one."""
    return "." if order == "mdy" else "," if (order, separator, own.either) == ("dmy", ";", ",") else None


def _skip(table: Table, i: int, why: str, report: Report, warn: bool = False) -> None:
    report.skipped_columns.append(table.names[i])
    if len(report.skipped_columns) <= 50:
        report.note("skipped_column", f"Left out a column: {why}.", warn=warn, column=table.names[i])


def _left_out(table: Table, i: int, kind: Kind, n_columns: int, report: Report) -> bool:
    if kind in ("time", "clock") and n_columns > 1:
        _skip(table, i, "it holds other times. time_col picks it", report)
        return True
    if kind == "text" and n_columns > 1 and time_parts.counts_periods(table, i):
        _skip(table, i, "it counts periods and names no date", report)
        return True
    return False


def _numbers(
    table: Table, i: int, spelling: NumberSpelling, options: FileOptions, optional: bool, report: Report
) -> Values | None:
    read = values.numbers(table, i, spelling, options.na_values)
    if optional and not table.headers[i] and np.isnan(read).all():
        return None
    if (
        optional
        and words.numbers_rows(table.headers[i])
        and _counts_rows(read)
        and (table.headers[i] or report.header_row or report.format != "csv")
    ):
        return _skip(table, i, "it numbers the rows", report)  # type: ignore[func-returns-value]
    if (code := values.likely_code(read)) is not None and len(report.notes) < 100:
        rows = np.flatnonzero(read == code)
        message = f"{code:g} stands far from all other values. If it means missing, set na_values={code:g}."
        report.note(
            "likely_missing_code", message, warn=True, column=table.names[i], count=len(rows), lines=table.lines[rows]
        )
    return Values(table.names[i], read, None, spelling)


def _counts_rows(read: Floats) -> bool:
    """Whether numbers rise by one from row to row, as an index does that may have been filtered or joined."""
    start = read[:1000]
    return not np.any(start % 1) and (
        np.sum(np.abs(np.diff(start)) == 1) >= (len(start) - 1) / 2
        or np.array_equal(np.sort(read), np.arange(len(read)))
    )


def _categories(table: Table, i: int, options: FileOptions, required: bool, report: Report) -> Values | None:
    found = values.labels(table.columns[i], options.na_values)
    if found is None and required:
        limit = f"{limits.MAX_CATEGORIES:,} labels of {limits.MAX_LABEL_CHARACTERS} characters"
        raise InvalidData(f"Column {quoted(table.names[i])} has more than the limit of {limit}. Name it in skip_col.")
    if found is None or (not required and len(found[1]) > max(50, 0.9 * len(table))):
        return _skip(table, i, "it holds free text, with too many labels for a category", report, warn=True)  # type: ignore[func-returns-value]
    if not required and len(report.notes) < 100:
        report.note("categories", "Read a column of text as categories.", count=len(found[1]), column=table.names[i])
    return Values(table.names[i], *found)


def _note_spellings(found: Sequence[Values], report: Report) -> None:
    if any(column.spelling.decimal == "," for column in found):
        report.note("decimal_comma", "Numbers are read with a decimal comma.")
    for column in [column for column in found if column.spelling.unit][:50]:
        unit = (
            "K, M and B as multiples"
            if column.spelling.unit == SHORT
            else f"numbers in the unit {quoted(column.spelling.unit)}"
        )
        report.note("unit", f"Read {unit}.", column=column.name)
