"""A session's log: every accepted reading, in order of arrival. A later entry for a step replaces an earlier one.

The newest entries stay in the session's own row, as JSON in its `tail`, so a reading costs one write to one page. A
full tail is sealed into a segment, and the short segments of one block are merged once the log has left the block.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import orjson
import sqlalchemy as sa

from elman_engine.streaming import Floats, Integers
from service.db.rows import ManyRows
from service.db.tables.sessions import segments
from service.sessions.entries import CELLS, STEP, Entry, Packed, among
from service.sessions.live import Live

Span = tuple[Live, int, int]  # a session, a first step and a last step

# Under the 2 KB at which PostgreSQL would compress the row or move the tail out of it.
_TAIL_BYTES = 1200
_BLOCK_ENTRIES = 1024

_packed = [segments.c[name] for name in Packed._fields]
_start = segments.c.entries - segments.c.length


def _of_sessions(given: sa.Subquery) -> sa.Select[*tuple[object, ...]]:
    query = sa.select(segments.c.session_id, *_packed).join(given, given.c.session_id == segments.c.session_id)
    return query.order_by(segments.c.entries)


_BETWEEN = ManyRows(
    [segments.c.session_id, segments.c.low_step, segments.c.high_step],
    lambda given: _of_sessions(given).where(
        segments.c.high_step >= given.c.low_step, segments.c.low_step <= given.c.high_step
    ),
)
# The first condition follows from the second, and can be read from the key alone.
_FROM = ManyRows(
    [segments.c.session_id, segments.c.entries],
    lambda given: _of_sessions(given).where(segments.c.entries > given.c.entries, _start >= given.c.entries),
)
_DELETE_AFTER = segments.delete().where(
    segments.c.session_id == sa.bindparam("session"), segments.c.entries > sa.bindparam("position")
)


@dataclass(slots=True)
class Sealed:
    """Entries that have left a tail. They stand from position `start` of the log."""

    live: Live
    start: int
    entries: list[Entry]
    previous_step: int  # the session's latest before the last `append`

    @property
    def block_start(self) -> int:
        """Blocks are staggered, so that sessions do not all merge on one tick."""
        return self.start - (self.start + self.live.id * 37) % _BLOCK_ENTRIES


def append(live: Live, entries: Sequence[Entry]) -> list[Sealed]:
    """Add entries, in order of step, and move `last_step` on. The caller must `store` what is returned."""
    text = orjson.dumps(entries).decode()[1:-1]
    previous_step = entries[0][STEP] if live.last_step is None else live.last_step
    live.entries += len(entries)
    live.last_step = max(previous_step, entries[-1][STEP])
    if len(live.tail) + len(text) <= _TAIL_BYTES:
        live.tail = f"{live.tail},{text}" if live.tail else text
        return []
    sealed, live.tail = [*tail(live), *entries], ""
    return [Sealed(live, live.entries - len(sealed), sealed, previous_step)]


def store(db: sa.Connection, sealed: Sequence[Sealed]) -> None:
    _merge(db, {one.live.id: one for one in sealed if one.start + len(one.entries) - one.block_start >= _BLOCK_ENTRIES})
    rows = []
    for one in sealed:
        high_step = one.previous_step
        # Only a long run is split, so that the last part of a merged block is never left short.
        size = -(-len(one.entries) // max(1, len(one.entries) // _BLOCK_ENTRIES))
        for first in range(0, len(one.entries), size):
            part = one.entries[first : first + size]
            steps = [entry[STEP] for entry in part]
            high_step = max(high_step, *steps)
            place = {"low_step": min(steps), "high_step": high_step, "entries": one.start + first + len(part)}
            rows.append({"session_id": one.live.id, **place, **Packed.of(part, one.live.layout)._asdict()})
    if rows:
        db.execute(segments.insert(), rows)


def _merge(db: sa.Connection, leaving: dict[int, Sealed]) -> None:
    """Take the segments that began in a session's last block out of the table, and put them before its new entries."""
    earlier: dict[int, list[Entry]] = defaultdict(list)
    if leaving:
        for key, *packed in _FROM.run(db, [(key, one.block_start) for key, one in leaving.items()]).all():
            earlier[key] += Packed(*packed).entries(leaving[key].live.layout)
    for key, entries in earlier.items():
        leaving[key].start -= len(entries)
        leaving[key].entries[:0] = entries
    if earlier:
        db.execute(_DELETE_AFTER, [{"session": key, "position": leaving[key].start} for key in earlier])


def tail(live: Live) -> list[Entry]:
    return orjson.loads(f"[{live.tail}]")


class Excerpt:
    """Parts of many logs. They are fetched at once and unpacked on demand, in order of arrival."""

    def __init__(self, db: sa.Connection, spans: Sequence[Span]) -> None:
        self._sealed = defaultdict(list)
        if wanted := [(live.id, first, last) for live, first, last in spans if live.entries]:
            for key, *packed in _BETWEEN.run(db, wanted).all():
                self._sealed[key].append(Packed(*packed))

    def entries(self, live: Live, steps: Integers) -> list[Entry]:
        """The entries for some steps, which rise."""
        sealed = [entry for packed in self._sealed.get(live.id, ()) for entry in packed.entries(live.layout, steps)]
        recent = tail(live)
        return sealed + [recent[i] for i in among(np.array([entry[STEP] for entry in recent], np.int64), steps)]

    def labels(self, live: Live) -> dict[str, set[str]]:
        """The labels in each categorical column."""
        recent, layout = tail(live), live.layout
        parts = [orjson.loads(packed.labels) for packed in self._sealed.get(live.id, ())]
        parts.append([[entry[CELLS + i] for entry in recent] for i in layout.categorical])
        return {
            layout.names[i]: {label for part in parts for label in part[n] if label is not None}
            for n, i in enumerate(layout.categorical)
        }

    def numbers(self, live: Live, first: int, last: int) -> tuple[Integers, Floats]:
        """The steps of the entries from `first` to `last`, and their cells as a matrix."""
        recent, layout = tail(live), live.layout
        parts = [packed.matrix(layout) for packed in self._sealed.get(live.id, ())]
        parts.append((np.array([e[STEP] for e in recent], np.int64), layout.matrix([e[CELLS:] for e in recent])))
        steps, raw = map(np.concatenate, zip(*parts, strict=True))
        within = ((steps >= first) & (steps <= last)).nonzero()[0]
        return steps[within], raw.take(within, axis=0)


def after(db: sa.Connection, live: Live, position: int, limit: int) -> tuple[list[Entry], int]:
    """Return up to `limit` entries that follow the first `position`, and the position after them."""
    found = tail(live)
    start = live.entries - len(found)
    if position < start:
        later = segments.c.session_id == live.id, segments.c.entries > position
        # Retention may have cut the start of the log.
        first = db.scalar(sa.select(_start).where(*later).order_by(segments.c.high_step, segments.c.entries).limit(1))
        if first is not None:
            query = sa.select(*_packed).where(*later, _start < max(position, first) + limit).order_by("entries")
            older = [entry for packed in db.execute(query).all() for entry in Packed(*packed).entries(live.layout)]
            start, found = first, older + found if first + len(older) == start else older
    position = max(position, start)
    found = found[position - start :][:limit]
    return found, position + len(found)
