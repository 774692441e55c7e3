"""Erase a series from everything that the service stores."""

import sqlalchemy as sa

from service.datasets import store as datasets
from service.db import Database
from service.db.tables.sessions import expired_sessions, sessions
from service.errors import NotFound
from service.models import operations as models
from service.sessions.schemas import Erased


def erase(database: Database, unique_id: str) -> Erased:
    with database.write() as db:
        if database.is_sqlite:
            db.exec_driver_sql("PRAGMA secure_delete = ON")
        trained = models.erase_series(db, unique_id)
        its_own = sa.select(sessions.c.id).where(sessions.c.unique_id == unique_id).order_by(sessions.c.id)
        # Locked in the order that batches lock them.
        closing = sessions.delete().where(sessions.c.id.in_(its_own.with_for_update()))
        closed = sorted(db.scalars(closing.returning(sessions.c.name)))
        expired = db.execute(expired_sessions.delete().where(expired_sessions.c.unique_id == unique_id)).rowcount
        names = sorted({datasets.revision(db, key).dataset for key in datasets.erase_series(db, unique_id)})
        if not (trained or closed or expired or names):
            raise NotFound(f"Nothing is stored for series {unique_id!r}.", code="series_not_found")
    return Erased.model_validate({"unique_id": unique_id, "datasets": names, "sessions": closed, "versions": trained})
