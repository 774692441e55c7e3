"""Score a version again, on rows that the weights have not seen wherever there are such."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

import elman_engine as ee
from elman_engine.streaming import Integers
from service.datasets import store as datasets
from service.db import Database
from service.db.tables.models import series_metrics, versions
from service.models import store
from service.models.panels import Table, revision_for
from service.models.rolling import Reader, Rolling
from service.models.schemas import BacktestRequest, Provenance


class _Option(NamedTuple):
    rolling: Rolling
    seen: bool = False
    before_refit: bool = False


def backtest(database: Database, cache: store.VersionCache, reference: str, request: BacktestRequest) -> dict[str, Any]:
    """Return the fields of a `Backtest`."""

    def read(action: Any) -> Any:
        with database.read() as db:
            return action(db)

    with database.read() as db:
        version = cache.get(db, store.resolve(db, reference).version_id)
        revision = revision_for(db, version, request.dataset, store.forecaster(version).columns)
    for option in _options(read, version, revision, request):
        result = option.rolling.run(read, request.unique_id, request.n_windows, level=request.level)
        if result.metrics["n_windows"]:
            break
    result.metrics["seen_in_training"] = option.seen and bool(result.metrics["n_windows"])
    if result.metrics["seen_in_training"]:
        result.metrics["warnings"].append(
            f"No window is later than the rows that {version}, or the version that it started from, was trained on. "
            "If it learned from these, the scores flatter it. Backtest it on later rows."
        )
    about = {"model": version.name, "version": version.number, "timezone": revision.rules.grid.timezone}
    return about | {"before_refit": option.before_refit} | result._asdict()


def _options(
    read: Reader, version: store.LoadedVersion, revision: datasets.Revision, request: BacktestRequest
) -> Iterator[_Option]:
    """The ways to score a version, best first. The first that has any window is taken."""
    row = read(lambda db: store.stored_version(db, version.id, weights=False))
    trained = Provenance.model_validate(row.provenance)
    if request.dataset:
        yield _Option(_last_fifth(version, revision, after=trained.trained_through_clock))
    own = row.revision_id and read(lambda db: datasets.revision(db, row.revision_id))
    if own and own.dataset_id == revision.dataset_id:
        held_out = read(lambda db: _held_out(db, version, own, trained, request.unique_id))
        if held_out:
            yield _Option(held_out, trained.metrics["seen_in_training"], before_refit=True)
    yield _Option(_last_fifth(version, revision, after=None), seen=True)


def _last_fifth(version: store.LoadedVersion, revision: datasets.Revision, after: int | None) -> Rolling:
    """With `after`, only the rows later than that clock, of the series that have a whole window of them."""
    model = store.forecaster(version)

    def choose(whole: Table) -> tuple[Table, Integers]:
        table = whole.history(model.roles)
        origins = np.maximum(table.lengths - np.maximum(table.lengths // 5, model.h), 1)
        if after is None:
            return table, origins
        origins = np.maximum(origins, table.rows_through(after))
        return table, np.where(origins + model.h <= table.lengths, origins, table.lengths)

    return Rolling(model, revision, choose)


def _held_out(
    db: sa.Connection, version: store.LoadedVersion, own: datasets.Revision, trained: Provenance, unique_id: str | None
) -> Rolling | None:
    """The job's own backtest: its windows, and the weights as they were before they went on to learn from those."""
    query = sa.select(series_metrics.c.unique_id, series_metrics.c.first_origin).where(
        series_metrics.c.version_id == version.id, series_metrics.c.first_origin.is_not(None)
    )
    firsts = dict(db.execute(query.where(series_metrics.c.unique_id == unique_id) if unique_id else query).all())
    weights = db.scalar(sa.select(versions.c.tested_weights).where(versions.c.id == version.id))
    if not (firsts and weights):
        return None
    model = ee.load(weights)

    def choose(whole: Table) -> tuple[Table, Integers]:
        table = whole.history(model.roles)
        table = table.head(table.rows_through(trained.trained_through_clock))
        return table, np.array([firsts.get(*each) for each in zip(table.ids, table.lengths.tolist(), strict=True)])

    return Rolling(model, own, choose, trained.settings["last_steps"])
