"""What can be done with datasets."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from service.datasets import limits, retention, rows, store
from service.datasets.chunks import Extent, Prepared
from service.datasets.isolation import isolated
from service.datasets.report import Report
from service.datasets.rules import Rules
from service.datasets.schemas import (
    Appended,
    AppendOptions,
    Dataset,
    DatasetSummary,
    SeriesQuery,
    SeriesSummary,
    Uploaded,
    UploadOptions,
)
from service.datasets.unpacking import Container, unpack
from service.db import Database
from service.db.tables.datasets import chunks, datasets, revisions
from service.errors import NotFound, Overloaded, ServiceError
from service.web.schemas import Page, Paging

_SMALL_BYTES = 2 * 2**20
# A larger file could take enough memory to end the service, so it gets a process of its own.
_IN_PROCESS_BYTES = 512 * 2**20
_APPEND_TRIES = 10
_OPTIONS = re.compile(rf"\b({'|'.join(UploadOptions.model_fields.keys() - {'name'})}|on_conflict)\b")

# Large files are read one at a time, since each takes a core and several times its size in memory.
_reader = threading.Lock()
# Appends to one dataset take turns within a process. Between processes, the loser reads its file again.
_turns = [threading.Lock() for _ in range(64)]


def check_free(database: Database, name: str) -> None:
    with database.read() as db:
        store.check_free(db, name)


def upload(database: Database, path: Path, options: UploadOptions) -> Uploaded:
    from service.datasets.reading.upload import prepare

    with _naming_options():
        prepared = _read(prepare, path, unpack(path), options)
    if options.dry_run:
        return Uploaded(**_foreseen(options.name, 1, prepared, []))
    retention.sweep_drafts(database)
    revision = store.create_from_chunks(database, options.name, prepared.rules, prepared.chunks, prepared.report)
    return Uploaded(**_described(database, revision.id))


def append(database: Database, name: str, path: Path, options: AppendOptions) -> Appended:
    container = unpack(path)
    with _turns[hash(name) % len(_turns)]:
        for _ in range(_APPEND_TRIES):
            try:
                return _append(database, name, path, container, options)
            except store.Superseded:
                continue
    raise Overloaded("Other appends to this dataset keep coming first. Send this one again.")


def _append(database: Database, name: str, path: Path, container: Container, options: AppendOptions) -> Appended:
    from service.datasets.reading.append import prepare

    with database.read() as db:
        base = store.latest(db, name)
    with _naming_options():
        # Another process needs connections of its own.
        source = database if _stays_here(path, container) else database.url.render_as_string(hide_password=False)
        prepared = _read(prepare, path, container, options, source, base)
    tally = {count: prepared.tally.get(count, 0) for count in ("added", "replaced", "duplicates")}
    if options.dry_run:
        with database.read() as db:
            index = store.series_index(db, base.id)
        return Appended(**_foreseen(name, base.number + bool(prepared.chunks), prepared, index), **tally)
    if prepared.chunks:
        base = store.extend(database, base, prepared.rules, prepared.chunks, prepared.report)
        retention.prune(database, base.dataset_id)
    return Appended(**_described(database, base.id) | {"report": prepared.report}, **tally)


def _stays_here(path: Path, container: Container) -> bool:
    """Whether a file is read in this process. pyarrow and NumPy leave the GIL free, but JSON's parser does not."""
    from service.datasets.reading import files, parquet

    size = path.stat().st_size
    if container == "text":
        return size <= _SMALL_BYTES or (size <= _IN_PROCESS_BYTES and not files.is_json(path))
    return container == "parquet" and size <= _SMALL_BYTES and parquet.is_small(path)


def _read(reader: Callable[..., Prepared], path: Path, container: Container, *args: Any) -> Prepared:
    import pyarrow

    if not _stays_here(path, container):
        memory = limits.MAX_WORKBOOK_READER_BYTES if container == "workbook" else limits.MAX_READER_BYTES
        with _reader:
            return isolated(reader, path, container, *args, memory_bytes=memory)
    if path.stat().st_size <= _SMALL_BYTES:
        return reader(path, container, *args)
    with _reader:
        try:
            return reader(path, container, *args)
        finally:
            pyarrow.default_memory_pool().release_unused()


