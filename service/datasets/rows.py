"""A dataset's rows as they were understood: whole, by range, or thinned for a chart."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any

import numpy as np

from elman_engine.streaming import Column, Floats, Integers
from service.datasets import store, timing
from service.datasets.chunks import BLOCK_STEPS, Chunk, Extent, Series, join
from service.datasets.grid import Grid
from service.datasets.rules import Rules, quoted
from service.datasets.schemas import RowsQuery
from service.datasets.store import Revision
from service.db import Database
from service.errors import InvalidData, NotFound

# Rows of several series, as columns: `unique_id`, `ds` and the values.
Rows = dict[str, Any]
Piece = tuple[Series, Integers]

_CELLS_PER_READ = 2_000_000
_ROWS_PER_BATCH = 100_000


class Selection:
    """The rows that a query asks for. It is checked at once, and read in short transactions."""

    def __init__(self, database: Database, name: str, query: RowsQuery) -> None:
        self._database, self._query = database, query
        with database.read() as db:
            self.revision: Revision = store.latest(db, name)
            extents = store.series_index(db, self.revision.id, query.unique_id or None)
        rules = self.revision.rules
        if lacking := set(query.unique_id) - {extent.unique_id for extent in extents}:
            raise NotFound(f"The dataset {quoted(name)} has no series {quoted(min(lacking))}.")
        if unknown := set(query.column) - set(rules.names):
            raise InvalidData(f"column: the dataset {quoted(name)} has no column {quoted(min(unknown))}.")
        self.columns = [rules.columns[rules.names.index(own)] for own in dict.fromkeys(query.column or rules.names)]
        self._wanted = _narrowed(rules, extents, query)

    def __len__(self) -> int:
        return sum(min(extent.length, self._query.points or extent.length) for extent in self._wanted)

    def batches(self) -> Iterator[Rows]:
        return (as_rows(self.revision.rules, self.columns, pieces) for pieces in self._pieces())

    def tables(self, as_text: bool = False) -> Iterator[Any]:
        return (as_table(self.revision.rules, self.columns, pieces, as_text) for pieces in self._pieces())

    def _pieces(self) -> Iterator[list[Piece]]:
        pieces, size = [], 0
        for series in self._series():
            shown = np.arange(len(series.values))
            if self._query.points:
                shown = extremes(series.values[:, 0], self._query.points)
            for start in range(0, len(shown), _ROWS_PER_BATCH):
                pieces.append((series, shown[start : start + _ROWS_PER_BATCH]))
                if (size := size + len(pieces[-1][1]) * (1 + len(self.columns) // 10)) >= _ROWS_PER_BATCH:
                    yield pieces
                    pieces, size = [], 0
        yield pieces

    def _series(self) -> Iterator[Series]:
        rules = self.revision.rules
        increments = bool(rules.counters) and not self._query.raw
        for group in _groups(self._wanted, _CELLS_PER_READ // len(rules.columns)):
            wanted = {extent.unique_id: extent for extent in group}
            # An increment depends on all earlier readings of its counter.
            first = -(2**62) if increments else min(extent.first_step for extent in group) // BLOCK_STEPS
            last = max(extent.first_step + extent.length - 1 for extent in group) // BLOCK_STEPS
            with self._database.read() as db:
                chunks = list(store.read_chunks(db, self.revision, wanted, (first, last)))
            for series in joined(chunks, rules, increments):
                _, phase, start, length = wanted[series.unique_id]
                part, values = series.between(start, start + length), np.full((length, len(self.columns)), np.nan)
                values[part.first_step - start :][: len(part.values)] = rules.select(part.values, self.columns)
                yield Series(series.unique_id, phase, start, values)


def joined(chunks: Iterable[Chunk], rules: Rules, increments: bool) -> Iterator[Series]:
    for _, own in groupby(chunks, lambda chunk: chunk.unique_id):
        series = join(list(own), len(rules.columns))
        values = rules.increments(series.values, np.array([0, len(series.values)])) if increments else series.values
        yield Series(series.unique_id, series.phase, series.first_step, values)


def _narrowed(rules: Rules, extents: Sequence[Extent], query: RowsQuery) -> list[Extent]:
    phases, starts, lengths = np.array([extent[1:] for extent in extents], np.int64).reshape(-1, 3).T
    ends = starts + lengths
    if query.start is not None:
        starts = np.maximum(starts, timing.bound(rules.timing, query.start, phases, before=True) + 1)
    if query.end is not None:
        ends = np.minimum(ends, timing.bound(rules.timing, query.end, phases) + 1)
    if query.last:
        starts = np.maximum(starts, ends - query.last)
    spans = zip(extents, starts.tolist(), ends.tolist(), strict=True)
    return [extent._replace(first_step=start, length=end - start) for extent, start, end in spans if end > start]


def _groups(extents: Sequence[Extent], rows: int) -> Iterator[list[Extent]]:
    for _, group in groupby(
        zip(extents, np.cumsum([own.length for own in extents]), strict=True), lambda pair: pair[1] // rows
    ):
        yield [extent for extent, _ in group]


def extremes(values: Floats, points: int) -> Integers:
    """Pick at most `points` rows: the first, the last, and the lowest and highest of each stretch between."""
    if len(values) <= points:
        return np.arange(len(values))
    width = -(-len(values) // ((points - 2) // 2))
    stretches = np.append(values, np.full(-len(values) % width, np.nan)).reshape(-1, width)
    missing, starts = np.isnan(stretches), np.arange(0, len(values), width)
    lowest, highest = (
        np.where(missing, np.inf, stretches).argmin(axis=1),
        np.where(missing, -np.inf, stretches).argmax(axis=1),
    )
    return np.unique(np.concatenate([[0, len(values) - 1], starts + lowest, starts + highest]))


def _stacked(pieces: Sequence[Piece], columns: int) -> tuple[Integers, Integers, Integers, Floats]:
    """Return each row's piece, step and phase, and the values by column."""
    owners = np.repeat(np.arange(len(pieces)), [len(shown) for _, shown in pieces])
    steps = np.concatenate([np.zeros(0, np.int64), *(series.first_step + shown for series, shown in pieces)])
    phases = np.array([series.phase for series, _ in pieces], np.int64)[owners]
    values = np.concatenate([np.zeros((0, columns)), *(series.values[shown] for series, shown in pieces)])
    return owners, steps, phases, np.ascontiguousarray(values.T)


