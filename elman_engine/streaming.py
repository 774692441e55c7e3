"""What every trained model takes in and carries between readings, whichever its task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Column:
    """A value column. A categorical one holds, as a float, each label's position in `categories`."""

    name: str
    categories: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Calendar:
    """What the engine needs to know of a frequency. Both fields are None for a table without times."""

    step_seconds: float | None = None  # mean length of a step; a month is a twelfth of 365.2425 days
    days_per_week: int | None = None  # set where some weekdays have no steps: 5 for business days


@dataclass(frozen=True)
class Panel:
    """Series laid end to end, one row per step: series i is rows `bounds[i]` to `bounds[i + 1]`.

    `clock` counts steps since 1970-01-01 in local time, so `clock % 24` is the local hour of hourly
    data. It rises by one per row, except where the clocks change.
    """

    values: Floats  # (rows, columns), C order; NaN is missing
    clock: Integers  # (rows,)
    bounds: Integers  # (series + 1,)

    @classmethod
    def of(cls, values: Sequence[Floats], clocks: Sequence[Integers] | None = None) -> Self:
        """Join series of shape (steps,) or (steps, columns). Without `clocks`, each counts from 0."""
        lengths = [len(series) for series in values]
        rows = np.concatenate(values, dtype=np.float64)
        clock = np.concatenate([np.arange(n) for n in lengths] if clocks is None else clocks, dtype=np.int64)
        return cls(rows[:, None] if rows.ndim == 1 else rows, clock, np.cumsum([0, *lengths], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.bounds) - 1


@dataclass(frozen=True)
class States:
    """The states of many streams, one row each. A row of zeros is a stream that has seen nothing."""

    statistics: Floats  # (streams, size): depends on the data alone
    hidden: NDArray[np.floating]  # (streams, size): all that depends on the weights


class Model(Protocol):
    """A trained model of either task. It holds nothing per series, and is safe to share between threads."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns of the panels that it reads, in order."""

    @property
    def warmup_steps(self) -> int:
        """Steps after which the starting `hidden` no longer shows (under 1e-4 of the series' scale)."""

    @property
    def history_steps(self) -> int:
        """Steps after which neither part of the starting state shows. At least `warmup_steps`."""

    @property
    def statistics_key(self) -> str:
        """Equal for models that keep the same statistics. Holds the version of the feature code."""

    def start(self, streams: int) -> States:
        """Return the states of streams that have seen nothing."""

    def absorb(self, states: States, slots: Integers, panel: Panel, skip: Integers | None = None) -> None:
        """Run series i of `panel` through row `slots[i]` of `states`, in place.

        The first `skip[i]` rows update the statistics alone. Without `skip`, the result is the same to
        the last bit however the rows are split between calls and whichever streams share a call.
        """

    def advance(self, states: States, slots: Integers, panel: Panel) -> Floats:
        """Do as `absorb`, and return the model's answer to each row of `panel`, shape (rows, answers)."""
