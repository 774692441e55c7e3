"""The entries of a session's log, and the columns that a run of them is packed into.

An entry is the list `[step, answer, assumed, *cells]`. `answer` is what the model said of the reading when it
arrived. `assumed` is None, or the positions of the cells that came from stored future values and not from the reading.
"""

import zlib
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from elman_engine.streaming import Floats, Integers
from service.sessions.layout import Layout, to_cells

Entry = list[Any]
STEP, ANSWER, ASSUMED, CELLS = range(4)


def rows_to_log(matrix: Floats) -> Integers:
    """Among the rows of consecutive steps, empty ones are implied, save the first and the last."""
    kept = np.array(~np.isnan(matrix).all(axis=1))
    kept[:1] = kept[-1:] = True
    return kept.nonzero()[0]


def of_matrix(layout: Layout, steps: Iterable[int], matrix: Floats) -> list[Entry]:
    """Entries for rows that no model has answered."""
    return [[step, None, None, *cells] for step, *cells in zip(steps, *layout.columns(matrix), strict=True)]


def among(steps: Integers, wanted: Integers) -> Integers:
    """The positions of the steps that are `wanted`, which rise."""
    return (wanted.take(wanted.searchsorted(steps), mode="clip") == steps).nonzero()[0]


class Packed(NamedTuple):
    """Entries by column, so that a replay reads them without making an object of each."""

    length: int
    # zstd of little-endian columns: each step less its position as int64, then the cells as float64, NaN if empty.
    numbers: bytes
    # JSON: for each categorical column, the labels that its numbers are positions in.
    labels: bytes
    # zlib of JSON: the column of answers, and that of assumed cells.
    notes: bytes

    @classmethod
    def of(cls, entries: Sequence[Entry], layout: Layout) -> Self:
        steps, answers, assumed, *columns = zip(*entries, strict=True)
        labels = []
        for i in layout.categorical:
            codes: dict[str, int] = {}
            columns[i] = tuple(None if cell is None else codes.setdefault(cell, len(codes)) for cell in columns[i])
            labels.append(list(codes))
        numbers = (steps - np.arange(len(steps))).astype("<i8").tobytes() + np.array(columns, "<f8").tobytes()
        notes = zlib.compress(orjson.dumps([answers, assumed]), 1)
        return cls(len(steps), _codec().compress(numbers, asbytes=True), orjson.dumps(labels), notes)

    def entries(self, layout: Layout, wanted: Integers | None = None) -> list[Entry]:
        """All entries, or those whose steps are among the `wanted`, which rise."""
        steps, values = self._columns(layout)
        rows = np.arange(self.length) if wanted is None else among(steps, wanted)
        if not len(rows):
            return []
        notes = (map(column.__getitem__, rows.tolist()) for column in orjson.loads(zlib.decompress(self.notes)))
        columns = to_cells(values[:, rows], dict(zip(layout.categorical, orjson.loads(self.labels), strict=True)))
        return list(map(list, zip(steps[rows].tolist(), *notes, *columns, strict=True)))

    def matrix(self, layout: Layout) -> tuple[Integers, Floats]:
        """The steps, and the cells as `Layout.matrix` gives them."""
        steps, values = self._columns(layout)
        if layout.categorical:
            values = values.copy()
            for i, labels in zip(layout.categorical, orjson.loads(self.labels), strict=True):
                codes = layout.numbers(i, [*labels, None])
                values[i] = codes[np.where(np.isnan(values[i]), -1, values[i]).astype(np.intp)]
        return steps, values.T

    def _columns(self, layout: Layout) -> tuple[Integers, Floats]:
        data = _codec().decompress(self.numbers, 8 * self.length * (1 + len(layout.names)), asbytes=True)
        steps = np.frombuffer(data, "<i8", self.length) + np.arange(self.length)
        return steps, np.frombuffer(data, "<f8", offset=8 * self.length).reshape(-1, self.length)


@cache
def _codec() -> Any:
    import pyarrow

    return pyarrow.Codec("zstd", 1)
