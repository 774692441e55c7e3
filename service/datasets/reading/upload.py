"""Read a file as a new dataset."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from elman_engine.streaming import Column
from service.datasets.chunks import Chunk, Findings, Series, encode_all
from service.datasets.grid import Grid
from service.datasets.numbers import NumberSpelling
from service.datasets.reading import files, observations, placing, settling, sharing
from service.datasets.reading.observations import Observations
from service.datasets.reading.table import Table, listed
from service.datasets.report import Report
from service.datasets.rules import SINGLE_ID, Rules, quoted
from service.datasets.schemas import UploadOptions
from service.datasets.timing import Timing
from service.datasets.unpacking import Container
from service.errors import InvalidData


def prepare(path: Path, container: Container, options: UploadOptions) -> tuple[Findings, Iterator[Chunk]]:
    rules, series, report = read(path, container, options)
    return Findings(rules, report), encode_all(series)


def read(path: Path, container: Container, options: UploadOptions) -> tuple[Rules, Iterator[Series], Report]:
    report = Report()
    found = observations.read(files.read(path, container, options, report), options, None, report)
    _name_columns(found, report)
    placing.by_series(found)
    if found.times is None:
        settling.refuse_time_options(options)
        found.times = placing.in_order(found, {}, Grid(None))
        timing, phases = Timing(Grid(None), found.times.spelling), np.zeros(len(found.ids), np.int64)
    else:
        timing, phases = settling.settle(found, found.times, options, report)
    rules = _rules(found, timing, options)
    if found.ids == [""]:
        found.ids = [SINGLE_ID]
    elif not found.ids[0]:
        sharing.check(found, len(found.columns), report)
    count_missing(found, report)
    placed = placing.place(found, rules, phases, report)
    _hint(found, rules, report)
    series = sharing.series_of(placed, rules.grid, report)
    if not found.ids[0]:
        shared, *some = islice(series, sharing.SERIES_COMPARED + 1)
        sharing.check_alike(shared, some, rules.names, "remove those rows")
        series = sharing.spread(chain([shared, *some], series), rules.grid)
    return rules, series, report


def _name_columns(found: Observations, report: Report) -> None:
    """The only column of a file without a header is `y`. `ds` and `unique_id` are never values."""
    if len(found.columns) == 1 and any(note.code == "no_header" for note in report.notes):
        found.columns[0].name = "y"
    for column in found.columns:
        if column.name in ("ds", "unique_id"):
            raise InvalidData(
                f'The column "{column.name}" is left among the values. Name it in time_col, id_col or skip_col.'
            )


def count_missing(found: Observations, report: Report) -> None:
    report.missing = {column.name: int(np.isnan(column.values).sum()) for column in found.columns}


def _rules(found: Observations, timing: Timing, options: UploadOptions) -> Rules:
    spellings = tuple(column.spelling for column in found.columns)
    return Rules(
        grid=timing.grid,
        columns=tuple(Column(own.name, None if own.labels is None else tuple(own.labels)) for own in found.columns),
        phase=timing.phase,
        tolerance=timing.tolerance,
        resampled=timing.resampled,
        agg=options.agg,
        times=timing.spelling,
        numbers=() if set(spellings) == {NumberSpelling()} else spellings,
        na_values=tuple(options.na_values),
        counters=_counters(found, options.cumulative),
    )


def _counters(found: Observations, wanted: list[str]) -> tuple[str, ...]:
    names = [column.name for column in found.columns if column.labels is None]
    lookup = Table(names, [], found.lines)
    switch = wanted[0].lower() if len(wanted) == 1 and lookup.find(wanted[0]) is None else None
    if switch in ("true", "1", "yes", "false", "0", "no"):
        return tuple(names) if switch in ("true", "1", "yes") else ()
    for name in wanted:
        if lookup.find(name) is None:
            raise InvalidData(
                f"cumulative: {quoted(name)} is not a column of numbers. Give true, or some of {listed(names)}."
            )
    return tuple(name for i, name in enumerate(names) if i in map(lookup.find, wanted))


def _hint(found: Observations, rules: Rules, report: Report) -> None:
    """Point out what only the user can know."""
    end = min(int(found.bounds()[1]), 5000)
    for column in islice((own for own in found.columns if own.labels is None), 50):
        rises = np.diff(column.values[:end][~np.isnan(column.values[:end])])
        if column.name in rules.counters:
            message = "Read a counter as increments. One that spans a gap, a dip or a restart is missing."
            report.note("counter", message, column=column.name)
        elif np.sum(rises > 0) >= 30 and np.sum(rises < 0) <= np.sum(rises > 0) / 100:
            message = (
                "The values hardly ever fall. If they are a running total, set cumulative to forecast its increments."
            )
            report.note("likely_counter", message, column=column.name)
    if report.layout == "long" and len(found.ids) == 1 and len(found.columns) > 1 and "y" not in rules.names:
        report.note(
            "several_columns", "Read one series with several columns. If each column is a series, set layout=wide."
        )
