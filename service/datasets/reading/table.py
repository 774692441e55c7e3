"""A file's cells by column, before anything is known of their meaning."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from elman_engine.streaming import Integers
from service.datasets import limits
from service.datasets.parallel import in_parallel
from service.datasets.reading.room import check_width
from service.datasets.rules import quoted
from service.datasets.timing import Mask
from service.errors import InvalidData

Cells = Any  # a pyarrow.ChunkedArray: text, or typed where the format has types
Codes = NDArray[np.int32]

_DECODED_ROWS = 2**18
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f"))


@dataclass
class Table:
    headers: list[str]  # as written, so they may repeat
    columns: list[Cells]
    lines: Codes  # where each row is in the file, from 1
    noun: str = "Line"
    # Lines that have more, or fewer, fields than the table has columns.
    overlong: list[int] = field(default_factory=list)
    short: list[int] = field(default_factory=list)
    has_blank_lines: bool = False
    names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names = self.names or _distinct_names(self.headers)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Integers | Mask) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and np.all(rows[1:] > rows[:-1]):
            columns = [column.slice(rows[0], len(rows)) for column in self.columns]
        else:
            columns = [take(column, rows) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows])

    def release(self, column: int) -> None:
        """Give a column's memory back to the system."""
        large = self.columns[column].nbytes > 2**22
        self.columns[column] = None
        if large:
            pa.default_memory_pool().release_unused()

    def find(self, name: str) -> int | None:
        """Find a column by its name, or else in any letter case and padding."""
        return self._places.get(name, self._places.get(_loose(name)))

    @cached_property
    def _places(self) -> dict[str, int]:
        numbered = list(enumerate(self.names))
        return {_loose(name): i for i, name in reversed(numbered)} | {name: i for i, name in numbered}

    def need(self, name: str, option: str) -> int:
        if (found := self.find(name)) is None:
            raise InvalidData(f"{option}: there is no column {quoted(name)}. The columns are {listed(self.names)}.")
        return found

    def refusal(self, row: int, column: int, problem: str, code: str | None = None) -> InvalidData:
        cell, line = texts(self.columns[column].slice(row, 1))[0], int(self.lines[row])
        place = f"{self.noun} {line}, column {quoted(self.names[column])}"
        return InvalidData(f"{place}: {quoted(cell)} {problem}.", code=code, line=line, column=self.names[column])


def _loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _distinct_names(headers: Sequence[str]) -> list[str]:
    check_width(len(headers))
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for i, header in enumerate(headers):
        name = stem = header[: limits.MAX_LABEL_CHARACTERS - 12] or f"column {i + 1}"
        while name in names:
            repeats[stem] = repeats.get(stem, 1) + 1
            name = f"{stem} ({repeats[stem]})"
        names[name] = None
    return list(names)


def listed(names: Iterable[str], most: int = 12) -> str:
    shown = list(map(quoted, names))
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def tidy(text: str) -> str:
    """Strip padding and the `="..."` that keeps a spreadsheet off a cell, and give equal-looking text one spelling."""
    if text[:2] == '="' and text[-1] == '"' and text.count('"') == 2:
        text = text[2:-1]
    return (
        text.strip()
        if text.isascii() and "\0" not in text
        else unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()
    )


def is_text(column: Cells) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_dictionary(column.type))


def texts(column: Cells) -> list[str]:
    return [tidy(cell or "") for cell in column.cast(pa.string()).to_pylist()]


def take(column: Cells, rows: NDArray[Any]) -> Cells:
    """Take rows given in rising order. Chunk by chunk, since pyarrow would first join them all."""
    starts = np.cumsum([0, *map(len, column.chunks)])
    cuts = np.searchsorted(rows, starts)
    parts = zip(column.chunks, starts, cuts, cuts[1:], strict=False)
    taken = pa.chunked_array([chunk.take(rows[a:b] - start) for chunk, start, a, b in parts if b > a], column.type)
    # A few codes would keep all the cells that any row has.
    return taken.cast(pa.string()) if pa.types.is_dictionary(column.type) and len(rows) <= _DECODED_ROWS else taken


def pieces(length: int) -> list[slice]:
    """Cut rows into pieces, so that the arrays in between two steps of work stay small."""
    return [slice(start, start + 2**18) for start in range(0, length, 2**18)]


def picked(values: NDArray[Any], rows: Codes | Integers | Mask | slice) -> NDArray[Any]:
    """Return `values[rows]`, on two threads where the rows are numbers."""
    if isinstance(rows, slice) or rows.dtype == bool:
        return values[rows]
    found = np.empty(len(rows), values.dtype)
    for _ in in_parallel(lambda piece: values.take(rows[piece], out=found[piece], mode="clip"), pieces(len(rows))):
        pass
    return found


def spread(length: int, size: int) -> Integers:
    """Pick rows for a first look: half from the start, and half from all over."""
    if length <= size:
        return np.arange(length)
    return np.union1d(np.arange(size // 2), np.random.default_rng(0).integers(length, size=size // 2))


def sample(column: Cells, size: int = 60) -> list[str]:
    return texts(take(column, spread(len(column), size)))


def encoded(column: Cells) -> tuple[Codes, Cells]:
    """Return each row's position among the column's distinct cells, and those. Null is the last of them."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    if not len(coded):
        return np.zeros(0, np.int32), pa.array([], pa.string())
    if pa.types.is_dictionary(column.type):
        coded = coded.unify_dictionaries()
    cells = coded.chunks[-1].dictionary
    indices = (chunk.indices.fill_null(len(cells)) if chunk.null_count else chunk.indices for chunk in coded.chunks)
    codes = np.concatenate([own.to_numpy() for own in indices], dtype=np.int32)
    return codes, pa.concat_arrays([cells, pa.nulls(int(coded.null_count > 0), cells.type)])


def distinct(column: Cells) -> tuple[Codes, list[str]]:
    codes, cells = encoded(column)
    return codes, texts(cells)


def ranked(codes: Codes, labels: Sequence[str]) -> tuple[Codes, list[str]]:
    """Sort the labels, merge equal ones and drop unused ones, so that the order of rows leaves no trace."""
    used = np.zeros(len(labels), bool)
    for piece in pieces(len(codes)):
        used[codes[piece].astype(np.intp)] = True
    ordered = sorted({label for label, is_used in zip(labels, used.tolist(), strict=True) if is_used})
    rank = {label: i for i, label in enumerate(ordered)}
    ranks = np.array([rank.get(label, 0) for label in labels], np.int32)
    return codes if np.array_equal(ranks, np.arange(len(ranks))) else picked(ranks, codes), ordered
