"""Activations and their derivatives. Rows have room for whole vectors; what lands past `columns` is never used."""

import math

from elman_engine.kernels.compiling import routine
from elman_engine.kernels.functions import (
    absolute,
    at_least,
    constant,
    exp,
    fma,
    if_less,
    log,
    max_across,
    sum_across,
    tanh,
)
from elman_engine.kernels.memory import Matrix, lanes, load, load_within, store

TANH, SIGMOID, RELU, IDENTITY, SOFTMAX = range(5)
CODES = {"tanh": TANH, "sigmoid": SIGMOID, "relu": RELU, "identity": IDENTITY, "softmax": SOFTMAX}


@routine
def activate(h: Matrix, a: Matrix, rows: int, columns: int, activation: int) -> None:
    """h = f(a), elementwise. `h` may be `a`."""
    for i in range(rows):
        for j in range(0, columns, lanes(a)):
            value = load(a, i, j)
            if activation == TANH:
                value = tanh(value)
            elif activation == SIGMOID:
                value = 1.0 / (1.0 + exp(0.0 - value))
            elif activation == RELU:
                value = at_least(value, 0.0)
            store(h, i, j, value)


@routine
def times_slope(d: Matrix, h: Matrix, rows: int, columns: int, activation: int) -> None:
    """d *= f'(a), worked out from h = f(a)."""
    negligible = constant(d, 1e-30, 1e-290)  # set to zero, since subnormal numbers are slow on many processors
    for i in range(rows):
        for j in range(0, columns, lanes(d)):
            error, value = load(d, i, j), load(h, i, j)
            if activation == TANH:
                error = error * fma(0.0 - value, value, 1.0)
            elif activation == SIGMOID:
                error = error * (value * (1.0 - value))
            elif activation == RELU:
                error = if_less(0.0, value, error, 0.0)
            store(d, i, j, if_less(absolute(error), negligible, 0.0, error))


@routine
def softmax(y: Matrix, z: Matrix, log_y: Matrix, rows: int, columns: int) -> None:
    """y = softmax(z) by rows, and its logarithm, which stays exact where y underflows."""
    step = lanes(z)
    for i in range(rows):  # three passes over all rows, so that one row's long chain overlaps the next one's
        top = load_within(z, i, 0, columns, -math.inf)
        for j in range(step, columns, step):
            top = at_least(top, load_within(z, i, j, columns, -math.inf))
        top = max_across(top)
        for j in range(0, columns, step):
            store(log_y, i, j, load(z, i, j) - top)
    for i in range(rows):
        for j in range(0, columns, step):
            store(y, i, j, exp(load(log_y, i, j)))
    for i in range(rows):
        mass = load_within(y, i, 0, columns, 0.0)
        for j in range(step, columns, step):
            mass = mass + load_within(y, i, j, columns, 0.0)
        mass = sum_across(mass)
        share, shift = 1.0 / mass, log(mass)
        for j in range(0, columns, step):
            store(y, i, j, load(y, i, j) * share)
            store(log_y, i, j, load(log_y, i, j) - shift)


@routine
def times_jacobian(d: Matrix, y: Matrix, rows: int, columns: int) -> None:
    """d = y * (d - d·y): the product with the Jacobian of softmax."""
    for i in range(rows):
        inner = constant(d, 0.0, 0.0)
        for j in range(0, columns, lanes(d)):
            inner = fma(load_within(d, i, j, columns, 0.0), load_within(y, i, j, columns, 0.0), inner)
        inner = sum_across(inner)
        for j in range(0, columns, lanes(d)):
            store(d, i, j, load(y, i, j) * (load(d, i, j) - inner))
