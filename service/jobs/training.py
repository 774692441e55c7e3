"""Read a job's data and call the engine."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

import elman_engine as ee
from elman_engine.forecast.settings import Roles
from elman_engine.progress import Trained
from elman_engine.streaming import Column
from service.datasets import store as datasets
from service.errors import InvalidData
from service.jobs import lifecycle
from service.jobs.attempt import Attempt, Reporter
from service.jobs.challenge import hold_out
from service.jobs.memory import check_memory
from service.jobs.planning import checked
from service.jobs.schemas import SETTINGS, Plan
from service.models import store
from service.models.panels import Table, history_lengths, scored_columns
from service.models.publishing import Draft, series_rows
from service.models.schemas import Lineage, Provenance

_UNUSED = {"windows": 0, "left_out": "It has no value of the target in the rows that the job learned from."}


def train(attempt: Attempt, reporter: Reporter, memory_mb: int | None) -> tuple[Draft, float | None]:
    """Return the trained version and its held-out error."""
    job, plan = attempt.job, attempt.plan
    settings: Any = checked(SETTINGS[plan.task], plan.settings)
    revision = attempt.read(lambda db: datasets.revision(db, job.revision_id))
    parent_row = job.init_version_id and attempt.read(lambda db: store.stored_version(db, job.init_version_id))
    parent = store.load(parent_row).model if parent_row else None
    columns = columns_of(plan, revision, parent)
    check_memory(_peak_memory(attempt, revision, columns, settings), memory_mb)
    table = attempt.read(lambda db: training_rows(db, plan, revision, columns))
    resume = attempt.write(lambda db: lifecycle.rewind(db, job.id)) if job.attempt else None
    earlier = Provenance.model_validate(parent_row.provenance) if parent_row else None
    options: dict[str, Any] = {"init_from": parent, "resume": resume, "on_progress": reporter}
    trained: Trained[Any]
    if plan.task == "forecast":
        options["seen"] = table.rows_through(earlier.trained_through_clock) if earlier else None
        trained = ee.train_forecaster(table.panel, columns, table.grid.calendar, roles_of(plan), settings, **options)
    else:
        trained = ee.train_sequence(table.panel, columns, **plan.columns, settings=settings, **options)
    clock, ds = table.latest()
    if earlier and earlier.trained_through_clock > clock:
        clock, ds = earlier.trained_through_clock, earlier.trained_through
    lineage = Lineage(
        dataset=revision.dataset,
        revision=revision.number,
        job=job.search_id or job.id,
        parent=plan.init_from,
        seed=settings.seed,
        libraries=_libraries(),
    )
    provenance = Provenance(
        settings=plan.columns | trained.settings,
        metrics=trained.metrics,
        lineage=lineage,
        trained_through=ds,
        trained_through_clock=clock,
    )
    index = attempt.read(lambda db: datasets.series_index(db, revision.id))
    unused = sorted({extent.unique_id for extent in index}.difference(table.ids))
    series = series_rows([*table.ids, *unused], [*trained.by_series, *[_UNUSED] * len(unused)])
    return Draft(trained.model, provenance, series), trained.score


def roles_of(plan: Plan) -> Roles:
    return TypeAdapter(Roles).validate_python(plan.columns)


def columns_of(plan: Plan, revision: datasets.Revision, parent: Any) -> tuple[Column, ...]:
    """The columns to read. Those of a parent keep its labels, in its order, since its weights go by position."""
    known = {column.name: column for column in (*revision.rules.columns, *(scored_columns(parent) if parent else ()))}
    names = (
        roles_of(plan).names if plan.task == "forecast" else plan.columns["input_cols"] + plan.columns["output_cols"]
    )
    return tuple(known[name] for name in names)


def training_rows(db: sa.Connection, plan: Plan, revision: datasets.Revision, columns: tuple[Column, ...]) -> Table:
    table = Table.of(revision.rules, datasets.read_series(db, revision), columns)
    if plan.task == "forecast":
        table = table.head(history_lengths(table.panel, roles_of(plan)))
    table = table.without_empty_series()
    if not table.ids:
        raise InvalidData(f'Dataset "{revision.dataset}" has no value of "{columns[0].name}" to learn from. Add some.')
    return table if plan.seen_through is None else hold_out(table, plan.seen_through, plan.settings.get("h", 1))


def _peak_memory(attempt: Attempt, revision: datasets.Revision, columns: tuple[Column, ...], settings: Any) -> int:
    from elman_engine.forecast import training as forecast
    from elman_engine.sequence import training as sequence

    plan, panel_bytes = attempt.plan, revision.rows * (len(columns) + 1) * 8
    if plan.task == "forecast":
        training_bytes = forecast.peak_memory(revision.rows, revision.n_series, columns, roles_of(plan), settings)
    else:
        index = attempt.read(lambda db: datasets.series_index(db, revision.id))
        longest = max((extent.length for extent in index), default=1)
        training_bytes = sequence.peak_memory(revision.rows, longest, columns, **plan.columns, settings=settings)
    # While the series are joined, the panel is held twice.
    return panel_bytes + max(panel_bytes, training_bytes)


@cache
def _libraries() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("elman-service", "numpy", "numba")}
