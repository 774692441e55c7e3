"""Read more rows under rules that are already settled: an append, a file for sessions, or a request's history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from elman_engine.streaming import Column
from service.datasets import limits
from service.datasets.chunks import Extent, Findings, Series
from service.datasets.reading import files, observations, placing, records, sharing
from service.datasets.reading.clock_changes import Lookup
from service.datasets.reading.observations import Observations, Precedent
from service.datasets.reading.placing import Placed
from service.datasets.reading.room import Outgrown, past_limit, room_for
from service.datasets.reading.table import Table, listed, ranked
from service.datasets.reading.upload import count_missing
from service.datasets.reading.value_columns import Values
from service.datasets.report import Report
from service.datasets.rules import SINGLE_ID, Rules, quoted
from service.datasets.schemas import FileOptions
from service.datasets.unpacking import Container
from service.errors import InvalidData


def read(
    table: Table,
    options: FileOptions,
    precedent: Precedent,
    known: Mapping[str, Extent],
    default_id: str | None,
    report: Report,
    stored: Lookup | None = None,
) -> tuple[Rules, Placed]:
    """Return the rules with any new columns and labels, and the rows in their columns.

    Rows without an id are the series `default_id`. Without one they stay under the id "", to be shared.
    """
    found = observations.read(table, options, precedent, report)
    rules = _conform(found, precedent, report)
    if not found.ids[0] and default_id:
        found.series, found.ids = ranked(found.series, [default_id, *found.ids[1:]])
    elif not found.ids[0]:
        sharing.check(found, len(rules.columns), report)
    placing.by_series(found)
    found.times = found.times or placing.in_order(found, known, rules.grid)
    # Weather may come more often than the readings that it goes with.
    is_finer = found.ids == [""] and options.agg is not None
    merging = replace(rules, agg=options.agg or rules.agg, resampled=rules.resampled or is_finer)
    phases = placing.known_phases(found, found.times, merging.timing, known)
    return rules, placing.place(found, merging, phases, report, stored)


def _conform(found: Observations, precedent: Precedent, report: Report) -> Rules:
    """Bring the columns into the dataset's order and category codes."""
    rules = precedent.rules
    if len(found.columns) == len(rules.columns) == 1 and any(note.code == "no_header" for note in report.notes):
        found.columns[0].name = rules.names[0]
    given = {column.name: column for column in found.columns}
    rules = _with_columns(rules, [given[name] for name in precedent.added or () if name in given])
    unknown = [
        name for name in (*given, *(report.skipped_columns if precedent.strict else ())) if name not in rules.names
    ]
    if unknown:
        remedy = "Remove it" if precedent.strict else "Rename it, or name it in skip_col, time_col or id_col"
        more = ". To give it to the dataset, name it in add_col" * (precedent.added is not None)
        raise InvalidData(f"The column {quoted(unknown[0])} is not one of {listed(rules.names)}. {remedy}{more}.")
    count_missing(found, report)
    if not precedent.strict:
        rules = rules.with_labels({name: column.labels or () for name, column in given.items()})
    found.columns = []
    for i, column in enumerate(rules.columns):
        own = given.get(column.name) or Values(column.name, np.full(len(found), np.nan))
        if column.categories is not None:
            if len(column.categories) > limits.MAX_CATEGORIES:
                raise past_limit(
                    f"labels in the column {quoted(column.name)}", limits.MAX_CATEGORIES, "Name it in skip_col"
                )
            codes = np.array([*(rules.code(i, label) for label in own.labels or ()), np.nan])
            own = Values(own.name, codes[np.nan_to_num(own.values, nan=-1).astype(np.intp)], list(column.categories))
        found.columns.append(own)
    return rules


def _with_columns(rules: Rules, added: Sequence[Values]) -> Rules:
    new = [column for column in added if column.name not in rules.names]
    if not new:
        return rules
    if reserved := {"ds", "unique_id"}.intersection(column.name for column in new):
        raise InvalidData(f'add_col: a column of values cannot be named "{min(reserved)}". Rename it.')
    return replace(
        rules,
        columns=(*rules.columns, *(Column(own.name, None if own.labels is None else ()) for own in new)),
        numbers=(*map(rules.spelling, range(len(rules.columns))), *(own.spelling for own in new)),
    )


def of_file(
    path: Path,
    container: Container,
    options: FileOptions,
    precedent: Precedent,
    known: Mapping[str, Extent],
    default_id: str | None,
) -> tuple[Findings, Iterator[Series]]:
    """Read a file for series of which only the extents are known."""

    def stored(unique_id: str, step: int) -> None:
        if (extent := known.get(unique_id)) and step < extent.first_step + extent.length:
            time = precedent.rules.grid.labels(np.array([step]), extent.phase)[0][:19]
            problem = f"The rows of {quoted(unique_id)} start at {time}, which the clocks show twice"
            raise InvalidData(f"{problem}. Write the times with their offsets, or start before that hour.")

    report = Report()
    table = files.read(path, container, options, report)
    rules, placed = read(table, options, precedent, known, default_id, report, stored)
    return Findings(rules, report), sharing.series_of(placed, rules.grid, report)


def history(rules: Rules, rows: Sequence[Any] | Mapping[str, Any], unique_id: str) -> list[Series]:
    if not rows:
        return []
    try:
        with room_for(limits.MAX_HISTORY_CELLS):
            table, report = records.of_json(rows), Report()
            # Beside rows that have ids, those without are shared, unless the caller has a name for them.
            default_id = None if unique_id == SINGLE_ID and table.find("unique_id") is not None else unique_id
            _, placed = read(table, FileOptions(), Precedent(rules, Report(), strict=True), {}, default_id, report)
            return list(sharing.spread(sharing.series_of(placed, rules.grid, report), rules.grid))
    except Outgrown:
        raise past_limit("values, gaps included", limits.MAX_HISTORY_CELLS, "Upload it as a dataset") from None
