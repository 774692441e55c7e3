"""Read the value columns: numbers in any spelling, or text as categories."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elman_engine.streaming import Floats
from service.datasets import limits
from service.datasets.numbers import MISSING, PREFIXES, SHORT, Mark, NumberSpelling, fits_mark, split_number
from service.datasets.parallel import in_parallel
from service.datasets.reading.kinds import kind
from service.datasets.reading.table import (
    Cells,
    Table,
    distinct,
    encoded,
    is_text,
    listed,
    pieces,
    ranked,
    sample,
    take,
    texts,
)
from service.datasets.rules import is_missing_label, missing_numbers, read_cell
from service.errors import InvalidData

_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_COMMON_MISSING = sorted({spelled for word in MISSING for spelled in (word, word.upper(), word.title())} | {"NaN"})
_PLAIN = {".": r"^-?([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?$", ",": r"^-?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?$"}


@dataclass(frozen=True)
class Evidence:
    """What a column shows of its decimal mark."""

    mark: Mark | None = None  # the decimal mark, where some cells allow only one
    either: Mark | None = None  # else the mark in cells such as 1,234, which allow both
    unit: str = ""


def holds_numbers(column: Cells, na_values: Sequence[str]) -> bool:
    """Whether a column is one of numbers, if with faults, and not one of labels of which some are digits."""
    if not is_text(column):
        return True
    if {"number"} == {kind(cell) for cell in sample(column) if cell not in na_values} - {"missing"} and _casts(column):
        return True
    codes, cells = encoded(column)
    counts = np.bincount(codes, minlength=len(cells))
    picked = np.argsort(-counts, kind="stable")[:300]
    numbers: list[tuple[str, int]] = []
    others: list[tuple[str, int]] = []
    for cell, count in zip(texts(cells.take(picked)), counts[picked].tolist(), strict=True):
        if count and cell not in na_values and (own := kind(cell)) != "missing":
            (numbers if own == "number" else others).append((cell, count))
    if (
        len({parts[3] for cell, _ in numbers if (parts := split_number(cell))} - {"", *PREFIXES}) > 1
        and _unit([cell for cell, _ in numbers]) is None
    ):
        # Labels such as 1A and 2B have no space, decimals or signs.
        bare = sum(not (split_number(cell) or "    ")[3] for cell, _ in numbers)
        return bare > len(numbers) / 2 or sum(not cell.isalnum() for cell, _ in numbers) > len(numbers) / 2
    if len(numbers) == len(others) == 1:
        return numbers[0][1] >= others[0][1]
    return len(numbers) > len(others) or not others


def _casts(column: Cells) -> bool:
    """Whether the start of the column is plain numbers, and many. Faults further down are then faults."""
    with suppress(pa.ArrowInvalid):
        return len(pc.unique(_nulled(column.slice(0, 2000).cast(pa.string()), ()).cast(pa.float64()))) > 20
    return False


def evidence(column: Cells, na_values: Sequence[str]) -> Evidence:
    if not is_text(column):
        return Evidence()
    cells = [cell for cell in sample(column, 200) if cell not in na_values]
    unit = _unit(cells) or ""
    mark, either = _marks(cells)
    if mark is None and len(column) > 200 and _has_marks(column):
        mark, either = _marks([cell for cell in texts(encoded(column)[1].slice(0, 100_000)) if cell not in na_values])
    return Evidence(mark or ("." if either and unit in ("$", "£", "₹") else None), either, unit)


def _has_marks(column: Cells) -> bool:
    return pa.types.is_dictionary(column.type) or any(pc.any(pc.match_substring(column, mark)).as_py() for mark in ".,")


def _marks(cells: Sequence[str]) -> tuple[Mark | None, Mark | None]:
    split = [parts for cell in cells if (parts := split_number(cell))]
    digits = [parts[1] + "0" * bool(parts[2]) for parts in split]
    either = [own for own in digits if _EITHER.fullmatch(own)]
    marks: tuple[Mark, Mark] = (".", ",")
    votes = Counter(
        mark
        for own in digits
        if not _EITHER.fullmatch(own)
        for mark, other in (marks, marks[::-1])
        if fits_mark(own, mark) and not fits_mark(own, other)
    )
    if votes or not either:
        return (votes.most_common(1)[0][0] if votes else None), None
    seen, other = marks if "." in either[0] else marks[::-1]
    # Beside 987, a writer of three decimals would have put 987,000, and one that drops zeros 1,23 for 1,230.
    bare = [own for own in digits if own.isdigit() and len(own) == 3]
    if len(bare) > 1 and (any(own.endswith("0") for own in either) or len(set(either)) >= 40):
        return (other if seen == "," or min(map(int, bare)) > 2 * min(int(own[:-4]) for own in either) else None), seen
    return None, seen


def _unit(cells: Sequence[str]) -> str | None:
    """The unit that most cells have, without any prefix that varies. None if there are several."""
    split = [parts for cell in cells if (parts := split_number(cell))]
    units = Counter(parts[3] for parts in split if parts[3])
    if units and set(units) <= set("kKMB") and (len(units) > 1 or "K" not in units):
        return SHORT
    if len(units) > 1:
        shortest = min(units, key=len)
        bases = [
            base
            for base in (shortest, shortest[1:])
            if all(own == base or (own[0] in PREFIXES and own[1:] == base) for own in units)
        ]
        return bases[0] if bases and bases[0] else None
    unit = next(iter(units), "")
    return unit if not unit.isalpha() or 2 * units[unit] > sum(bool(parts[1].strip("0.,")) for parts in split) else ""


def decimal_mark(
    table: Table, i: int, own: Evidence, others: set[Mark], separator: str | None, fallback: Mark | None
) -> Mark:
    """Decide by the column, then by the other columns, then by the kind of file."""
    if own.either == "." and separator in (None, ",") and (separator is None or "," not in others):
        return "."
    if own.mark or len(others) == 1:
        return own.mark or next(iter(others))
    if fallback or own.either is None or (own.either == "." and separator != ";"):
        return fallback or "."
    codes, cells = distinct(table.columns[i])
    row = int(np.argmax(np.array([own.either in cell for cell in cells])[codes]))
    raise table.refusal(
        row, i, 'could have a decimal mark or a thousands mark, as could all others. Set decimal to "." or ","'
    )


def numbers(table: Table, i: int, spelling: NumberSpelling, na_values: Sequence[str]) -> Floats:
    column, values, start = table.columns[i], np.empty(len(table)), 0
    left: list[Cells] = []
    rows: list[Cells] = []
    converted = in_parallel(lambda chunk: _convert(chunk, spelling, na_values), column.chunks)
    for chunk, (quick, slow) in zip(column.chunks, converted, strict=True):
        values[start : start + len(chunk)] = quick
        if slow is not None:
            left.append(chunk.filter(slow).cast(pa.string()))
            rows.append(np.flatnonzero(slow) + start)
        start += len(chunk)
    if left:
        codes, cells = encoded(pa.chunked_array(left))
        read = (_read(cell, spelling, na_values) for piece in pieces(len(cells)) for cell in texts(cells[piece]))
        values[np.concatenate(rows)] = np.fromiter(read, np.float64, len(cells))[codes]
    for code in missing_numbers(na_values):
        values[values == code] = np.nan
    if np.fmax.reduce(values) > limits.MAX_MAGNITUDE or np.fmin.reduce(values) < -limits.MAX_MAGNITUDE:
        raise _refusal(table, i, values)
    return values


def _refusal(table: Table, i: int, values: Floats) -> InvalidData:
    """Cells that are no numbers stand in `values` as infinity."""
    rows = np.flatnonzero(np.abs(values) > limits.MAX_MAGNITUDE)
    first, *others = dict.fromkeys(texts(take(table.columns[i], rows[:10_000])))
    problem = "is not a number" + " like the others" * (kind(first) == "number")
    if np.isfinite(values[rows[0]]):
        problem = f"is past the limit of ±{limits.MAX_MAGNITUDE:g}"
    elif len(rows) > 1:
        problem += f", nor are {len(rows) - 1:,} more cells" + f", such as {listed(others, 5)}" * bool(others)
    remedy = "Fix it, add it to na_values, or name the column in text_col or skip_col"
    return table.refusal(int(rows[0]), i, f"{problem}. {remedy}")


def _read(cell: str, spelling: NumberSpelling, na_values: Sequence[str]) -> float:
    number = read_cell(cell, spelling, na_values)
    return np.nan if number is None else np.inf if isinstance(number, str) else number


def _nulled(cells: Cells, na_values: Sequence[str]) -> Cells:
    return pc.if_else(pc.is_in(cells, pa.array([*_COMMON_MISSING, *na_values], pa.string())), None, cells)


def _convert(chunk: Cells, spelling: NumberSpelling, na_values: Sequence[str]) -> tuple[Floats, Cells | None]:
    """Return what pyarrow can read of a chunk, and which rows are left to read one by one."""
    if not is_text(chunk):
        return _floats(chunk), None
    if pa.types.is_dictionary(chunk.type):
        quick, slow = _convert(chunk.dictionary, spelling, na_values)
        codes = chunk.indices.fill_null(len(quick)).to_numpy()
        return np.append(quick, np.nan)[codes], None if slow is None else np.append(slow, False)[codes]
    if spelling.decimal == "." and not na_values:
        with suppress(pa.ArrowInvalid):
            return _floats(chunk), None
    cells = _nulled(pc.utf8_trim_whitespace(chunk), na_values)
    if spelling.unit not in ("", SHORT):
        unit = re.escape(spelling.unit)
        cells = pc.replace_substring_regex(cells, rf"^(-?[\d.,]+) ?{unit}$|^{unit} ?([\d.,]+)$", r"\1\2")
    with suppress(pa.ArrowInvalid):
        if spelling.decimal == ".":
            return _floats(cells), None
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return _floats(pc.replace_substring(cells, ",", ".")), None
    plain = pc.match_substring_regex(cells, _PLAIN[spelling.decimal])
    bare = pc.replace_substring(pc.if_else(plain, cells, None), "," if spelling.decimal == "." else ".", "")
    return _floats(pc.replace_substring(bare, ",", ".")), ~plain.fill_null(True).to_numpy(zero_copy_only=False)


def _floats(cells: Cells) -> Floats:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def labels(column: Cells, na_values: Sequence[str]) -> tuple[Floats, list[str]] | None:
    """Return each row's position among the sorted labels, and those. None for free text."""
    codes, coded = encoded(column)
    if len(coded) > 4 * limits.MAX_CATEGORIES:
        return None
    cells = ["" if is_missing_label(cell, na_values) else cell for cell in texts(coded)]
    codes, known = ranked(codes, cells)
    if len(known) > limits.MAX_CATEGORIES or max(map(len, known)) > limits.MAX_LABEL_CHARACTERS:
        return None
    return (codes.astype(np.float64), known) if known[0] else (np.where(codes, codes - 1.0, np.nan), known[1:])


def likely_code(values: Floats) -> float | None:
    """Find a round extreme that stands far from all else, as -200 or 9999 does when it means "missing"."""
    known = values[:: len(values) // 200_000 + 1]
    seen, counts = np.unique(known[~np.isnan(known)], return_counts=True)
    for at, rest in ((0, seen[1:]), (-1, seen[:-1])) if len(seen) > 2 else ():
        text, gap = f"{seen[at]:g}", np.abs(rest - seen[at]).min()
        nines = bool(re.fullmatch(r"-?99+(\.9+)?|-?3276[78]|65535", text))
        is_round = (counts[at] > 1 or gap > 5 * np.ptp(rest)) and re.fullmatch(r"-\d0*", text)
        if (nines or is_round) and (
            gap > np.ptp(rest) / 2 or (seen[at] < 0 <= rest[0] and gap > 3 * np.diff(rest[:2])[0])
        ):
            return float(seen[at])
    return None