@contextmanager
def _naming_options() -> Iterator[None]:
    """List, for a form, the options that a refusal advises."""
    try:
        yield
    except ServiceError as error:
        if options := _OPTIONS.findall(re.sub(r'"[^"]*"', "", error.detail)):
            error.extra["options"] = list(dict.fromkeys(options))
        raise


def _foreseen(name: str, number: int, prepared: Prepared, index: list[Extent]) -> dict[str, Any]:
    """Describe the revision that storing these chunks would make."""
    spans = {extent.unique_id: extent for extent in index}
    encoded = list(prepared.chunks)
    for chunk in encoded:
        old = spans.get(chunk.unique_id, chunk)
        first = min(old.first_step, chunk.first_step)
        end = max(old.first_step + old.length, chunk.first_step + chunk.length)
        spans[chunk.unique_id] = Extent(chunk.unique_id, chunk.phase, first, end - first)
    totals = store.summary(prepared.rules, list(spans.values()))
    described = _fields(name, number, prepared.rules, time.time(), **totals)
    return described | {"report": prepared.report, "preview": rows.preview(prepared.rules, encoded)}


def _fields(
    name: str, number: int, rules: Rules, created_at: float, n_series: int, rows: int, span: list[Any]
) -> dict[str, Any]:
    return {
        "name": name,
        "revision": number,
        "freq": rules.grid.freq,
        "timezone": rules.grid.timezone,
        "n_series": n_series,
        "rows": rows,
        "start": span[0],
        "end": span[1],
        "columns": rules.names,
        "categories": {column.name: column.categories for column in rules.columns if column.categories is not None},
        "counters": rules.counters,
        "created_at": created_at,
    }


def _of_row(row: Any) -> dict[str, Any]:
    rules = Rules.from_json(row["rules"])
    return _fields(row["name"], row["number"], rules, row["created_at"], row["n_series"], row["rows"], row["span"])


def _described(database: Database, revision_id: int) -> dict[str, Any]:
    with database.read() as db:
        row = db.execute(store.PUBLISHED.where(revisions.c.id == revision_id)).mappings().first()
    if row is None:
        raise NotFound("The dataset has just been deleted.")
    return _of_row(row) | {"report": Report.model_validate(row["report"])}


def describe(database: Database, name: str) -> Dataset:
    with database.read() as db:
        revision = store.latest(db, name)
    return Dataset(**_described(database, revision.id))


def list_datasets(database: Database, paging: Paging) -> Page[DatasetSummary]:
    others = revisions.alias()
    newest = sa.select(sa.func.max(others.c.number)).where(others.c.dataset_id == datasets.c.id).scalar_subquery()
    with database.read() as db:
        found, total = paging.fetch(db, store.PUBLISHED.where(revisions.c.number == newest).order_by(datasets.c.name))
    return Page(items=[DatasetSummary(**_of_row(row)) for row in found], total=total)


def list_series(database: Database, name: str, query: SeriesQuery) -> Page[SeriesSummary]:
    with database.read() as db:
        revision = store.latest(db, name)
        if query.search:
            # In Python, because the two databases disagree on the letter case of all but ASCII.
            ids = db.scalars(sa.select(chunks.c.unique_id).where(store.seen_by(revision.id)).distinct())
            wanted = query.search.casefold()
            matches = sorted(unique_id for unique_id in ids if wanted in unique_id.casefold())
            page, total = store.series_index(db, revision.id, matches[query.offset :][: query.limit]), len(matches)
        else:
            found = db.execute(store.extents(revision.id).limit(query.limit).offset(query.offset))
            page, total = [Extent(*row) for row in found], revision.n_series
    phases, firsts, lengths = np.array([extent[1:] for extent in page], np.int64).reshape(-1, 3).T
    starts, ends = (revision.rules.grid.labels(steps, phases) for steps in (firsts, firsts + lengths - 1))
    spans = zip(page, starts, ends, strict=True)
    return Page(
        items=[
            SeriesSummary(unique_id=own.unique_id, start=start, end=end, length=own.length) for own, start, end in spans
        ],
        total=total,
    )
