"""Find where the data begins below titles and notes, and which row names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from service.datasets.reading import words
from service.datasets.reading.kinds import Kind, kind, usual_kind
from service.datasets.reading.room import check_width
from service.datasets.reading.table import tidy
from service.datasets.report import Report
from service.errors import InvalidData

Row = Sequence[str]

HEAD_ROWS = 1100
_PROFILED_COLUMNS = 60
_HEADER_ROWS = 12


@dataclass(frozen=True)
class Header:
    names: list[str]
    start: int  # the first row of data


def no_rows() -> InvalidData:
    return InvalidData("The file has no rows of data. Send a table with at least one row below its header.")


def filled(row: Row) -> int:
    """The row's length without empty cells at its end."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def body(rows: Sequence[Row]) -> list[Row]:
    """Pick rows that are most likely data: some of those with digits, and of their usual length."""
    rows = [row for row in rows if filled(row) and not row[0].startswith("# ")]
    # An odd stride, so that rows which alternate are all seen.
    rows = rows[:: len(rows) // 150 | 1]
    rows = [row for row in rows if any(kind(cell) not in ("text", "missing") for cell in row[:8])] or rows
    if not rows:
        return []
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    usual = [row for row in rows if len(row) == width]
    usual = usual[len(usual) // 3 or len(usual) > 1 :]
    return usual[:: len(usual) // 30 + 1]


def find(rows: Sequence[Row], lines: Sequence[int], header_row: int | None, report: Report) -> Header:
    """Look at the first rows of a file. `lines` are their numbers."""
    typical = body(rows)
    if not typical:
        raise no_rows()
    check_width(max(map(len, typical)))
    width = max(map(filled, typical))
    if header_row is None:
        kinds = [usual_kind(row[i] for row in typical) for i in range(min(width, _PROFILED_COLUMNS))]
        start = _first_data_row(rows, kinds)
        block = _header_block(rows, start, width)
        at = max(reversed(block), key=lambda i: _merit(rows[i], kinds), default=None)
        if at is not None and width == 1 and not words.is_unit(rows[start - 1][0] if rows[start - 1] else "-"):
            start = at + 1
    else:
        start = next((i for i, line in enumerate(lines) if line > header_row), len(rows))
        at = start - 1 if start else None
        block = [start - 1] if start else []
    if start >= len(rows):
        raise no_rows()
    if skipped := [lines[i] for i in range(start) if i != at and filled(rows[i])]:
        message = "Skipped titles, units or notes above the data."
        numbers = at is not None and any(kind(cell) == "number" for row in rows[at + 1 : start] for cell in row)
        report.note("title_rows", message, warn=numbers, count=len(skipped), lines=skipped)
    if at is None:
        report.note("no_header", "No row names the columns, so they are numbered. header_row picks one.", warn=True)
        return Header([""] * width, start)
    report.header_row = lines[at]
    names = _names(rows[at], [rows[i] for i in reversed(block) if i != at])
    if names[0] == "#" and len(names) == len(typical[0]) + 1:
        del names[0]
    if len(names) == width - 1 and [row[0] for row in rows[start : start + 2] if row] == ["1", "2"]:
        names.insert(0, "")  # as R writes its row names
    return Header(names, start)


def _first_data_row(rows: Sequence[Row], kinds: Sequence[Kind]) -> int:
    used = [i for i, row in enumerate(rows) if filled(row)]
    if not {"number", "time", "clock"}.intersection(kinds):
        return next((i for i in used if filled(rows[i]) >= len(kinds)), used[0]) + 1
    for i, following in zip(used, [*used[1:], None], strict=True):
        likeness = _likeness(rows[i], kinds)
        if likeness == 2 or (likeness and (following is None or _likeness(rows[following], kinds))):
            break
    else:
        return used[0] + 1
    # Without times, rows whose numbers are missing are still steps, and a lone bad row is not a header.
    if "time" not in kinds:
        above = [j for j in used if j < i]
        while len(above) > 1 and not _has_text(rows[above[-1]], kinds) and filled(rows[above[-2]]) >= len(kinds):
            i = above.pop()
        if len(above) > 2 and all(_likeness(rows[j], kinds) for j in above[1:-1]):
            i = above[1]
    return i


def _has_text(row: Row, kinds: Sequence[Kind]) -> bool:
    return any(usual == "number" and kind(cell) != "missing" for cell, usual in zip(row, kinds, strict=False))


def _likeness(row: Row, kinds: Sequence[Kind]) -> int:
    """2 for a row that is surely data, 1 for one that may be, else 0."""
    pairs = list(zip(row, kinds, strict=False))
    numbers = Counter(kind(cell) for cell, usual in pairs if usual == "number")
    times = [cell for cell, usual in pairs if usual == "time"]
    if any(kind(cell) == "time" for cell in times):
        return 2 if numbers["number"] else 1
    if not all(re.search(r"(\d\D*){3}|^\s*$", cell) for cell in times) or _counts_up(row):
        return 0
    if kinds[0] == "number" and kind(row[0]) == "text" and (words.time_rank(row[0]) or row[0].startswith("#")):
        return 0
    clocks = sum(kind(cell) == usual == "clock" for cell, usual in pairs)
    return int(numbers["number"] + clocks >= max(numbers["text"] + numbers["time"] + numbers["clock"], 1))


def _counts_up(row: Row) -> bool:
    """Whether a row ends in a run of years, or numbers the columns from 0, as a header may."""
    cells = [cell.strip() for cell in row[: filled(row)]]
    if cells in (["0", "1", *map(str, range(2, max(len(cells), 3)))], ["", *map(str, range(len(cells) - 1))]):
        return True
    numbers = [cell for cell in cells if kind(cell) == "number"]
    if len(numbers) < 3 or not all(re.fullmatch(r"(1[6-9]|20|21)\d\d", cell) for cell in numbers):
        return False
    rises = {int(b) - int(a) for a, b in pairwise(numbers)}
    return rises <= {1, 5, 10} or rises == {-1}


def _header_block(rows: Sequence[Row], start: int, width: int) -> list[int]:
    """The rows just above the data that are wide enough to name its columns."""
    block: list[int] = []
    for i in range(start - 1, max(start - _HEADER_ROWS, 0) - 1, -1):
        if not filled(rows[i]) and block:
            break
        if filled(rows[i]) >= min(width, 2) and any(re.search(r"\w", cell) for cell in rows[i]):
            block.insert(0, i)
    return block


def _merit(row: Row, kinds: Sequence[Kind]) -> float:
    row = row[1:] if row[0] == "#" and filled(row) > max(len(kinds), 1) else row
    cells = [cell.strip() for cell in row[: len(kinds)]]
    names = {cell for cell in cells if cell and not words.is_unit(cell) and not cell.endswith(":")}
    hints = any(words.time_rank(cell) > 1 for cell, usual in zip(cells, kinds, strict=False) if usual != "text")
    hints = hints or any(words.id_rank(cell) < 0 for cell in cells)
    prose = row[0].startswith("#") + (len(kinds) < _PROFILED_COLUMNS and len(kinds) < filled(row) and " " in row[0])
    return sum(1 if kind(name) == "text" else 0.75 for name in names) + 0.5 * hints - 0.6 * prose


def _names(row: Row, others: Sequence[Row]) -> list[str]:
    """Where a name is repeated, a row of group names above or below it may tell the columns apart."""
    names = [" ".join(tidy(cell).split()) for cell in row]
    names[0] = names[0].removeprefix("#").strip() if names[0] != "#" else "#"
    counts = Counter(filter(None, names))
    for other in others if len(counts) < counts.total() else ():
        group, joined = "", []
        for i, name in enumerate(names):
            group = (tidy(other[i]) if i < len(other) else "") or group
            joined.append(f"{group} {name}".strip() if counts[name] > 1 else name)
        if len(set(filter(None, joined))) == counts.total():
            return joined
    return names
