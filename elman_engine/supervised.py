"""The whole network: outputs, losses and gradients."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from elman_engine.bptt import NO_PROFILE, checked, forward, lags
from elman_engine.errors import Diverged, InvalidInput
from elman_engine.kernels import backward, layout, losses, recurrence
from elman_engine.network import Array, Network
from elman_engine.plan import Plan, plan_of
from elman_engine.product import matmul
from elman_engine.settings import Loss, check_loss
from elman_engine.threads import MAX_THREADS, share, threads_for

SHARD_STREAMS = 32  # a batch is split into shards of about this many streams, which threads take in turn
SHARED_WORK = 7_000_000  # weights times rows, below which waking a thread costs more than it saves
OVERLAPPED_WORK = 17_000_000  # the same for a single series, of which less can be shared
ROW_WORK = 2000  # what a row costs beside its products, counted in weights


class Criterion:
    """A loss, checked against a network's outputs."""

    def __init__(self, plan: Plan, loss: Loss, quantile: Any = 0.5, huber_delta: float = 1.0) -> None:
        check_loss(loss, plan.architecture.output_activation)
        size, knob = plan.architecture.n_outputs, np.array(quantile if loss == "pinball" else huber_delta, float)
        if not size:
            raise InvalidInput("The network has no outputs, and so no loss. Give it some, or use `backward`.")
        if knob.shape not in ((), (size,)) or not ((knob > 0) & (knob < (1 if loss == "pinball" else np.inf))).all():
            raise InvalidInput("quantile must be between 0 and 1 (one, or one per output), and huber_delta above 0.")
        self.plan, self.groups, self.knobs = plan, plan.groups[loss], np.full((1, size), knob, plan.dtype)

    def errors(self, z: Array, targets: ArrayLike, of_outputs: bool = False) -> tuple[float, float, Array]:
        """Return the summed loss of rows z, the count of its terms and its derivative. With `of_outputs`, z is y."""
        size, groups = self.knobs.size, self.groups.copy()
        if of_outputs:
            groups[:, 2] = losses.IDENTITY
        dz, spare, padded = _padded(self.plan, z)
        targets = checked("y", targets, self.plan.dtype, len(z), size)
        return *losses.errors(groups, dz, spare, padded, targets, self.knobs), dz[:, :size]


_criterion = lru_cache(maxsize=256)(lambda architecture, *loss: Criterion(plan_of(architecture), *loss))


def _padded(plan: Plan, z: Array) -> Array:
    """Three arrays with room for whole vectors, the last of which holds z."""
    arrays = np.zeros((3, len(z), plan.output_room), plan.dtype)
    arrays[2, :, : plan.architecture.n_outputs] = z
    return arrays


def logits(net: Network, top: Array) -> Array:
    """z = h @ W_out + c for rows of the top layer."""
    z = np.empty((len(top), net.architecture.n_outputs), net.dtype)
    z[:] = net.c
    matmul(np.ascontiguousarray(top), net.w_out, z, True)
    return z


def outputs(net: Network, z: Array) -> Array:
    """y = g(z) for rows of z."""
    if net.architecture.output_activation == "identity" and not net.architecture.class_outputs:
        return z
    plan = plan_of(net.architecture)
    y, spare, padded = _padded(plan, z)
    losses.outputs(plan.groups["mse"], y, padded, spare)
    return y[:, : z.shape[1]].copy()


def predict(net: Network, x: ArrayLike, state: ArrayLike | None = None) -> tuple[Array, Array]:
    """Return the outputs for x, (T, B, M), and the state to carry on from, (B, state_size)."""
    tape = forward(net, x, state)
    _refuse_non_finite(x=tape.x, state=state)
    length, batch, units = tape.top.shape
    y = outputs(net, logits(net, tape.top.reshape(-1, units)))
    return y.reshape(length, batch, net.architecture.n_outputs), tape.state


def gradients(
    net: Network,
    x: ArrayLike,
    y: ArrayLike,
    loss: Loss = "mse",
    bptt_steps: int | None = None,
    *,
    mask: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    state: ArrayLike | None = None,
    return_state: bool = False,
    quantile: float | ArrayLike = 0.5,
    huber_delta: float = 1.0,
) -> Any:
    """Return the mean loss over the known targets and its gradient, a `Network`; with `return_state`, the state too.

    x is (T, B, N) and y is (T, B, M), or for cross_entropy class numbers (T, B). A target is left out if it
    is NaN, if `mask`, (T, B) or (T, B, M), is false there, or if it lies past its series' `lengths`, (B,).
    Each step's error goes back `bptt_steps` steps, or with None to the start. `state` is (B, state_size).
    """
    if not isinstance(quantile, float):
        quantile = tuple(np.ravel(quantile)) if np.ndim(quantile) else float(np.asarray(quantile))
    criterion = _criterion(net.architecture, loss, quantile, huber_delta)
    x = checked("x", x, net.dtype, "T", "B", net.architecture.n_inputs)
    (length, batch, _), size = x.shape, net.architecture.n_outputs
    if loss == "cross_entropy" and np.ndim(y) == 2:
        y = _one_hot(checked("y", y, np.float64, length, batch), size)
    y, ends = checked("y", y, net.dtype, length, batch, size), None
    if not x.size:
        raise InvalidInput(f"x has shape {x.shape}. Give at least one step of one series.")
    if mask is not None:
        known = checked("mask", mask, bool, *y.shape[: max(np.ndim(mask), 2)])
        y = np.where(known.reshape(length, batch, -1), y, np.nan)
    if lengths is not None:
        ends = checked("lengths", lengths, np.int64, batch)
        x, y = _cut_at(ends, x, y)
    if state is not None:
        state = checked("state", state, net.dtype, batch, net.architecture.state_size)
    if return_state and ends is None:
        ends = np.full(batch, length)
    value, gradient, final = differentiate(net, criterion, x, y, bptt_steps, state, ends if return_state else None)
    if not value < np.inf:
        _refuse_non_finite(x=x, y=np.where(np.isnan(y), 0, y), state=state, net=net.params)
        raise Diverged(f"The loss or its gradient is too large for {net.dtype}. Scale the data or the weights down.")
    return (value, gradient, final) if return_state else (value, gradient)


