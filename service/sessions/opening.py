"""Open sessions. Opening only records where a session starts: its state is built when it is first used."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
import sqlalchemy as sa

from service.datasets import store as datasets
from service.datasets.rules import Rules
from service.db import Database
from service.db.rows import ManyRows, insert
from service.db.tables.sessions import expired_sessions, rule_sets, sessions
from service.errors import Conflict, InvalidData, NotFound, ServiceError
from service.models.panels import revision_for
from service.models.store import LoadedVersion, Reference, VersionCache, resolve
from service.sessions import future, live, log
from service.sessions.entries import Entry, of_matrix, rows_to_log
from service.sessions.layout import Layout
from service.sessions.schemas import BulkOpening, Opening, addressable
from service.web.problems import problem

_SESSIONS_PER_TRANSACTION = 5000

_DIGESTS = ManyRows(
    [sessions.c.name],
    lambda given: sa.select(sessions.c.name, sessions.c.opening_digest).join(given, given.c.name == sessions.c.name),
)
_REVIVE = ManyRows(
    [sessions.c.name],
    lambda given: expired_sessions.delete().where(expired_sessions.c.name.in_(sa.select(given.c.name))),
)


@dataclass(slots=True)
class Start:
    """Where a session starts: after `last_step` of a dataset's series, after `entries`, or from nothing."""

    name: str
    unique_id: str
    digest: str
    phase: int | None = None
    last_step: int | None = None
    entries: list[Entry] = field(default_factory=list)
    futures: future.Values = field(default_factory=dict)


def open_one(database: Database, versions: VersionCache, name: str, request: Opening) -> bool:
    """Return whether the session is new. Repeating a request changes nothing."""
    if request.dataset and (request.history is not None or request.unique_id is None):
        raise InvalidData("`dataset` says where to find `unique_id`, so it needs that field and no `history`.")
    with database.read() as db:
        reference = resolve(db, request.model)
        digest = _digest(reference, request.unique_id, request.dataset, request.history)
        if _repeats(db, name, digest):
            return False
        version = versions.get(db, reference.version_id)
        start, rules, revision_id = Start(name, request.unique_id or name, digest), version.rules, None
        if request.history is None and request.unique_id is not None:
            revision = revision_for(db, version, request.dataset, version.model.columns)
            rules, revision_id = revision.rules, revision.id
            if not _place_in_dataset(db, version, revision, [start]):
                raise _no_such_series(revision, start)
    if request.history:
        _place_after_history(version, start, request.history)
    with database.write() as db:
        opened = _create(db, request.model, version, rules, revision_id, [start])
        return bool(opened) or not _repeats(db, name, digest)


def open_many(database: Database, versions: VersionCache, request: BulkOpening) -> dict[str, Any]:
    """Open a session for each series, as `open_one` would. Each succeeds or fails alone."""
    with database.read() as db:
        reference = resolve(db, request.model)
        version = versions.get(db, reference.version_id)
        revision = revision_for(db, version, request.dataset, version.model.columns)
        ids = request.unique_ids
        if ids is None:
            ids = [extent.unique_id for extent in datasets.series_index(db, revision.id)]
        starts = [
            Start(request.prefix + key, key, _digest(reference, key, request.dataset, None))
            for key in dict.fromkeys(ids)
        ]
        outcomes: dict[str, str | ServiceError] = {start.name: _no_such_series(revision, start) for start in starts}
        found = _place_in_dataset(db, version, revision, starts)
    usable = []
    for start in found:
        try:
            addressable(start.name)
            usable.append(start)
        except ValueError as error:
            outcomes[start.name] = InvalidData(f"{error}. Open this series alone, under another id.")
    for first in range(0, len(usable), _SESSIONS_PER_TRANSACTION):
        part = usable[first : first + _SESSIONS_PER_TRANSACTION]
        with database.write() as db:
            opened = _create(db, request.model, version, revision.rules, revision.id, part)
            digests = {row.name: row.opening_digest for row in _DIGESTS.run(db, [(start.name,) for start in part])}
        for start in part:
            repeated = "existing" if digests.get(start.name) == start.digest else _taken(start.name)
            outcomes[start.name] = "opened" if start.name in opened else repeated
    results = [{"session": s.name, "unique_id": s.unique_id} | _result(outcomes[s.name]) for s in starts]
    opened_count, existing = (sum(outcome == kind for outcome in outcomes.values()) for kind in ("opened", "existing"))
    errors = len(results) - opened_count - existing
    return {"opened": opened_count, "existing": existing, "errors": errors, "results": results}


def _result(outcome: str | ServiceError) -> dict[str, Any]:
    return {"status": outcome} if isinstance(outcome, str) else {"status": "error", "error": problem(outcome)}


def _digest(reference: Reference, *request: object) -> str:
    """Stands for an opening request. `load` and `load@champion` are the same one."""
    followed = reference.alias_id, None if reference.alias_id else reference.version_id
    try:
        return _hash([followed, *request])
    except orjson.JSONEncodeError as error:
        raise InvalidData(f"history: {error}.") from error


