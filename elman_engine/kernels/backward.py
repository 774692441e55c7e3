"""The backward pass, in blocks of time from the last to the first. docs/mathematics.md derives it.

Within a block, `d` ends up as dJ/da for every layer and step. The weight gradients are then three
matrix products a layer, so nothing but the forward states is kept for the whole sequence.
"""

import math
from typing import Any

from elman_engine.kernels.activations import times_slope
from elman_engine.kernels.compiling import entry, helper, routine
from elman_engine.kernels.functions import total
from elman_engine.kernels.layout import sums_of, transpose_of, weights_of
from elman_engine.kernels.losses import judge
from elman_engine.kernels.matrices import copy, multiply
from elman_engine.kernels.memory import (
    Matrix,
    at,
    every,
    lanes,
    load,
    load_within,
    matrix,
    ones,
    store,
    transposed,
    whole,
    zeros,
)
from elman_engine.kernels.recurrence import BLOCK_ROWS, block_of

WORK_AREAS = 8


@routine
def _add(out: Matrix, term: Matrix, rows: int, columns: int) -> None:
    for i in range(rows):
        for j in range(0, columns, lanes(out)):
            store(out, i, j, load(out, i, j) + load(term, i, j))


@helper
def _sweep(layers: Any, packed: Any, d: Matrix, h: Matrix, steps: int, streams: int) -> None:
    """Full BPTT: d[t] = (dh[t] + d[t+1] @ W_rec.T) * f'(a[t]), where d comes in holding the top layer's dh."""
    for index in range(len(layers) - 2, -1, -1):
        layer = layers[index]
        units, width, f, column = layer.units, layer.width, layer.activation, layer.column
        w_rec_t = transpose_of(layer, packed, layer.back_rec)
        for t in range(steps - 1, -1, -1):
            now = at(d, t * streams, column)
            multiply(now, now, at(now, streams, 0), w_rec_t, streams, units, width)
            times_slope(now, at(h, t * streams, column), streams, width, f)
        if index:
            lower, w_in_t = layers[index - 1], transpose_of(layer, packed, layer.back_in)
            multiply(at(d, 0, lower.column), zeros(d), at(d, 0, column), w_in_t, steps * streams, units, lower.width)


@helper
def _one_lag(layers: Any, packed: Any, now: Matrix, later: Matrix, h: Matrix, rows: int, lag: int) -> None:
    """k-step BPTT: the errors that are `lag` steps old, from those one step younger, for all t at once."""
    for index in range(len(layers) - 2, -1, -1):
        layer, upper = layers[index], layers[index + 1]
        own, on_top = at(now, 0, layer.column), index == len(layers) - 2
        if lag:
            w_rec_t = transpose_of(layer, packed, layer.back_rec)
            multiply(own, zeros(own), at(later, 0, layer.column), w_rec_t, rows, layer.units, layer.width)
        if not on_top:
            w_in_t = transpose_of(upper, packed, upper.back_in)
            multiply(own, own if lag else zeros(own), at(now, 0, upper.column), w_in_t, rows, upper.units, layer.width)
        times_slope(own, at(h, 0, layer.column), rows, layer.width, layer.activation)


@helper
def _summed_lengths(layers: Any, d: Matrix, rows: int) -> float:
    lengths = 0.0
    for i in range(rows):
        square = 0.0
        for index in range(len(layers) - 1):
            for j in range(0, layers[index].units, lanes(d)):
                error = load_within(at(d, i, layers[index].column), 0, j, layers[index].units, 0.0)
                square += total(error * error)
        lengths += math.sqrt(square)
    return lengths


@helper
def _accumulate(layer: Any, sums: Any, below: Matrix, before: Matrix, d: Matrix, rows: int) -> None:
    """dW_in += x.T @ d, dW_rec += h[t-1].T @ d and db += sum of d."""
    dw_in, width = sums_of(layer, sums), layer.width
    dw_rec, db = at(dw_in, layer.inputs, 0), at(dw_in, layer.inputs + layer.context, 0)
    multiply(dw_in, dw_in, transposed(below), d, layer.inputs, rows, width)
    multiply(dw_rec, dw_rec, transposed(before), d, layer.context, rows, width)
    multiply(db, db, ones(d), d, 1, rows, width)


@helper
def _accumulate_hidden(layers: Any, sums: Any, x: Matrix, before: Matrix, d: Matrix, steps: int, streams: int) -> None:
    below = x
    for index in range(len(layers) - 1):
        column = layers[index].column
        _accumulate(layers[index], sums, below, at(before, 0, column), at(d, 0, column), steps * streams)
        below = at(before, streams, column)


