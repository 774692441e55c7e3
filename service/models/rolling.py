"""Run the engine's rolling backtest over a stored dataset, in memory that does not follow its size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa

import elman_engine as ee
from elman_engine.streaming import Integers
from service.datasets import store as datasets
from service.datasets.parallel import in_parallel
from service.errors import InvalidData, TooLarge
from service.models.bands import Bands
from service.models.panels import Table, batches, latest_rows, refuse_unknown_series
from service.models.publishing import series_rows

if TYPE_CHECKING:
    from elman_engine.forecast.backtest import Backtest
    from elman_engine.forecast.model import Forecaster

MAX_WINDOWS = 500_000
_WINDOWS_SHOWN = 24

# Runs its argument in a transaction of its own.
Reader = Callable[[Callable[[sa.Connection], Any]], Any]


class Result(NamedTuple):
    metrics: dict[str, Any]
    series: list[dict[str, Any]]
    windows: list[dict[str, Any]]  # only for a single series


@dataclass(frozen=True)
class Rolling:
    """Weights, and the rows to score them on."""

    model: Forecaster
    revision: datasets.Revision
    choose: Callable[[Table], tuple[Table, Integers]]  # the rows of each series, and the first of them to forecast
    last_steps: int | None = None

    def run(self, read: Reader, unique_id: str | None = None, n_windows: int | None = None, **options: Any) -> Result:
        """No transaction is open while the engine works. `options` are the engine's."""
        wanted, source = [unique_id] if unique_id else None, f'Dataset "{self.revision.dataset}"'
        index = read(lambda db: datasets.series_index(db, self.revision.id, wanted))
        refuse_unknown_series(wanted or (), (extent.unique_id for extent in index), source)
        if not index:
            raise InvalidData(f"{source} has no rows left to score. Name another.")
        if len(index) * (n_windows or 0) > MAX_WINDOWS:
            raise TooLarge(f"n_windows: all series together may have {MAX_WINDOWS:,}. Ask for fewer for each.")
        options["n_windows"] = n_windows or (_WINDOWS_SHOWN if wanted else ee.default_windows(len(index)))

        def score(whole: Table) -> tuple[Backtest, list[dict[str, Any]], list[dict[str, Any]]]:
            table, origins = self.choose(whole)
            part = ee.backtest(self.model, table.panel, first_origins=origins, keep_forecasts=bool(wanted), **options)
            return part, series_rows(table.ids, part.by_series), _windows(table, part)

        tables = (read(partial(self._table, batch)) for batch in batches(index, lambda extent: extent.length))
        parts, series, windows = zip(*in_parallel(score, tables), strict=True)
        return Result(ee.pooled_metrics(parts), [row for rows in series for row in rows], windows[0])

    def _table(self, index: Sequence[datasets.Extent], db: sa.Connection) -> Table:
        series = datasets.read_series(db, self.revision, [extent.unique_id for extent in index])
        return Table.of(self.revision.rules, latest_rows(series, self.last_steps), self.model.columns)


def _windows(table: Table, backtest: Backtest) -> list[dict[str, Any]]:
    if (forecasts := backtest.forecasts) is None:
        return []
    middle, low, high = Bands(level=[backtest.metrics["level"]]).columns
    windows = []
    for origin, values, truth in zip(forecasts.origins.tolist(), forecasts.values, forecasts.truth, strict=True):
        cutoff, *ds = table.labels(0, origin - 1, origin + len(truth))
        bands = dict(zip((low, middle, high), values.T.tolist(), strict=True))
        windows.append({"cutoff": cutoff, "ds": ds, "y": truth.tolist(), **bands})
    return windows
