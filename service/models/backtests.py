"""Score a version again, on any dataset."""

from typing import Any

import numpy as np
import sqlalchemy as sa

import elman_engine as ee
from service.datasets import store as datasets
from service.db import Database
from service.db.tables.models import versions
from service.errors import TooLarge
from service.models import store
from service.models.bands import Bands
from service.models.panels import Table, history_lengths, refuse_unknown_series, revision_for
from service.models.publishing import series_rows
from service.models.schemas import Backtest, BacktestRequest, Provenance, SeriesMetrics

MAX_WINDOWS = 500_000
_WINDOWS_SHOWN = 24


def backtest(database: Database, cache: store.VersionCache, reference: str, request: BacktestRequest) -> Backtest:
    """Score the last fifth of each series. Rows that training reached count only where there are no others."""
    wanted = [request.unique_id] if request.unique_id else None
    with database.read() as db:
        version = cache.get(db, store.resolve(db, reference).version_id)
        model = store.forecaster(version)
        revision = revision_for(db, version, request.dataset, model.columns)
        if (
            (request.n_windows or request.windows)
            and not wanted
            and revision.n_series * (request.n_windows or request.windows) > MAX_WINDOWS
        ):
            raise TooLarge(f"windows: all series together may have {MAX_WINDOWS:,}. Ask for fewer for each.")
        trained = Provenance.model_validate(
            db.scalar(sa.select(versions.c.provenance).where(versions.c.id == version.id))
        )
        table = Table.of(revision.rules, datasets.read_series(db, revision, wanted), model.columns)
    refuse_unknown_series(wanted or (), table.ids, f'Dataset "{revision.dataset}"')
    table = table.head(history_lengths(table.panel, model.roles))
    last_fifth = np.maximum(table.lengths - np.maximum(table.lengths // 5, model.h), 1)
    unseen = np.maximum(last_fifth, table.rows_through(trained.trained_through_clock))
    seen = not (unseen + model.h <= table.lengths).any()
    result = ee.backtest(
        model,
        table.panel,
        first_origins=last_fifth if seen else unseen,
        windows=(request.n_windows or request.windows) or (_WINDOWS_SHOWN if wanted else None),
        level=request.level,
        keep_forecasts=bool(wanted),
    )
    metrics = result.metrics | {"seen_in_training": seen and bool(result.metrics["windows"])}
    if metrics["seen_in_training"]:
        metrics["warnings"] = [
            *metrics["warnings"],
            f"{version} was trained through {trained.trained_through}, and no window is later. If it learned from "
            "these rows, the scores flatter it. The version's own metrics come from held-out rows.",
        ]
    return Backtest(
        model=version.name,
        version=version.number,
        timezone=table.grid.timezone,
        metrics=metrics,
        series=[SeriesMetrics(**row) for row in series_rows(table.ids, result.by_series)],
        windows=_windows(table, result.forecasts, request.level) if wanted else [],
    )


def _windows(table: Table, forecasts: Any, level: float) -> list[dict[str, Any]]:
    middle, low, high = Bands(level=[level]).columns
    windows = []
    for origin, values, truth in zip(forecasts.origins.tolist(), forecasts.values, forecasts.truth, strict=True):
        cutoff, *ds = table.labels(0, origin - 1, origin + len(truth))
        bands = dict(zip((low, middle, high), values.T.tolist(), strict=True))
        windows.append({"cutoff": cutoff, "ds": ds, "y": truth.tolist(), **bands})
    return windows
