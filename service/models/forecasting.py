"""Stateless forecasts: every series of a dataset or of a request, as one table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from elman_engine.streaming import Floats, Integers
from service.datasets import store as datasets
from service.datasets.grid import Grid
from service.datasets.rules import Rules
from service.db import Database
from service.errors import InvalidData, TooLarge
from service.models import store
from service.models.bands import Bands
from service.models.panels import Table, future_columns, history_lengths, refuse_unknown_series, revision_for
from service.models.schemas import ForecastRequest, Rows

if TYPE_CHECKING:
    from elman_engine.forecast.model import Forecaster

MAX_CELLS = 30_000_000
_SERIES_AT_ONCE = 1024
_ROWS_AT_ONCE = 1_000_000
_EVERY_SERIES = "\0"


@dataclass(frozen=True)
class Forecasts:
    version: store.LoadedVersion
    timezone: str | None
    columns: dict[str, Any]  # arrays or lists of one length
    warnings: list[str]


def forecast(
    database: Database, cache: store.VersionCache, reference: str, request: ForecastRequest, bands: Bands
) -> Forecasts:
    """Each series gets the forecast that a session opened on its rows would give."""
    with database.read() as db:
        version = cache.get(db, store.resolve(db, reference).version_id)
        model = store.forecaster(version)
        revision = revision_for(db, version, request.dataset, model.columns) if request.dataset else None
    rules = revision.rules if revision else version.rules
    future = {} if request.future is None else _read_future(rules, request.future, model)
    run = _Run(model, bands, future)
    if revision:
        run.refuse_too_many(len(request.unique_ids or ()) or revision.n_series)
        with database.read() as db:
            for batch in _batches(datasets.read_series(db, revision, request.unique_ids)):
                run.add(Table.of(rules, batch, model.columns))
    else:
        history = datasets.read_history(rules, request.history or [])
        run.refuse_too_many(len(history))
        wanted = set(request.unique_ids or ())
        for batch in _batches(series for series in history if not wanted or series.unique_id in wanted):
            run.add(Table.of(rules, batch, model.columns))
    source = f'Dataset "{request.dataset}"' if revision else "The history"
    refuse_unknown_series(request.unique_ids or (), run.ids, source)
    if not run.ids:
        raise InvalidData(f"{source} has no rows. A forecast needs at least one.")
    if request.unique_ids is None:
        refuse_unknown_series(future.keys() - {_EVERY_SERIES}, run.ids, source)
    return Forecasts(version, rules.grid.timezone, run.table(rules.grid), run.warnings())


def _read_future(rules: Rules, rows: Rows, model: Forecaster) -> dict[str, tuple[int, Floats]]:
    """The first step and the known-future columns of each series that has any."""
    if not model.roles.futr_exog_list:
        raise InvalidData("future: the model has no known-future columns. Leave it out, or train with futr_exog_list.")
    table = Table.of(rules, datasets.read_history(rules, rows, _EVERY_SERIES), model.columns)
    known = future_columns(model.roles)
    return {name: (int(table.first_steps[i]), table.values(i)[:, known]) for i, name in enumerate(table.ids)}


def _batches(series: Iterable[datasets.Series]) -> Iterator[list[datasets.Series]]:
    batch, rows = [], 0
    for one in series:
        batch.append(one)
        rows += len(one.values)
        if len(batch) == _SERIES_AT_ONCE or rows >= _ROWS_AT_ONCE:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


class _Run:
    """Forecasts batch by batch, so that memory follows the reply and not the histories."""

    def __init__(self, model: Forecaster, bands: Bands, future: dict[str, tuple[int, Floats]]) -> None:
        self._model, self._future = model, future
        self._quantiles, self._h = bands.columns, bands.horizon(model.h)
        self.ids: list[str] = []
        self._values: list[Floats] = []
        self._starts: list[Integers] = []
        self._counts: Counter[str] = Counter()

    def refuse_too_many(self, n_series: int) -> None:
        if (cells := n_series * self._h * (len(self._quantiles) + 2)) > MAX_CELLS:
            raise TooLarge(
                f"The forecast would have {cells:,} cells, and the limit is {MAX_CELLS:,}. "
                "Ask for some unique_ids at a time, or for fewer steps or bands."
            )

    def add(self, table: Table) -> None:
        model, lengths = self._model, history_lengths(table.panel, self._model.roles)
        states, slots = model.start(len(lengths)), np.arange(len(lengths))
        model.absorb(states, slots, table.head(lengths).panel, np.maximum(lengths - model.warmup_steps, 0))
        starts = table.first_steps + lengths
        clock = table.grid.clock(starts[:, None] + np.arange(self._h), table.phases[:, None])
        future = self._future_values(table, lengths) if model.roles.futr_exog_list else None
        self._values.append(model.forecast(states, slots, clock, future, list(self._quantiles.values()), self._h))
        self._starts.append(np.column_stack([starts, table.phases]))
        self.ids += table.ids
        empty = model.seen(states, slots) == 0
        self._counts["have no value of the target yet, and so no forecast"] += int(empty.sum())
        warming_up = model.warming_up(states, slots) & ~empty
        self._counts["have a short history, so their forecasts are rough"] += int(warming_up.sum())

    def _future_values(self, table: Table, lengths: Integers) -> Floats:
        """What the request gives for a series wins over what it gives for all, and that over the trailing rows."""
        names, known = self._model.roles.futr_exog_list, future_columns(self._model.roles)
        future = np.full((len(lengths), self._h, len(names)), np.nan)
        for i, unique_id in enumerate(table.ids):
            first = int(table.first_steps[i])
            sources = (first, table.values(i)[:, known]), self._future.get(_EVERY_SERIES), self._future.get(unique_id)
            for first_step, values in filter(None, sources):
                offset = first + int(lengths[i]) - first_step
                part = values[max(offset, 0) : max(offset + self._h, 0)]
                np.copyto(future[i, max(-offset, 0) :][: len(part)], part, where=~np.isnan(part))
        for name, count in zip(names, np.isnan(future).any(axis=1).sum(axis=0).tolist(), strict=True):
            self._counts[f'lack future values of "{name}", and are forecast without them. Give them in future'] += count
        return future

    def table(self, grid: Grid) -> dict[str, Any]:
        # Most series end together, so their times are written once.
        starts, which = np.unique(np.concatenate(self._starts), axis=0, return_inverse=True)
        labels = np.array(grid.labels(starts[:, :1] + np.arange(self._h), starts[:, 1:]), dtype=object)
        ids = np.repeat(np.array(self.ids, dtype=object), self._h)
        bands = {
            name: np.concatenate([v[:, :, i].ravel() for v in self._values]) for i, name in enumerate(self._quantiles)
        }
        return {"unique_id": ids.tolist(), "ds": labels[which.ravel()].ravel().tolist(), **bands}

    def warnings(self) -> list[str]:
        return [f"{count:,} of {len(self.ids):,} series {what}." for what, count in self._counts.items() if count]
