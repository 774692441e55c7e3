"""Turn what a model's sessions have seen into a dataset, to train on."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from service.datasets import store as datasets
from service.datasets.rules import Rules
from service.db import Database
from service.db.tables.sessions import sessions
from service.errors import Conflict, InvalidData
from service.sessions import fleet, live
from service.sessions.history import EARLIEST, LATEST, Histories
from service.sessions.layout import Layout
from service.sessions.live import Live
from service.sessions.log import Span
from service.sessions.schemas import Harvest
from service.sessions.tasks import MAX_SKIPPED_PER_SESSION

_SESSIONS_AT_ONCE = 100


def harvest(database: Database, model: str, request: Harvest) -> None:
    """Each session becomes the series named by its `unique_id`: its opening rows and its log."""
    with database.read() as db:
        query = sa.select(sessions.c.id, sessions.c.unique_id, sessions.c.rule_set_id).order_by(sessions.c.id)
        query = query.where(fleet.members(db, model, request.prefix), sessions.c.last_step.is_not(None))
        rows = db.execute(query).all()
        if not rows:
            raise InvalidData(f"{model} has no such sessions with readings. Stream some first, or check `prefix`.")
        rules = fleet.common_rules(db, [row.rule_set_id for row in rows])
    unique_id, count = Counter(row.unique_id for row in rows).most_common(1)[0]
    if count > 1:
        raise Conflict(f"{count} sessions continue series {unique_id!r}. Choose one set of them with `prefix`.")
    ids = [row.id for row in rows]
    if any(column.categories is not None for column in rules.columns):
        for session, histories in _histories(database, ids, request.last_steps):
            rules = rules.with_labels(histories.log.labels(session))
    note = {"code": "from_sessions", "level": "info", "message": f"The sessions of model {model}."}
    found = _histories(database, ids, request.last_steps)
    series = (_series(session, histories, rules, request.last_steps) for session, histories in found)
    datasets.create(database, request.name, rules, series, {"notes": [note]})


def _span(session: Live, last_steps: int | None) -> Span:
    return session, (session.last_step or 0) - last_steps + 1 if last_steps else EARLIEST, LATEST


def _histories(database: Database, ids: Sequence[int], last_steps: int | None) -> Iterator[tuple[Live, Histories]]:
    """No transaction is open while the caller works."""
    for first in range(0, len(ids), _SESSIONS_AT_ONCE):
        with database.read() as db:
            query = live.whole_rows.where(sessions.c.id.in_(ids[first : first + _SESSIONS_AT_ONCE]))
            lives = live.from_rows(db, db.execute(query.where(sessions.c.last_step.is_not(None))))
            histories = Histories(db, [_span(session, last_steps) for session in lives])
        for session in lives:
            yield session, histories


def _series(session: Live, histories: Histories, rules: Rules, last_steps: int | None) -> datasets.Series:
    assert session.last_step is not None
    # The session's own columns, with codes for the labels that were first seen in a stream.
    own = session.layout
    labels = {column.name: column.categories for column in rules.columns if column.name in own.positions}
    session.layout = Layout(own.rules.with_labels({name: found for name, found in labels.items() if found}))
    steps, raw = histories.numbers(*_span(session, last_steps))
    first_step = _first_step(np.sort(steps, kind="stable"), session.last_step)
    values = np.full((session.last_step - first_step + 1, raw.shape[1]), np.nan)
    values[steps[steps >= first_step] - first_step] = raw[steps >= first_step]
    values = session.layout.rules.select(values, rules.columns)
    return datasets.Series(session.unique_id, session.phase, first_step, values)


def _first_step(steps: np.ndarray, last_step: int) -> int:
    """Leave out what lies before a silence from which the session started afresh, such as a wrong clock's 1970."""
    far = (np.diff(steps) > MAX_SKIPPED_PER_SESSION + 1).nonzero()[0]
    return int(steps[far[-1] + 1] if len(far) else steps.min(initial=last_step))
