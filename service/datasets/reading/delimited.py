"""Take CSV and its relatives apart. Every cell stays text."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from service.datasets import limits
from service.datasets.reading import header
from service.datasets.reading.header import Row
from service.datasets.reading.kinds import kind, usual_kind
from service.datasets.reading.room import check_size, past_limit
from service.datasets.reading.table import Cells, Table, texts
from service.datasets.report import Report
from service.datasets.schemas import FileOptions
from service.errors import InvalidData

_SEPARATORS = ("\t", ";", "|", ",")
_NONE = "\x1f"  # splits nothing, for a file of one column
_HEAD_BYTES = 2**20
_BLOCK_BYTES = 2 * 2**20
_CODED = pa.dictionary(pa.int32(), pa.string())
_CODED_BYTES, _CODED_COLUMNS = 8 * 2**20, 100


def read(path: Path, options: FileOptions, report: Report) -> Table:
    """Read a file of UTF-8 text, which may be rewritten."""
    head = _head(path)
    separator = _given(options.separator) or _separator(head)
    report.format, report.separator = "csv", None if separator == _NONE else separator
    if separator == " " or any(f'{separator} "' in line for line in head):
        _remove_padding(path, separator)
        head = _head(path)
    rows, lines = _split(head, separator)
    found = header.find(rows, lines, options.header_row, report)
    first_line = lines[found.start]
    width = len(next(iter(header.body(rows[found.start :])), found.names))
    all_lines, has_quotes = _scan(path)
    n_lines = all_lines - first_line + 1
    check_size(n_lines, max(width, len(found.names)))
    start = sum(len(line.encode()) for line in head[: first_line - 1])
    types = _types(path, start, separator, width)
    table = _table(*_parse(path, start, separator, types, has_quotes), separator, found.names, first_line)
    if len(table) < n_lines:
        _count_inner_lines(table, separator)
    table.has_blank_lines = any(not row for row in rows[found.start : -1])
    return table


def _remove_padding(path: Path, separator: str) -> None:
    """Remove the spaces that align columns, or that stand between a separator and a quote."""
    if separator == " ":
        path.write_bytes(re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", path.read_bytes())))
    else:
        padding = rb'("[^"]*")|(?<=%s) +(?=")' % re.escape(separator.encode())
        path.write_bytes(re.sub(padding, rb"\1", path.read_bytes()))


def _scan(path: Path) -> tuple[int, bool]:
    """Count the lines, and look for quotes."""
    feeds, returns, has_quotes, last = 0, 0, False, b""
    with path.open("rb") as file:
        while piece := file.read(2**18):
            codes, last, has_quotes = np.frombuffer(piece, np.uint8), piece[-1:], has_quotes or b'"' in piece
            feeds += int(np.count_nonzero(codes == 10))
            returns += int(np.count_nonzero(codes == 13)) if b"\r" in piece else 0
    return max(feeds, returns) + (last not in b"\r\n"), has_quotes


def _given(separator: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator and (len(separator) > 1 or not separator.isascii() or separator in '"\r\n'):
        raise InvalidData("separator: give one ASCII character, tab or space.")
    return separator


def _head(path: Path) -> list[str]:
    with path.open("rb") as file:
        data = file.read(_HEAD_BYTES + 1)
    text = data[:_HEAD_BYTES].decode(errors="ignore")
    lines = list(islice(io.StringIO(text, newline=""), header.HEAD_ROWS + 1))
    if len(lines) < 3 and len(data) > _HEAD_BYTES:
        raise InvalidData(f"The first lines are longer than the limit of {_HEAD_BYTES // 2:,} bytes. Send a table.")
    return lines[:-1] if len(data) > _HEAD_BYTES else lines


def _split(lines: Sequence[str], separator: str) -> tuple[list[Row], list[int]]:
    """Return rows, and the number of the line that each starts on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ")
    rows: list[Row] = []
    starts = [1]
    try:
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num + 1)
    except csv.Error as error:
        raise _open_quote(starts[-1]) from error
    return rows, starts[:-1]


