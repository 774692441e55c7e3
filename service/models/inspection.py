"""Run a version on given rows and look inside it: outputs, hidden states, weights and gradients."""

from string import digits
from typing import Any

import numpy as np

from elman_engine.streaming import Panel
from service.datasets import store as datasets
from service.datasets.grid import Grid
from service.datasets.rules import Rules
from service.db import Database
from service.errors import InvalidData, TooLarge
from service.models import store
from service.models.panels import Table, history_lengths, refuse_unknown_series, revision_for, scored_columns
from service.models.schemas import MemoryProfile, PredictRequest, ProfileRequest, Sample, TraceRequest

MAX_HIDDEN_VALUES = 10_000_000
SAMPLE_ROWS = 2048


def predict(database: Database, cache: store.VersionCache, reference: str, request: PredictRequest) -> dict[str, Any]:
    """Return the fields of a `Prediction`, with arrays in place of its longer lists."""
    with database.read() as db:
        version = cache.get(db, store.resolve(db, reference).version_id)
    model = store.sequence_model(version)
    table = _given(version, request.rows, model.columns)
    _refuse_absent_inputs(request.rows, model.columns, table.panel)
    single, size = len(table.ids) == 1, model.network.architecture.state_size
    if request.state is not None and not (single and len(request.state) == size):
        raise InvalidData(f"state: give the {size} numbers of an earlier reply, and the rows of one series.")
    if request.hidden_states and len(table.panel.values) * size > MAX_HIDDEN_VALUES:
        raise TooLarge(f"hidden_states: these would be over {MAX_HIDDEN_VALUES:,} numbers. Send fewer rows at a time.")
    result = model.predict(table.panel, None if request.state is None else np.array([request.state]))
    lengths = table.lengths
    steps = np.repeat(table.first_steps - table.panel.bounds[:-1], lengths) + np.arange(lengths.sum())
    return {
        "model": version.name,
        "version": version.number,
        "timezone": table.grid.timezone,
        "unique_id": np.repeat(np.array(table.ids, dtype=object), lengths).tolist(),
        "ds": table.grid.labels(steps, np.repeat(table.phases, lengths)),
        "probabilities": {},
        **model.describe(result.answers),
        "hidden_states": np.ascontiguousarray(result.hidden, np.float64) if request.hidden_states else None,
        "state": result.state[0].tolist() if single else None,
    }


def weights(database: Database, cache: store.VersionCache, name: str, number: str) -> dict[str, Any]:
    with database.read() as db:
        version = cache.get(db, store.by_number(db, name, number).version_id)
    return version.model.weights_json()


def trace(database: Database, cache: store.VersionCache, name: str, number: str, request: TraceRequest) -> Any:
    """The gradient trace of the last row that has a target."""
    version, arguments = _sample(database, cache, name, number, request)
    model: Any = version.model
    return model.trace(*arguments, bptt_steps=request.bptt_steps)


def memory_profile(
    database: Database, cache: store.VersionCache, name: str, number: str, request: ProfileRequest
) -> MemoryProfile:
    version, arguments = _sample(database, cache, name, number, request)
    model: Any = version.model
    profile = model.memory_profile(*arguments, max_lag=request.max_lag)
    return MemoryProfile(model=version.name, version=version.number, profile=profile)


def _fields(rows: Any) -> set[str]:
    return set(rows) if isinstance(rows, dict) else set().union(*rows)


def _refuse_absent_inputs(rows: Any, columns: Any, panel: Panel) -> None:
    """A null is a missing value, but an input that no row names is a mistake. `x` may stand for `x0`."""
    fields = _fields(rows)
    for column, values in zip(columns, panel.values.T, strict=True):
        if fields.isdisjoint((column.name, column.name.rstrip(digits))) and np.isnan(values).all():
            raise InvalidData(f'rows: none has the input "{column.name}". Add it, as null where it is missing.')


def _given(version: store.LoadedVersion, rows: Any, columns: Any) -> Table:
    rules = version.rules
    if version.model.kind == "sequence" and rules.grid.has_times and "ds" not in _fields(rows):
        # The plain network reads no calendar, so the order of the rows is enough.
        rules = Rules(
            Grid(None), rules.columns, numbers=rules.numbers, na_values=rules.na_values, counters=rules.counters
        )
    series = datasets.read_history(rules, rows)
    if not series:
        raise InvalidData("rows: there are none. Send at least one.")
    return Table.of(rules, series, columns)


def _sample(
    database: Database, cache: store.VersionCache, name: str, number: str, request: Sample
) -> tuple[store.LoadedVersion, tuple[Any, ...]]:
    """The latest rows of one series, as the model's `trace` and `memory_profile` take them."""
    with database.read() as db:
        version = cache.get(db, store.by_number(db, name, number).version_id)
        columns = scored_columns(version.model)
        if request.rows is None:
            revision = revision_for(db, version, request.dataset, columns)
            wanted = [request.unique_id] if request.unique_id else None
            longest = sorted(datasets.series_index(db, revision.id, wanted), key=lambda extent: -extent.length)[:1]
            series = datasets.read_series(db, revision, [extent.unique_id for extent in longest])
            table = Table.of(revision.rules, series, columns)
    if request.rows is not None:
        table = _given(version, request.rows, columns)
    refuse_unknown_series([request.unique_id] if request.unique_id else (), table.ids, "The data")
    if len(table.ids) != 1 and not request.unique_id:
        raise InvalidData(f"The data has {len(table.ids)} series. Give one, or choose one with unique_id.")
    index = table.ids.index(request.unique_id) if request.unique_id else 0
    return version, _arguments(version, table.panel, index)


def _arguments(version: store.LoadedVersion, panel: Panel, series: int) -> tuple[Any, ...]:
    model, start = version.model, int(panel.bounds[series])
    if model.kind == "forecast":
        stop = start + int(history_lengths(panel, store.forecaster(version).roles)[series])
        rows = slice(max(start, stop - SAMPLE_ROWS), stop)
        return (Panel.of([panel.values[rows]], [panel.clock[rows]]),)
    values = panel.values[start : panel.bounds[series + 1]]
    labelled = np.flatnonzero(~np.isnan(values[:, len(model.columns) :]).all(axis=1))
    if not len(labelled):
        raise InvalidData("The rows have no value of an output column, and so no loss to trace. Add the targets.")
    return tuple(np.hsplit(values[: labelled[-1] + 1][-SAMPLE_ROWS:], [len(model.columns)]))
