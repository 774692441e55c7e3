"""Make tables of JSON documents, and of other rows of typed cells."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from service.datasets.reading import header, nesting
from service.datasets.reading.room import check_size
from service.datasets.reading.table import Cells, Table, tidy
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.errors import InvalidData

_DEPTH = 4
_SHAPE = 'Send a list of rows such as [{"ds": "2026-03-01", "y": 4.2}], or an object of columns of one length.'


def read_json(data: bytes, header_row: int | None, report: Report) -> Table:
    report.format = "json"
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _broken(error.lineno, error) from error
        report.format = "jsonl"
        return _read_lines(data)
    except (RecursionError, ValueError) as error:
        raise InvalidData(f"The JSON is nested too deeply, or holds a number that is too long. {_SHAPE}") from error
    tables = sorted(_tables(document, ""), key=lambda table: -table[1]) or [("", 0, [document])]
    path, size, found = tables[0]
    if path:
        report.note(
            "json_path",
            "Read the largest table in the document, and nothing around it.",
            warn=any(2 * other > size for _, other, _ in tables[1:]),
            column=tidy(path[1:]).encode(errors="replace").decode(),
        )
    if isinstance(found, list) and found and all(isinstance(row, list) for row in found):
        if not any(row and isinstance(row[0], dict) for row in found):
            return of_lists(found, 1, header_row, report)
        found = [row for series in found for row in series]
    return of_json(nesting.spread(found) if isinstance(found, list) else found)


def _broken(line: int, error: Exception) -> InvalidData:
    return InvalidData(
        f"Line {line}: the JSON is not valid ({getattr(error, 'msg', 'too large')}). {_SHAPE}", line=line
    )


def _read_lines(data: bytes) -> Table:
    rows, lines = [], []
    for number, line in enumerate(data.splitlines(), 1):
        try:
            if line.strip():
                rows.append(json.loads(line.decode()))
                lines.append(number)
        except (RecursionError, ValueError) as error:
            raise _broken(number, error) from error
    if (readings := nesting.spread(rows)) is not rows:
        return of_json(readings)
    table = of_json(rows)
    table.lines, table.noun = np.array(lines, np.int32), "Line"
    return table


def _tables(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, int, Any]]:
    """Yield whatever in a document may be the table: its path, its size and itself."""
    if isinstance(value, list):
        if path and len(value) == 1 and isinstance(value[0], dict) and (inner := nesting.wrapped(value[0])):
            yield from _tables(value[0][inner], f"{path}.{inner}", depth + 1)
        elif not path or (value and isinstance(value[0], dict | list)):
            # A list that describes the columns may be the longer one, but it has no digits.
            yield path, len(value) * bool(not path or re.search(r"\d", str(value[0]))), value
    elif isinstance(value, dict) and value and depth < _DEPTH:
        own = list(value.values())
        lengths = {len(column) if isinstance(column, list | dict) else -1 for column in own}
        if isinstance(names := value.get("columns"), list) and isinstance(rows := value.get("data"), list) and rows:
            index = {"": value["index"]} if isinstance(value.get("index"), list) else {}
            if all(isinstance(row, list) and len(row) == len(names) for row in rows):
                yield (
                    path,
                    len(rows),
                    index | dict(zip(map(str, names), map(list, zip(*rows, strict=True)), strict=True)),
                )
        elif all(isinstance(column, list) and not (column and isinstance(column[0], dict)) for column in own):
            yield path, max(lengths), value
        elif len(lengths) == 1 and all(isinstance(cells, dict) and _is_flat(cells) for cells in own):
            yield path, max(len(own), *lengths), _keyed(value)
        elif path and len(own) > 2 and _is_flat(value) and all(key[:1].isdigit() for key in value):
            yield path, len(own), {"": list(value), path.rpartition(".")[2]: own}
        elif not path and _is_flat(value) and all(key[:1].isdigit() for key in value):
            yield path, len(own), {"": list(value), "y": own}
        else:
            for key, part in value.items():
                yield from _tables(part, f"{path}.{key}", depth + 1)


def _is_flat(cells: Mapping[str, Any]) -> bool:
    return not any(isinstance(cell, dict | list) for cell in cells.values())


def _keyed(value: dict[str, dict[str, Any]]) -> Any:
    """Read an object of objects. Whichever keys start with a digit, times or row numbers, are the rows."""
    if all(key[:1].isdigit() for key in value):
        return [{"": key} | row for key, row in value.items()]
    keys = list(dict.fromkeys(key for column in value.values() for key in column))
    return {"": keys} | {name: [column.get(key) for key in keys] for name, column in value.items()}


def of_json(rows: Sequence[Any] | Mapping[str, Any]) -> Table:
    """Read a list of rows, or an object of columns."""
    if not isinstance(rows, Mapping):
        is_object = [isinstance(row, Mapping) for row in rows]
        if any(is_object) and not all(is_object):
            raise InvalidData(f"Row {is_object.index(False) + 1} is not an object. {_SHAPE}")
        rows = _by_key(rows) if any(is_object) else {"y": list(rows)}
    lengths = {len(cells) if isinstance(cells, list) else -1 for cells in rows.values()}
    if len(lengths) > 1 or -1 in lengths:
        raise InvalidData(f"The columns are not lists of one length. {_SHAPE}")
    if not (length := max(lengths, default=0)):
        raise header.no_rows()
    flat = []
    for name, cells in rows.items():
        for column in _flatten(name, cells, 0):
            flat.append(column)
            check_size(length, len(flat))
    names = texts_of([name for name, _ in flat]).to_pylist()
    columns = [typed(cells) for _, cells in flat]
    return Table([tidy(name) for name in names], columns, np.arange(1, length + 1, dtype=np.int32), "Row")


def _by_key(rows: Sequence[Any]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row or ())
    check_size(len(rows), len(names))
    return {name: [row.get(name) if row else None for row in rows] for name in names}


def _flatten(name: str, cells: list[Any], depth: int) -> Iterator[tuple[str, list[Any]]]:
    """An array-valued `x` stands for `x0`, `x1` and so on, and an object-valued one for `x.key`."""
    types = set(map(type, cells)) - {type(None)}
    if not types & {list, dict}:
        yield name, cells
        return
    shapes = [None if cell is None else len(cell) if isinstance(cell, list) else type(cell) for cell in cells]
    usual = next(shape for shape in shapes if shape is not None)
    odd = next((row for row, shape in enumerate(shapes) if shape not in (None, usual)), None)
    if odd is not None or depth == _DEPTH:
        place = f"Row {(odd or 0) + 1}, column {quoted(name)}"
        raise InvalidData(f"{place}: the value is nested unlike the others, or too deeply. Give all rows one shape.")
    if isinstance(usual, int):
        check_size(len(cells), usual)
        for i in range(usual):
            yield from _flatten(f"{name}{i}", [cell and cell[i] for cell in cells], depth + 1)
    else:
        for key, inner in _by_key(cells).items():
            yield from _flatten(f"{name}.{key}", inner, depth + 1)


def of_lists(rows: Sequence[Sequence[Any]], first_line: int, header_row: int | None, report: Report) -> Table:
    """Read rows of cells, which may have titles and a header above them, as a sheet has."""
    width = max(map(len, rows), default=0)
    check_size(len(rows), width)
    head = [texts_of(row).to_pylist() for row in rows[: header.HEAD_ROWS]]
    found = header.find(head, range(first_line, first_line + len(head)), header_row, report)
    rows = rows[found.start :]
    columns = [typed([row[i] if i < len(row) else None for row in rows]) for i in range(width)]
    lines = np.arange(len(rows), dtype=np.int32) + first_line + found.start
    return Table((found.names + [""] * width)[:width], columns, lines, "Row")


def typed(cells: Sequence[Any]) -> Cells:
    """Keep a column of numbers as numbers, and write any other as text."""
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        try:
            return pa.chunked_array([pa.array(cells, pa.float64() if float in types else pa.int64())])
        except (OverflowError, pa.ArrowInvalid):
            pass
    return pa.chunked_array([texts_of(cells)])


def texts_of(cells: Sequence[Any]) -> Cells:
    try:
        return pa.array([cell if type(cell) is str else _text(cell) for cell in cells], pa.string())
    except UnicodeEncodeError as error:
        raise InvalidData("The text holds half of a surrogate pair. Remove it.") from error


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        # As text, 1.234 could be taken for a thousand.
        text = repr(cell).removesuffix(".0")
        return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    if isinstance(cell, dict | list):
        raise InvalidData(f"A row that is a list holds {quoted(cell)}, which is no plain value. {_SHAPE}")
    if isinstance(cell, datetime):
        # A sheet holds times as fractions of a day, which may fall a moment short.
        near = cell + timedelta(milliseconds=2) if cell.year < 9999 else cell
        return (near.replace(microsecond=0) if near.microsecond <= 4000 else cell).isoformat()
    if isinstance(cell, time):
        cell = timedelta(hours=cell.hour, minutes=cell.minute, seconds=cell.second, microseconds=cell.microsecond)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)
