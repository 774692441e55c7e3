"""Read more rows under rules that are already settled: an append, or the history in a request."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from service.datasets import limits
from service.datasets.chunks import Extent, Series
from service.datasets.reading import observations, placing, records, sharing
from service.datasets.reading.clock_changes import Stored
from service.datasets.reading.observations import Observations, Precedent
from service.datasets.reading.placing import Placed
from service.datasets.reading.table import Table, listed, past_limit, ranked
from service.datasets.reading.upload import count_missing
from service.datasets.reading.value_columns import Values
from service.datasets.report import Report
from service.datasets.rules import SINGLE_ID, Rules, quoted
from service.datasets.schemas import FileOptions
from service.errors import InvalidData


def read(
    table: Table,
    options: FileOptions,
    precedent: Precedent,
    known: Mapping[str, Extent],
    default_id: str | None,
    report: Report,
    stored: Stored | None = None,
) -> tuple[Rules, Placed]:
    """Return the rules with any new labels, and the rows in their columns.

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
    phases = placing.known_phases(found, found.times, rules.timing, known)
    return rules, placing.place(found, replace(rules, agg=options.agg or rules.agg), phases, report, stored)


def _conform(found: Observations, precedent: Precedent, report: Report) -> Rules:
    """Bring the columns into the dataset's order and category codes."""
    rules = precedent.rules
    if len(found.columns) == len(rules.columns) == 1 and any(note.code == "no_header" for note in report.notes):
        found.columns[0].name = rules.names[0]
    given = {column.name: column for column in found.columns}
    unknown = [
        name for name in (*given, *(report.skipped_columns if precedent.strict else ())) if name not in rules.names
    ]
    if unknown:
        remedy = "Remove it" if precedent.strict else "Rename it, or name it in skip_col, time_col or id_col"
        raise InvalidData(f"The column {quoted(unknown[0])} is not one of {listed(rules.names)}. {remedy}.")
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


def history(rules: Rules, rows: Sequence[Any] | Mapping[str, Any], unique_id: str) -> list[Series]:
    if not rows:
        return []
    table = records.of_json(rows)
    # Beside rows that have ids, those without are shared, unless the caller has a name for them.
    default_id = None if unique_id == SINGLE_ID and table.find("unique_id") is not None else unique_id
    _, placed = read(table, FileOptions(), Precedent(rules, Report(), strict=True), {}, default_id, Report())
    series = placed.series()
    return list(series if placed.found.ids[0] else sharing.spread(next(series), series, rules.grid))
