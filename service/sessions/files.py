"""Take a file of readings or of future values for a model's sessions. It is read as an append would be."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from service.datasets import store as datasets
from service.datasets.operations import read_file
from service.datasets.report import Report
from service.datasets.rules import SINGLE_ID
from service.db import Database
from service.db.tables.sessions import sessions
from service.errors import InvalidData
from service.models.store import LoadedVersion, VersionCache, find_model, resolve
from service.sessions import entries, fleet, future, live, replies
from service.sessions.committer import Committer
from service.sessions.layout import Layout
from service.sessions.schemas import FileObserved, FileQuery, FileStored, ObserveFileQuery
from service.sessions.tasks import Reading, Task, Terms
from service.web.problems import problem

MAX_FAILURES_LISTED = 100
# Live readings take their turn between the parts of a file.
_ROWS_PER_PART = 20_000


@dataclass(frozen=True)
class File:
    version: LoadedVersion
    layout: Layout
    report: Report
    series: list[datasets.Series]  # rows without an id are the series ""
    sessions: dict[str, sa.Row]  # those that are open, by the id that the file would give them
    future: int = 0  # rows that were stored as future values


async def observe(committer: Committer, file: File, query: ObserveFileQuery) -> FileObserved:
    """Each row succeeds or fails alone, and sending the file again changes nothing."""
    counts: Counter[str] = Counter(replies.tally([]) | {"errors": 0})
    failures: list[dict[str, Any]] = []
    parts = _parts(file, query)
    while not query.dry_run and (tasks := await asyncio.to_thread(next, parts, None)):
        opened = [task for task in tasks if task.error is None]
        await committer.submit(opened, sum(len(task.readings) for task in opened))
        for task in tasks:
            failed = task.readings if task.error else [reading for reading in task.readings if reading.error]
            counts.update({} if task.error else replies.tally(task.readings), errors=len(failed))
            # One for each session, so that the first cannot crowd out the others.
            if failed and len(failures) < MAX_FAILURES_LISTED and (error := task.error or failed[0].error):
                failures.append({"session": task.session, "ds": failed[0].row["ds"], "error": problem(error)})
    return FileObserved.model_validate({**counts, "failures": failures, "future": file.future, "report": file.report})


def store_future(database: Database, versions: VersionCache, model: str, query: FileQuery, path: Path) -> FileStored:
    """Rows with an id are that session's own. The others are the model's or, with a prefix, those sessions' own."""
    file = _read(database, versions, model, path, query)
    layout, stored = file.layout, 0
    by_session: dict[int, future.Values] = {}
    for_model = None
    for series in file.series:
        values = future.of_matrix(layout, series.first_step, series.values, layout.names)
        future.check_columns(file.version, layout, values)
        stored += future.count(values)
        if not (series.unique_id or query.prefix):
            for_model = series.phase, values
            continue
        for row in _owners(file, model, query.prefix, series.unique_id):
            moved = future.on_phase(layout, values, series.phase, row.phase)
            earlier = by_session.get(row.id, {})
            by_session[row.id] = earlier | {name: earlier.get(name, {}) | cells for name, cells in moved.items()}
    if not query.dry_run:
        if for_model:
            with database.write() as db:
                future.store_for_model(db, find_model(db, model, lock=True), layout, *for_model)
        _store_by_session(database, by_session, own=True)
    return FileStored(stored=stored, report=file.report)


def _owners(file: File, model: str, prefix: str, unique_id: str) -> list[sa.Row]:
    rows = [file.sessions.get(unique_id)] if unique_id else list(file.sessions.values())
    if settled := [row for row in rows if row is not None and row.last_step is not None]:
        return settled
    raise InvalidData(f"{model} has no session {prefix + unique_id!r} with a reading. Open it, or check `prefix`.")


def _read(
    database: Database, versions: VersionCache, model: str, path: Path, query: FileQuery, session: str | None = None
) -> File:
    columns = [sessions.c[name] for name in ("id", "name", "phase", "last_step", "rule_set_id", "revision_id")]
    chosen = live.whole_rows.with_only_columns(*columns, live.serving_version_id.label("version_id")).order_by("id")
    with database.read() as db:
        chosen = chosen.where(fleet.members(db, model, query.prefix))
        rows = db.execute(chosen.where(sessions.c.name == session) if session else chosen).all()
        if session and not rows:
            raise InvalidData(f"{model} has no session {session!r}. Open it first.")
        version = versions.get(db, rows[-1].version_id if rows else resolve(db, model).version_id)
        rules = fleet.common_rules(db, [row.rule_set_id for row in rows]) if rows else version.rules
        revision_id = next((row.revision_id for row in rows if row.revision_id), None)
        first = datasets.first_report(db, datasets.revision(db, revision_id)) if revision_id else Report()
    by_id = {SINGLE_ID if session else row.name.removeprefix(query.prefix): row for row in rows}
    known = {
        key: datasets.Extent(key, row.phase, row.last_step, 1)
        for key, row in by_id.items()
        if row.last_step is not None
    }
    rules, series, report = read_file(path, query, rules, first, known, SINGLE_ID if session else None)
    if session:
        if len(series) > 1:
            raise InvalidData(f"The file holds {len(series)} series, and a session is one. Leave `session` out.")
        by_id = {one.unique_id: rows[0] for one in series}
    return File(version, Layout(rules), report, series, by_id)