def _hash(value: object) -> str:
    return hashlib.blake2b(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), digest_size=12).hexdigest()


def _repeats(db: sa.Connection, name: str, digest: str) -> bool:
    stored = db.scalar(sa.select(sessions.c.opening_digest).where(sessions.c.name == name))
    if stored not in (None, digest):
        raise _taken(name)
    return stored is not None


def _taken(name: str) -> Conflict:
    return Conflict(
        f"Session {name!r} is already open, from another request. Close it first, or choose another id.",
        code="session_exists",
    )


def _no_such_series(revision: datasets.Revision, start: Start) -> NotFound:
    return NotFound(
        f"Dataset {revision.dataset!r} has no series {start.unique_id!r} in the revision that this model was given. "
        "For a new device leave out `unique_id`; for a series added since, name its `dataset`.",
        code="series_not_found",
    )


def _place_in_dataset(
    db: sa.Connection, version: LoadedVersion, revision: datasets.Revision, starts: Sequence[Start]
) -> list[Start]:
    """Set each start to the end of its series, and return those that have one."""
    by_id = {start.unique_id: start for start in starts}
    if future.known_ahead(version):
        layout = Layout(revision.rules)
        for series in datasets.read_series(db, revision, list(by_id)):
            _end_of_history(version, layout, series, by_id[series.unique_id])
    else:
        for unique_id, phase, first_step, length in datasets.series_index(db, revision.id, list(by_id)):
            by_id[unique_id].phase, by_id[unique_id].last_step = phase, first_step + length - 1
    return [start for start in starts if start.phase is not None]


def _place_after_history(version: LoadedVersion, start: Start, history: Any) -> None:
    found = datasets.read_history(version.rules, history, start.unique_id)
    if len(found) > 1:
        raise InvalidData(f"history holds {len(found)} series, and a session is one. Open a session for each.")
    for series in found:
        layout = Layout(version.rules)
        values = series.values[: _end_of_history(version, layout, series, start)]
        kept = rows_to_log(values)
        start.entries = of_matrix(layout, (series.first_step + kept).tolist(), values[kept])


def _end_of_history(version: LoadedVersion, layout: Layout, series: datasets.Series, start: Start) -> int:
    """Start after the series' history, and keep the known-future rows that follow it. Return the history's length."""
    length = future.history_length(version, layout.rules, series)
    ahead = series.values[length:]
    start.futures = future.of_matrix(layout, series.first_step + length, ahead, future.known_ahead(version))
    start.phase, start.last_step = series.phase, series.first_step + length - 1
    return length


def _create(
    db: sa.Connection, model: str, version: LoadedVersion, rules: Rules, revision_id: int | None, starts: list[Start]
) -> dict[str, int]:
    reference = resolve(db, model, lock=True)
    if reference.version_id != version.id:
        raise Conflict(f"{model} moved to another version during this request. Send it again.", code="alias_moved")
    shared = {
        "model_id": reference.model_id,
        "alias_id": reference.alias_id,
        "version_id": None if reference.alias_id else reference.version_id,
        "rule_set_id": store_rules(db, rules),
        "revision_id": revision_id,
    }
    try:
        return _insert(db, shared, starts)
    except sa.exc.IntegrityError as error:
        raise Conflict("The dataset was deleted during this request. Open the session from `history`.") from error


def store_rules(db: sa.Connection, rules: Rules) -> int:
    """Return the id of their rule set."""
    digest = _hash(stored := rules.to_json())
    db.execute(insert(db.dialect.name, rule_sets).on_conflict_do_nothing(), {"digest": digest, "rules": stored})
    return db.execute(sa.select(rule_sets.c.id).where(rule_sets.c.digest == digest)).scalar_one()


def _insert(db: sa.Connection, shared: dict[str, Any], starts: Sequence[Start]) -> dict[str, int]:
    """Insert the sessions whose names are free, and return their ids by name. `shared` has their foreign keys."""
    statement = insert(db.dialect.name, sessions).on_conflict_do_nothing().returning(sessions.c.name, sessions.c.id)
    ids = {row.name: row.id for row in db.execute(statement, list(_rows(shared, starts)))}
    _REVIVE.run(db, [(name,) for name in ids])
    created = [start for start in starts if start.name in ids]
    future.store(db, {ids[start.name]: start.futures for start in created}, own=False)
    for start in created:
        if start.entries:
            session = live.find(db, start.name)
            log.store(db, log.append(session, start.entries))
            live.save(db, [session])
    return ids


def _rows(shared: dict[str, Any], starts: Sequence[Start]) -> Iterator[dict[str, Any]]:
    now = time.time()
    # In the order of their names, so that two requests for the same names cannot deadlock.
    for start in sorted(starts, key=lambda start: start.name):
        yield shared | {
            "name": start.name,
            "unique_id": start.unique_id,
            "opening_digest": start.digest,
            "opening_step": start.last_step,
            "opening_entries": len(start.entries),
            "phase": start.phase or 0,
            "last_step": None if start.entries else start.last_step,
            "active_at": now,
        }
