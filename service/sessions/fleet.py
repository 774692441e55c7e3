"""A model's sessions, or those of them under a prefix, taken together."""

from collections.abc import Collection

import sqlalchemy as sa

from service.datasets.rules import Rules
from service.db import Database
from service.db.tables.sessions import sessions
from service.errors import Conflict
from service.models.store import find_model
from service.sessions.layout import load_layout

SESSIONS_PER_TRANSACTION = 500


def members(db: sa.Connection, model: str, prefix: str) -> sa.ColumnElement[bool]:
    # SQLite's LIKE would overlook letter case.
    return (sessions.c.model_id == find_model(db, model)) & (sa.func.substr(sessions.c.name, 1, len(prefix)) == prefix)


def names(database: Database, model: str, prefix: str) -> list[str]:
    with database.read() as db:
        return sorted(db.scalars(sa.select(sessions.c.name).where(members(db, model, prefix))))


def close(database: Database, model: str, prefix: str) -> int:
    """Return how many sessions were closed."""
    closed = 0
    while True:
        with database.write() as db:
            # Locked in the order that batches lock them.
            some = sa.select(sessions.c.id).where(members(db, model, prefix)).order_by(sessions.c.id)
            some = some.limit(SESSIONS_PER_TRANSACTION).with_for_update()
            count = db.execute(sessions.delete().where(sessions.c.id.in_(some))).rowcount
        if not count:
            return closed
        closed += count


def common_rules(db: sa.Connection, rule_set_ids: Collection[int]) -> Rules:
    """The newest of some sessions' rules, with the categories of all."""
    *others, rules = (load_layout(db, key).rules for key in sorted(set(rule_set_ids)))
    for other in others:
        shared = tuple(column for column in rules.columns if column.name in other.names)
        zones = other.grid.timezone != rules.grid.timezone and "their time zones differ"
        if misfit := other.fits(rules, shared) or zones:
            raise Conflict(f"The sessions have different rules ({misfit}). Choose one set of them with `prefix`.")
        rules = rules.with_labels({c.name: c.categories for c in other.columns if c.categories})
    return rules
