"""Series as the engine reads them, together with their ids and their places in time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import sqlalchemy as sa

from elman_engine.forecast.settings import Roles
from elman_engine.streaming import Column, Floats, Integers, Panel
from service.datasets import store as datasets
from service.datasets.grid import Grid
from service.datasets.rules import Rules
from service.db.tables.models import versions
from service.errors import InvalidData, NotFound
from service.models.schemas import Time
from service.models.store import LoadedVersion

SeriesT = TypeVar("SeriesT")

_SERIES_AT_ONCE = 1024
_ROWS_AT_ONCE = 250_000


@dataclass(frozen=True)
class Table:
    """Series i of `panel` is called `ids[i]`, and its first row is step `first_steps[i]` of the grid."""

    grid: Grid
    ids: list[str]
    phases: Integers
    first_steps: Integers
    panel: Panel

    @classmethod
    def of(cls, rules: Rules, series: Iterable[datasets.Series], columns: Sequence[Column]) -> Self:
        ids, places = [], []

        def noted() -> Iterator[datasets.Series]:
            for one in series:
                ids.append(one.unique_id)
                places.append((one.phase, one.first_step))
                yield one

        panel = datasets.to_panel(rules, noted(), columns)
        phases, first_steps = np.array(places, dtype=np.int64).reshape(-1, 2).T
        return cls(rules.grid, ids, phases, first_steps, panel)

    @property
    def lengths(self) -> Integers:
        return np.diff(self.panel.bounds)

    def values(self, series: int) -> Floats:
        return self.panel.values[self.panel.bounds[series] : self.panel.bounds[series + 1]]

    def labels(self, series: int, start: int, stop: int) -> Sequence[Time]:
        """The `ds` of these rows of a series, which may lie beyond its end."""
        return self.grid.labels(self.first_steps[series] + np.arange(start, stop), int(self.phases[series]))

    def head(self, lengths: Integers, most: int | None = None) -> "Table":
        """The first `lengths[i]` rows of each series, or the last `most` of those."""
        starts = np.zeros_like(lengths) if most is None else np.maximum(lengths - most, 0)
        if np.array_equal(lengths - starts, self.lengths):
            return self
        runs = np.column_stack([starts, lengths - starts, self.lengths - lengths]).ravel()
        kept = np.repeat(np.tile([False, True, False], len(lengths)), runs)
        values = self.panel.values[kept]
        panel = Panel(values, self.panel.clock[kept], np.append(0, np.cumsum(lengths - starts)))
        return Table(self.grid, self.ids, self.phases, self.first_steps + starts, panel)

    def history(self, roles: Roles) -> "Table":
        """Without the trailing rows of future values."""
        return self.head(history_lengths(self.panel, roles))

    def through_last_target(self) -> "Table":
        return self.head(_through_last(~np.isnan(self.panel.values[:, 0]), self.panel.bounds))

    def without_empty_series(self) -> "Table":
        kept = self.lengths > 0
        ids = [name for name, keep in zip(self.ids, kept, strict=True) if keep]
        panel = Panel(self.panel.values, self.panel.clock, np.unique(self.panel.bounds))
        return Table(self.grid, ids, self.phases[kept], self.first_steps[kept], panel)

    def rows_through(self, clock: int) -> Integers:
        """For each series, the number of rows up to its last one at or before a moment."""
        return _through_last(self.panel.clock <= clock, self.panel.bounds)

    def latest(self) -> tuple[int, Time]:
        """The clock and the `ds` of the latest row. No series may be empty."""
        ends = self.panel.clock[self.panel.bounds[1:] - 1]
        series = int(np.lexsort((self.phases, ends))[-1])
        length = int(self.lengths[series])
        return int(ends[series]), self.labels(series, length - 1, length)[0]


def batches(series: Iterable[SeriesT], length: Callable[[SeriesT], int]) -> Iterator[list[SeriesT]]:
    """Few enough series at a time that memory does not follow the size of the dataset."""
    batch, rows = [], 0
    for one in series:
        batch.append(one)
        rows += length(one)
        if len(batch) == _SERIES_AT_ONCE or rows >= _ROWS_AT_ONCE:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def latest_rows(series: Iterable[datasets.Series], steps: int | None) -> Iterable[datasets.Series]:
    return series if steps is None else (one.between(one.end - steps, one.end) for one in series)


def scored_columns(model: Any) -> tuple[Column, ...]:
    """The columns that a model is trained and scored on: what it reads and, for a sequence, what it answers."""
    return model.columns if model.kind == "forecast" else (*model.columns, *model.outputs)


def future_columns(roles: Roles) -> slice:
    """Where the known-future columns are among `roles.names`."""
    first = 1 + len(roles.hist_exog_list)
    return slice(first, first + len(roles.futr_exog_list))


def history_lengths(panel: Panel, roles: Roles) -> Integers:
    """The rows of each series that are history. After its last target, known-future values begin the future."""
    lengths = np.diff(panel.bounds)
    if not roles.futr_exog_list:
        return lengths
    starts = panel.bounds[:-1]
    after_target = starts + _through_last(~np.isnan(panel.values[:, 0]), panel.bounds)
    known_ahead = np.append(~np.isnan(panel.values[:, future_columns(roles)]).all(axis=1), True).nonzero()[0]
    return np.minimum(known_ahead[np.searchsorted(known_ahead, after_target)] - starts, lengths)


def _through_last(marked: np.ndarray, bounds: Integers) -> Integers:
    """For each series, the number of rows up to and including its last marked one."""
    ends = np.append(True, marked).nonzero()[0]
    return np.maximum(ends[np.searchsorted(ends, bounds[1:], side="right") - 1] - bounds[:-1], 0)


def revision_for(
    db: sa.Connection, version: LoadedVersion, dataset: str | None, columns: Sequence[Column]
) -> datasets.Revision:
    """A dataset that the version can read: the one named, or else its own training data."""
    if dataset is not None:
        revision = datasets.latest(db, dataset)
    elif revision_id := db.scalar(sa.select(versions.c.revision_id).where(versions.c.id == version.id)):
        revision = datasets.revision(db, revision_id)
    else:
        raise InvalidData(f"The data that {version} was trained on is not here. Name a dataset.")
    if misfit := revision.rules.fits(version.rules, tuple(columns)):
        raise InvalidData(f'Dataset "{revision.dataset}" does not fit {version}: {misfit.rstrip(".")}.')
    return revision


def refuse_unknown_series(wanted: Iterable[str], present: Iterable[str], source: str) -> None:
    if unknown := sorted(set(wanted).difference(present)):
        others = f", nor {len(unknown) - 1} more of those named" if len(unknown) > 1 else ""
        raise NotFound(f'{source} has no series "{unknown[0]}"{others}. Check the spelling of unique_id.')
