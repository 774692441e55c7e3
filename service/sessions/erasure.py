"""Erase a series from everything that the service stores."""

from collections.abc import Sequence

import sqlalchemy as sa

from service.datasets import store as datasets
from service.db import Database
from service.db.tables.sessions import expired_sessions, rule_sets, sessions
from service.errors import NotFound
from service.models import operations as models
from service.sessions.opening import store_rules
from service.sessions.schemas import Erased


def erase(database: Database, unique_id: str) -> Erased:
    with database.write() as db:
        trained = models.erase_series(db, unique_id)
        its_own = sa.select(sessions.c.id).where(sessions.c.unique_id == unique_id).order_by(sessions.c.id)
        # Locked in the order that batches lock them.
        closing = sessions.delete().where(sessions.c.id.in_(its_own.with_for_update()))
        closed = sorted(db.scalars(closing.returning(sessions.c.name)))
        expired = db.execute(expired_sessions.delete().where(expired_sessions.c.unique_id == unique_id)).rowcount
        revisions = [datasets.revision(db, key) for key in datasets.erase_series(db, unique_id)]
        _forget_labels(db, revisions)
        names = sorted({revision.dataset for revision in revisions})
        if not (trained or closed or expired or names):
            raise NotFound(f"Nothing is stored for series {unique_id!r}.", code="series_not_found")
    database.purge()
    return Erased.model_validate({"unique_id": unique_id, "datasets": names, "sessions": closed, "versions": trained})


def _forget_labels(db: sa.Connection, revisions: Sequence[datasets.Revision]) -> None:
    """Sessions hold a copy of their revision's rules, which may name a label that only the series had."""
    for revision in revisions:
        key = store_rules(db, revision.rules)
        others = sa.select(sessions.c.id).where(sessions.c.revision_id == revision.id, sessions.c.rule_set_id != key)
        locked = others.order_by(sessions.c.id).with_for_update()
        db.execute(sessions.update().where(sessions.c.id.in_(locked)).values(rule_set_id=key))
    db.execute(rule_sets.delete().where(rule_sets.c.id.not_in(sa.select(sessions.c.rule_set_id))))
