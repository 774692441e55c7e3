"""A trained forecaster, and the three things that it does: take in rows, answer them, and forecast."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from elman_engine.bptt import stream
from elman_engine.errors import InvalidInput
from elman_engine.forecast.calibration import LEVELS, NORMAL_REACH, Calibration
from elman_engine.forecast.kernels import features, mixing, rows, statistics
from elman_engine.forecast.kernels import places as at
from elman_engine.forecast.layout import FEATURES_VERSION, Layout, scratch
from elman_engine.forecast.readout import Readout, Shape
from elman_engine.forecast.settings import MAX_HORIZON, MAX_MEMBERS, MAX_SEASON, ForecastLoss, Roles
from elman_engine.network import Array, Network
from elman_engine.streaming import Calendar, Column, Floats, Integers, Panel, States
from elman_engine.threads import share, threads_for
from elman_engine.weights import Arrays, check_version, take

ANSWERS = ("yhat", "lo-80", "hi-80", "seasonal_naive", "scale", "anomaly_score")
MAX_WARMUP = 512
NORMAL_PEAK = 3.3  # about where the peak of normal errors stands, in standard deviations
TASK_ROWS = 16_384  # of statistics: enough to be worth a thread
PIECE = 4096  # rows that go through the network at once; it bounds the memory of a call


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Implements `streaming.Model`. The target is the first of `columns`. Slots within one call must differ."""

    layout: Layout
    calendar: Calendar
    fitted: Floats  # (3, channels): how covariates are standardised; see `kernels.features`
    network: Network
    readout: Readout
    calibration: Calibration
    floored: bool = False  # whether a stream with no negative value is kept from negative forecasts
    warmup_steps: int = MAX_WARMUP
    members: int = 1  # the networks that stand side by side in `network`
    loss: ForecastLoss = "quantile"
    anomaly_threshold: ClassVar[float] = 4.0
    kind: ClassVar[Literal["forecast"]] = "forecast"

    @property
    def h(self) -> int:
        return self.readout.shortcut.shape[1]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.layout.columns

    @property
    def roles(self) -> Roles:
        return self.layout.roles

    @property
    def seasons(self) -> tuple[int, ...]:
        return self.layout.seasons

    @property
    def season(self) -> int:
        """The lag of seasonal naive."""
        return self.layout.cycle

    @property
    def hold_steps(self) -> int:
        """The missing steps after a covariate's value for which it stands."""
        return self.layout.hold_steps

    @property
    def history_steps(self) -> int:
        return int(self.layout.plan[at.MEMORY]) + MAX_WARMUP

    @property
    def statistics_key(self) -> str:
        return self.layout.key

    def start(self, streams: int) -> States:
        hidden = np.zeros((streams, self.network.architecture.state_size), self.network.dtype)
        return States(np.zeros((streams, self.layout.size)), hidden)

    def seen(self, states: States, slots: Integers) -> Integers:
        """Return how many values of the target each stream has had."""
        return states.statistics[slots, at.SEEN].astype(np.int64)

    def warming_up(self, states: States, slots: Integers) -> Array:
        """Return whether each stream has had too few values to know its season and its scale."""
        return states.statistics[slots, at.SEEN] < self.layout.plan[at.SETTLED]

    def absorb(self, states: States, slots: Integers, panel: Panel, skip: Integers | None = None) -> None:
        slots, panel = self._slots(states, slots), self._panel(panel, len(slots))
        starts, ends = panel.bounds[:-1], panel.bounds[1:]
        if skip is not None:
            starts, skipped = np.clip(starts + np.asarray(skip, np.int64), starts, ends), starts
            self.absorb_statistics(states.statistics, slots, panel, skipped, starts)
        self.absorb_rows(states, slots, panel, starts, ends)

    def absorb_statistics(self, table: Floats, slots: Integers, panel: Panel, starts: Integers, ends: Integers) -> None:
        run_statistics(self.layout, table, slots, panel, starts, ends)

    def absorb_rows(self, states: States, slots: Integers, panel: Panel, starts: Integers, ends: Integers) -> None:
        """Run rows `starts[i]` to `ends[i]` through the statistics and the network. Nothing is checked."""
        for part, first, last in _pieces(starts, ends):
            bounds = np.concatenate([[0], np.cumsum(last - first)])
            x = np.empty((bounds[-1], self.layout.n_inputs), self.network.dtype)
            rows.read(*self._features, states.statistics, slots[part], panel.values, panel.clock, first, last, x)
            stream(self.network, x, bounds, states.hidden, slots[part])

    def advance(self, states: States, slots: Integers, panel: Panel) -> Floats:
        """Take in the rows, and answer each with `ANSWERS`, from the one-step forecast made before it."""
        slots, panel = self._slots(states, slots), self._panel(panel, len(slots))
        answers = np.empty((len(panel.values), len(ANSWERS)))
        if len(answers) <= PIECE:
            self._answer(states, slots, panel.values, panel.clock, panel.bounds, answers)
            return answers
        for part, first, last in _pieces(panel.bounds[:-1], panel.bounds[1:]):
            span, bounds = slice(first[0], last[-1]), np.append(first, last[-1]) - first[0]
            self._answer(states, slots[part], panel.values[span], panel.clock[span], bounds, answers[span])
        return answers

    def _answer(
        self, states: States, slots: Integers, values: Floats, clock: Integers, bounds: Integers, answers: Floats
    ) -> None:
        before, base, options, facts = self._buffers(len(values), 1)
        x, top = np.empty_like(before), states.hidden[slots, -len(self.readout.heads) :]
        rows.read_and_expect(
            *self._features,
            states.statistics,
            slots,
            values,
            clock,
            bounds,
            scratch(1),
            x,
            before,
            base,
            options,
            facts,
        )
        after = stream(self.network, x, bounds, states.hidden, slots)
        rows.delay(after, top, bounds)
        out, bands = self.readout.forward(after, before, options), np.empty((len(values), 1, 3))
        mixing.spread(out, base, facts, self._multiples((0.1, 0.5, 0.9)), self.floored, bands)
        mixing.answer(out, bands, facts, values, *self._sigmas, answers)

    def forecast(
        self,
        states: States,
        slots: Integers,
        clock: Integers,
        future: Floats | None,
        quantiles: Sequence[float],
        h: int | None = None,
    ) -> Floats:
        """Return (slots, h, quantiles), NaN for a stream that has had no value. The state stays as it is.

        `clock` (slots, h) is that of the steps ahead. `future` (slots, h, known-future columns) has their values,
        and one that is None or NaN is taken to be as usual.
        """
        slots, h = self._slots(states, slots), self.h if h is None else h
        clock, future = self._ahead(len(slots), clock, future, h)
        multiples, result = self._multiples(tuple(quantiles)), np.empty((len(slots), h, len(quantiles)))
        batch, first_column = max(PIECE // h, 16), self.layout.future_columns.start
        for start in range(0, len(slots), batch):
            part = slice(start, start + batch)
            chosen = slots[part]
            x, base, options, facts = buffers = self._buffers(len(chosen), h)
            rows.look_ahead(
                *self._features,
                states.statistics,
                chosen,
                clock[part],
                future[part],
                first_column,
                scratch(h),
                *buffers,
            )
            out = self.readout.forward(states.hidden[chosen, -len(self.readout.heads) :], x, options)
            mixing.spread(out, base, facts, multiples, self.floored, result[part])
        return result

    def weights_json(self) -> dict[str, Any]:
        """Return the hidden layers as `Network.to_json` does, and the readout."""
        return self.network.to_json() | {"readout": {k: array.tolist() for k, array in vars(self.readout).items()}}

    def trace(self, panel: Panel, bptt_steps: int | None = None) -> Any:
        """Return the `Trace` of the loss of the last forecast whose steps the one series of `panel` has."""
        from elman_engine.forecast.inspection import trace

        return trace(self, panel, bptt_steps)

    def memory_profile(self, panel: Panel, max_lag: int | None = None) -> list[float | None]:
        """Return, by lag, the mean size of the error that reaches that far back in the one series of `panel`."""
        from elman_engine.forecast.inspection import memory_profile

        return memory_profile(self, panel, max_lag)

    def _buffers(self, n: int, h: int) -> tuple[Array, Floats, Array, Floats]:
        dtype, layout = self.network.dtype, self.layout
        x, options = np.empty((n, layout.n_inputs), dtype), np.empty((n, layout.n_candidates + 1, h), dtype)
        return x, np.empty((n, h)), options, np.empty((n, rows.FACTS))

    @cached_property
    def _features(self) -> tuple[Integers, Integers, Floats]:
        return self.layout.plan, self.layout.channels, self.fitted

    @cached_property
    def _multiples(self) -> Callable[[tuple[float, ...]], Floats]:
        return lru_cache(32)(self.calibration.multiples)

    @cached_property
    def _sigmas(self) -> tuple[float, float]:
        """A standard deviation of the one-step error, in reaches and in peaks. Peaks know nothing of covariates."""
        explained = 1 + self.fitted[features.CENTRE, 0]
        return self.calibration.steps[0] / NORMAL_REACH, 1 / (NORMAL_PEAK * explained)

    def _slots(self, states: States, slots: Integers) -> Integers:
        slots, streams = np.ascontiguousarray(slots, np.int64), len(states.statistics)
        shapes = (streams, self.layout.size), (streams, self.network.architecture.state_size)
        if (states.statistics.shape, states.hidden.shape) != shapes or states.hidden.dtype != self.network.dtype:
            raise InvalidInput("The states belong to another model. Make them with this model's `start`.")
        if slots.ndim != 1 or not rows.within(slots, streams):
            raise InvalidInput(f"Slots must be a vector of numbers from 0 to {streams - 1}.")
        return slots

    def _panel(self, panel: Panel, series: int) -> Panel:
        panel = contiguous(panel, len(self.columns))
        if len(panel) != series:
            raise InvalidInput(f"There are {series} slots for {len(panel)} series. Give one slot per series.")
        return panel

    def _ahead(self, n: int, clock: Integers, future: Floats | None, h: int) -> tuple[Integers, Floats]:
        if not 1 <= h <= self.h:
            raise InvalidInput(f"h is {h}, and this model forecasts 1 to {self.h} steps.")
        shape = (n, h, len(self.roles.futr_exog_list))
        clock = np.ascontiguousarray(np.asarray(clock)[..., :h], np.int64)
        future = np.full(shape, np.nan) if future is None else np.ascontiguousarray(future[:, :h], np.float64)
        if clock.shape != shape[:2] or future.shape != shape:
            raise InvalidInput(f"clock must have shape {shape[:2]}, and future {shape}.")
        return clock, future

    def to_arrays(self) -> tuple[Arrays, dict[str, Any]]:
        arrays, network = self.network.to_arrays()
        arrays |= {f"readout.{name}": array for name, array in vars(self.readout).items()}
        arrays |= {"bands.steps": self.calibration.steps, "bands.shape": self.calibration.shape}
        arrays["covariates"] = self.fitted[:, 1:]
        metadata = {"features_version": FEATURES_VERSION, "network": network}
        metadata |= {"blind_widening": self.fitted[features.CENTRE, 0], "year_steps": self.fitted[features.WIDTH, 0]}
        metadata |= {name: getattr(self, name) for name in _Description.model_fields if name not in metadata}
        return arrays, _Description.model_validate(metadata).model_dump(mode="json")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], metadata: Mapping[str, Any]) -> Self:
        check_version(metadata, "features_version", FEATURES_VERSION)
        about = _Description.model_validate(metadata)
        layout = Layout(about.seasons, about.columns, about.roles, about.hold_steps)
        network = Network.from_arrays(arrays, about.network)
        if network.architecture.n_inputs != layout.n_inputs:
            raise InvalidInput("The forecaster's columns do not fit its network. Export it again.")
        if any(size % about.members for size in network.architecture.hidden_sizes):
            raise InvalidInput("The forecaster's layers do not divide among its members. Export it again.")
        shape = Shape(network.architecture.hidden_sizes[-1], layout.n_inputs, layout.n_candidates, about.h)
        readout = Readout(**{k: take(arrays, f"readout.{k}", size, network.dtype) for k, size in shape.parts.items()})
        covariates = take(arrays, "covariates", (3, len(layout.channels) - 1), np.float64)
        fitted = np.ascontiguousarray(np.column_stack([(about.blind_widening, about.year_steps, 0), covariates]))
        steps = take(arrays, "bands.steps", (about.h,), np.float64)
        sides = take(arrays, "bands.shape", (2, len(LEVELS)), np.float64)
        if (steps <= 0).any() or (np.diff(sides, prepend=0) < 0).any() or (fitted[1, 1:] <= 0).any():
            raise InvalidInput("The forecaster's bands or scales are out of order. Export it again.")
        rest = about.floored, about.warmup_steps, about.members, about.loss
        return cls(layout, about.calendar, fitted, network, readout, Calibration(steps, sides), *rest)


