"""Read and write datasets. A revision is written in short transactions, then published in one."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
import sqlalchemy as sa

from service.datasets import labels
from service.datasets.chunks import BLOCK_STEPS, Chunk, Extent, Series, encode, join, to_panel
from service.datasets.report import Report, without_series
from service.datasets.rules import SINGLE_ID, Rules, quoted
from service.db import Database
from service.db.tables.datasets import chunks, datasets, revisions
from service.errors import Conflict, InvalidData, NotFound

__all__ = ["Extent", "Series", "to_panel"]

_IDS_PER_QUERY = 5000
_BYTES_PER_WRITE = 2 * 2**20
_CHUNKS_PER_WRITE = 2000
_BYTES_PER_READ = 16 * 2**20


@dataclass(frozen=True)
class Revision:
    id: int
    dataset: str
    number: int
    rules: Rules
    n_series: int
    rows: int
    dataset_id: int


class Superseded(Exception):
    """Another append was published first."""


PUBLISHED = sa.select(revisions, datasets.c.name).join(datasets).where(revisions.c.number.is_not(None))


def latest(db: sa.Connection, name: str) -> Revision:
    row = db.execute(PUBLISHED.where(datasets.c.name == name).order_by(revisions.c.number.desc()).limit(1)).first()
    if row is None:
        raise NotFound(f"There is no dataset {quoted(name)}. List the datasets to see their names.")
    return _revision(row)


def revision(db: sa.Connection, revision_id: int) -> Revision:
    row = db.execute(PUBLISHED.where(revisions.c.id == revision_id)).first()
    if row is None:
        raise NotFound("The dataset has been deleted. Upload it again.")
    return _revision(row)


def _revision(row: Any) -> Revision:
    return Revision(row.id, row.name, row.number, Rules.from_json(row.rules), row.n_series, row.rows, row.dataset_id)


def first_report(db: sa.Connection, revision: Revision) -> Report:
    """The report of the upload that began a dataset."""
    first = sa.select(revisions.c.report).where(revisions.c.dataset_id == revision.dataset_id, revisions.c.number == 1)
    return Report.model_validate(db.scalar(first) or {})


def seen_by(revision_id: int) -> sa.ColumnElement[bool]:
    """The chunks of a revision and of those before it. It sees its own even before it is published."""
    dataset_id = sa.select(revisions.c.dataset_id).where(revisions.c.id == revision_id).scalar_subquery()
    drafts = sa.select(revisions.c.id).where(
        revisions.c.dataset_id == dataset_id, revisions.c.number.is_(None), revisions.c.id != revision_id
    )
    return (
        (chunks.c.dataset_id == dataset_id)
        & (chunks.c.revision_id <= revision_id)
        & chunks.c.revision_id.not_in(drafts)
    )


def extents(revision_id: int) -> sa.Select[Any, Any, Any, Any]:
    """Query each series' `Extent`. Series only grow, so superseded chunks do not change it."""
    first = sa.func.min(chunks.c.first_step)
    length = sa.func.max(chunks.c.first_step + chunks.c.length) - first
    query = sa.select(chunks.c.unique_id, sa.func.min(chunks.c.phase), first, length).where(seen_by(revision_id))
    return query.group_by(chunks.c.unique_id).order_by(chunks.c.unique_id)


def _rows(db: sa.Connection, query: sa.Select[*tuple[Any, ...]], unique_ids: Iterable[str] | None) -> Iterator[Any]:
    if unique_ids is None:
        yield from db.execute(query).all()
        return
    wanted = sorted({unique_id for unique_id in unique_ids if "\0" not in unique_id})
    for i in range(0, len(wanted), _IDS_PER_QUERY):
        yield from db.execute(query.where(chunks.c.unique_id.in_(wanted[i : i + _IDS_PER_QUERY]))).all()


def series_index(db: sa.Connection, revision_id: int, unique_ids: Iterable[str] | None = None) -> list[Extent]:
    """List series in the order of their ids, without reading values. Unknown ids are left out."""
    return [Extent(*row) for row in _rows(db, extents(revision_id), unique_ids)]


