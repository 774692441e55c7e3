"""Values of known-future covariates, stored ahead of their time.

A session's own value comes first, then its model's, then that of the last rows of its data.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from service.datasets.rules import Rules
from service.datasets.store import Series, to_panel
from service.db.rows import ManyRows, upsert
from service.db.tables.sessions import model_futures, session_futures
from service.errors import InvalidData
from service.models.panels import history_lengths
from service.models.store import LoadedVersion
from service.sessions.layout import Cell, Layout
from service.sessions.live import Live
from service.sessions.log import Span

Values = dict[str, dict[int, Cell]]  # by column, then by step

# A session's values are stored in blocks of this many steps, so that a forecast reads a row or two.
BLOCK_STEPS = 64

_first, _last = sa.column("first", sa.BigInteger), sa.column("last", sa.BigInteger)
_OF_SESSIONS = ManyRows(
    [session_futures.c.session_id, _first, _last],
    lambda given: (
        sa.select(session_futures)
        .join(given, given.c.session_id == session_futures.c.session_id)
        .where(session_futures.c.block.between(given.c.first, given.c.last))
    ),
)
_OF_MODEL = ManyRows(
    [sa.column("span", sa.Integer), model_futures.c.model_id, _first, _last],
    lambda given: (
        sa.select(given.c.span, model_futures.c.moment, model_futures.c.name, model_futures.c.value)
        .join_from(model_futures, given, given.c.model_id == model_futures.c.model_id)
        .where(model_futures.c.moment.between(given.c.first, given.c.last))
        .order_by(model_futures.c.moment)
    ),
)
_PRUNE = session_futures.delete().where(
    session_futures.c.session_id == sa.bindparam("session"), session_futures.c.block < sa.bindparam("kept")
)


def known_ahead(version: LoadedVersion) -> Sequence[str]:
    return version.model.roles.futr_exog_list if version.model.kind == "forecast" else ()


def history_length(version: LoadedVersion, rules: Rules, series: Series) -> int:
    """The rows of a series before its future: the last ones, where they have known-future values and no target."""
    if version.model.kind != "forecast" or not known_ahead(version):
        return len(series.values)
    return int(history_lengths(to_panel(rules, [series], version.model.columns), version.model.roles)[0])


def read_rows(layout: Layout, rows: Sequence[dict[str, Any]], phase: int) -> Values:
    """Place the rows of a request. A null is kept, as it withdraws a value."""
    values: Values = defaultdict(dict)
    placed, repeated = layout.place_many(rows, phase) if rows else {}, set()
    for i, row in enumerate(rows):
        try:
            if row.get("ds") is None:
                raise InvalidData("A future value needs its `ds`.")
            steps = found[:1] if (found := placed.get(str(row["ds"]))) else layout.place(row["ds"], phase)[0]
            cells = layout.cells(row)
        except InvalidData as error:
            raise InvalidData(f"future[{i}]: {error.detail}", code=error.code) from error
        # A local time that happens twice is its first step, then its second.
        step = steps[-1] if steps in repeated else steps[0]
        repeated.add(steps)
        for name, cell in zip(layout.names, cells, strict=True):
            if cell is not None or name in row:
                values[name][step] = cell
    return values


def of_matrix(layout: Layout, first_step: int, matrix: np.ndarray, names: Iterable[str]) -> Values:
    """The values that consecutive rows hold in some of their columns."""
    columns = layout.columns(matrix)
    found: Values = {
        name: {step: cell for step, cell in enumerate(columns[layout.positions[name]], first_step) if cell is not None}
        for name in names
    }
    return {name: cells for name, cells in found.items() if cells}


def on_phase(layout: Layout, values: Values, phase: int, new_phase: int) -> Values:
    """Move each value to the nearest step of a series on another phase."""
    if phase == new_phase:
        return values
    grid = layout.rules.grid
    steps = {
        name: grid.nearest(grid.moments(np.array(list(cells)), phase), new_phase) for name, cells in values.items()
    }
    return {name: dict(zip(steps[name].tolist(), cells.values(), strict=True)) for name, cells in values.items()}


def count(values: Values) -> int:
    """The number of steps that have a value."""
    return len(set().union(*values.values()))


def own_column(version: LoadedVersion, layout: Layout, names: Iterable[str]) -> str | None:
    """The first of these columns that only a series' own reading can hold: the target, or a counter."""
    target = version.model.columns[0].name if version.model.kind == "forecast" else None
    return next((name for name in names if name == target or name in layout.rules.counters), None)


