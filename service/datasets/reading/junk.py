"""Tell rows that are no data, such as notes, totals and repeated headers, from data with a fault."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elman_engine.streaming import Integers
from service.datasets.reading import header, words
from service.datasets.reading.kinds import Kind, kind
from service.datasets.reading.table import Table, is_text, sample, texts
from service.datasets.reading.time_columns import UNREADABLE
from service.datasets.reading.time_parts import Parts
from service.datasets.report import Report
from service.datasets.timing import Mask
from service.errors import InvalidData

_FOOTER_ROWS = 100
_AT_ONCE = 10_000


def _empty(table: Table) -> Mask:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        if empty.any():
            blank = (
                pc.equal(pc.utf8_trim_whitespace(column.cast(pa.string())), "") if is_text(column) else column.is_null()
            )
            empty &= blank.fill_null(True).to_numpy()
    return empty


def _rows(table: Table, rows: Integers) -> list[tuple[str, ...]]:
    return list(zip(*map(texts, table.take(rows).columns), strict=True))


def check_timeless(
    table: Table, kinds: Sequence[Kind], parts: Parts, valid: Mask, strict: bool, report: Report
) -> None:
    """Refuse a row without a time if it holds a reading, unless it sums up the rows above it."""
    rows = np.flatnonzero(~valid)
    if not strict:
        rows = rows[~_empty(table.take(rows))]
    last = len(valid) - 1 - int(valid[::-1].argmax()) if valid.any() else len(valid)
    readings = [i for i, own in enumerate(kinds) if own == "number" and i not in parts.values()]
    totals = []
    for start in range(0, len(rows), _AT_ONCE):
        for row, cells in zip(
            rows[start : start + _AT_ONCE].tolist(), _rows(table, rows[start : start + _AT_ONCE]), strict=True
        ):
            written = " ".join(cells[i] for i in parts.values())
            dated = len(re.findall(r"\d", written)) > max(len(re.findall(r"[^\W\d]", written)) - 3, 0)
            numbers = any(kind(cells[i]) == "number" and cells[i] != table.headers[i] for i in readings)
            is_comment = not dated and bool(re.match(r"#[ a-z]", cells[0]))
            holds = (numbers and not is_comment) or (dated and not readings)
            is_total = any(map(words.TOTAL.match, cells)) or (
                last < row and len(valid) - last <= _FOOTER_ROWS and not dated
            )
            if strict or not valid.any() or (holds and not is_total):
                column = next(
                    (i for i in parts.values() if kind(cells[i]) in ("missing", "text")), next(iter(parts.values()))
                )
                raise table.refusal(
                    row, column, UNREADABLE if len(parts) == 1 else f'is part of "{written[:60]}", which {UNREADABLE}'
                )
            totals += [row] * holds
    if not valid.any():
        raise header.no_rows()
    _note(table, np.setdiff1d(rows, totals), np.array(totals, np.int64), int((~valid).sum()) - len(rows), report)


def data_rows(table: Table, kinds: Sequence[Kind], report: Report) -> Mask:
    """Pick the data of a table without times, where a row of empty cells is still a step."""
    empty = _empty(table)
    keep = ~empty if table.has_blank_lines and len(kinds) > 1 else np.ones(len(table), bool)
    notes, totals = [], []
    tail = np.flatnonzero(~empty)[-_FOOTER_ROWS:]
    for row, cells in reversed(list(zip(tail.tolist(), _rows(table, tail), strict=True))):
        if words.TOTAL.match(cells[0]) and not any(
            map(words.TOTAL.match, sample(table.columns[0].slice(0, min(row, 30))))
        ):
            totals.append(row)
        elif (
            kind(cells[0]) == "text"
            and "number" in kinds
            and not any(cells[1:])
            and (" " in cells[0] or cells[0][0] in "#`" or (kinds[0] == "number" and len(cells) > 1))
        ):
            notes.append(row)
        else:
            keep[row + 1 :] = False
            break
    else:
        raise header.no_rows()
    _note(table, np.array(notes[::-1], np.int64), np.array(totals[::-1], np.int64), int((empty & ~keep).sum()), report)
    return keep


def _note(table: Table, notes: Integers, totals: Integers, empty: int, report: Report) -> None:
    if empty:
        report.note("empty_rows", "Skipped empty rows.", count=empty)
    if len(notes):
        report.note("skipped_rows", "Skipped rows that hold no reading.", count=len(notes), lines=table.lines[notes])
    if len(totals):
        message = "Skipped rows with numbers and no time, as totals."
        report.note("total_rows", message, warn=True, count=len(totals), lines=table.lines[totals])


def check_lengths(table: Table, report: Report) -> None:
    """Refuse a row of data with more fields than the header, since its cells may have shifted."""
    if table.overlong and len(long := np.intersect1d(table.overlong, table.lines)):
        problem = f"has more fields than the header's {len(table.names)}"
        remedy = "Put quotes around cells that hold the separator, or set separator or header_row"
        raise InvalidData(f"Line {long[0]} {problem}. {remedy}.", line=int(long[0]))
    if table.short and len(short := np.intersect1d(table.short, table.lines)):
        message = "Some rows have fewer fields than the header. Their last values count as missing."
        report.note("short_rows", message, warn=True, count=len(short), lines=short)