def read_series(
    db: sa.Connection, revision: Revision, unique_ids: Iterable[str] | None = None, steps: tuple[int, int] | None = None
) -> Iterator[Series]:
    """Yield series in the order of their ids: whole, or from the first of `steps` to before the second.

    Ids that are unknown, or that have no block among those steps, are left out.
    """
    blocks = steps and (steps[0] // BLOCK_STEPS, (steps[1] - 1) // BLOCK_STEPS)
    for _, own in groupby(read_chunks(db, revision, unique_ids, blocks), lambda chunk: chunk.unique_id):
        series = join(list(own), len(revision.rules.columns))
        yield series.between(*steps) if steps else series


def read_chunks(
    db: sa.Connection, revision: Revision, unique_ids: Iterable[str] | None, blocks: tuple[int, int] | None = None
) -> Iterator[Chunk]:
    """Yield a revision's chunks by series and block, from the first to the last of `blocks`."""
    key = (chunks.c.unique_id, chunks.c.block)
    newest = sa.select(sa.func.max(chunks.c.id), sa.func.max(chunks.c.length)).where(seen_by(revision.id))
    newest = newest.group_by(*key).order_by(*key)
    listed = list(_rows(db, newest.where(chunks.c.block.between(*blocks)) if blocks else newest, unique_ids))
    longest = max((length for _, length in listed), default=1)
    at_once = min(_IDS_PER_QUERY, _BYTES_PER_READ // (8 * longest * max(len(revision.rules.columns), 1)) + 1)
    query = sa.select(chunks.c.id, *(chunks.c[name] for name in Chunk._fields))
    for i in range(0, len(listed), at_once):
        ids = [chunk_id for chunk_id, _ in listed[i : i + at_once]]
        found = {row[0]: row[1:] for row in db.execute(query.where(chunks.c.id.in_(ids))).all()}
        if len(found) < len(ids):
            raise Conflict(f"Rows of the dataset {quoted(revision.dataset)} were deleted while it was read. Try again.")
        yield from (Chunk(*found[chunk_id]) for chunk_id in ids)


def check_free(db: sa.Connection, name: str) -> None:
    if db.scalar(sa.select(datasets.c.id).where(datasets.c.name == name)):
        raise _taken(name)


def _taken(name: str) -> Conflict:
    return Conflict(f"The dataset {quoted(name)} exists. Append to it, delete it, or choose another name.")


def create(
    database: Database, name: str, rules: Rules, series: Iterable[Series], report: Mapping[str, Any] | None = None
) -> Revision:
    """Store series, whose ids are distinct, as a new dataset."""
    encoded = (chunk for one in series for chunk in encode(one))
    return create_from_chunks(database, name, rules, encoded, Report.model_validate(report or {}))


def create_from_chunks(
    database: Database, name: str, rules: Rules, encoded: Iterable[Chunk], report: Report
) -> Revision:
    with database.write() as db:
        check_free(db, name)
        dataset_id = db.execute(sa.insert(datasets).returning(datasets.c.id)).scalar_one()
    with _undone(database, sa.delete(datasets).where(datasets.c.id == dataset_id, datasets.c.name.is_(None))):
        try:
            return _write(database, name, dataset_id, 1, rules, encoded, report)
        except Superseded as error:
            raise _taken(name) from error


def extend(database: Database, base: Revision, rules: Rules, encoded: Iterable[Chunk], report: Report) -> Revision:
    """Publish the revision after `base`, with these chunks in place of its own. Raise `Superseded` if there is one."""
    return _write(database, base.dataset, base.dataset_id, base.number + 1, rules, encoded, report)


@contextmanager
def _undone(database: Database, statement: sa.Executable) -> Iterator[None]:
    try:
        yield
    except BaseException:
        # What cannot be removed now stays invisible, and is swept later.
        with suppress(sa.exc.DBAPIError), database.write() as db:
            db.execute(statement)
        raise


def _write(
    database: Database, name: str, dataset_id: int, number: int, rules: Rules, encoded: Iterable[Chunk], report: Report
) -> Revision:
    draft = sa.insert(revisions).values(dataset_id=dataset_id, rules=rules.to_json(), report=report.model_dump())
    try:
        with database.write() as db:
            revision_id = db.execute(draft.returning(revisions.c.id)).scalar_one()
        own = revisions.c.id == revision_id
        with _undone(database, sa.delete(revisions).where(own, revisions.c.number.is_(None))):
            keys = {"dataset_id": dataset_id, "revision_id": revision_id}
            for batch in _batches(encoded):
                rows = [chunk._asdict() | keys for chunk in batch]
                with database.write() as db:
                    db.execute(sa.insert(chunks), rows)
            with database.read() as db:
                totals = summary(rules, series_index(db, revision_id))
            if not totals["n_series"]:
                raise InvalidData("There are no rows to store.")
            with database.write() as db:
                db.execute(sa.update(datasets).where(datasets.c.id == dataset_id).values(name=name))
                db.execute(sa.update(revisions).where(own).values(number=number, created_at=time.time(), **totals))
                return revision(db, revision_id)
    except sa.exc.IntegrityError as error:
        raise Superseded from error


def _batches(encoded: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    pending = iter(encoded)
    while True:
        batch, size = [], 0
        for chunk in islice(pending, _CHUNKS_PER_WRITE):
            batch.append(chunk)
            if (size := size + len(chunk.data)) >= _BYTES_PER_WRITE:
                break
        if not batch:
            return
        yield batch


def summary(rules: Rules, index: Sequence[Extent]) -> dict[str, Any]:
    """Count series and steps, and find the first and the last `ds`."""
    if not index:
        return {"n_series": 0, "rows": 0, "span": [None, None]}
    phases, firsts, lengths = np.array([extent[1:] for extent in index], np.int64).T
    lasts = firsts + lengths - 1
    i, j = rules.grid.moments(firsts, phases).argmin(), rules.grid.moments(lasts, phases).argmax()
    span = rules.grid.labels(np.array([firsts[i], lasts[j]]), phases[[i, j]])
    return {"n_series": len(index), "rows": int(lengths.sum()), "span": span}


def erase_series(db: sa.Connection, unique_id: str) -> list[int]:
    """Remove a series from every revision and report of every dataset, and return the revisions that held it."""
    own = chunks.c.dataset_id.in_(sa.select(datasets.c.id)) & (chunks.c.unique_id == unique_id)
    spans = sa.select(chunks.c.dataset_id, chunks.c.revision_id, chunks.c.first_step, chunks.c.length).where(own)
    found = db.execute(spans.order_by(chunks.c.dataset_id)).all()
    return [
        revision_id
        for dataset_id, its_chunks in groupby(found, lambda chunk: chunk.dataset_id)
        for revision_id in _erase_from(db, dataset_id, unique_id, list(its_chunks))
    ]


def _erase_from(db: sa.Connection, dataset_id: int, unique_id: str, its_chunks: Sequence[Any]) -> list[int]:
    rows = db.execute(sa.select(revisions).where(revisions.c.dataset_id == dataset_id).order_by(revisions.c.id)).all()
    widest = max((row.rules for row in rows), key=lambda rules: len(rules["columns"]))
    its_labels = labels.only_of(db, dataset_id, Rules.from_json(widest), unique_id)
    db.execute(sa.delete(chunks).where(chunks.c.dataset_id == dataset_id, chunks.c.unique_id == unique_id))
    written: dict[int, list[int]] = defaultdict(list)
    for chunk in its_chunks:
        written[chunk.revision_id] += [chunk.first_step, chunk.first_step + chunk.length]
    latest_id = max((row.id for row in rows if row.number is not None), default=None)
    held: list[int] = []
    ends: list[int] = []
    for row in rows:
        changes: dict[str, Any] = {"report": without_series(row.report, unique_id)}
        if its_labels:
            changes["rules"] = labels.without(Rules.from_json(row.rules), its_labels).to_json()
        if row.number is not None and (ends := ends + written[row.id]):
            ends = [min(ends), max(ends)]
            changes |= {"n_series": row.n_series - 1, "rows": row.rows - (ends[1] - ends[0])}
            # Counting anew reads the index of all series, and only the latest revision's span is ever shown.
            if row.id == latest_id:
                changes |= summary(Rules.from_json(row.rules), series_index(db, row.id))
            held.append(row.id)
        db.execute(sa.update(revisions).where(revisions.c.id == row.id).values(changes))
    return held


def read_history(rules: Rules, rows: Sequence[Any] | Mapping[str, Any], unique_id: str = SINGLE_ID) -> list[Series]:
    """Read the JSON rows of a request as an append would. Rows without a `unique_id` are the series `unique_id`."""
    from service.datasets.reading import more_rows

    return more_rows.history(rules, rows, unique_id)
