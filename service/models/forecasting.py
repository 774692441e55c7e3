"""Stateless forecasts: every series of a dataset or of a request, as one table."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elman_engine.forecast.settings import Roles
from elman_engine.streaming import Floats, Integers
from service.datasets import store as datasets
from service.datasets.grid import Grid
from service.datasets.parallel import in_parallel
from service.datasets.rules import Rules, quoted
from service.db import Database
from service.errors import InvalidData
from service.models import store
from service.models.bands import Bands, refuse_too_many
from service.models.panels import Table, batches, future_columns, history_lengths, refuse_unknown_series, revision_for
from service.models.schemas import ForecastRequest, Rows

if TYPE_CHECKING:
    from elman_engine.forecast.model import Forecaster

_IDS_NAMED = 3
_EVERY_SERIES = "\0"

# For each series that has any: the first step of its known-future columns, and their values.
_Future = dict[str, tuple[int, Floats]]


class _Part(NamedTuple):
    """The forecasts of some series."""

    ids: list[str]
    starts: Integers  # (series, 2): the first step forecast, and the phase
    values: Floats  # (series, h, quantiles)
    doubts: dict[str, NDArray[np.bool_]]  # which series each warning is about


def forecast(
    database: Database, cache: store.VersionCache, reference: str, request: ForecastRequest, bands: Bands
) -> dict[str, Any]:
    """Return the fields of a `ForecastTable`. A series gets the forecast of a session that is opened on its rows."""
    with database.read() as db:
        version = cache.get(db, store.resolve(db, reference).version_id)
        model = store.forecaster(version)
        revision = revision_for(db, version, request.dataset, model.columns) if request.dataset else None
    rules, h = revision.rules if revision else version.rules, bands.horizon(model.h)
    future = {} if request.future is None else _read_future(rules, request.future, model)

    def run(series: Iterable[datasets.Series], count: int) -> list[_Part]:
        refuse_too_many(count, h, bands)
        tables = (Table.of(rules, batch, model.columns) for batch in batches(series, lambda one: len(one.values)))
        return list(in_parallel(partial(_forecast_part, model, list(bands.columns.values()), h, future), tables))

    wanted = set(request.unique_ids or ())
    if revision:
        with database.read() as db:
            parts = run(datasets.read_series(db, revision, request.unique_ids), len(wanted) or revision.n_series)
    else:
        history = datasets.read_history(rules, request.history or [])
        history = [series for series in history if not wanted or series.unique_id in wanted]
        parts = run(history, len(history))
    ids = [unique_id for part in parts for unique_id in part.ids]
    source = f'Dataset "{request.dataset}"' if revision else "The history"
    refuse_unknown_series(wanted, ids, source)
    if not ids:
        raise InvalidData(f"{source} has no rows. A forecast needs at least one.")
    if not wanted:
        refuse_unknown_series(future.keys() - {_EVERY_SERIES}, ids, source)
    return {
        "model": version.name,
        "version": version.number,
        "timezone": rules.grid.timezone,
        "forecast": _columns(parts, ids, rules.grid, bands, h),
        "warnings": _warnings(parts, ids, rules.grid, model.h),
    }


def _read_future(rules: Rules, rows: Rows, model: Forecaster) -> _Future:
    if not model.roles.futr_exog_list:
        raise InvalidData("future: the model has no known-future columns. Leave it out, or train with futr_exog_list.")
    table = Table.of(rules, datasets.read_history(rules, rows, _EVERY_SERIES), model.columns)
    known = future_columns(model.roles)
    return {name: (int(table.first_steps[i]), table.values(i)[:, known]) for i, name in enumerate(table.ids)}


def _forecast_part(model: Forecaster, quantiles: list[float], h: int, given: _Future, table: Table) -> _Part:
    lengths = history_lengths(table.panel, model.roles)
    history, starts = table.head(lengths, model.history_steps), table.first_steps + lengths
    states, slots = model.start(len(lengths)), np.arange(len(lengths))
    model.absorb(states, slots, history.panel, np.maximum(history.lengths - model.warmup_steps, 0))
    clock = table.grid.clock(starts[:, None] + np.arange(h), table.phases[:, None])
    future = _future_values(model.roles, h, given, table, starts)
    empty = model.seen(states, slots) == 0
    doubts = {
        "have no value of the target yet, and so no forecast": empty,
        "have a short history, so their forecasts are rough": model.warming_up(states, slots) & ~empty,
    }
    for i, name in enumerate(model.roles.futr_exog_list):
        doubts[f'lack future values of "{name}", and are forecast without them'] = np.isnan(future[..., i]).any(axis=1)
    values = model.forecast(states, slots, clock, future, quantiles, h)
    return _Part(table.ids, np.column_stack([starts, table.phases]), values, doubts)


def _future_values(roles: Roles, h: int, given: _Future, table: Table, starts: Integers) -> Floats:
    """What the request gives for a series wins over what it gives for all, and that over the trailing rows."""
    future = np.full((len(starts), h, len(roles.futr_exog_list)), np.nan)
    for i, unique_id in enumerate(table.ids if future.size else ()):
        trailing = int(table.first_steps[i]), table.values(i)[:, future_columns(roles)]
        for first_step, values in filter(None, (trailing, given.get(_EVERY_SERIES), given.get(unique_id))):
            offset = int(starts[i]) - first_step
            part = values[max(offset, 0) : max(offset + h, 0)]
            np.copyto(future[i, max(-offset, 0) :][: len(part)], part, where=~np.isnan(part))
    return future


def _columns(parts: list[_Part], ids: list[str], grid: Grid, bands: Bands, h: int) -> dict[str, Any]:
    # Most series end together, so their times are written once.
    starts, which = np.unique(np.concatenate([part.starts for part in parts]), axis=0, return_inverse=True)
    labels = np.array(grid.labels(starts[:, :1] + np.arange(h), starts[:, 1:]), dtype=object)
    return {
        "unique_id": np.repeat(np.array(ids, dtype=object), h).tolist(),
        "ds": labels[which.ravel()].ravel().tolist(),
        **{name: np.concatenate([p.values[:, :, i].ravel() for p in parts]) for i, name in enumerate(bands.columns)},
    }


def _warnings(parts: list[_Part], ids: list[str], grid: Grid, h: int) -> list[str]:
    doubts = {what: np.concatenate([part.doubts[what] for part in parts]) for what in parts[0].doubts}
    if grid.has_times:
        starts = np.concatenate([part.starts[:, 0] for part in parts])
        doubts["end a horizon or more before most, and are forecast from their own end"] = starts + h <= np.median(
            starts
        )
    warnings = []
    for what, marked in doubts.items():
        if len(found := marked.nonzero()[0]):
            named = ", ".join(quoted(ids[i]) for i in found[:_IDS_NAMED]) + ", ..." * (len(found) > _IDS_NAMED)
            warnings.append(f"{len(found):,} of {len(ids):,} series {what} ({named}).")
    return warnings
