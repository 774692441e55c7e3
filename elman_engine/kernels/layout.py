"""Where the kernels keep a network's weights, states and gradient sums, with each row padded to whole vectors."""

from typing import Any

import numpy as np

from elman_engine.kernels.compiling import entry, helper
from elman_engine.kernels.functions import total
from elman_engine.kernels.memory import (
    Matrix,
    at,
    gather,
    lanes,
    load,
    load_within,
    matrix,
    store,
    store_within,
    transposed,
    zeros,
)

# One record per hidden layer, then one for the output layer. A layer's weights are the single matrix
# [W_in; W_rec; b] of `inputs + context + 1` rows.
LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("context", np.int64),  # rows of W_rec: `units`, or 0 for the output layer
        ("units", np.int64),
        ("width", np.int64),  # `units`, padded
        ("column", np.int64),  # of the layer's first unit in a row of states
        ("has_bias", np.int64),
        ("activation", np.int64),
        ("flat", np.int64),  # offset of the weights in the network's own vector
        ("padded", np.int64),  # offset of their panels, and of their sums
        ("back_in", np.int64),  # offset of the panels of W_in.T
        ("back_rec", np.int64),  # and of W_rec.T
    ],
    align=True,
)


@helper
def weights_of(layer: Any, packed: Any) -> Matrix:
    return matrix(packed, layer.padded, lanes(packed), layer.inputs + layer.context + 1)


@helper
def transpose_of(layer: Any, packed: Any, offset: int) -> Matrix:
    return matrix(packed, offset, lanes(packed), layer.units + 1)


@helper
def sums_of(layer: Any, sums: Any) -> Matrix:
    return matrix(sums, layer.padded, lanes(sums), layer.inputs + layer.context + 1)


@entry
def pack(layers: Any, params: Any, packed: Any, with_transposes: bool) -> None:
    """Copy the weights into panels, which a product reads from consecutive addresses."""
    for index in range(len(layers)):
        layer = layers[index]
        units, source, panels = layer.units, matrix(params, layer.flat, layer.units, 1), weights_of(layer, packed)
        for i in range(layer.inputs + layer.context + 1):
            for j in range(0, units, lanes(packed)):
                store(panels, i, j, load_within(source, i, j, units, 0.0))
        for recurrent in range(0 if index else 1, 2 if with_transposes else 0):  # no error goes back to x
            flipped = transposed(at(source, recurrent * layer.inputs, 0))
            columns = layer.context if recurrent else layer.inputs
            panels = transpose_of(layer, packed, layer.back_rec if recurrent else layer.back_in)
            for j in range(0, columns, lanes(packed)):
                for i in range(units):
                    store(panels, i, j, gather(flipped, i, j, columns))


@entry
def collect(layers: Any, sums: Any, factor: float, gradient: Any) -> bool:
    """gradient = factor * the sum of the shards' `sums`, in order. Return whether all of it is finite."""
    shards, check = len(sums), load(zeros(sums), 0, 0)
    for index in range(len(layers)):
        layer = layers[index]
        units, depth, out = layer.units, layer.inputs + layer.context + 1, matrix(gradient, layer.flat, layer.units, 1)
        for j in range(0, units, lanes(sums)):
            for i in range(depth):
                value = load(zeros(sums), 0, 0)
                for shard in range(shards if i < depth - 1 or layer.has_bias else 0):
                    part = matrix(sums, shard * sums.shape[1] + layer.padded, lanes(sums), depth)
                    value = value + load_within(part, i, j, units, 0.0)
                check = check + (value - value)
                store_within(out, i, j, units, value * factor)
    return total(check) == 0
