"""The forward pass. Training, prediction and streaming all go through `advance`.

States are time-major: row t * streams + i is stream i after t steps, with the layers side by side.
Time goes in blocks that fit the cache. Within a block only h @ W_rec is done step by step.
"""

from typing import Any

from elman_engine.kernels.activations import activate
from elman_engine.kernels.compiling import entry, helper
from elman_engine.kernels.layout import weights_of
from elman_engine.kernels.matrices import copy, multiply
from elman_engine.kernels.memory import Matrix, at, every, matrix, whole

BLOCK_ROWS = 192
STREAMS_AT_ONCE = 24


@helper
def advance(layers: Any, packed: Any, x: Matrix, h: Matrix, steps: int, streams: int) -> None:
    """h[t] = f(x[t] @ W_in + h[t-1] @ W_rec + b) for each layer, from the states in the first rows of `h`."""
    below = x
    for index in range(len(layers) - 1):
        layer = layers[index]
        units, width, f, w_in = layer.units, layer.width, layer.activation, weights_of(layer, packed)
        w_rec, b = at(w_in, layer.inputs, 0), every(at(w_in, layer.inputs + units, 0), 0)
        before, after = at(h, 0, layer.column), at(h, streams, layer.column)
        multiply(after, b, below, w_in, steps * streams, layer.inputs, width)
        for t in range(steps):
            a = at(after, t * streams, 0)
            multiply(a, a, at(before, t * streams, 0), w_rec, streams, units, width)
            activate(a, a, streams, width, f)
        below = after


@helper
def block_of(values: Any, start: int, steps: int, first: int, streams: int, spare: Matrix) -> Matrix:
    """values[start:start + steps, first:first + streams] as time-major rows, copied to `spare` if it has gaps."""
    _, batch, size = values.shape
    offset = (start * batch + first) * size
    if streams == batch:
        return matrix(values, offset, size, 1)
    copy(every(spare, streams * size), matrix(values, offset, batch * size, 1), steps, streams * size)
    return every(spare, size)


@entry
def forward(layers: Any, packed: Any, x: Any, first: int, h: Any, work: Any) -> None:
    """Fill h[1:] from h[0], for the streams of x that begin at `first`."""
    streams = h.shape[1]
    block = max(BLOCK_ROWS // streams, 1)
    for start in range(0, len(x), block):
        steps = min(block, len(x) - start)
        inputs = block_of(x, start, steps, first, streams, matrix(work, 0, 1, 1))
        advance(layers, packed, inputs, matrix(h, start * streams * h.shape[2], h.shape[2], 1), steps, streams)


@entry
def ragged(layers: Any, packed: Any, x: Any, bounds: Any, order: Any, states: Any, out: Any, work: Any) -> None:
    """Run series of any lengths, taken in `order`, longest first. `out` gets the last of each row's units."""
    inputs, h, size = whole(work), at(whole(work), work.shape[1], 0), states.shape[1]
    for first in range(0, len(order), STREAMS_AT_ONCE):
        live, t = min(STREAMS_AT_ONCE, len(order) - first), 0
        for i in range(live):
            unit = 0
            for index in range(len(layers) - 1):
                copy(at(h, i, layers[index].column), at(whole(states), order[first + i], unit), 1, layers[index].units)
                unit += layers[index].units
        while live:
            shortest = order[first + live - 1]
            steps = min(BLOCK_ROWS // live, bounds[shortest + 1] - bounds[shortest] - t)
            if steps == 0:
                live -= 1
                _unpad(layers, at(whole(states), shortest, 0), at(h, live, 0), 1, 0)
                continue
            for i in range(live):
                copy(every(at(inputs, i, 0), live), at(whole(x), bounds[order[first + i]] + t, 0), steps, x.shape[1])
            advance(layers, packed, inputs, h, steps, live)
            for i in range(live):
                rows = at(whole(out), bounds[order[first + i]] + t, 0)
                _unpad(layers, rows, every(at(h, live + i, 0), live), steps, size - out.shape[1])
            copy(h, at(h, steps * live, 0), live, layers[-1].column)
            t += steps


@helper
def _unpad(layers: Any, out: Matrix, h: Matrix, rows: int, skip: int) -> None:
    unit = -skip
    for index in range(len(layers) - 1):
        if unit >= 0:
            copy(at(out, 0, unit), at(h, 0, layers[index].column), rows, layers[index].units)
        unit += layers[index].units
