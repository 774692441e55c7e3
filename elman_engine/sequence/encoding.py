"""How columns become the network's inputs and targets, and how its outputs become answers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from elman_engine.errors import InvalidInput
from elman_engine.kernels.compiling import entry
from elman_engine.network import Array
from elman_engine.streaming import Column, Floats, Integers

HOLD_STEPS = 32  # a missing number repeats the last one for this long, and then reads as the centre
LARGEST_INPUT = 1e15  # sums of these stay finite in float32


class Variable(BaseModel):
    """One column as the network sees it: (value - centre) / spread, or one unit per label."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    categories: tuple[str, ...] | None = None
    class_values: tuple[int, ...] | None = None  # whole numbers that serve as a target's labels
    centre: float = 0.0
    spread: float = Field(1.0, ge=1e-300)
    flagged: bool = False  # an input with a second unit, which is 1 where the value is missing
    binary: bool = False  # a target with two labels and one unit, for the second

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.labels == () or (self.binary and len(self.labels or ()) != 2) or (self.flagged and self.labels):
            raise ValueError(f'column "{self.name}" has the wrong number of labels')
        return self

    @property
    def column(self) -> Column:
        return Column(self.name, self.categories)

    @property
    def labels(self) -> tuple[Any, ...] | None:
        return self.class_values if self.categories is None else self.categories

    @property
    def codes(self) -> Floats:
        """What a panel holds for each label."""
        return np.array(self.class_values or range(len(self.categories or ())), float)

    @property
    def is_softmax(self) -> bool:
        return self.labels is not None and not self.binary

    @property
    def units(self) -> int:
        return len(self.codes) if self.is_softmax else 1 + self.flagged


class Encoding(BaseModel):
    """The inputs and targets of a model. Among the network's outputs, the softmax groups come last."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    inputs: tuple[Variable, ...] = Field(min_length=1)
    targets: tuple[Variable, ...] = Field(min_length=1)

    @cached_property
    def input_map(self) -> tuple[Integers, Floats, Floats, Floats]:
        """(source, centre, gain, code) by unit: x = (value[source] - centre) * gain + (value[source] == code)."""
        units: list[tuple[float, ...]] = []
        for i, variable in enumerate(self.inputs):
            if variable.labels:
                units += [(i, 0, 0, code) for code in variable.codes]
            else:
                units += [(i, variable.centre, 1 / variable.spread, np.nan)] + [(i, 0, 0, np.nan)] * variable.flagged
        source, centre, gain, code = np.array(units).T.copy()
        return source.astype(np.int64), centre, gain, code

    @cached_property
    def first_units(self) -> list[int]:
        """Where each target starts among the network's outputs."""
        order = sorted(range(len(self.targets)), key=lambda i: self.targets[i].is_softmax)
        starts = np.cumsum([0, *(self.targets[i].units for i in order)])
        return starts[np.argsort(order)].tolist()

    @cached_property
    def answer_map(self) -> tuple[Integers, Floats, Floats]:
        """(source, gain, shift) by answer: answer = y[source] * gain + shift."""
        answers: list[tuple[float, ...]] = []
        for first, target in zip(self.first_units, self.targets, strict=True):
            if target.binary:
                answers += [(first, -1, 1), (first, 1, 0)]
            else:
                answers += [(first + unit, target.spread, target.centre) for unit in range(target.units)]
        source, gain, shift = np.array(answers).T.copy()
        return source.astype(np.int64), gain, shift

    @property
    def sizes(self) -> tuple[int, int]:
        """The network's inputs and outputs."""
        return sum(variable.units for variable in self.inputs), sum(target.units for target in self.targets)

    def x(self, values: Floats, bounds: Integers, dtype: Any, statistics: Floats | None = None) -> Array:
        """Return the network's inputs. `statistics`, (series, 2 * columns), carries held values on, in place."""
        values = np.ascontiguousarray(values, np.float64)
        if values.shape != (bounds[-1], len(self.inputs)) or bounds[0] or (bounds[1:] < bounds[:-1]).any():
            names = ", ".join(variable.name for variable in self.inputs)
            raise InvalidInput(f"The inputs have shape {values.shape}. Give a row for each step, with {names}.")
        held = np.zeros((len(bounds) - 1, 2 * len(self.inputs))) if statistics is None else statistics
        x = np.empty((len(values), len(self.input_map[0])), dtype)
        _encode(values, bounds, held, *self.input_map, x)
        return x

    def y(self, values: Floats, dtype: Any) -> Array:
        """Return the network's targets, NaN where missing. A label that the model does not know is missing."""
        if values.ndim != 2 or values.shape[1] != len(self.targets):
            raise InvalidInput(f"The targets have shape {values.shape}. Give {len(self.targets)} columns.")
        y = np.empty((len(values), self.sizes[1]), dtype)
        for first, target, column in zip(self.first_units, self.targets, values.T, strict=True):
            if target.labels:
                hot = column[:, None] == target.codes
                y[:, first : first + target.units] = np.where(hot.any(axis=1)[:, None], hot, np.nan)[:, -target.units :]
            else:
                y[:, first] = np.clip((column - target.centre) / target.spread, -LARGEST_INPUT, LARGEST_INPUT)
        return y

    def answers(self, y: Array) -> Floats:
        source, gain, shift = self.answer_map
        return y.take(source, axis=1) * gain + shift

    def split(self, answers: Floats) -> Sequence[Floats]:
        """Each target's columns of the answers."""
        return np.hsplit(answers, np.cumsum([len(target.codes) or 1 for target in self.targets])[:-1])


@entry
def _encode(
    values: Floats, bounds: Integers, held: Floats, source: Integers, centre: Floats, gain: Floats, code: Floats, x: Any
) -> None:
    for series in range(len(held)):
        for row in range(bounds[series], bounds[series + 1]):
            for unit in range(len(source)):
                value, last, life = values[row, source[unit]], 2 * source[unit], 2 * source[unit] + 1
                if not np.isnan(code[unit]):
                    x[row, unit] = value == code[unit]
                elif gain[unit] == 0:
                    x[row, unit] = np.isnan(value)
                else:
                    if np.isnan(value):
                        value = held[series, last] if held[series, life] else centre[unit]
                        held[series, life] = max(held[series, life] - 1, 0)
                    else:
                        held[series, life] = HOLD_STEPS
                    held[series, last] = value if held[series, life] else 0
                    x[row, unit] = min(max((value - centre[unit]) * gain[unit], -LARGEST_INPUT), LARGEST_INPUT)
