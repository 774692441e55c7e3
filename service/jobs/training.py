"""Read a job's data and call the engine."""

import logging
import platform
from collections.abc import Callable, Sequence
from functools import cache, partial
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
from service.jobs import checkpoints
from service.jobs.attempt import Attempt, Reporter
from service.jobs.challenge import hold_out
from service.jobs.memory import check_memory
from service.jobs.planning import checked
from service.jobs.schemas import SETTINGS, Plan
from service.models import store
from service.models.panels import Table, latest_rows, scored_columns
from service.models.publishing import Draft, series_rows
from service.models.schemas import Lineage, Provenance

_UNUSED = {"n_windows": 0, "left_out": "It has no value of the target in the rows that the job learned from."}

log = logging.getLogger(__name__)


def train(attempt: Attempt, reporter: Reporter, memory_mb: int | None) -> tuple[Draft, float | None]:
    """Return the trained version and its held-out error."""
    job, plan = attempt.job, attempt.plan
    settings: Any = checked(SETTINGS[plan.task], plan.settings)
    revision = attempt.read(lambda db: datasets.revision(db, job.revision_id))
    index = attempt.read(lambda db: datasets.series_index(db, revision.id))
    parent_row = job.init_version_id and attempt.read(lambda db: store.stored_version(db, job.init_version_id))
    parent = store.load(parent_row).model if parent_row else None
    earlier = Provenance.model_validate(parent_row.provenance) if parent_row else None
    columns = columns_of(plan, revision, parent)
    check_memory(_peak_memory(plan, index, columns, settings), memory_mb)
    table = attempt.read(lambda db: training_rows(db, plan, revision, columns))
    run: Callable[..., Trained[Any]]
    seen = table.rows_through(earlier.trained_through_clock) if earlier else None
    if plan.task == "forecast":
        run = partial(ee.train_forecaster, table.panel, columns, table.grid.calendar, roles_of(plan), seen=seen)
    else:
        run = partial(ee.train_sequence, table.panel, columns, **plan.columns)
    trained = _resumed(attempt, reporter, partial(run, settings=settings, init_from=parent, on_progress=reporter))
    if plan.task == "forecast":
        origins = [row["first_origin"] for row in trained.by_series]
        trained.metrics["seen_in_training"] = seen is not None and bool((seen > origins).any())
    provenance = _provenance(attempt, revision, table, trained, earlier)
    return Draft(trained.model, provenance, _series(index, table, trained), trained.tested), trained.score


def _series(index: Sequence[datasets.Extent], table: Table, trained: Trained[Any]) -> list[dict[str, Any]]:
    unused = sorted({extent.unique_id for extent in index}.difference(table.ids))
    scores = [*trained.by_series, *[_UNUSED] * len(unused)]
    rows = series_rows([*table.ids, *unused], scores)
    return [row | {"first_origin": own.get("first_origin")} for row, own in zip(rows, scores, strict=True)]


def _resumed(attempt: Attempt, reporter: Reporter, run: Callable[..., Trained[Any]]) -> Trained[Any]:
    """Carry on from the job's checkpoint. One that the engine refuses costs its steps, and never the job."""
    job_id = attempt.job.id
    if attempt.job.attempt:
        step, data = attempt.read(partial(checkpoints.load, job_id))
        attempt.write(partial(checkpoints.rewind, job_id, step))
        if data:
            try:
                return run(resume=data)
            except ee.InvalidInput as error:
                if reporter.has_begun:
                    raise
                log.warning("A job starts again from its first step.", extra={"job": job_id, "cause": str(error)})
                attempt.write(partial(checkpoints.rewind, job_id, 0))
    return run()


def _provenance(
    attempt: Attempt, revision: datasets.Revision, table: Table, trained: Trained[Any], earlier: Provenance | None
) -> Provenance:
    job, plan = attempt.job, attempt.plan
    clock, ds = table.latest()
    if earlier and earlier.trained_through_clock > clock:
        clock, ds = earlier.trained_through_clock, earlier.trained_through
    lineage = Lineage(
        dataset=revision.dataset,
        revision=revision.number,
        job=job.search_id or job.id,
        parent=plan.init_from,
        seed=trained.settings["seed"],
        libraries=_libraries(),
    )
    return Provenance(
        settings=plan.columns | trained.settings | {"last_steps": plan.last_steps},
        metrics=trained.metrics,
        lineage=lineage,
        trained_through=ds,
        trained_through_clock=clock,
    )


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
    table = Table.of(revision.rules, latest_rows(datasets.read_series(db, revision), plan.last_steps), columns)
    if plan.task == "forecast":
        table = table.history(roles_of(plan))
    table = table.without_empty_series()
    if not table.ids:
        raise InvalidData(f'Dataset "{revision.dataset}" has no value of "{columns[0].name}" to learn from. Add some.')
    return table if plan.seen_through is None else hold_out(table, plan.seen_through, plan.settings.get("h", 1))


def _peak_memory(plan: Plan, index: Sequence[datasets.Extent], columns: tuple[Column, ...], settings: Any) -> int:
    from elman_engine.forecast import training as forecast
    from elman_engine.sequence import training as sequence

    lengths = [min(extent.length, plan.last_steps or extent.length) for extent in index]
    rows = sum(lengths)
    panel_bytes = rows * (len(columns) + 1) * 8
    if plan.task == "forecast":
        training_bytes = forecast.peak_memory(rows, len(index), columns, roles_of(plan), settings)
    else:
        training_bytes = sequence.peak_memory(rows, max(lengths, default=1), columns, **plan.columns, settings=settings)
    # While the series are joined, the panel is held twice.
    return panel_bytes + max(panel_bytes, training_bytes)


@cache
def _libraries() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("elman-service", "numpy", "numba")}