def _labels(grid: Grid, steps: Integers, phases: Integers) -> tuple[Integers, list[Any]]:
    """Return each row's position among some values of `ds`, and those. Series mostly share their times."""
    if len(steps) and np.ptp(steps) < len(steps) and not np.ptp(phases):
        return steps - steps.min(), grid.labels(np.arange(steps.min(), steps.max() + 1), int(phases[0]))
    return np.arange(len(steps)), grid.labels(steps, phases)


def as_rows(rules: Rules, columns: Sequence[Column], pieces: Sequence[Piece]) -> Rows:
    owners, steps, phases, values = _stacked(pieces, len(columns))
    ids = np.array([series.unique_id for series, _ in pieces], object)
    places, times = _labels(rules.grid, steps, phases)
    rows: Rows = {"unique_id": ids[owners].tolist(), "ds": np.array(times, object)[places].tolist()}
    for column, own in zip(columns, values, strict=True):
        labels = np.array([*(column.categories or ()), None], object)
        rows[column.name] = (
            own if column.categories is None else labels[np.nan_to_num(own, nan=-1).astype(np.intp)].tolist()
        )
    return rows


def as_table(rules: Rules, columns: Sequence[Column], pieces: Sequence[Piece], as_text: bool) -> Any:
    """Return a pyarrow record batch, whose `ds` is a timestamp in the data's zone. For text, what repeats is coded."""
    import pyarrow as pa

    def looked_up(codes: Any, texts: Sequence[str]) -> Any:
        coded = pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()))
        return coded if as_text else coded.dictionary_decode()

    owners, steps, phases, values = _stacked(pieces, len(columns))
    table, grid = {"unique_id": looked_up(owners, [series.unique_id for series, _ in pieces])}, rules.grid
    if as_text and grid.has_times:
        table["ds"] = looked_up(*_labels(grid, steps, phases))
    else:
        wall, ahead = grid.local(steps, phases)
        kind = pa.timestamp("us", grid.timezone) if grid.has_times else pa.int64()
        table["ds"] = pa.array(wall if ahead is None else wall - ahead, kind)
    for column, own in zip(columns, values, strict=True):
        cells, labels = pa.array(own, from_pandas=True), column.categories
        table[column.name] = cells if labels is None else looked_up(cells.cast(pa.int32()), labels)
    return pa.record_batch(table)


def preview(rules: Rules, chunks: Sequence[Chunk], count: int = 20) -> list[dict[str, Any]]:
    """The first rows of the first few series."""
    starts = [list(islice(own, 2)) for _, own in islice(groupby(chunks, lambda chunk: chunk.unique_id), 4)]
    shown = joined(chain.from_iterable(starts), rules, increments=True)
    pieces = [(series, np.arange(min(len(series.values), count // len(starts)))) for series in shown]
    rows = {name: list(cells) for name, cells in as_rows(rules, rules.columns, pieces).items()}
    return [
        {name: None if cell != cell else cell for name, cell in zip(rows, row, strict=True)}
        for row in zip(*rows.values(), strict=True)
    ]
