"""The output layer's activation, the losses, and their derivatives. A target of NaN is missing."""

import math
from typing import Any

from elman_engine.kernels.activations import IDENTITY, SIGMOID, SOFTMAX, activate, softmax, times_jacobian, times_slope
from elman_engine.kernels.compiling import entry, helper, routine
from elman_engine.kernels.functions import (
    absolute,
    at_least,
    clip,
    constant,
    fma,
    if_known,
    if_less,
    log,
    max_across,
    sum_across,
    total,
)
from elman_engine.kernels.memory import Matrix, at, lanes, load, load_within, store, whole

MSE, MAE, HUBER, PINBALL, BINARY, CATEGORICAL = range(6)
CODES = {
    "mse": MSE,
    "mae": MAE,
    "huber": HUBER,
    "pinball": PINBALL,
    "binary_cross_entropy": BINARY,
    "cross_entropy": CATEGORICAL,
}


@routine
def _loss_by_y(dy: Matrix, y: Matrix, targets: Matrix, knobs: Matrix, rows: int, columns: int, loss: int) -> float:
    """Return the summed loss, and write dJ/dy. `knobs` has each output's quantile or Huber delta."""
    summed, tiny = constant(y, 0.0, 0.0), constant(y, 1e-30, 1e-290)
    for j in range(0, columns, lanes(y)):
        knob = load_within(knobs, 0, j, columns, 0.0)
        for i in range(rows):
            output, target = load(y, i, j), load_within(targets, i, j, columns, math.nan)
            miss = output - target
            if loss == MSE:
                value, slope = miss * miss, miss + miss
            elif loss == HUBER:
                slope = clip(miss, 0.0 - knob, knob)
                value = slope * fma(slope, -0.5, miss)
            elif loss == MAE:
                value, slope = absolute(miss), if_less(miss, 0.0, -1.0, if_less(0.0, miss, 1.0, 0.0))
            elif loss == PINBALL:
                slope = if_less(miss, 0.0, 0.0 - knob, if_less(0.0, miss, 1.0 - knob, 0.0))
                value = slope * miss
            else:
                yes = at_least(output, tiny)
                value, slope = 0.0 - target * log(yes), 0.0 - target / yes
                if loss == BINARY:
                    no = at_least(1.0 - output, constant(y, 6e-8, 1e-16))
                    value, slope = value - (1.0 - target) * log(no), slope + (1.0 - target) / no
            summed = summed + if_known(target, value)
            store(dy, i, j, if_known(target, slope))
    return total(summed)


@routine
def _logistic_loss(dz: Matrix, y: Matrix, z: Matrix, targets: Matrix, rows: int, columns: int) -> float:
    """Sigmoid with binary cross-entropy, from z so that it stays exact when y rounds to 0 or 1. dz = y - target."""
    summed = constant(y, 0.0, 0.0)
    for i in range(rows):
        for j in range(0, columns, lanes(y)):
            output, logit, target = load(y, i, j), load(z, i, j), load_within(targets, i, j, columns, math.nan)
            value = at_least(logit, 0.0) - target * logit - log(at_least(output, 1.0 - output))
            summed = summed + if_known(target, value)
            store(dz, i, j, if_known(target, output - target))
    return total(summed)


@routine
def _softmax_loss(dz: Matrix, y: Matrix, targets: Matrix, rows: int, columns: int) -> float:
    """Softmax with cross-entropy. `dz` comes in as log y, and leaves as y * sum(target) - target."""
    summed = constant(y, 0.0, 0.0)
    for i in range(rows):
        mass = constant(y, 0.0, 0.0)
        for j in range(0, columns, lanes(y)):
            target = load_within(targets, i, j, columns, math.nan)
            summed, mass = summed - if_known(target, target * load(dz, i, j)), mass + if_known(target, target)
        mass = sum_across(mass)
        for j in range(0, columns, lanes(y)):
            target = load_within(targets, i, j, columns, math.nan)
            store(dz, i, j, load(y, i, j) * mass - if_known(target, target))
    return total(summed)


@routine
def _count(targets: Matrix, rows: int, columns: int, loss: int) -> float:
    """The terms of the mean: known targets, or for categorical cross-entropy rows that have one."""
    count, one = constant(targets, 0.0, 0.0), constant(targets, 1.0, 1.0)
    for i in range(rows):
        known = if_known(load_within(targets, i, 0, columns, math.nan), one)
        for j in range(lanes(targets), columns, lanes(targets)):
            known = known + if_known(load_within(targets, i, j, columns, math.nan), one)
        count = count + (max_across(clip(known, 0.0, 1.0)) if loss == CATEGORICAL else known)
    return total(count) / (lanes(targets) if loss == CATEGORICAL else 1)


@routine
def _judge(
    dz: Matrix, y: Matrix, z: Matrix, targets: Matrix, knobs: Matrix, rows: int, columns: int, g: int, loss: int
) -> float:
    if g == SOFTMAX:
        softmax(y, z, dz, rows, columns)
        if loss == CATEGORICAL:
            return _softmax_loss(dz, y, targets, rows, columns)
    elif g != IDENTITY:
        activate(y, z, rows, columns, g)
        if g == SIGMOID and loss == BINARY:
            return _logistic_loss(dz, y, z, targets, rows, columns)
    summed = _loss_by_y(dz, z if g == IDENTITY else y, targets, knobs, rows, columns, loss)
    if g == SOFTMAX:
        times_jacobian(dz, y, rows, columns)
    elif g != IDENTITY:
        times_slope(dz, y, rows, columns, g)
    return summed


@helper
def judge(groups: Any, dz: Matrix, y: Matrix, z: Matrix, targets: Matrix, knobs: Matrix, rows: int) -> Any:
    """Write dJ/dz for a summed loss. Return that sum and the count of its terms. `y` is working space.

    Groups go from left to right, each writing over what the one before spilled past its last column.
    """
    summed = count = 0.0
    for index in range(len(groups)):
        j, columns, g, loss = groups[index, 0], groups[index, 1], groups[index, 2], groups[index, 3]
        summed += _judge(at(dz, 0, j), at(y, 0, j), at(z, 0, j), at(targets, 0, j), knobs, rows, columns, g, loss)
        count += _count(at(targets, 0, j), rows, columns, loss)
    return summed, count


@entry
def errors(groups: Any, dz: Any, y: Any, z: Any, targets: Any, knobs: Any) -> Any:
    return judge(groups, whole(dz), whole(y), whole(z), whole(targets), whole(knobs), len(z))


@entry
def outputs(groups: Any, y: Any, z: Any, spare: Any) -> None:
    """y = g(z)."""
    for index in range(len(groups)):
        j, columns, g = groups[index, 0], groups[index, 1], groups[index, 2]
        if g == SOFTMAX:
            softmax(at(whole(y), 0, j), at(whole(z), 0, j), whole(spare), len(z), columns)
        else:
            activate(at(whole(y), 0, j), at(whole(z), 0, j), len(z), columns, g)
