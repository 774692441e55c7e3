"""The shape of a forecaster's statistics, inputs and candidates, from its seasons and columns."""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elman_engine.errors import InvalidInput
from elman_engine.forecast.kernels import places as at
from elman_engine.forecast.settings import MAX_SEASON, Roles
from elman_engine.streaming import Calendar, Column, Floats, Integers

FEATURES_VERSION = 1  # of all the arithmetic from readings to answers; docs/engine.md says how to raise it
HOLD_SECONDS = 3 * 3600
MAX_LABELS = 24  # of a changing column; further labels share these channels
MAX_STATIC_LABELS = 64
MAX_CHANNELS = 128
MAX_STATIC_CHANNELS = 1024


@dataclass(frozen=True)
class Layout:
    """`columns` are in the order of `roles.names`. A number is one channel, and so is each label of a category."""

    seasons: tuple[int, ...]
    columns: tuple[Column, ...]
    roles: Roles
    hold_steps: int = 0  # the missing steps for which a covariate's value stands

    def __post_init__(self) -> None:
        names = self.roles.names
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidInput(f'Column "{twice[0]}" has two roles. Name it once, as the target or in one list.')
        if tuple(column.name for column in self.columns) != names:
            raise InvalidInput(f"The columns must be {', '.join(names)}, in that order.")
        if self.columns[0].categories is not None:
            raise InvalidInput(f'The target "{names[0]}" holds labels. Forecast a column of numbers.')
        rising = list(self.seasons) == sorted(set(self.seasons))
        if len(self.seasons) > 2 or not rising or not all(2 <= season <= MAX_SEASON for season in self.seasons):
            raise InvalidInput(f"Give at most two different season lengths, each from 2 to {MAX_SEASON:,} steps.")
        past, future, static = self.counts
        if past + future > MAX_CHANNELS or static > MAX_STATIC_CHANNELS:
            raise InvalidInput(
                f"The covariates make {past + future} changing and {static} static inputs, counting each label, and "
                f"the limits are {MAX_CHANNELS} and {MAX_STATIC_CHANNELS:,}. Leave some columns out."
            )

    @property
    def cycle(self) -> int:
        """The shortest season, or 1."""
        return min(self.seasons, default=1)

    @cached_property
    def future_columns(self) -> slice:
        first = 1 + len(self.roles.hist_exog_list)
        return slice(first, first + len(self.roles.futr_exog_list))

    @cached_property
    def channels(self) -> Integers:
        """A row per channel: its column, its label, and the modulus of labels (0 for a number)."""
        rows = []
        for index, column in enumerate(self.columns):
            most = MAX_LABELS if index < self.future_columns.stop else MAX_STATIC_LABELS
            labels = 0 if column.categories is None else min(max(len(column.categories), 2), most)
            rows += [(index, label, labels) for label in range(labels == 2, max(labels, 1))]
        return np.array(rows, np.int64)

    @cached_property
    def counts(self) -> tuple[int, int, int]:
        """How many channels are past, known-future and static."""
        edges = [1, self.future_columns.start, self.future_columns.stop, len(self.columns)]
        past, future, static = np.diff(np.searchsorted(self.channels[:, 0], edges)).tolist()
        return past, future, static

    @cached_property
    def plan(self) -> Integers:
        """All that the kernels need to know, at the indices that `kernels.places` names."""
        count, (short, long) = len(self.seasons), (*self.seasons, 1, 1)[:2]
        pace = max(short, 4)
        plan = np.zeros(at.PLAN, np.int64)
        plan[[at.SEASONS, at.PERIOD, at.PERIOD + 1, at.CYCLE, at.PACE]] = count, short, long, short, pace
        plan[at.RING], plan[at.LAGS] = max(short, long, 24), min(max(2 * short, 12), 24)
        sizes = [at.SCALARS + plan[at.RING], 2 * short, 2 * long, short, short]
        plan[[at.TABLES, at.TABLES + 1, at.SPREADS, at.ECHOES, at.BLOCK]] = np.cumsum(sizes)
        plan[at.EXPERTS] = 1 + at.PER_SEASON * count + (count == 2)
        plan[at.SPAN] = max(4 * short, 2 * min(long, 7 * short), 24)
        forgotten = -math.log(1e-5)
        plan[at.MEMORY] = forgotten * max(max(short, long) / -math.log(1 - at.SLOW_RATE), 4 * plan[at.SPAN], 13 * pace)
        plan[at.SETTLED] = max(short + min(short, 24), 16)
        plan[at.HOLD] = self.hold_steps
        plan[[at.PAST, at.FUTURE, at.STATIC]] = self.counts
        return plan

    @cached_property
    def size(self) -> int:
        """The length of a stream's statistics."""
        past, future, static = self.counts
        return int(self.plan[at.BLOCK]) * (1 + past + future) + 2 * static

    @cached_property
    def n_inputs(self) -> int:
        past, future, static = self.counts
        own = self.plan[at.LAGS] + at.TARGET_INPUTS + self.plan[at.EXPERTS] + 4 * (len(self.seasons) + 1)
        return int(own) + at.CHANNEL_INPUTS * (past + future) + static

    @cached_property
    def n_candidates(self) -> int:
        return int(self.plan[at.EXPERTS]) + at.TARGET_CANDIDATES + at.CHANNEL_CANDIDATES * self.counts[1]

    @cached_property
    def key(self) -> str:
        """Equal for layouts that keep the same statistics. It names cached states, and is in no weight file."""
        places = {name: value for name, value in vars(at).items() if name.isupper()}
        columns = [(column.name, column.categories) for column in self.columns]
        facts = json.dumps([places, self.plan.tolist(), self.channels.tolist(), columns], sort_keys=True)
        return f"forecast-{FEATURES_VERSION}-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"


def hold_steps(calendar: Calendar) -> int:
    """Return the steps that lie less than HOLD_SECONDS after one."""
    return min(math.ceil(HOLD_SECONDS / calendar.step_seconds) - 1, MAX_SEASON) if calendar.step_seconds else 0


def scratch(h: int) -> Floats:
    """Return working space for the candidates of one origin."""
    return np.empty((at.MAX_EXPERTS + 2, h))
