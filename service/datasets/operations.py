"""What can be done with datasets."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import sqlalchemy as sa

from service.datasets import limits, retention, rows, store
from service.datasets.chunks import Chunk, Extent, Findings, Series
from service.datasets.isolation import isolated
from service.datasets.reading.room import Outgrown, room_for
from service.datasets.report import Report
from service.datasets.rules import Rules
from service.datasets.schemas import (
    Appended,
    AppendOptions,
    Dataset,
    DatasetSummary,
    FileOptions,
    SeriesQuery,
    SeriesSummary,
    Uploaded,
    UploadOptions,
)
from service.datasets.unpacking import Container, is_json, unpack
from service.db import Database
from service.db.tables.datasets import chunks, datasets, revisions
from service.errors import NotFound, Overloaded, ServiceError
from service.web.schemas import Page, Paging

ItemT = TypeVar("ItemT")

_SMALL_JSON_BYTES = 2 * 2**20
# A process that has read no more than this holds little memory, and the next file is spared its start.
_REUSED_BYTES = 32 * 2**20
_APPEND_TRIES = 10
_OPTIONS = re.compile(rf"\b({'|'.join({*UploadOptions.model_fields, *AppendOptions.model_fields} - {'name'})})\b")

# Small files are read in this process, a few at a time, which bounds their memory.
_small_readers = threading.Semaphore(2)
# Appends to one dataset take turns within a process. Between processes, the loser reads its file again.
_turns = [threading.Lock() for _ in range(64)]


def upload(database: Database, path: Path, options: UploadOptions) -> Uploaded:
    from service.datasets.reading.upload import prepare

    if not options.dry_run:
        with database.read() as db:
            store.check_free(db, options.name)
    with _read(prepare, path, unpack(path), options) as (findings, encoded):
        if options.dry_run:
            return Uploaded(**_foreseen(options.name, 1, findings, list(encoded), []))
        retention.sweep_drafts(database)
        revision = store.create_from_chunks(database, options.name, findings.rules, encoded, findings.report)
    return Uploaded(**_described(database, revision.id))


def append(database: Database, name: str, path: Path, options: AppendOptions) -> Appended:
    container = unpack(path)
    with _turns[hash(name) % len(_turns)]:
        for _ in range(_APPEND_TRIES):
            with suppress(store.Superseded):
                return _append(database, name, path, container, options)
    raise Overloaded("Other appends to this dataset keep coming first. Send this one again.")


def _append(database: Database, name: str, path: Path, container: Container, options: AppendOptions) -> Appended:
    from service.datasets.reading.append import Stored, prepare

    with database.read() as db:
        base = store.latest(db, name)
    with _read(prepare, path, container, options, Stored(database, base)) as (findings, encoded):
        changed = list(encoded)
    tally = {count: findings.tally.get(count, 0) for count in ("added", "replaced", "duplicates")}
    if options.dry_run:
        with database.read() as db:
            index = store.series_index(db, base.id)
        return Appended(**_foreseen(name, base.number + bool(changed), findings, changed, index), **tally)
    if changed:
        base = store.extend(database, base, findings.rules, changed, findings.report)
        retention.prune(database, base.dataset_id)
    return Appended(**_described(database, base.id) | {"report": findings.report}, **tally)


def read_file(
    path: Path, options: FileOptions, rules: Rules, first: Report, known: Mapping[str, Extent], default_id: str | None
) -> tuple[Rules, list[Series], Report]:
    """Read a file as an append would, with no dataset behind it. `first` is the report of the upload.

    The rules come back with any new labels. Rows without an id are the series `default_id`, or else the series "".
    """
    from service.datasets.reading.more_rows import of_file
    from service.datasets.reading.observations import Precedent

    with _read(of_file, path, unpack(path), options, Precedent(rules, first), known, default_id) as (findings, series):
        return findings.rules, list(series), findings.report


@contextmanager
def _read(
    reader: Callable[..., tuple[Findings, Iterable[ItemT]]], path: Path, container: Container, *args: Any
) -> Iterator[tuple[Findings, Iterable[ItemT]]]:
    """Read a file here while it proves small, and else in a process of its own."""
    try:
        if small := _read_small(reader, path, container, *args):
            yield small
            return
        memory = limits.MAX_WORKBOOK_READER_BYTES if container == "workbook" else limits.MAX_READER_BYTES
        reuse = path.stat().st_size <= _REUSED_BYTES
        with isolated(reader, path, container, *args, memory_bytes=memory, reuse=reuse) as large:
            yield large
    except ServiceError as error:
        # A form can then show the options that the refusal advises.
        if options := _OPTIONS.findall(re.sub(r'"[^"]*"', "", error.detail)):
            error.extra["options"] = list(dict.fromkeys(options))
        raise


def _read_small(
    reader: Callable[..., tuple[Findings, Iterable[ItemT]]], path: Path, container: Container, *args: Any
) -> tuple[Findings, list[ItemT]] | None:
    # JSON's parser holds the GIL, and a workbook is in memory before its size is known.
    if container == "workbook" or path.stat().st_size > (_SMALL_JSON_BYTES if is_json(path) else limits.SMALL_BYTES):
        return None
    with _small_readers, suppress(Outgrown), room_for(limits.SMALL_CELLS):
        findings, items = reader(path, container, *args)
        return findings, list(items)
    return None


def _foreseen(name: str, number: int, findings: Findings, encoded: list[Chunk], index: list[Extent]) -> dict[str, Any]:
    """Describe the revision that storing these chunks would make."""
    spans = {extent.unique_id: extent for extent in index}
    for chunk in encoded:
        old = spans.get(chunk.unique_id, chunk)
        first = min(old.first_step, chunk.first_step)
        end = max(old.first_step + old.length, chunk.first_step + chunk.length)
        spans[chunk.unique_id] = Extent(chunk.unique_id, chunk.phase, first, end - first)
    totals = store.summary(findings.rules, list(spans.values()))
    described = _fields(name, number, findings.rules, time.time(), **totals)
    return described | {"report": findings.report, "preview": rows.preview(findings.rules, encoded)}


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
            SeriesSummary(unique_id=own.unique_id, start=start, end=end, rows=own.length) for own, start, end in spans
        ],
        total=total,
    )
