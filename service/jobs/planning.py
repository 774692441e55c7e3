"""Check a request against its dataset, so that a job that cannot work is never queued."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from service.datasets.rules import Rules
from service.datasets.store import Revision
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

# What gives a parent's weights their meaning. Fine-tuning keeps these and the columns, and by default the loss.
_FIXED_BY_PARENT = (
    *("h", "season_lengths", "members", "scale", "dtype"),
    *("hidden_sizes", "activation", "output_activation", "hidden_bias", "output_bias"),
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
    parent_name, parent = _parent(db, parent_id, request, revision) if parent_id else (None, None)
    column_schema = ForecastColumns if request.task == "forecast" else SequenceColumns
    fixed = _pick(parent.settings, (*_FIXED_BY_PARENT, *column_schema.model_fields)) if parent else {}
    given = request.model_dump(mode="json", include=request.model_fields_set)
    if parent:
        given = _pick(parent.settings, ("loss", "quantile")) | given
        given |= {name: value for name, value in fixed.items() if given.get(name) is None}
    columns = checked(column_schema, _pick(given, column_schema.model_fields)).model_dump()
    used = _settle_columns(columns, revision)
    if clash := next((name for name, value in fixed.items() if (given | columns)[name] != value), None):
        raise InvalidData(f"{clash}: {parent_name} has {fixed[clash]}. Leave it out, or train afresh.")
    settings = _pick(given, SETTINGS[request.task].model_fields)
    checked(SETTINGS[request.task], settings)
    champion_id = store.champion_id(db, request.model) if request.promote == "if_better" else None
    champion = champion_id and store.provenance(db, champion_id)
    return Plan(
        task=request.task,
        columns=columns,
        settings=settings,
        unused_columns=[name for name in revision.rules.names if name not in used],
        last_steps=request.last_steps,
        search=request.search and _settle_search(request.search, request.task, settings, fixed),
        init_from=parent_name,
        promote=request.promote,
        seen_through=max(one.trained_through_clock for one in (champion, parent) if one) if champion else None,
    )


def _pick(values: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def checked(schema: type[BaseModel], values: dict[str, Any], place: Sequence[str] = ("body",)) -> BaseModel:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise invalid([{**fault, "loc": (*place, *fault["loc"])} for fault in error.errors()]) from error


def unknown_label(signature: Signature, rules: Rules) -> str | None:
    """A label that the data has in an output column, and that a version cannot answer with."""
    known = {column.name: column.categories or () for column in signature.outputs}
    outputs = [column for column in rules.columns if column.name in known]
    return next((label for c in outputs for label in c.categories or () if label not in known[c.name]), None)


def _parent(
    db: sa.Connection, version_id: int, request: ForecastJob | SequenceJob, revision: Revision
) -> tuple[str, Provenance]:
    row = store.stored_version(db, version_id, weights=False)
    name, signature = f"{row.name}:{row.number}", Signature.model_validate(row.signature)
    if signature.task != request.task:
        raise InvalidData(f'init_from: {name} was trained for another task. Set task to "{signature.task}".')
    if misfit := revision.rules.fits(Rules.from_json(row.rules), signature.columns):
        raise InvalidData(
            f'init_from: dataset "{revision.dataset}" does not fit {name}: {misfit.rstrip(".")}. Train afresh instead.'
        )
    if label := unknown_label(signature, revision.rules):
        raise InvalidData(f'init_from: {name} has no output for the label "{label}". Train afresh instead.')
    return name, Provenance.model_validate(row.provenance)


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


def _settle_search(search: Search, task: Task, settings: dict[str, Any], inherited: Container[str]) -> Search:
    fixed = {name for name, value in settings.items() if value is not None}
    fixed |= {"hidden_sizes"} if "initial_weights" in fixed else set()
    fixed |= {"batch_size"} if settings.get("update") == "sample" else set()
    space = search.space or {name: values for name, values in _DEFAULT_SPACE.items() if name not in fixed}
    if not space:
        raise InvalidData("search: every setting that is searched by default is given. Name others in search.space.")
    for name, values in space.items():
        if name in _NOT_SEARCHABLE or name in inherited:
            raise InvalidData(f"search.space.{name}: this setting must be the same for all trials. Remove it.")
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            taken = getattr(checked(SETTINGS[task], settings | {name: value}, ("body", "search", "space")), name)
            if isinstance(values, Range) and isinstance(taken, bool):
                raise InvalidData(f"search.space.{name}: this setting is not a number. Give a list of choices.")
    return Search(trials=search.trials, space=space)
