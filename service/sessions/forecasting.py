"""Add to tasks' replies the forecasts of their sessions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Floats
from service.errors import InvalidData
from service.sessions import future
from service.sessions.layout import Cells, Label
from service.sessions.live import Live
from service.sessions.streams import Streams
from service.sessions.tasks import Task, Turn, Wanted

if TYPE_CHECKING:
    from elman_engine.forecast.model import Forecaster


def add_forecasts(
    db: sa.Connection, model: "Forecaster", streams: Streams, turns: Sequence[Turn], slots: list[int], wanted: Wanted
) -> None:
    h = wanted.bands.horizon(model.h)
    started: list[Turn] = []
    positions = []
    for slot in slots:
        task, live = turns[slot]
        if live.last_step is None:
            task.reply.update(forecast=None, warming_up=True)
        else:
            started.append(turns[slot])
            positions.append((slot, live.phase, live.last_step + 1))
    if not started:
        return
    layout = streams.layout
    labels = [layout.labels(phase, first_step, h) for _, phase, first_step in positions]
    chosen, phases, first_steps = np.array(positions).T.copy()
    clock = layout.rules.grid.clock(first_steps[:, None] + np.arange(h), phases[:, None])
    known = _known_future(db, model, started, first_steps.tolist(), labels) if model.roles.futr_exog_list else None
    values = model.forecast(streams.states, chosen, clock, known, wanted.quantiles, h).transpose(0, 2, 1).copy()
    warming_up = model.warming_up(streams.states, chosen).tolist()
    for (task, _), ds, columns, warming in zip(started, labels, values, warming_up, strict=True):
        task.reply.update(forecast=dict(zip(wanted.names, (ds, *columns), strict=True)), warming_up=warming)


def _known_future(
    db: sa.Connection, model: "Forecaster", turns: Sequence[Turn], first_steps: list[int], labels: list[Sequence[Label]]
) -> Floats:
    """Gather (sessions, h, known-future columns), and name in each reply the values that are missing."""
    spans = [
        (live, first, first + len(ds) - 1) for (_, live), first, ds in zip(turns, first_steps, labels, strict=True)
    ]
    futures, layout, names = future.Futures(db, spans), turns[0][1].layout, model.roles.futr_exog_list
    # Sessions with no values of their own have the same future at the same time.
    distinct: dict[object, int] = {}
    tables: list[list[Cells]] = []  # each by column
    chosen = []
    for (task, _), span in zip(turns, spans, strict=True):
        live, first, last = span
        key = live.id if task.what_if or futures.has_its_own(live) else (live.phase, first)
        if key not in distinct:
            distinct[key], supposed = len(tables), _supposed(task, live, names)
            known = [futures.column(span, name) | supposed.get(name, {}) for name in names]
            tables.append([list(map(cells.get, range(first, last + 1))) for cells in known])
        chosen.append(distinct[key])
    raw = np.full((len(tables) * len(labels[0]), len(layout.names)), np.nan)
    for i, name in enumerate(names):
        position = layout.positions[name]
        raw[:, position] = layout.numbers(position, [cell for table in tables for cell in table[i]])
    columns = [column for name in names for column in model.columns if column.name == name]
    values = layout.rules.select(raw, columns).reshape(len(tables), -1, len(names))
    lacking: dict[int, dict[str, list[Label]]] = {}
    for (task, _), which, times in zip(turns, chosen, labels, strict=True):
        if which not in lacking:
            lacking[which] = _lacking(names, times, values[which])
        if lacking[which]:
            task.reply["missing_future"] = lacking[which]
    return values[chosen]


def _lacking(names: Sequence[str], times: Sequence[Label], values: Floats) -> dict[str, list[Label]]:
    lacking: dict[str, list[Label]] = {}
    for column, row in np.argwhere(np.isnan(values.T)).tolist():
        lacking.setdefault(names[column], []).append(times[row])
    return lacking


def _supposed(task: Task, live: Live, names: Sequence[str]) -> future.Values:
    """The values of a what-if, which come before all stored ones."""
    try:
        values = future.read_rows(live.layout, task.what_if or (), live.phase)
        if unused := [name for name in values if name not in names]:
            raise InvalidData(f"{unused[0]!r} is not in the model's futr_exog_list, so it would change nothing.")
    except InvalidData as error:
        task.error = error
        return {}
    return values
