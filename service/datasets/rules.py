"""The reading rules that an upload settles, and that then travel with the dataset and its models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, Self

import numpy as np

from elman_engine.streaming import Column, Floats, Integers
from service.datasets import limits
from service.datasets.grid import Grid
from service.datasets.numbers import MISSING, NumberSpelling, is_missing_number
from service.datasets.times import TimeSpelling
from service.datasets.timing import Timing, bound, place, steps_of
from service.errors import InvalidData

Aggregate = Literal["mean", "sum", "min", "max", "first", "last", "median"]

SINGLE_ID = "series"
_CARRIED = 3


def quoted(value: object) -> str:
    """Show a user's value in a message, cut to a readable length."""
    text = str(value).encode(errors="replace").decode().replace("\0", " ")
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


@dataclass(frozen=True)
class Rules:
    grid: Grid
    columns: tuple[Column, ...]
    phase: int = 0  # that of most series
    tolerance: int = 0  # how far from its step a reading may be, in microseconds
    resampled: bool = False  # each step holds the readings that fall in it, merged by `agg`
    agg: Aggregate | None = None
    times: TimeSpelling = field(default_factory=TimeSpelling)
    numbers: tuple[NumberSpelling, ...] = ()  # one per column, or none where all are plain
    na_values: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(getattr(self, part.name) for part in fields(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached hash of a string does not hold in another process.
        return self.from_json, (self.to_json(),)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        labels = [None if column["categories"] is None else tuple(column["categories"]) for column in data["columns"]]
        parts = {
            "grid": Grid(**data["grid"]),
            "columns": tuple(Column(column["name"], own) for column, own in zip(data["columns"], labels, strict=True)),
            "times": TimeSpelling(**data["times"]),
            "numbers": tuple(NumberSpelling(**spelling) for spelling in data["numbers"]),
            "na_values": tuple(data["na_values"]),
            "counters": tuple(data["counters"]),
        }
        return cls(**{**data, **parts})

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.grid, self.times, self.phase, self.tolerance, self.resampled)

    def place(self, ds: object, phase: int | None) -> tuple[tuple[int, ...], int]:
        """Return the steps that a reading may be at, and its series' phase, which a first reading (None) sets.

        There are two steps, the earlier first, for a local time without an offset that the clocks show twice.
        """
        return _place(self, _written(ds), phase)

    def steps_of(self, times: Sequence[str], phase: int) -> list[int | None]:
        """Place many times at once. None stands where only `place` can tell: a refusal, or two steps."""
        return steps_of(self.timing, times, phase)

    def bound(self, ds: object, phase: int) -> int:
        """Return the step at or before a time, which need not be on the grid."""
        return int(bound(self.timing, _written(ds), phase)[0])

    def spelling(self, column: int) -> NumberSpelling:
        return self.numbers[column] if self.numbers else NumberSpelling()

    @cached_property
    def na_numbers(self) -> frozenset[float]:
        return missing_numbers(self.na_values)

    def cell(self, column: int, raw: object) -> float | str | None:
        """Return what is stored for a JSON value: a number, a category's label, or None for a missing one."""
        if raw is None:
            return None
        if self.columns[column].categories is not None:
            return self._label(column, raw)
        number = read_cell(raw, self.spelling(column), self.na_values) if isinstance(raw, str) else raw
        if number is None:
            return None
        if not isinstance(number, float | int):
            raise self._refusal(column, raw, "is not a number. Send a number, or null")
        if number in self.na_numbers:
            return None
        if not abs(number) <= limits.MAX_MAGNITUDE:
            raise self._refusal(column, raw, f"is not a number within ±{limits.MAX_MAGNITUDE:g}. Send one, or null")
        return float(number)

    def _label(self, column: int, raw: object) -> str | None:
        if not isinstance(raw, str | int | float) or (isinstance(raw, float) and not math.isfinite(raw)):
            raise self._refusal(column, raw, "is not a label. Send text, or null")
        label = raw.strip() if isinstance(raw, str) else str(raw).lower().removesuffix(".0")
        if len(label) > limits.MAX_LABEL_CHARACTERS or "\0" in label:
            raise self._refusal(column, raw, f"is not a label of at most {limits.MAX_LABEL_CHARACTERS} characters")
        return None if is_missing_label(label, self.na_values) else label

    def _refusal(self, column: int, raw: object, problem: str) -> InvalidData:
        return InvalidData(f"Column {quoted(self.names[column])}: {quoted(raw)} {problem}.")

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        return [{label: code for code, label in enumerate(column.categories or ())} for column in self.columns]

    def code(self, column: int, cell: float | str | None) -> float:
        """Return a stored cell as it stands in a matrix. A label that the rules do not know is NaN."""
        if isinstance(cell, str):
            return self._codes[column].get(cell, math.nan)
        return math.nan if cell is None else cell

    def with_labels(self, labels: Mapping[str, Iterable[str]]) -> Self:
        """Add unseen labels to categorical columns, by name. The codes so far keep their meaning."""
        columns = list(self.columns)
        for i, column in enumerate(columns):
            if column.categories is not None:
                unseen = sorted(set(labels.get(column.name, ())) - set(column.categories))
                columns[i] = Column(column.name, (*column.categories, *unseen))
        return replace(self, columns=tuple(columns))

    @property
    def carry_size(self) -> int:
        return _CARRIED * len(self.counters)

    def increments(self, values: Floats, bounds: Integers, carry: Floats | None = None) -> Floats:
        """Return `values` (rows, all columns) with counters as increments. Series i is rows `bounds[i : i + 2]`.

        `carry` (series, carry_size) starts as zeros and is updated in place, so rows may come in any number of calls.
        """
        if not self.counters:
            return values
        from service.datasets import counters

        values, bounds = np.array(values, np.float64, order="C"), np.array(bounds, np.int64)
        shape = (len(bounds) - 1, self.carry_size)
        state = np.zeros(shape) if carry is None else np.array(carry, np.float64, order="C")
        if state.shape != shape or values.shape != (bounds[-1], len(self.columns)):
            raise ValueError(f"Values {values.shape} and carry {state.shape} do not fit the bounds and the rules.")
        for i, name in enumerate(self.counters):
            counters.increments(values, self.names.index(name), bounds, state, _CARRIED * i)
        if carry is not None:
            carry[...] = state
        return values

    def select(self, values: Floats, columns: Sequence[Column]) -> Floats:
        """Return `values` in a model's columns and category codes. What the model does not know is NaN."""
        if tuple(columns) == self.columns:
            return values
        selected = np.full((len(values), len(columns)), np.nan)
        for target, source, recode in _selection(self, tuple(columns)):
            own = values[:, source]
            selected[:, target] = own if recode is None else recode[np.nan_to_num(own, nan=-1).astype(np.intp)]
        return selected

    def fits(self, other: "Rules", columns: Sequence[Column]) -> str | None:
        """Say why a model trained under `other`, reading `columns`, cannot serve data held under these rules."""
        if (self.grid.calendar, self.grid.weekdays) != (other.grid.calendar, other.grid.weekdays):
            ours, theirs = (rules.grid.freq or "rows without times" for rules in (self, other))
            return f"the model was trained on steps of {theirs}, and the data has steps of {ours}"
        for column in columns:
            name = quoted(column.name)
            if column.name not in self.names:
                return f"the model reads the column {name}, which the data lacks"
            if (self.columns[self.names.index(column.name)].categories is None) != (column.categories is None):
                return f"the column {name} holds numbers in one and text in the other"
            if (column.name in self.counters) != (column.name in other.counters):
                return f"the column {name} is a cumulative counter in only one of them"
        return None


def read_cell(text: str, spelling: NumberSpelling, na_values: Sequence[str]) -> float | str | None:
    """Return a cell's number, None for a missing one, or the text where it is neither."""
    if text.strip() in na_values or is_missing_number(text):
        return None
    with suppress(ValueError):
        return spelling.read(text)
    return {"true": 1.0, "false": 0.0}.get(text.strip().lower(), text)


def is_missing_label(label: str, na_values: Sequence[str]) -> bool:
    return label in na_values or label.lower() in MISSING


def missing_numbers(na_values: Iterable[str]) -> frozenset[float]:
    """The codes that are numbers, so that `-200` also stands for `-200.0` and `-200,0`."""
    found = set()
    for code in na_values:
        with suppress(ValueError):
            found.add(float(code.replace(",", ".")))
    return frozenset(found)


def _written(ds: object) -> str:
    if isinstance(ds, bool) or not isinstance(ds, str | int | float) or len(text := str(ds)) > 100:
        raise InvalidData(f"ds: {quoted(ds)} is not a time. Send one such as 2026-03-01T10:00:00.")
    return text


@lru_cache(65_536)
def _place(rules: Rules, ds: str, phase: int | None) -> tuple[tuple[int, ...], int]:
    return place(rules.timing, ds, phase)


@lru_cache(256)
def _selection(rules: Rules, columns: tuple[Column, ...]) -> list[tuple[int, int, Floats | None]]:
    """For each column that both have: its place in the model and in the data, and the model's code for each of ours."""
    found = []
    for target, column in enumerate(columns):
        if column.name in rules.names:
            source = rules.names.index(column.name)
            ours, theirs = rules.columns[source].categories, column.categories
            codes = {label: code for code, label in enumerate(theirs or ())}
            recode = np.array([*(codes.get(label, np.nan) for label in ours or ()), np.nan])
            if (ours is None) == (theirs is None):
                found.append((target, source, None if ours == theirs else recode))
    return found
