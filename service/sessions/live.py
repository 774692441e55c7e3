"""A session as one process holds it between requests, and the bounded cache of those."""

import random
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from operator import attrgetter

import sqlalchemy as sa

from service.db.rows import ManyRows, ManyUpdates
from service.db.tables.models import aliases
from service.db.tables.sessions import expired_sessions, sessions
from service.errors import Gone, NotFound, ServiceError
from service.sessions.layout import Layout, load_layout

_OVERHEAD_BYTES = 2000  # a Live with its longest tail, and the objects around its state


@dataclass(slots=True)
class State:
    """What the model and the counter rules carry after `step`, as the bytes of their arrays."""

    step: int
    carry: bytes
    statistics: bytes
    hidden: bytes
    # The step of the snapshot or opening rows that this state descends from. A reload replays what follows it.
    base_step: int


@dataclass(slots=True)
class Live:
    """A row of `sessions`, with `version_id` resolved through its alias. The fields before `layout` are columns."""

    id: int
    name: str
    unique_id: str
    model_id: int
    version_id: int
    rule_set_id: int
    revision_id: int | None
    opening_step: int | None
    entries: int
    phase: int
    last_step: int | None
    active_at: float
    scored: int
    mae: float
    seasonal_naive_mae: float
    coverage: float
    anomalies: int
    anomaly_at: float | None
    tail: str
    layout: Layout
    state: State | None = None
    # The length of the log that `state` reflects, where another process has written since.
    state_entries: int | None = None


_STORED = [field.name for field in fields(Live)][:-3]
_CHANGING = ["id", *_STORED[_STORED.index("entries") :]]

serving_version_id = sa.func.coalesce(sessions.c.version_id, aliases.c.version_id)
_with_alias = sessions.outerjoin(aliases, aliases.c.id == sessions.c.alias_id)
_columns = [serving_version_id if name == "version_id" else sessions.c[name] for name in _STORED]
whole_rows = sa.select(*_columns).select_from(_with_alias)


def _heads(given: sa.Subquery) -> sa.Select[str, int, int, int]:
    query = sa.select(sessions.c.name, sessions.c.id, sessions.c.entries, serving_version_id)
    return query.select_from(_with_alias.join(given, given.c.name == sessions.c.name))


_READ_HEADS = ManyRows([sessions.c.name], _heads)
# Always in the order of the ids, so that two batches cannot deadlock.
_LOCK_HEADS = ManyRows(
    [sessions.c.name], lambda given: _heads(given).order_by(sessions.c.id).with_for_update(of=sessions, key_share=True)
)
_LOAD = ManyRows([sessions.c.id], lambda given: whole_rows.join(given, given.c.id == sessions.c.id))
_SAVE = ManyUpdates([sessions.c[name] for name in _CHANGING])
_EXPIRED = ManyRows(
    [sessions.c.name],
    lambda given: sa.select(expired_sessions.c.name).join(given, given.c.name == expired_sessions.c.name),
)
_changing = attrgetter(*_CHANGING)


def from_rows(db: sa.Connection, rows: Iterable[sa.Row]) -> list[Live]:
    """Build sessions from the result of `whole_rows`."""
    rows = list(rows)
    layouts = {key: load_layout(db, key) for key in {row.rule_set_id for row in rows}}
    return [Live(*row, layouts[row.rule_set_id]) for row in rows]  # type: ignore[call-arg]


def find(db: sa.Connection, name: str, *, lock: bool = False) -> Live:
    query = whole_rows.where(sessions.c.name == name)
    if found := from_rows(db, db.execute(query.with_for_update(of=sessions) if lock else query)):
        return found[0]
    raise absences(db, [name])[name]


def heads(db: sa.Connection, names: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """For each session that exists, a value that changes whenever its forecast can."""
    return {name: tuple(head) for name, *head in _READ_HEADS.run(db, [(name,) for name in names])}


def save(db: sa.Connection, changed: Collection[Live]) -> None:
    if changed:
        _SAVE.run(db, list(map(_changing, changed)))


def absences(db: sa.Connection, names: Collection[str]) -> dict[str, ServiceError]:
    """Say, for each name that is not an open session, whether it expired or never was one."""
    expired = set(_EXPIRED.run(db, [(name,) for name in names]).scalars())
    return {
        name: Gone(f"Session {name!r} has expired. Open it again.", code="session_expired")
        if name in expired
        else not_open(name)
        for name in names
    }


def not_open(name: str, model: str | None = None) -> NotFound:
    holder = f"{model} has" if model else "There is"
    return NotFound(f"{holder} no session {name!r}. Open it first.", code="session_not_found")


class Cache:
    """Sessions by name. It is only ever a cache: each use checks it against the database. One thread uses it."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._held: dict[str, tuple[Live, int]] = {}

    def take(self, db: sa.Connection, names: Iterable[str], *, lock: bool) -> dict[str, Live]:
        """Return the current form of each session that exists. They leave the cache until they are `put` back."""
        current: dict[str, Live] = {}
        stale: dict[int, Live | None] = {}
        rows = (_LOCK_HEADS if lock else _READ_HEADS).run(db, [(name,) for name in names]).all()
        for name, key, entries, version_id in rows:
            live = self._pop(name)
            if live is None or live.id != key or live.version_id != version_id:
                stale[key] = None
            elif live.entries != entries:
                stale[key] = live
            else:
                current[name] = live
        if stale:
            for live in from_rows(db, _LOAD.run(db, [(key,) for key in stale])):
                if (old := stale[live.id]) and old.version_id == live.version_id:
                    live.state = old.state
                    live.state_entries = old.entries if old.state_entries is None else old.state_entries
                current[live.name] = live
        return current

    def put(self, lives: Iterable[Live]) -> None:
        """Keep sessions whose changes are committed."""
        for live in lives:
            self._held[live.name] = live, (size := _size(live))
            self._bytes += size
        if self._bytes > self._max_bytes:
            # At random: sessions report in turns, and the least recently used is then the next one needed.
            surplus = 1 - 0.95 * self._max_bytes / self._bytes
            for name in random.sample(list(self._held), min(len(self._held), int(surplus * len(self._held)) + 1)):
                self._pop(name)

    def _pop(self, name: str) -> Live | None:
        live, size = self._held.pop(name, (None, 0))
        self._bytes -= size
        return live


def _size(live: Live) -> int:
    return _OVERHEAD_BYTES + (len(live.state.statistics) + len(live.state.hidden) if live.state else 0)
