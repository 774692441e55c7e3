"""A series in memory, and the compressed chunks that it is stored as."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
        for start in (
            range(self.first_step // BLOCK_STEPS * BLOCK_STEPS, self.end, BLOCK_STEPS) if len(self.values) else ()
        ):
            yield self.between(start, start + BLOCK_STEPS)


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


@dataclass(frozen=True)
class Prepared:
    """A file that has been read, and is ready to store."""

    rules: Rules
    chunks: Iterable[Chunk]  # an upload's are made as they are taken
    report: Report
    tally: Mapping[str, int] = field(default_factory=dict)  # of an append: rows added, replaced and known

    def __reduce__(self) -> tuple[Any, ...]:
        return Prepared, (self.rules, list(self.chunks), self.report, self.tally)


@cache
def _codec() -> Any:
    import pyarrow

    return pyarrow.Codec("zstd", 1)


def encode(series: Series) -> Iterator[Chunk]:
    for part in series.blocks():
        data = _codec().compress(np.asarray(part.values, "<f8").T.tobytes(), asbytes=True)
        yield Chunk(part.unique_id, part.first_step // BLOCK_STEPS, part.phase, part.first_step, len(part.values), data)


def encode_all(series: Iterable[Series]) -> Iterator[Chunk]:
    """Compress on other threads, a little ahead of whoever stores the chunks."""
    blocks = (part for one in series for part in one.blocks())
    batches = iter(lambda: list(islice(blocks, 128)), [])
    for encoded in in_parallel(_encoded, batches):
        yield from encoded


def _encoded(blocks: Sequence[Series]) -> list[Chunk]:
    return [chunk for block in blocks for chunk in encode(block)]


def decode(data: bytes, length: int, columns: int) -> Floats:
    return np.frombuffer(_codec().decompress(data, 8 * length * columns), "<f8").reshape(columns, length).T


def join(chunks: Sequence[Chunk], columns: int) -> Series:
    """Join the chunks of one series, given in order. Steps between them are missing."""
    first, last = chunks[0], chunks[-1]
    values = np.full((last.first_step + last.length - first.first_step, columns), np.nan)
    for chunk in chunks:
        start = chunk.first_step - first.first_step
        values[start : start + chunk.length] = decode(chunk.data, chunk.length, columns)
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
