"""Run many sessions of one layout through one model version at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from elman_engine.streaming import Floats, Integers, Panel, States
from service.models.store import LoadedVersion
from service.sessions.layout import Layout
from service.sessions.live import State

_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True)
class Stretches:
    """For each of some streams, a run of consecutive steps. Steps without a row are missing."""

    slots: Integers
    phases: Integers
    first_steps: Integers
    last_steps: Integers
    owners: Integers  # for each row, the position in `slots` of its stream
    steps: Integers  # for each row
    raw: Floats  # (rows, the layout's columns)

    def between(self, first_steps: Integers, last_steps: Integers) -> "Stretches":
        rows = ((self.steps >= first_steps[self.owners]) & (self.steps <= last_steps[self.owners])).nonzero()[0]
        kept = self.owners[rows], self.steps[rows], self.raw.take(rows, axis=0)
        return Stretches(self.slots, self.phases, first_steps, last_steps, *kept)


class Streams:
    """States gathered into arrays, one slot each. A state of None has seen nothing."""

    def __init__(self, version: LoadedVersion, layout: Layout, states: Sequence[State | None]) -> None:
        self.version, self.layout = version, layout
        blank = version.model.start(1)
        blank_carry = np.zeros((1, layout.rules.carry_size))
        self.carry = _gather([state.carry if state else b"" for state in states], blank_carry)
        self.states = States(
            _gather([state.statistics if state else b"" for state in states], blank.statistics),
            _gather([state.hidden if state else b"" for state in states], blank.hidden),
        )

    def state(self, slot: int, step: int, base_step: int) -> State:
        statistics, hidden = self.states.statistics[slot].tobytes(), self.states.hidden[slot].tobytes()
        return State(step, self.carry[slot].tobytes(), statistics, hidden, base_step)

    def absorb(self, stretches: Stretches, network_steps: Integers) -> None:
        """Replay history. Before `network_steps`, only the statistics are kept up."""
        for active, first_steps, panel, _, _ in self._blocks(stretches):
            skip = np.clip(network_steps[active] - first_steps, 0, np.diff(panel.bounds))
            self.version.model.absorb(self.states, stretches.slots[active], panel, skip if skip.any() else None)

    def advance(self, stretches: Stretches) -> list[list[float]]:
        """Step through new readings. Return for each row the model's first column, then its answers."""
        results = None
        for active, _, panel, rows, positions in self._blocks(stretches):
            answers = self.version.model.advance(self.states, stretches.slots[active], panel)
            if results is None:
                results = np.empty((len(stretches.steps), 1 + answers.shape[1]))
            results[rows, 0] = panel.values[positions, 0]
            results[rows, 1:] = answers[positions]
        return [] if results is None else results.tolist()

    def _blocks(self, stretches: Stretches) -> Iterator[tuple[Integers, Integers, Panel, Integers, Integers]]:
        """Yield the stretches as panels of bounded size, however long a gap is.

        With each come the streams in it, their first steps, the given rows in it, and their places in the panel.
        """
        rules, s = self.layout.rules, stretches
        size = max(1, _BLOCK_CELLS // (len(s.slots) * max(4, len(rules.columns))))
        spans = s.last_steps - s.first_steps + 1
        offsets = s.steps - s.first_steps[s.owners]
        for start in range(0, int(spans.max()), size):
            active = (spans > start).nonzero()[0]
            lengths, first_steps = np.minimum(spans[active] - start, size), s.first_steps[active] + start
            bounds = np.zeros(len(active) + 1, np.int64)
            lengths.cumsum(out=bounds[1:])
            rows = ((offsets >= start) & (offsets < start + size)).nonzero()[0]
            positions = bounds[active.searchsorted(s.owners[rows])] + offsets[rows] - start
            raw = np.full((bounds[-1], len(rules.columns)), np.nan)
            raw[positions] = s.raw[rows]
            if rules.carry_size:
                carry = self.carry[s.slots[active]]
                raw = rules.increments(raw, bounds, carry)
                self.carry[s.slots[active]] = carry
            steps = np.arange(bounds[-1]) + (first_steps - bounds[:-1]).repeat(lengths)
            clock = rules.grid.clock(steps, s.phases[active].repeat(lengths))
            panel = Panel(rules.select(raw, self.version.model.columns), clock, bounds)
            yield active, first_steps, panel, rows, positions


def _gather(rows: Sequence[bytes], blank: np.ndarray) -> np.ndarray:
    empty = blank.tobytes()
    joined = bytearray().join([row or empty for row in rows])
    return np.frombuffer(joined, blank.dtype).reshape(len(rows), blank.shape[1])