def _open_quote(line: int) -> InvalidData:
    return InvalidData(f"Line {line}: a quote is never closed, or a cell is far too long. Fix the line.", line=line)


def _separator(lines: list[str]) -> str:
    """Choose the separator that frees the most numbers and times, in rows of one length."""
    if lines and (declared := re.fullmatch(r'"?sep=([ -!#-~\t])"?[,;\s]*', lines[0], re.IGNORECASE)):
        return declared[1]
    lines = lines[:20] + lines[20 :: len(lines) // 100 + 1] if not any(line.count('"') % 2 for line in lines) else lines
    scores = {mark: _score(lines, mark) for mark in _SEPARATORS if any(mark in line for line in lines)}
    best = max(scores, key=lambda mark: scores[mark], default=_NONE)
    alone = [kind(row[0]) for row in _split(lines, _NONE)[0] if row]
    if sum(own != "text" for own in alone) > len(alone) / 2 or alone[1:] == ["number"]:
        # One column of numbers such as 1,5, unless a header has the separator too.
        named = [line for line, own in zip(filter(str.strip, lines), alone, strict=False) if own == "text"]
        if named and not any(best in line for line in named) and not any(own == "time" for own in alone):
            return _NONE
    _, typed, split = scores.get(best, (False, 0, 0))
    if typed or split > 0.9:
        return best
    return " " if _score([line.strip() for line in lines], " ")[1] else _NONE


def _score(lines: Sequence[str], separator: str) -> tuple[bool, float, float]:
    try:
        rows = [row for row in _split(lines, separator)[0] if row]
    except InvalidData:
        return False, 0, 0
    typical = header.body(rows)
    if not typical or len(typical[0]) < 2:
        return False, 0, 0
    typed = sum(kind(cell) != "text" and bool(cell.strip()) for row in typical for cell in row[:40]) / len(typical)
    # The header has as many fields as the rows, which a comma within their dates or numbers does not give.
    kinds = {i: usual_kind(row[i] for row in typical) for i in range(min(len(typical[0]), 40))}
    named = any(
        len(row) == len(typical[0]) and own not in ("text", "missing") and kind(row[i]) not in (own, "missing")
        for row in rows[:20]
        for i, own in kinds.items()
    )
    return named and typed > 0, round(typed, 1), sum(len(row) == len(typical[0]) for row in rows) / len(rows)


def _read_csv(file: Any, separator: str, types: list[Any], has_quotes: bool, on_ragged: Any) -> Any:
    keys = [str(i) for i in range(len(types))]
    return pyarrow.csv.read_csv(
        file,
        # Only on one thread does pyarrow know a ragged row's number.
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=not on_ragged, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False, invalid_row_handler=on_ragged
        ),
        # The text is known to be UTF-8.
        pyarrow.csv.ConvertOptions(column_types=dict(zip(keys, types, strict=True)), check_utf8=False),
    )


def _types(path: Path, start: int, separator: str, width: int) -> list[Any]:
    """Hold a large file's column as codes where its cells repeat, as the ids and times of many series do."""
    types = [pa.string()] * width
    if path.stat().st_size > _CODED_BYTES and width <= _CODED_COLUMNS:
        with suppress(pa.ArrowInvalid), path.open("rb") as file:
            file.seek(start)
            block = pa.BufferReader(file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES))
            columns = _read_csv(block, separator, types, True, lambda _: "skip").columns
            return [_CODED if _repeats(column) else pa.string() for column in columns]
    return types


def _repeats(column: Cells) -> bool:
    # Short numbers are read as fast as they are looked up.
    is_plain = all(kind(cell) in ("number", "missing") and len(cell) < 8 for cell in texts(column.slice(0, 20)))
    return not is_plain and 3 * len(pc.unique(column)) < len(column)


