"""Lay a file's rows over a revision, and return the chunks that change."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from elman_engine.streaming import Floats
from service.datasets import limits, store
from service.datasets.chunks import BLOCK_STEPS, Chunk, Extent, Findings, Series, encode, join
from service.datasets.reading import files, more_rows, sharing
from service.datasets.reading.observations import Precedent
from service.datasets.reading.placing import Placed
from service.datasets.reading.room import check_totals
from service.datasets.report import Report
from service.datasets.rules import SINGLE_ID, Rules, quoted
from service.datasets.schemas import AppendOptions
from service.datasets.store import Revision
from service.datasets.unpacking import Container
from service.datasets.zones import DAY
from service.db import Database
from service.errors import Conflict, InvalidData

_SERIES_PER_READ = 500


@dataclass
class Stored:
    """The revision that is appended to."""

    database: Database
    revision: Revision

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process needs connections of its own.
        return _reopened, (self.database.url.render_as_string(hide_password=False), self.revision)

    def series(self, unique_ids: Sequence[str], start: int, end: int) -> list[Series]:
        with self.database.read() as db:
            return list(store.read_series(db, self.revision, unique_ids, (start, end)))

    def row(self, unique_id: str, step: int) -> Floats | None:
        held = (row for one in self.series([unique_id], step, step + 1) for row in one.values)
        return next((row for row in held if not np.isnan(row).all()), None)

    def under(self, series: Sequence[Series]) -> dict[tuple[str, int], Chunk]:
        """Return the chunks that these series may touch, by id and block."""
        first, last = min(one.first_step for one in series), max(one.end for one in series) - 1
        ids, blocks = [one.unique_id for one in series], (first // BLOCK_STEPS, last // BLOCK_STEPS)
        with self.database.read() as db:
            return {
                (chunk.unique_id, chunk.block): chunk for chunk in store.read_chunks(db, self.revision, ids, blocks)
            }


def _reopened(url: str, revision: Revision) -> Stored:
    return Stored(Database(url), revision)


def prepare(path: Path, container: Container, options: AppendOptions, stored: Stored) -> tuple[Findings, list[Chunk]]:
    base, report = stored.revision, Report()
    table = files.read(path, container, options, report)
    added = [table.names[table.need(name, "add_col")] for name in dict.fromkeys(options.add_col)]
    with stored.database.read() as db:
        known = {extent.unique_id: extent for extent in store.series_index(db, base.id)}
        precedent = Precedent(base.rules, store.first_report(db, base), added=added)
    default_id = next(iter(known), SINGLE_ID) if len(known) < 2 else None
    rules, placed = more_rows.read(table, options, precedent, known, default_id, report, stored.row)
    _check_growth(placed, known, rules)
    series = sharing.series_of(placed, rules.grid, report)
    if not placed.found.ids[0]:
        shared = next(series)
        if options.id_col != ["none"]:
            _check_shared(shared, list(known.values()), stored)
        series = _spread(shared, series, known, rules)
    tally: Counter[str] = Counter()
    changed: list[Chunk] = []
    while batch := list(islice(series, _SERIES_PER_READ)):
        held = stored.under(batch)
        changed += [chunk for one in batch for chunk in _overlaid(one, held, rules, placed, options, tally)]
    return Findings(rules, report, tally), changed


def _check_shared(shared: Series, known: Sequence[Extent], stored: Stored) -> None:
    some = known[:: len(known) // sharing.SERIES_COMPARED + 1]
    end = int(np.median([own.first_step + own.length for own in some]))
    latest = stored.series([own.unique_id for own in some], end - BLOCK_STEPS, end)
    sharing.check_alike(shared, latest, stored.revision.rules.names, "set id_col=none to give them to every series")


def _check_growth(placed: Placed, known: Mapping[str, Extent], rules: Rules) -> None:
    """Refuse rows that are ages from their series, and a dataset that would pass a limit."""
    lengths = {unique_id: extent.length for unique_id, extent in known.items()}
    bounds = placed.found.bounds()
    ends = [
        max((own.first_step + own.length for own in known.values()), default=0),
        min((own.first_step for own in known.values()), default=0),
    ]
    allowed = max(
        5 * (ends[0] - ends[1]), 100, 366 * DAY // rules.grid.width if rules.grid.has_times else limits.SPARSE_STEPS
    )
    for i, new in enumerate(placed.extents()):
        old = known.get(new.unique_id, new)
        late, early = new.first_step - ends[0], ends[1] - new.first_step - new.length
        if (new.unique_id in known or (known and not new.unique_id)) and max(late, early) > allowed:
            problem = f"the time is {max(late, early):,} steps from the dataset's rows"
            raise InvalidData(
                f"{placed.found.place(int(bounds[i]))}: {problem}. Fix it, or start another dataset.", code="stray_time"
            )
        lengths[new.unique_id] = max(old.first_step + old.length, new.first_step + new.length) - min(
            old.first_step, new.first_step
        )
    check_totals(len(lengths), sum(lengths.values()), len(rules.columns))


def _spread(shared: Series, series: Iterator[Series], known: Mapping[str, Extent], rules: Rules) -> Iterator[Series]:
    """Shared rows reach the series that the file lacks, and the stored steps of those that it has."""
    own = {one.unique_id: one for one in series}
    for unique_id, extent in known.items():
        start = max(shared.first_step, extent.first_step)
        one = own.get(unique_id, Series(unique_id, extent.phase, start, shared.values[:0]))
        lead = np.full((max(one.first_step - start, 0), len(rules.columns)), np.nan)
        own[unique_id] = replace(one, first_step=one.first_step - len(lead), values=np.vstack([lead, one.values]))
    return (one for one in sharing.spread(chain([shared], own.values()), rules.grid) if len(one.values))


def _overlaid(
    new: Series,
    held: Mapping[tuple[str, int], Chunk],
    rules: Rules,
    placed: Placed,
    options: AppendOptions,
    tally: Counter[str],
) -> Iterator[Chunk]:
    """Yield the blocks of one series that change. An empty cell leaves the stored value as it is."""
    for part in new.blocks():
        chunk = held.get((new.unique_id, part.first_step // BLOCK_STEPS))
        given = ~np.isnan(part.values)
        if chunk is None:
            tally["added"] += int(given.any(axis=1).sum())
            yield from encode(part)
            continue
        old = join([chunk], len(rules.columns))
        first = min(old.first_step, part.first_step)
        values = np.full((max(old.end, part.end) - first, len(rules.columns)), np.nan)
        values[old.first_step - first : old.end - first] = old.values
        under = values[part.first_step - first : part.end - first]
        fills, changes = given & np.isnan(under), given & ~np.isnan(under) & (under != part.values)
        if changes.any() and options.on_conflict != "replace":
            row, column = np.argwhere(changes)[0].tolist()
            raise _conflict(part, row, column, under[row, column], rules, placed)
        replaced, added = changes.any(axis=1), fills.any(axis=1)
        tally.update(replaced=int(replaced.sum()), added=int((added & ~replaced).sum()))
        tally["duplicates"] += int((given.any(axis=1) & ~added & ~replaced).sum())
        if replaced.any() or added.any() or len(values) > len(old.values):
            np.copyto(under, part.values, where=given)
            yield from encode(replace(old, first_step=first, values=values))


def _conflict(part: Series, row: int, column: int, old: float, rules: Rules, placed: Placed) -> Conflict:
    step, found, labels = part.first_step + row, placed.found, rules.columns[column].categories
    own = found.series == (found.ids.index(part.unique_id) if part.unique_id in found.ids else 0)
    place = found.place(int(np.argmin(np.where(own & (placed.steps <= step), step - placed.steps, np.inf))))
    was, now = (
        quoted(labels[int(value)]) if labels else repr(float(value)) for value in (old, part.values[row, column])
    )
    time = rules.grid.labels(np.array([step]), part.phase)[0]
    cell = f"{quoted(rules.names[column])} of the series {quoted(part.unique_id)} at {time}"
    return Conflict(f"{place}: {cell} is stored as {was}, not {now}. Set on_conflict=replace to change it.")