class _Description(BaseModel):
    """All of a saved forecaster but its arrays."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    features_version: int
    h: int = Field(ge=1, le=MAX_HORIZON)
    seasons: tuple[int, ...]
    columns: tuple[Column, ...]
    roles: Roles
    calendar: Calendar
    network: dict[str, Any]
    floored: bool
    warmup_steps: int = Field(ge=0, le=MAX_WARMUP)
    members: int = Field(ge=1, le=MAX_MEMBERS)
    loss: ForecastLoss
    hold_steps: int = Field(ge=0, le=MAX_SEASON)
    blind_widening: float = Field(ge=0)
    year_steps: float = Field(ge=0)


def run_statistics(
    layout: Layout, table: Floats, slots: Integers, panel: Panel, starts: Integers, ends: Integers
) -> None:
    """Run rows `starts[i]` to `ends[i]` through the statistics in `table[slots[i]]`. Nothing is checked."""
    tasks = min(len(slots), int((ends - starts).sum()) // TASK_ROWS + 1, 64) or 1

    def task(index: int, _: int) -> None:
        part = slice(len(slots) * index // tasks, len(slots) * (index + 1) // tasks)
        statistics.absorb(
            layout.plan, layout.channels, table, slots[part], panel.values, panel.clock, starts[part], ends[part]
        )

    share(task, tasks, threads_for(tasks))


def contiguous(panel: Panel, columns: int) -> Panel:
    """Return the panel as the kernels need it, having checked its shapes."""
    values, clock = np.ascontiguousarray(panel.values, np.float64), np.ascontiguousarray(panel.clock, np.int64)
    bounds = np.ascontiguousarray(panel.bounds, np.int64)
    if clock.ndim != 1 or values.shape != (len(clock), columns):
        raise InvalidInput(f"The panel has values of shape {values.shape}. Give {columns} per step of its clock.")
    if bounds.ndim != 1 or not rows.covers(bounds, len(clock)):
        raise InvalidInput(f"The panel's bounds must rise from 0 to its {len(clock)} rows.")
    return Panel(values, clock, bounds)


def _pieces(starts: Integers, ends: Integers) -> Any:
    """Yield (series, starts, ends) in order: whole series of about PIECE rows together, or part of a long one."""
    totals, i = np.concatenate([[0], np.cumsum(ends - starts)]), 0
    while i < len(starts):
        stop = int(np.searchsorted(totals, totals[i] + PIECE, "right")) - 1
        if stop > i:
            yield slice(i, stop), starts[i:stop], ends[i:stop]
        else:
            for first in range(starts[i], ends[i], PIECE):
                yield slice(i, i + 1), np.array([first]), np.array([min(first + PIECE, ends[i])])
        i = max(stop, i + 1)