def differentiate(
    net: Network, criterion: Criterion, x: Array, y: Array, bptt_steps: int | None, state: Any, ends: Any
) -> tuple[float, Network, Any]:
    """`gradients` for checked arrays. Gives each series' state after `ends` steps, and a loss of NaN on overflow."""
    plan, (length, batch, _) = criterion.plan, x.shape
    k, layers = lags(bptt_steps, length), plan.layers
    work_per_stream = length * (plan.sums_size + ROW_WORK) * (1 + max(k, 0) // 3)
    shards = _shards(batch, work_per_stream)
    overlapped = batch == 1 and length * plan.sums_size >= OVERLAPPED_WORK
    streams, threads = -(-batch // shards), threads_for(shards)
    own = (length + 1, streams, plan.stride), plan.work_shape(streams), (max(k, 0), streams, plan.stride)
    shared = (plan.packed_size,), (shards + overlapped, plan.sums_size), (length * overlapped, 1, plan.stride)
    packed, sums, deltas, *memory = plan.borrow(*shared, *own * threads)
    final = None if ends is None else np.empty((batch, len(plan.columns)), plan.dtype)

    def run(shard: int, thread: int) -> Any:
        first, last = batch * shard // shards, batch * (shard + 1) // shards
        h, work, handed = memory[3 * thread : 3 * thread + 3]
        if last - first < streams:
            h = np.ndarray((length + 1, last - first, plan.stride), h.dtype, h)
        h[0] = 0
        if state is not None:
            h[0][:, plan.columns] = state[first:last]
        recurrence.forward(layers, packed, x, first, h, work)
        if final is not None:
            final[first:last] = h[ends[first:last], np.arange(last - first)][:, plan.columns]
        arguments = layers, criterion.groups, criterion.knobs, packed, x, y, first, h, k, sums[shard], work, handed
        if not overlapped:
            return backward.backward(*arguments, deltas, NO_PROFILE, 0, length)
        # One series cannot be split, but its later steps' weight gradients can be summed while the error travels on.
        cut = length // 4
        later = backward.backward(*arguments, deltas, NO_PROFILE, cut, length)
        tasks = [
            partial(backward.backward, *arguments, deltas[:0], NO_PROFILE, 0, cut),
            partial(backward.from_deltas, layers, x, h, deltas, cut, sums[1]),
        ]
        return map(sum, zip(later, share(lambda task, _: tasks[task](), 2, threads_for(2))[0], strict=True))

    layout.pack(layers, net.params, packed, True)
    summed, count = run(0, 0) if shards == 1 else map(sum, zip(*share(run, shards, threads), strict=True))
    gradient, factor = np.empty_like(net.params), 1 / max(count, 1.0)
    finite = layout.collect(layers, sums, factor, gradient)
    return summed * factor if finite else np.nan, Network(net.architecture, gradient), final


def _shards(batch: int, work_per_stream: int) -> int:
    if batch == 1 or batch * work_per_stream < SHARED_WORK:
        return 1
    return min(2 * -(-batch // (2 * SHARD_STREAMS)), MAX_THREADS)


def _cut_at(ends: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Whatever pads the series is neither read nor scored."""
    if ends.min() < 0 or ends.max() > len(x):
        raise InvalidInput(f"lengths must lie between 0 and the steps of x, {len(x)}.")
    inside = (np.arange(len(x))[:, None] < ends)[:, :, None]
    return np.where(inside, x, 0), np.where(inside, y, np.nan)


def _one_hot(labels: Array, classes: int) -> Array:
    """A negative or NaN label is missing."""
    known = labels >= 0
    hot = labels[:, :, None] == np.arange(classes)
    if (hot.any(axis=2) != known).any():
        raise InvalidInput(f"y must hold class numbers from 0 to {classes - 1}, or -1 for a missing one.")
    return np.where(known[:, :, None], hot, np.nan)


def _refuse_non_finite(**arrays: Any) -> None:
    for name, array in arrays.items():
        if array is not None and not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(array))[0].tolist()
            raise InvalidInput(f"{name}{place} is not a finite number. Replace it.")
