"""A session's columns and grid, with the look-ups that every reading repeats."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Floats
from service.datasets.rules import Rules
from service.db.tables.sessions import rule_sets
from service.errors import InvalidData

# A value as it was sent: a counter is raw, a category is its label.
Cell = float | str | None
Cells = list[Cell]
Label = str | int


class Layout:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.names = [column.name for column in rules.columns]
        self.positions = {name: i for i, name in enumerate(self.names)}
        self.categorical = [i for i, column in enumerate(rules.columns) if column.categories is not None]
        self.labels = lru_cache(maxsize=1024)(self._labels)
        self.label = lru_cache(maxsize=16_384)(self._label)
        self._place_text = lru_cache(maxsize=1024)(rules.place)
        self._place_texts = lru_cache(maxsize=4)(self._placed)

    def _labels(self, phase: int, first_step: int, count: int) -> Sequence[Label]:
        return self.rules.grid.labels(np.arange(first_step, first_step + count), phase)

    def _label(self, phase: int, step: int) -> Label:
        return self._labels(phase, step, 1)[0]

    def place(self, ds: object, phase: int | None) -> tuple[tuple[int, ...], int]:
        return self._place_text(ds, phase) if type(ds) is str else self.rules.place(ds, phase)

    def place_many(self, rows: Iterable[dict[str, Any]], phase: int) -> Mapping[str, tuple[int, Label]]:
        """The step and the label of each `ds` that plainly has one. It leaves the rest to `place`."""
        return self._place_texts(tuple(str(ds) for row in rows if type(ds := row.get("ds")) in (str, int)), phase)

    def _placed(self, times: tuple[str, ...], phase: int) -> Mapping[str, tuple[int, Label]]:
        found = zip(times, self.rules.steps_of(times, phase) if times else (), strict=True)
        steps = {ds: step for ds, step in found if step is not None}
        labels = self.rules.grid.labels(np.array(list(steps.values()), np.int64), phase)
        return dict(zip(steps, zip(steps.values(), labels, strict=True), strict=True))

    def cells(self, row: dict[str, Any]) -> Cells:
        """Read an observation's values. A list under `x` stands for the columns `x0`, `x1` and so on."""
        cells: Cells = [None] * len(self.names)
        for name, value in row.items():
            if (position := self.positions.get(name)) is not None:
                cells[position] = self.rules.cell(position, value)
            elif isinstance(value, list) and f"{name}{len(value) - 1}" in self.positions:
                for i, item in enumerate(value):
                    position = self._position(f"{name}{i}")
                    cells[position] = self.rules.cell(position, item)
            elif name not in ("ds", "unique_id"):
                self._position(name)
        return cells

    def _position(self, name: str) -> int:
        if name not in self.positions:
            known = ", ".join(map(repr, ["ds", *self.names[:20]]))
            raise InvalidData(f"Unknown field {name[:80]!r}. The fields are {known}.", code="unknown_field")
        return self.positions[name]

    def numbers(self, position: int, cells: Sequence[Cell]) -> Floats:
        """A column's cells as numbers: a category becomes its code, and an empty cell NaN."""
        if position in self.categorical:
            cells = [self.rules.code(position, cell) for cell in cells]
        return np.array(cells, np.float64)

    def matrix(self, rows: Sequence[Cells]) -> Floats:
        """`numbers` for rows of all columns."""
        if self.categorical and rows:
            return np.column_stack([self.numbers(i, cells) for i, cells in enumerate(zip(*rows, strict=True))])
        return np.array(rows, np.float64).reshape(len(rows), len(self.names))

    def columns(self, matrix: Floats) -> list[Cells]:
        """The inverse of `matrix`, by column."""
        return to_cells(matrix.T, {i: self.rules.columns[i].categories or () for i in self.categorical})


def to_cells(columns: Floats, labels: Mapping[int, Sequence[str]]) -> list[Cells]:
    """Read NaN as an empty cell, and the numbers of some columns as positions among their labels."""
    cells = np.where(np.isnan(columns), np.array(None), columns).tolist()
    for i, names in labels.items():
        cells[i] = [None if code is None else names[int(code)] for code in cells[i]]
    return cells


def load_layout(db: sa.Connection, rule_set_id: int) -> Layout:
    stored = db.execute(sa.select(rule_sets.c.rules).where(rule_sets.c.id == rule_set_id)).scalar_one()
    return _layout(Rules.from_json(stored))


_layout = lru_cache(maxsize=64)(Layout)
