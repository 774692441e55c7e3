"""List, read and delete models and their versions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from service.datasets.rules import Rules
from service.datasets.store import series_index
from service.db import Database
from service.db.tables.jobs import UNFINISHED, jobs
from service.db.tables.models import aliases, models, series_metrics, versions
from service.db.tables.sessions import sessions
from service.errors import Conflict
from service.models import store
from service.models.aliases import refuse_if_used
from service.models.schemas import Model, Provenance, SeriesMetrics, SeriesQuery, Signature, Version
from service.web.schemas import Page, Paging


def list_models(database: Database, paging: Paging) -> Page[Model]:
    with database.read() as db:
        rows, total = paging.fetch(db, _summaries().order_by(models.c.name))
        return Page(items=_models(db, rows), total=total)


def get_model(database: Database, name: str) -> Model:
    with database.read() as db:
        rows = db.execute(_summaries().where(models.c.name == name)).mappings().all()
        if not rows:
            raise store.unknown_model(name)
        return _models(db, rows)[0]


def delete_model(database: Database, name: str) -> None:
    with database.write() as db:
        model_id = store.find_model(db, name, lock=True)
        own_versions = sa.select(versions.c.id).where(versions.c.model_id == model_id)
        # These locks wait for the sessions and jobs that are being opened, so that the checks see them.
        db.execute(sa.select(aliases.c.id).where(aliases.c.model_id == model_id).with_for_update())
        db.execute(own_versions.with_for_update())
        refuse_if_used(db, sessions.c.model_id == model_id, f'Model "{name}"')
        _refuse_if_needed(db, (jobs.c.model == name) | jobs.c.init_version_id.in_(own_versions), f'Model "{name}"')
        db.execute(aliases.delete().where(aliases.c.model_id == model_id))
        db.execute(models.delete().where(models.c.id == model_id))


def list_versions(database: Database, name: str, paging: Paging) -> Page[Version]:
    with database.read() as db:
        model_id = store.find_model(db, name)
        query = store.DESCRIBED.where(versions.c.model_id == model_id).order_by(versions.c.number.desc())
        rows, total = paging.fetch(db, query)
        pointers = _aliases(db, [model_id])[model_id]
    return Page(items=[_version(row, pointers) for row in rows], total=total)


def get_version(database: Database, name: str, number: str) -> Version:
    with database.read() as db:
        found = store.by_number(db, name, number)
        row = store.stored_version(db, found.version_id, weights=False)._mapping
        return _version(row, _aliases(db, [found.model_id])[found.model_id])


def delete_version(database: Database, name: str, number: str) -> None:
    with database.write() as db:
        store.find_model(db, name, lock=True)
        version_id, what = store.by_number(db, name, number).version_id, f"{name}:{number}"
        db.execute(sa.select(versions.c.id).where(versions.c.id == version_id).with_for_update())
        if alias := db.scalar(sa.select(aliases.c.name).where(aliases.c.version_id == version_id).limit(1)):
            raise Conflict(f'The alias "{alias}" points to {what}. Move or delete the alias first.', code="in_use")
        refuse_if_used(db, sessions.c.version_id == version_id, what)
        _refuse_if_needed(db, jobs.c.init_version_id == version_id, what)
        db.execute(versions.delete().where(versions.c.id == version_id))


def list_series(database: Database, name: str, number: str, query: SeriesQuery) -> Page[SeriesMetrics]:
    key = series_metrics.c[query.sort]
    order = (key.desc() if query.descending else key.asc()).nulls_last()
    with database.read() as db:
        own = series_metrics.c.version_id == store.by_number(db, name, number).version_id
        rows, total = query.fetch(db, series_metrics.select().where(own).order_by(order, series_metrics.c.unique_id))
    return Page(items=[SeriesMetrics.model_validate(row) for row in rows], total=total)


def erase_series(db: sa.Connection, unique_id: str) -> list[dict[str, Any]]:
    """Forget a series, and return the versions that learned from it. Call this before the datasets erase it."""
    # A job that has read the series would name it again when it publishes.
    for revision_id in db.scalars(sa.select(jobs.c.revision_id).where(jobs.c.status.in_(UNFINISHED)).distinct()).all():
        if series_index(db, revision_id, [unique_id]):
            _refuse_if_needed(db, jobs.c.revision_id == revision_id, f'Series "{unique_id}"')
    its_rows = series_metrics.c.unique_id == unique_id
    query = sa.select(models.c.name, versions.c.number).select_from(series_metrics.join(versions).join(models))
    trained = db.execute(query.where(its_rows).order_by(models.c.name, versions.c.number)).all()
    db.execute(series_metrics.delete().where(its_rows))
    return [{"model": name, "version": number} for name, number in trained]


def _refuse_if_needed(db: sa.Connection, which_jobs: sa.ColumnElement[bool], what: str) -> None:
    if job_id := db.scalar(sa.select(sa.func.min(jobs.c.id)).where(which_jobs, jobs.c.status.in_(UNFINISHED))):
        raise Conflict(f"{what} is needed by job {job_id}. Wait for the job, or cancel it.", code="in_use")


def _summaries() -> sa.Select[*tuple[Any, ...]]:
    own = versions.c.model_id == models.c.id
    is_champion = sa.exists().where(aliases.c.version_id == versions.c.id, aliases.c.name == store.CHAMPION)
    foremost = sa.select(versions.c.signature["task"].as_string()).where(own)
    return sa.select(
        models,
        foremost.order_by(is_champion.desc(), versions.c.number.desc()).limit(1).scalar_subquery().label("task"),
        sa.select(sa.func.count()).where(own).scalar_subquery().label("n_versions"),
        sa.select(sa.func.max(versions.c.number)).where(own).scalar_subquery().label("latest"),
    )


def _models(db: sa.Connection, rows: Sequence[sa.RowMapping]) -> list[Model]:
    pointers = _aliases(db, [row["id"] for row in rows])
    return [Model(**row, aliases=pointers[row["id"]], champion=pointers[row["id"]].get(store.CHAMPION)) for row in rows]


def _aliases(db: sa.Connection, model_ids: Sequence[int]) -> dict[int, dict[str, int]]:
    """Each model's aliases, with the numbers of their versions."""
    query = sa.select(aliases.c.model_id, aliases.c.name, versions.c.number).join_from(aliases, versions)
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for model_id, alias, number in db.execute(query.where(aliases.c.model_id.in_(model_ids)).order_by(aliases.c.name)):
        found[model_id][alias] = number
    return found


def _version(row: sa.RowMapping, pointers: dict[str, int]) -> Version:
    signature, grid = Signature.model_validate(row["signature"]), Rules.from_json(row["rules"]).grid
    return Version(
        model=row["name"],
        version=row["number"],
        aliases=[alias for alias, number in pointers.items() if number == row["number"]],
        freq=grid.freq,
        timezone=grid.timezone,
        columns=[column.name for column in signature.columns],
        outputs=[column.name for column in signature.outputs],
        created_at=row["created_at"],
        **signature.model_dump(include={"task", "h", "warmup_steps"}),
        **Provenance.model_validate(row["provenance"]).model_dump(exclude={"trained_through_clock"}),
    )