def check_columns(version: LoadedVersion, layout: Layout, names: Iterable[str]) -> None:
    """Columns that this version does not read may be stored, as the next one may."""
    if name := own_column(version, layout, names):
        raise InvalidData(f"{name!r} is the target or a counter, and cannot be known ahead. Send it as a reading.")


def store(db: sa.Connection, by_session: dict[int, Values], *, own: bool) -> None:
    """Lay values over those of locked sessions. Without `own`, they are the last rows of the sessions' data."""
    blocks: dict[tuple[int, int], Values] = defaultdict(lambda: defaultdict(dict))
    for key, values in by_session.items():
        for name, cells in values.items():
            for step, cell in cells.items():
                blocks[key, step // BLOCK_STEPS][name][step] = cell
    for row in _OF_SESSIONS.run(db, [(key, block, block) for key, block in blocks]).all():
        if row.own == own:
            new = blocks[row.session_id, row.block]
            new |= {name: cells | new[name] for name, cells in _unpack(row.cells).items()}
    rows = [
        {"session_id": key, "block": block, "own": own, "cells": _pack(new)} for (key, block), new in blocks.items()
    ]
    upsert(db, session_futures, rows)


def _pack(values: Values) -> str:
    return orjson.dumps(
        {name: [pair for pair in cells.items() if pair[1] is not None] for name, cells in values.items()}
    ).decode()


def _unpack(text: str) -> Values:
    return {name: dict(pairs) for name, pairs in orjson.loads(text).items()}


def store_for_model(db: sa.Connection, model_id: int, layout: Layout, phase: int, values: Values) -> None:
    rows = [
        {"model_id": model_id, "moment": moment, "name": name, "value": orjson.dumps(cell).decode()}
        for name, cells in values.items()
        for moment, cell in zip(
            layout.rules.grid.moments(np.array(list(cells)), phase).tolist(), cells.values(), strict=True
        )
    ]
    upsert(db, model_futures, rows)


def prune(db: sa.Connection, kept_steps: dict[int, int]) -> None:
    """Delete sessions' values, a block at a time, before a step of each."""
    db.execute(_PRUNE, [{"session": key, "kept": step // BLOCK_STEPS} for key, step in kept_steps.items()])


class Futures:
    """The stored values for a span of each of some sessions, which share a model and a layout."""

    def __init__(self, db: sa.Connection, spans: Sequence[Span]) -> None:
        self._of_session: dict[int, tuple[list[Values], list[Values]]] = defaultdict(lambda: ([], []))
        blocks = [(live.id, first // BLOCK_STEPS, last // BLOCK_STEPS) for live, first, last in spans]
        for key, _, own, cells in _OF_SESSIONS.run(db, blocks).all():
            self._of_session[key][own].append(_unpack(cells))
        self._of_model = _of_model(db, spans[0][0], list({(live.phase, first, last) for live, first, last in spans}))

    def has_its_own(self, live: Live) -> bool:
        return live.id in self._of_session

    def column(self, span: Span, name: str) -> dict[int, Cell]:
        """A column's values by step. The result may be shared, and may hold steps outside the span."""
        live, first, last = span
        shared = self._of_model[live.phase, first, last]
        if not self.has_its_own(live):
            return shared.get(name, {})
        from_data, own = self._of_session[live.id]
        merged: dict[int, Cell] = {}
        for values in (*from_data, shared, *own):
            merged |= values.get(name, {})
        return merged


def _of_model(db: sa.Connection, live: Live, spans: list[tuple[int, int, int]]) -> dict[tuple[int, int, int], Values]:
    """The model's values for each (phase, first step, last step). A value belongs to the step nearest to its time."""
    grid, (phases, firsts, lasts) = live.layout.rules.grid, np.array(spans).T
    ranges = zip(grid.moments(firsts - 1, phases).tolist(), grid.moments(lasts + 1, phases).tolist(), strict=True)
    rows = _OF_MODEL.run(db, [(i, live.model_id, *ends) for i, ends in enumerate(ranges)]).all()
    found: list[Values] = [defaultdict(dict) for _ in spans]
    if rows:
        which, moments, names, cells = zip(*rows, strict=True)
        steps = grid.nearest(np.array(moments), phases[list(which)]).tolist()
        for i, name, step, cell in zip(which, names, steps, cells, strict=True):
            found[i][name][step] = orjson.loads(cell)
    return dict(zip(spans, found, strict=True))