def read_readings(database: Database, versions: VersionCache, model: str, query: ObserveFileQuery, path: Path) -> File:
    """Return the file's readings, having stored the known-future values that follow them."""
    from service.datasets.reading.sharing import spread

    file = _read(database, versions, model, path, query, query.session)
    found = spread(iter(file.series), file.layout.rules.grid)
    if [series.unique_id for series in file.series] == [""]:
        found = _for_every_session(file, file.series[0])
    names, readings, futures = future.known_ahead(file.version), [], {}
    for series in found:
        end = series.end
        if names and (row := file.sessions.get(series.unique_id)):
            end = series.first_step + future.history_length(file.version, file.layout.rules, series)
            end = end if row.last_step is None else max(end, row.last_step + 1)
            ahead = series.between(end, series.end)
            futures[row.id] = future.of_matrix(file.layout, ahead.first_step, ahead.values, names)
        readings.append(series.between(series.first_step, end))
    if not query.dry_run:
        _store_by_session(database, futures, own=False)
    return replace(file, series=readings, future=sum(map(future.count, futures.values())))


def _for_every_session(file: File, shared: datasets.Series) -> Iterator[datasets.Series]:
    """Rows without an id, such as the measured weather, go to the steps that each session has reached."""
    layout = file.layout
    given = [name for name, cells in zip(layout.names, shared.values.T, strict=True) if not np.isnan(cells).all()]
    if own := future.own_column(file.version, layout, given):
        raise InvalidData(f"The rows hold {own!r} and no id. Name their session with `session`.")
    start = layout.rules.grid.moments(np.array([shared.first_step]), shared.phase)
    for unique_id, row in file.sessions.items():
        if row.last_step is not None:
            first_step = int(layout.rules.grid.nearest(start, row.phase)[0])
            yield datasets.Series(unique_id, row.phase, first_step, shared.values).between(
                first_step, row.last_step + 1
            )


def _store_by_session(database: Database, by_session: dict[int, future.Values], *, own: bool) -> None:
    ids = sorted(key for key, values in by_session.items() if values)
    for first in range(0, len(ids), fleet.SESSIONS_PER_TRANSACTION):
        part = sa.select(sessions.c.id).where(sessions.c.id.in_(ids[first : first + fleet.SESSIONS_PER_TRANSACTION]))
        with database.write() as db:
            locked = db.scalars(part.order_by(sessions.c.id).with_for_update(key_share=True))
            future.store(db, {key: by_session[key] for key in locked}, own=own)


def _parts(file: File, query: ObserveFileQuery) -> Iterator[list[Task]]:
    terms = Terms(None, query.on_conflict == "replace", per_row=True)
    tasks, rows = [], 0
    for series in file.series:
        kept, row = entries.rows_to_log(series.values), file.sessions.get(series.unique_id)
        for first in range(0, len(kept), _ROWS_PER_PART):
            readings = _readings(file.layout, series, kept[first : first + _ROWS_PER_PART], bool(query.session))
            tasks.append(Task(row.name if row else query.prefix + series.unique_id, terms, readings))
            if row is None:
                tasks[-1].error = live.not_open(tasks[-1].session, file.version.name)
            if (rows := rows + len(readings)) >= _ROWS_PER_PART:
                yield tasks
                tasks, rows = [], 0
    if tasks:
        yield tasks


def _readings(layout: Layout, series: datasets.Series, rows: np.ndarray, named: bool) -> list[Reading]:
    """With `named`, the session checks the file's id against its own."""
    columns = {"ds": layout.rules.grid.labels(series.first_step + rows, series.phase)}
    columns |= dict(zip(layout.names, layout.columns(series.values[rows]), strict=True))
    if named and series.unique_id != SINGLE_ID:
        columns["unique_id"] = [series.unique_id] * len(rows)
    return [
        Reading({name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None})
        for cells in zip(*columns.values(), strict=True)
    ]
