"""Keep the saved states that a rebuild starts from."""

from collections.abc import Sequence

import sqlalchemy as sa

from service.db.rows import upsert
from service.db.tables.sessions import snapshots
from service.models.store import LoadedVersion
from service.sessions import future
from service.sessions.live import Live, State

SNAPSHOT_STEPS = 256
# Late readings up to this age, and a change of version, start from a snapshot.
KEPT_STEPS = 768

_session, _step = sa.bindparam("session", type_=sa.BigInteger), sa.bindparam("at", type_=sa.BigInteger)
_older = snapshots.alias()
_newest_old = sa.select(sa.func.max(_older.c.step)).where(_older.c.session_id == _session, _older.c.step <= _step)
_PRUNE = snapshots.delete().where(snapshots.c.session_id == _session, snapshots.c.step < _newest_old.scalar_subquery())
_DISCARD = snapshots.delete().where(snapshots.c.session_id == _session, snapshots.c.step >= _step)


def is_due(session_id: int, step: int, base_step: int) -> bool:
    """Once in `SNAPSHOT_STEPS`. Sessions are staggered, so that they are not all saved on one tick."""
    return step - (step + session_id) % SNAPSHOT_STEPS > base_step


def save(db: sa.Connection, version: LoadedVersion, states: Sequence[tuple[int, State]]) -> None:
    """Save states by their session's id. One without a hidden part serves every version that has its statistics."""
    rows = [
        {"session_id": key, "step": s.step, "carry": s.carry, "statistics": s.statistics, "hidden": s.hidden}
        | {"version_id": version.id if s.hidden else None, "statistics_key": version.model.statistics_key}
        for key, s in states
    ]
    upsert(db, snapshots, rows)


def save_due(db: sa.Connection, version: LoadedVersion, lives: Sequence[Live]) -> None:
    due = [(live.id, s) for live in lives if (s := live.state) and is_due(live.id, s.step, s.base_step)]
    if not due:
        return
    save(db, version, due)
    kept_steps = {key: state.step - KEPT_STEPS for key, state in due}
    db.execute(_PRUNE, [{"session": key, "at": step} for key, step in kept_steps.items()])
    future.prune(db, kept_steps)
    for _, state in due:
        state.base_step = state.step


def discard(db: sa.Connection, changed: Sequence[tuple[Live, int]]) -> None:
    """Forget each session's state from a step on, since its history has changed there."""
    if changed:
        db.execute(_DISCARD, [{"session": live.id, "at": step} for live, step in changed])
    for live, _ in changed:
        live.state = None
