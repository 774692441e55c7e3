"""Aliases: promotion, rollback, and the record of both."""

from collections.abc import Iterable

import sqlalchemy as sa

from service.datasets.rules import Rules
from service.db import Database
from service.db.tables.models import aliases, promotions, versions
from service.db.tables.sessions import rule_sets, sessions
from service.errors import Conflict
from service.models import store
from service.models.schemas import Alias, AliasMove, Promotion, Signature
from service.web.schemas import Page, Paging

_NUMBERED = sa.select(aliases.c.name.label("alias"), versions.c.number.label("version")).join_from(aliases, versions)


def list_aliases(database: Database, name: str, paging: Paging) -> Page[Alias]:
    with database.read() as db:
        query = _NUMBERED.where(aliases.c.model_id == store.find_model(db, name)).order_by(aliases.c.name)
        rows, total = paging.fetch(db, query)
    return Page(items=[Alias(model=name, **row) for row in rows], total=total)


def get_alias(database: Database, name: str, alias: str) -> Alias:
    with database.read() as db:
        reference = store.by_alias(db, name, alias)
        return Alias(model=name, alias=alias, version=_number(db, reference.version_id))


def put_alias(database: Database, name: str, alias: str, request: AliasMove, by: str | None) -> Alias:
    with database.write() as db:
        move(db, name, alias, request.version, request.reason, by)
    return Alias(model=name, alias=alias, version=request.version)


def roll_back(database: Database, name: str, alias: str, by: str | None) -> Alias:
    """Undo the promotion that brought the alias's version. Repeated, it goes further back."""
    with database.write() as db:
        model_id = store.find_model(db, name, lock=True)
        current = _number(db, store.by_alias(db, name, alias).version_id)
        moves = db.execute(
            promotions.select().where(promotions.c.model_id == model_id, promotions.c.alias == alias).order_by("id")
        )
        earlier = _earlier_versions(moves)
        if not earlier:
            raise Conflict(
                f"{name}@{alias} pointed to nothing before version {current}. Promote another version instead."
            )
        move(db, name, alias, earlier[-1], None, by, rollback=True)
    return Alias(model=name, alias=alias, version=earlier[-1])


def delete_alias(database: Database, name: str, alias: str) -> None:
    with database.write() as db:
        store.find_model(db, name, lock=True)
        itself = aliases.c.id == store.by_alias(db, name, alias).alias_id
        alias_id = db.scalar(sa.select(aliases.c.id).where(itself).with_for_update())
        refuse_if_used(db, sessions.c.alias_id == alias_id, f"{name}@{alias}")
        db.execute(aliases.delete().where(itself))


def list_promotions(database: Database, name: str, paging: Paging) -> Page[Promotion]:
    with database.read() as db:
        query = promotions.select().where(promotions.c.model_id == store.find_model(db, name))
        rows, total = paging.fetch(db, query.order_by(promotions.c.id.desc()))
    return Page(items=[Promotion.model_validate(row) for row in rows], total=total)


def move(
    db: sa.Connection, name: str, alias: str, number: int, reason: str | None, by: str | None, rollback: bool = False
) -> None:
    """Point an alias at a version, and with it every session that follows the alias."""
    model_id = store.find_model(db, name, lock=True)
    version_id = store.by_number(db, name, str(number)).version_id
    # Opening a session shares this lock, so none can slip in between the check and the move.
    itself = (aliases.c.model_id == model_id) & (aliases.c.name == alias)
    current = db.execute(aliases.select().where(itself).with_for_update()).first()
    if current is None:
        db.execute(aliases.insert().values(model_id=model_id, name=alias, version_id=version_id))
    elif current.version_id == version_id:
        return
    elif misfit := _misfit(db, current, version_id):
        raise Conflict(
            f"Version {number} does not fit the sessions that follow {name}@{alias}: {misfit.rstrip('.')}. "
            "Close them first, or give the version another alias.",
            code="version_does_not_fit",
        )
    else:
        db.execute(aliases.update().where(itself).values(version_id=version_id))
    record = {"from_version": current and _number(db, current.version_id), "to_version": number, "rollback": rollback}
    db.execute(promotions.insert().values(model_id=model_id, alias=alias, reason=reason, by=by, **record))


def refuse_if_used(db: sa.Connection, which_sessions: sa.ColumnElement[bool], what: str) -> None:
    count, example = db.execute(sa.select(sa.func.count(), sa.func.min(sessions.c.name)).where(which_sessions)).one()
    if count:
        raise Conflict(f'{what} is in use by {count} session(s), such as "{example}". Close them first.', code="in_use")


def _misfit(db: sa.Connection, alias: sa.Row, version_id: int) -> str | None:
    """Why the sessions that follow an alias could not carry on with this version."""
    in_use = sa.select(sessions.c.rule_set_id).where(sessions.c.alias_id == alias.id)
    followers = db.scalars(sa.select(rule_sets.c.rules).where(rule_sets.c.id.in_(in_use))).all()
    if not followers:
        return None
    old, _ = _interface(db, alias.version_id)
    new, rules = _interface(db, version_id)
    if new.task != old.task:
        return f"its task is {new.task}, and theirs is {old.task}"
    if new.task == "forecast" and new.outputs != old.outputs:
        return f'it forecasts "{new.outputs[0].name}", and they forecast "{old.outputs[0].name}"'
    return next(filter(None, (Rules.from_json(theirs).fits(rules, new.columns) for theirs in followers)), None)


def _interface(db: sa.Connection, version_id: int) -> tuple[Signature, Rules]:
    row = store.stored_version(db, version_id, weights=False)
    return Signature.model_validate(row.signature), Rules.from_json(row.rules)


def _number(db: sa.Connection, version_id: int) -> int:
    return db.execute(sa.select(versions.c.number).where(versions.c.id == version_id)).scalar_one()


def _earlier_versions(moves: Iterable[sa.Row]) -> list[int]:
    """The versions that an alias has left by promotion and not come back to by rollback, oldest first."""
    earlier: list[int] = []
    for record in moves:
        if record.from_version is None:
            earlier.clear()
        elif record.rollback:
            earlier.pop()
        else:
            earlier.append(record.from_version)
    return earlier
