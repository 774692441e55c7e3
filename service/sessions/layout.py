"""A session's columns and grid, with the look-ups that every reading repeats."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Floats
from service.datasets.rules import Rules
from service.db.tables.sessions import rule_sets
from service.errors import InvalidData

# One step's values in the layout's columns, as they were sent: a counter is raw, a category is its label.
Cells = list[float | str | None]
Label = str | int


class Layout:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.names = [column.name for column in rules.columns]
        self.positions = {name: i for i, name in enumerate(self.names)}
        self._categorical = any(column.categories is not None for column in rules.columns)
        self.labels = lru_cache(maxsize=1024)(self._labels)
        self.label = lru_cache(maxsize=16_384)(self._label)
        self._place_text = lru_cache(maxsize=1024)(rules.place)

    def _labels(self, phase: int, first_step: int, count: int) -> Sequence[Label]:
        return self.rules.grid.labels(np.arange(first_step, first_step + count), phase)

    def _label(self, phase: int, step: int) -> Label:
        return self._labels(phase, step, 1)[0]

    def place(self, ds: object, phase: int | None) -> tuple[tuple[int, ...], int]:
        return self._place_text(ds, phase) if type(ds) is str else self.rules.place(ds, phase)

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

    def matrix(self, rows: Sequence[Cells]) -> Floats:
        """Cells as numbers: a category becomes its code, and an empty cell NaN."""
        if self._categorical:
            rows = [[self.rules.code(i, cell) for i, cell in enumerate(row)] for row in rows]
        return np.array(rows, dtype=np.float64).reshape(len(rows), len(self.names))

    def rows(self, matrix: Floats) -> list[Cells]:
        """The inverse of `matrix`."""
        labels = [column.categories for column in self.rules.columns]
        return [
            [None if x != x else x if names is None else names[int(x)] for x, names in zip(row, labels, strict=True)]
            for row in matrix.tolist()
        ]


def load_layout(db: sa.Connection, rule_set_id: int) -> Layout:
    stored = db.execute(sa.select(rule_sets.c.rules).where(rule_sets.c.id == rule_set_id)).scalar_one()
    return _layout(Rules.from_json(stored))


_layout = lru_cache(maxsize=64)(Layout)