@entry
def backward(
    layers: Any,
    groups: Any,  # of outputs, with their losses; with none, `y` holds dJ/dh of the top layer
    knobs: Any,
    packed: Any,
    x: Any,
    y: Any,
    first: int,
    states: Any,
    k: int,  # negative for full BPTT
    sums: Any,
    work: Any,
    handed: Any,  # (k, streams, stride): by lag, the errors that leave a block for the one before it
    deltas: Any,  # if not empty, gets d for every step in place of the hidden layers' gradient
    profile: Any,  # if not empty, gets the summed length of d[t, j] for each lag j
    earliest: int,  # the steps to do; earlier ones can follow in another call with the same arrays
    stop: int,
) -> Any:
    """Write the gradient of the summed loss to `sums`. Return that sum and the count of its terms."""
    length, streams, stride = len(x), states.shape[1], states.shape[2]
    head, top, area = layers[-1], layers[-2], work.shape[1]
    used, room, block = head.column, head.width + lanes(work), max(BLOCK_ROWS // streams, 1)
    d, now, later = matrix(work, 0, stride, 1), matrix(work, area, stride, 1), matrix(work, 2 * area, stride, 1)
    z, dz, spare = matrix(work, 3 * area, room, 1), matrix(work, 4 * area, room, 1), matrix(work, 5 * area, room, 1)
    if stop == length:
        copy(matrix(sums, 0, 0, 1), zeros(d), 1, len(sums))
        copy(whole(handed), zeros(d), len(handed) * streams, used)
        copy(d, zeros(d), streams, used)
    loss = count = 0.0
    for end in range(stop, earliest, -block):
        start = max(end - block, earliest)
        steps, rows = end - start, (end - start) * streams
        before = matrix(states, start * streams * stride, stride, 1)
        h = at(before, streams, 0)
        copy(at(d, rows, 0), d, streams, used)  # the first step of the later block
        given, dh = block_of(y, start, steps, first, streams, matrix(work, 6 * area, 1, 1)), at(d, 0, top.column)
        if len(groups):
            w_out, h_top = weights_of(head, packed), at(h, 0, top.column)
            multiply(z, every(at(w_out, top.units, 0), 0), h_top, w_out, rows, top.units, head.width)
            summed, terms = judge(groups, dz, spare, z, given, whole(knobs), rows)
            loss, count = loss + summed, count + terms
            _accumulate(head, sums, h_top, h_top, dz, rows)
            multiply(dh, zeros(d), dz, transpose_of(head, packed, head.back_in), rows, head.units, top.width)
        else:
            copy(at(dh, 0, top.width - lanes(d)), zeros(d), rows, lanes(d))
            copy(dh, given, rows, top.units)
        if k < 0:
            _sweep(layers, packed, d, h, steps, streams)
        for lag in range(min(k + 1, length - start)):
            if lag:  # d holds lag 0, and gathers the others
                younger, crossing = later if lag > 1 else d, at(whole(handed), (lag - 1) * streams, 0)
                copy(at(younger, rows, 0), crossing, streams, used)
                copy(crossing, younger, streams, used)
                _one_lag(layers, packed, now, at(younger, streams, 0), h, rows, lag)
                _add(d, now, rows, used)
                now, later = later, now
            else:
                _one_lag(layers, packed, d, d, h, rows, lag)
            if len(profile):
                profile[lag] += _summed_lengths(layers, later if lag else d, rows)
        if 0 < length - start <= k:  # the oldest errors so far cross into the next block too
            copy(
                at(whole(handed), (length - start - 1) * streams, 0), later if length - start > 1 else d, streams, used
            )
        if len(deltas):
            copy(matrix(deltas, start * streams * stride, stride, 1), d, rows, used)
        else:
            inputs = block_of(x, start, steps, first, streams, matrix(work, 7 * area, 1, 1))
            _accumulate_hidden(layers, sums, inputs, before, d, steps, streams)
    return loss, count


@entry
def from_deltas(layers: Any, x: Any, states: Any, deltas: Any, earliest: int, sums: Any) -> None:
    """Write to `sums` the part of the gradient that `backward` left out when it wrote `deltas`, from `earliest` on."""
    length, streams, size = x.shape
    stride, block = states.shape[2], max(BLOCK_ROWS // streams, 1)
    copy(matrix(sums, 0, 0, 1), zeros(sums), 1, len(sums))
    for start in range(earliest, length, block):
        row = start * streams
        before, d = matrix(states, row * stride, stride, 1), matrix(deltas, row * stride, stride, 1)
        _accumulate_hidden(layers, sums, matrix(x, row * size, size, 1), before, d, min(block, length - start), streams)
