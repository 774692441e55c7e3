"""The hidden layers, forwards and backwards through time, for any readout on top of them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from elman_engine.errors import InvalidInput
from elman_engine.kernels import backward as backward_kernels
from elman_engine.kernels import layout, recurrence
from elman_engine.network import Array, Network
from elman_engine.plan import Plan, plan_of
from elman_engine.streaming import Integers

NO_GROUPS = np.empty((0, 4), np.int64)
NO_PROFILE = np.empty(0)


@dataclass(frozen=True)
class Tape:
    """What a backward pass needs from the forward one."""

    plan: Plan
    x: Array  # (T, B, N)
    states: Array  # (T + 1, B, padded size), from the state before the first step

    @classmethod
    def of(cls, net: Network, x: Array, states: Array) -> Self:
        """A tape of states that were computed earlier, (T + 1, B, state_size), perhaps under other weights."""
        plan = plan_of(net.architecture)
        x = checked("x", x, plan.dtype, "T", "B", net.architecture.n_inputs)
        padded = np.zeros((len(x) + 1, x.shape[1], plan.stride), plan.dtype)
        padded[:, :, plan.columns] = states
        return cls(plan, x, padded)

    @property
    def top(self) -> Array:
        """The top layer after each step, (T, B, L)."""
        return self.states[1:, :, self.plan.top]

    @property
    def hidden(self) -> Array:
        """Every layer after each step, (T, B, state_size)."""
        return self.states[1:].take(self.plan.columns, axis=2)

    @property
    def state(self) -> Array:
        """The state to carry on from, (B, state_size)."""
        return self.states[-1].take(self.plan.columns, axis=1)


def checked(name: str, values: ArrayLike, dtype: Any, *shape: int | str) -> Array:
    """Return `values` as a contiguous array of this shape, in which a name stands for any size."""
    try:
        array = np.ascontiguousarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{name} is not an array of numbers.") from error
    if array.shape != shape:
        fits = array.ndim == len(shape)
        for actual, wanted in zip(array.shape, shape, strict=False):
            fits = fits and (type(wanted) is str or actual == wanted)
        if not fits:
            raise InvalidInput(f"{name} has shape {array.shape}. Give it shape ({', '.join(map(str, shape))}).")
    return array


def lags(bptt_steps: int | None, length: int) -> int:
    """Return k as the kernel takes it: -1 where every error reaches the start, so that one sweep does it all."""
    if bptt_steps is None:
        return -1
    if not isinstance(bptt_steps, Integral) or bptt_steps < 0:
        raise InvalidInput(f"bptt_steps is {bptt_steps!r}. Give a whole number from 0, or None for full BPTT.")
    return -1 if bptt_steps >= length - 1 else int(bptt_steps)


def forward(net: Network, x: ArrayLike, state: ArrayLike | None = None) -> Tape:
    """Run x, (T, B, N), through the hidden layers from `state`, (B, state_size), or from zeros."""
    plan = plan_of(net.architecture)
    x = checked("x", x, plan.dtype, "T", "B", net.architecture.n_inputs)
    length, batch, _ = x.shape
    states = plan.empty(length + 1, batch, plan.stride)
    states[0] = 0
    if state is not None:
        states[0][:, plan.columns] = checked("state", state, plan.dtype, batch, len(plan.columns))
    if batch:
        packed, work = plan.borrow((plan.packed_size,), plan.work_shape(batch))
        layout.pack(plan.layers, net.params, packed, False)
        recurrence.forward(plan.layers, packed, x, 0, states, work)
    return Tape(plan, x, states)


def backward(net: Network, tape: Tape, dh: ArrayLike, bptt_steps: int | None = None) -> Network:
    """Return the gradient of the hidden layers' weights, given dJ/dh of the top layer, (T, B, L)."""
    return propagate(net, tape, dh, lags(bptt_steps, len(tape.x)))[1]


def propagate(
    net: Network,
    tape: Tape,
    given: ArrayLike,
    k: int,
    groups: Array = NO_GROUPS,
    knobs: Array | None = None,
    deltas: Array | None = None,
    profile: Array = NO_PROFILE,
) -> tuple[float, Network]:
    """Return the mean loss and its gradient. `given` is the targets of `groups`, or with none dJ/dh of the top layer.

    `deltas`, shaped as tape.states[1:], gets dJ/da, and the gradient is then left unfinished.
    `profile`, k + 1 zeros, gets the summed size of each lag's errors.
    """
    plan, (length, batch, _) = tape.plan, tape.x.shape
    if net.architecture is not plan.architecture and net.architecture != plan.architecture:
        raise InvalidInput("The tape comes from a network of another architecture.")
    size = net.architecture.n_outputs if len(groups) else net.architecture.hidden_sizes[-1]
    given = checked("y" if len(groups) else "dh", given, plan.dtype, length, batch, size)
    gradient = np.zeros_like(net.params)
    if not given.size:
        return 0.0, net.with_params(gradient)
    packed, work, sums, handed = plan.borrow(
        (plan.packed_size,), plan.work_shape(batch), (1, plan.sums_size), (max(k, 0), batch, plan.stride)
    )
    layout.pack(plan.layers, net.params, packed, True)
    knobs = sums[:0] if knobs is None else knobs  # empty arrays of the same type, so that nothing is compiled twice
    deltas = handed[:0] if deltas is None else deltas
    data, memory = (tape.x, given, 0, tape.states), (sums[0], work, handed, deltas, profile)
    loss, count = backward_kernels.backward(plan.layers, groups, knobs, packed, *data, k, *memory, 0, length)
    layout.collect(plan.layers, sums, 1 / max(count, 1.0), gradient)
    return loss / max(count, 1.0), net.with_params(gradient)


def stream(
    net: Network, x: ArrayLike, bounds: Integers, hidden: Array, slots: Integers, all_layers: bool = False
) -> Array:
    """Run series i, rows bounds[i] to bounds[i + 1] of x, through row slots[i] of `hidden`, in place.

    Return the top layer, or all layers, after each row. The result is the same to the last bit
    however a series is split between calls, and whichever series share a call.
    """
    plan = plan_of(net.architecture)
    x = checked("x", x, plan.dtype, "rows", net.architecture.n_inputs)
    states = checked("hidden", hidden[slots], plan.dtype, len(bounds) - 1, len(plan.columns))
    bounds = np.ascontiguousarray(bounds, np.int64)
    shortfalls = bounds[:-1] - bounds[1:]
    order = shortfalls.argsort()
    if bounds[0] != 0 or bounds[-1] != len(x) or (len(order) and shortfalls[order[-1]] > 0):
        raise InvalidInput(f"bounds must rise from 0 to the number of rows, {len(x)}.")
    out = np.empty((len(x), len(plan.columns) if all_layers else net.architecture.hidden_sizes[-1]), plan.dtype)
    rows = recurrence.BLOCK_ROWS + recurrence.STREAMS_AT_ONCE
    packed, work = plan.borrow((plan.sums_size,), (2, rows, plan.widest))
    layout.pack(plan.layers, net.params, packed, False)
    recurrence.ragged(plan.layers, packed, x, bounds, order, states, out, work)
    hidden[slots] = states
    return out
