"""A session's log: every accepted reading, in order of arrival.

An entry is the JSON array `[step, answer, *cells]`, where `answer` is what the model said of the
reading when it arrived. A later entry for a step replaces an earlier one. The newest entries stay in
the session's own row, as its `tail`, so a reading costs one write to one page. A full tail is sealed
into a compressed segment.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from service.db.rows import ManyRows
from service.db.tables.sessions import segments
from service.sessions.live import Live

Entry = list[Any]
Segment = dict[str, Any]

# Under the 2 KB at which PostgreSQL would compress the row or move the tail out of it.
_TAIL_BYTES = 1000
_SEGMENT_ENTRIES = 1024

_BETWEEN = ManyRows(
    [segments.c.session_id, segments.c.low_step, segments.c.high_step],
    lambda given: (
        sa.select(segments.c.session_id, segments.c.data)
        .join(given, given.c.session_id == segments.c.session_id)
        .where(segments.c.high_step >= given.c.low_step, segments.c.low_step <= given.c.high_step)
        .order_by(segments.c.entries)
    ),
)


def append(live: Live, entries: Sequence[Entry]) -> list[Segment]:
    """Add entries, in order of step, and move `last_step` on. The caller must `store` the segments returned."""
    text = orjson.dumps(entries).decode()[1:-1]
    live.tail = f"{live.tail},{text}" if live.tail else text
    live.entries += len(entries)
    previous_step = entries[0][0] if live.last_step is None else live.last_step
    live.last_step = max(previous_step, entries[-1][0])
    return _seal(live, previous_step) if len(live.tail) > _TAIL_BYTES else []


def _seal(live: Live, high_step: int) -> list[Segment]:
    entries, live.tail = tail(live), ""
    sealed = []
    for start in range(0, len(entries), _SEGMENT_ENTRIES):
        part = entries[start : start + _SEGMENT_ENTRIES]
        steps = [entry[0] for entry in part]
        high_step = max(high_step, *steps)
        sealed.append(
            {
                "session_id": live.id,
                "low_step": min(steps),
                "high_step": high_step,
                "entries": live.entries - len(entries) + start + len(part),
                "data": zlib.compress(orjson.dumps(part)),
            }
        )
    return sealed


def store(db: sa.Connection, sealed: Sequence[Segment]) -> None:
    if sealed:
        db.execute(segments.insert(), sealed)


def tail(live: Live) -> list[Entry]:
    return orjson.loads(f"[{live.tail}]")


def _unseal(data: bytes) -> list[Entry]:
    return orjson.loads(zlib.decompress(data))


class Excerpt:
    """Parts of many logs, each from a first to a last step. They are fetched at once and unpacked on demand."""

    def __init__(self, db: sa.Connection, spans: Sequence[tuple[Live, int, int]]) -> None:
        self._sealed = defaultdict(list)
        if wanted := [(live.id, first, last) for live, first, last in spans if live.entries]:
            for key, data in _BETWEEN.run(db, wanted):
                self._sealed[key].append(data)

    def entries(self, live: Live, first: int, last: int) -> list[Entry]:
        """The entries for these steps, in order of arrival."""
        parts = [*map(_unseal, self._sealed.get(live.id, ())), tail(live)]
        return [entry for part in parts for entry in part if first <= entry[0] <= last]


def after(db: sa.Connection, live: Live, position: int, limit: int) -> tuple[list[Entry], int]:
    """Return up to `limit` entries that follow the first `position`, and the position after them."""
    recent = tail(live)
    found: list[Entry] = []
    if position < live.entries - len(recent):
        query = sa.select(segments.c.entries, segments.c.data).order_by(segments.c.high_step, segments.c.entries)
        with db.execute(query.where(segments.c.session_id == live.id, segments.c.entries > position)) as rows:
            for end, data in rows:
                part = _unseal(data)
                start = max(position, end - len(part))
                taken = part[start - end :][: limit - len(found)]
                found += taken
                position = start + len(taken)
                if len(found) == limit:
                    return found, position
    start = max(position, live.entries - len(recent))
    taken = recent[start - live.entries + len(recent) :][: limit - len(found)]
    return found + taken, start + len(taken)
