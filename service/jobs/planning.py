"""Check a request against its dataset, so that a job that cannot work is never queued."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from service.datasets.rules import Rules
from service.datasets.store import Revision
from service.db.tables.models import aliases, models, versions
from service.errors import InvalidData
from service.jobs.schemas import (
    SETTINGS,
    ForecastColumns,
    ForecastJob,
    Plan,
    Range,
    Search,
    SequenceColumns,
    SequenceJob,
)
from service.models import store
from service.models.schemas import Provenance, Signature, Task
from service.web.problems import invalid

# What makes a parent's weights mean what they do, so that fine-tuning needs none of it repeated.
_INHERITED = (
    *("h", "season_lengths", "loss", "quantile", "scale"),
    *("hidden_sizes", "activation", "output_activation", "hidden_bias", "output_bias", "dtype"),
)
_DEFAULT_SPACE: dict[str, Range | list[Any]] = {
    "learning_rate": Range(low=5e-4, high=2e-2, log=True),
    "weight_decay": Range(low=1e-3, high=0.5, log=True),
    "hidden_sizes": [[16], [32], [64], [128]],
    "batch_size": [16, 32, 64],
}
# Trials that differ in one of these are not scored alike.
_NOT_SEARCHABLE = ("h", "season_lengths", "holdout", "preset", "time_limit", "initial_weights")
_COLUMNS_SHOWN = 20


def make_plan(db: sa.Connection, request: ForecastJob | SequenceJob, revision: Revision, parent_id: int | None) -> Plan:
    column_schema = ForecastColumns if request.task == "forecast" else SequenceColumns
    column_fields = column_schema.model_fields
    given = request.model_dump(mode="json", include=request.model_fields_set)
    parent_name, seen = None, []
    if parent_id is not None:
        parent_name, parent = _parent(db, parent_id, request, revision)
        given = {
            name: value for name, value in parent.settings.items() if name in (*_INHERITED, *column_fields)
        } | given
        seen.append(parent.trained_through_clock)
    columns = checked(column_schema, {name: given[name] for name in column_fields if name in given}).model_dump()
    used = _settle_columns(columns, revision)
    settings = {name: value for name, value in given.items() if name in SETTINGS[request.task].model_fields}
    checked(SETTINGS[request.task], settings)
    champion = _champion(db, request.model) if request.promote == "if_better" else None
    return Plan(
        task=request.task,
        columns=columns,
        settings=settings,
        unused_columns=[column.name for column in revision.rules.columns if column.name not in used],
        search=request.search and _settle_search(request.search, request.task, settings),
        init_from=parent_name,
        promote=request.promote,
        seen_through=champion and max([champion.trained_through_clock, *seen]),
    )


def checked(schema: type[BaseModel], values: dict[str, Any], place: Sequence[str] = ("body",)) -> BaseModel:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise invalid([{**fault, "loc": (*place, *fault["loc"])} for fault in error.errors()]) from error


def _parent(
    db: sa.Connection, version_id: int, request: ForecastJob | SequenceJob, revision: Revision
) -> tuple[str, Provenance]:
    row = store.stored_version(db, version_id)
    name, signature = f"{row.name}:{row.number}", Signature.model_validate(row.signature)
    if signature.task != request.task:
        raise InvalidData(f'init_from: {name} was trained for another task. Set task to "{signature.task}".')
    if misfit := revision.rules.fits(Rules.from_json(row.rules), signature.columns):
        raise InvalidData(
            f'init_from: dataset "{revision.dataset}" does not fit {name}: {misfit.rstrip(".")}. Train afresh instead.'
        )
    return name, Provenance.model_validate(row.provenance)


def _champion(db: sa.Connection, model: str) -> Provenance | None:
    query = (
        sa.select(versions.c.provenance).join_from(aliases, versions).join(models, models.c.id == aliases.c.model_id)
    )
    found = db.scalar(query.where(models.c.name == model, aliases.c.name == store.CHAMPION))
    return found and Provenance.model_validate(found)


def _settle_columns(columns: dict[str, Any], revision: Revision) -> set[str]:
    """Fill in the target, check every name, and return the names that are used."""
    present = {column.name: column for column in revision.rules.columns}
    listed = ", ".join(f'"{name}"' for name in list(present)[:_COLUMNS_SHOWN])
    choose = f'Dataset "{revision.dataset}" has the value columns {listed}.'
    if "target_col" in columns and columns["target_col"] is None:
        covariates = {name for names in columns.values() for name in names or ()}
        others = [name for name, column in present.items() if name not in covariates and column.categories is None]
        if "y" not in others and len(others) != 1:
            raise InvalidData(f"target_col: name the column to forecast. {choose}")
        columns["target_col"] = "y" if "y" in others else others[0]
    used: set[str] = set()
    for field, names in columns.items():
        if field.endswith("_cols") and not names:
            raise InvalidData(f"{field}: a sequence job needs at least one. {choose}")
        for name in [names] if isinstance(names, str) else _expanded(names, present):
            if name not in present:
                raise InvalidData(f'{field}: there is no column "{name}". {choose}')
            if field == "target_col" and present[name].categories is not None:
                raise InvalidData(f'target_col: "{name}" holds labels. Forecast a number, or use task "sequence".')
            if name in used:
                raise InvalidData(f'{field}: "{name}" is named twice. Give each column one role.')
            used.add(name)
        columns[field] = names if isinstance(names, str) else _expanded(names, present)
    return used


def _expanded(names: Sequence[str], present: dict[str, Any]) -> list[str]:
    """A column `x` that was uploaded as arrays is stored as `x0`, `x1` and so on."""
    expanded = []
    for name in names:
        width = 0
        while name not in present and f"{name}{width}" in present:
            width += 1
        expanded += [f"{name}{i}" for i in range(width)] or [name]
    return expanded


def _settle_search(search: Search, task: Task, settings: dict[str, Any]) -> Search:
    fixed = {name for name, value in settings.items() if value is not None}
    fixed |= {"hidden_sizes"} if "initial_weights" in fixed else set()
    fixed |= {"batch_size"} if settings.get("update") == "sample" else set()
    space = search.space or {name: values for name, values in _DEFAULT_SPACE.items() if name not in fixed}
    if not space:
        raise InvalidData("search: every setting that is searched by default is given. Name others in search.space.")
    for name, values in space.items():
        if name in _NOT_SEARCHABLE:
            raise InvalidData(f"search.space.{name}: this setting must be the same for all trials. Remove it.")
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            taken = getattr(checked(SETTINGS[task], settings | {name: value}, ("body", "search", "space")), name)
            if isinstance(values, Range) and isinstance(taken, bool):
                raise InvalidData(f"search.space.{name}: this setting is not a number. Give a list of choices.")
    return Search(trials=search.trials, space=space)
