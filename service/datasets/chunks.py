"""A series in memory, and the compressed chunks that it is stored as."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from elman_engine.streaming import Column, Floats, Panel
from service.datasets.parallel import in_parallel
from service.datasets.report import Report
from service.datasets.rules import Rules

# An append rewrites the blocks that it touches, and a read fetches a row per block.
BLOCK_STEPS = 2048
# A chunk's format and its number of columns. A Zstandard frame of doubles follows, column after column.
_HEADER, _FORMAT = struct.Struct("<BH"), 1


@dataclass(frozen=True)
class Series:
    unique_id: str
    phase: int
    first_step: int
    values: Floats  # (steps, columns); counters as they were read

    @property
    def end(self) -> int:
        """The step after the last."""
        return self.first_step + len(self.values)

    def between(self, start: int, end: int) -> "Series":
        """Return the steps from `start` to before `end`."""
        start = max(start, self.first_step)
        values = self.values[start - self.first_step : max(end - self.first_step, 0)]
        return Series(self.unique_id, self.phase, start, values)

    def blocks(self) -> Iterator["Series"]:
        start, end = self.first_step, self.end
        while start < end:
            stop = start // BLOCK_STEPS * BLOCK_STEPS + BLOCK_STEPS
            yield Series(
                self.unique_id, self.phase, start, self.values[start - self.first_step : stop - self.first_step]
            )
            start = stop


class Extent(NamedTuple):
    unique_id: str
    phase: int
    first_step: int
    length: int


class Chunk(NamedTuple):
    unique_id: str
    block: int
    phase: int
    first_step: int
    length: int
    data: bytes


class Findings(NamedTuple):
    """What reading a file gives, beside its rows."""

    rules: Rules
    report: Report
    tally: Mapping[str, int] = {}  # of an append: rows added, replaced and known


@cache
def _codec() -> Any:
    import pyarrow

    return pyarrow.Codec("zstd", 1)


def encode(series: Series) -> Iterator[Chunk]:
    return map(_chunk, series.blocks())


def _chunk(block: Series) -> Chunk:
    length, columns = block.values.shape
    frame = _codec().compress(np.asarray(block.values, "<f8").T.tobytes(), asbytes=True)
    data = _HEADER.pack(_FORMAT, columns) + frame
    return Chunk(block.unique_id, block.first_step // BLOCK_STEPS, block.phase, block.first_step, length, data)


def encode_all(series: Iterable[Series]) -> Iterator[Chunk]:
    """Compress on other threads, a little ahead of whoever stores the chunks."""
    blocks = (block for one in series for block in one.blocks())
    batches = iter(lambda: list(islice(blocks, 128)), [])
    for encoded in in_parallel(lambda batch: list(map(_chunk, batch)), batches):
        yield from encoded


def decode(data: bytes, length: int) -> Floats:
    """Return (steps, columns), without the columns that the dataset gained after the chunk was written."""
    written_as, columns = _HEADER.unpack_from(data)
    if written_as != _FORMAT:
        raise ValueError(f"A chunk has format {written_as}, which a later release wrote.")
    values = _codec().decompress(data[_HEADER.size :], 8 * length * columns)
    return np.frombuffer(values, "<f8").reshape(columns, length).T


def join(chunks: Sequence[Chunk], columns: int) -> Series:
    """Join the chunks of one series, given in order. Steps between them are missing."""
    first, last = chunks[0], chunks[-1]
    values = np.full((last.first_step + last.length - first.first_step, columns), np.nan)
    for chunk in chunks:
        start = chunk.first_step - first.first_step
        held = decode(chunk.data, chunk.length)
        values[start : start + chunk.length, : held.shape[1]] = held
    return Series(first.unique_id, first.phase, first.first_step, values)


def to_panel(rules: Rules, series: Iterable[Series], columns: Sequence[Column]) -> Panel:
    """Lay series end to end in a model's columns, with counters as increments."""
    # A bytearray grows in place, where joining a list would hold everything twice.
    values, clock, bounds = bytearray(), bytearray(), [0]
    for one in series:
        length = len(one.values)
        values += rules.select(rules.increments(one.values, np.array([0, length])), columns).tobytes()
        clock += rules.grid.clock(np.arange(one.first_step, one.first_step + length), one.phase).tobytes()
        bounds.append(bounds[-1] + length)
    matrix = np.frombuffer(values, np.float64).reshape(bounds[-1], len(columns))
    return Panel(matrix, np.frombuffer(clock, np.int64), np.array(bounds, np.int64))