def _parse(path: Path, start: int, separator: str, types: list[Any], has_quotes: bool) -> tuple[Any, dict[int, str]]:
    """Return the rows that have a field for each type, and the text of the others by their place."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip" if len(ragged) <= limits.MAX_RAGGED_ROWS else "error"

    for on_ragged in (None, set_aside) if path.stat().st_size > _BLOCK_BYTES else (set_aside,):
        with suppress(pa.ArrowInvalid), pa.OSFile(str(path)) as file:
            file.seek(start)
            return _read_csv(file, separator, types, has_quotes, on_ragged), ragged
    if len(ragged) > limits.MAX_RAGGED_ROWS:
        remedy = f"Give each row {len(types)} fields, or set separator"
        raise past_limit("rows of another length than the first ones", limits.MAX_RAGGED_ROWS, remedy)
    raise InvalidData("A quote is never closed, or a line is far too long. Check the file.")


def _table(parsed: Any, ragged: dict[int, str], separator: str, names: list[str], first_line: int) -> Table:
    width = parsed.num_columns
    blank = [pa.chunked_array([pa.repeat("", len(parsed))])] * (len(names) - width) if len(names) > width else []
    columns = parsed.columns + blank
    table = Table(names, columns[: len(names)], np.arange(first_line, first_line + len(parsed), dtype=np.int32))
    extra = np.zeros(len(parsed), bool)
    for column in columns[len(names) :]:
        extra |= pc.not_equal(pc.utf8_trim_whitespace(column.cast(pa.string())), "").to_numpy()
    kept = table.lines
    if ragged:
        kept = _put_back(table, ragged, separator, first_line)
    table.overlong = sorted(table.overlong + kept[extra].tolist())
    return table


def _put_back(table: Table, ragged: dict[int, str], separator: str, first_line: int) -> Any:
    """Fit rows of another length in at their places, and return the lines of the others."""
    width, total = len(table.columns), len(table) + len(ragged)
    rows = [next(iter(_split([text], separator)[0]), []) for text in ragged.values()]
    for at, text, row in zip(ragged, ragged.values(), rows, strict=True):
        if text.count('"') % 2 and re.search(r"[\r\n].*\d", text):
            raise _open_quote(first_line + at)
        if header.filled(row) > width:
            table.overlong.append(first_line + at)
        elif len(row) < header.filled(table.headers) and header.filled(row):
            table.short.append(first_line + at)
    others = np.delete(np.arange(total), list(ragged))
    order = np.argsort(np.concatenate([others, list(ragged)]), kind="stable")
    at_end = min(ragged) == len(table)
    for i, column in enumerate(table.columns):
        added = pa.array([row[i] if i < len(row) else "" for row in rows], column.type)
        joined = pa.chunked_array([*column.chunks, added])
        table.columns[i] = joined if at_end else joined.take(order)
    table.lines = np.arange(first_line, first_line + total, dtype=np.int32)
    return others + first_line


def _count_inner_lines(table: Table, separator: str) -> None:
    """Keep line numbers true below cells that span lines, and refuse a cell that has swallowed rows."""
    inner = np.zeros(len(table), np.int32)
    row_like = (
        rf"[\r\n](?:[^\r\n]*{re.escape(separator)}){{{min(len(table.columns) - 1, 50)}}}[^\r\n]*\d|[\r\n][-\d]\S*\d"
    )
    for column in (own.cast(pa.string()) for own in table.columns):
        breaks = pc.count_substring_regex(column, r"\r\n?|\n").to_numpy()
        if breaks.any() and (row := pc.index(pc.match_substring_regex(column, row_like), True).as_py()) >= 0:
            raise _open_quote(int(table.lines[row]))
        inner += breaks
    moved = table.lines + np.cumsum(inner, dtype=np.int32) - inner
    table.overlong, table.short = (
        moved[np.array(own, int) - table.lines[0]].tolist() for own in (table.overlong, table.short)
    )
    table.lines = moved
