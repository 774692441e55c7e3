"""The readout: from the hidden state, the inputs and the candidates to a centre and a band for every step."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from elman_engine.forecast.kernels import mixing
from elman_engine.forecast.kernels.places import KNOTS
from elman_engine.forecast.settings import ForecastLoss
from elman_engine.network import Array
from elman_engine.product import matmul

_KNEES = {"quantile": 0.02, "mae": 0.02, "huber": 1.0, "mse": 1e6}  # where each loss turns from square to line


class Shape(NamedTuple):
    units: int
    inputs: int
    candidates: int
    h: int

    @property
    def gates(self) -> int:
        return KNOTS * (self.candidates + 2)

    @property
    def parts(self) -> dict[str, tuple[int, int]]:
        return {
            "heads": (self.units, self.gates + self.h),
            "shortcut": (self.inputs, self.h),
            "constants": (self.candidates + 3, self.h),
        }

    @property
    def n_params(self) -> int:
        return sum(rows * columns for rows, columns in self.parts.values())


@dataclass(frozen=True, eq=False)
class Readout:
    """Weights, or their gradient. `kernels.mixing` has the equations."""

    heads: Array  # from the hidden state: the gates at each knot, then a term for each step
    shortcut: Array  # from the inputs: a term for each step
    constants: Array  # by step: the weight of each candidate and of both reaches, then the bias

    @classmethod
    def over(cls, params: Array, shape: Shape) -> Self:
        """Return views of a flat vector."""
        parts, start = {}, 0
        for name, (rows, columns) in shape.parts.items():
            parts[name] = params[start : start + rows * columns].reshape(rows, columns)
            start += rows * columns
        return cls(**parts)

    def forward(self, top: Array, x: Array, options: Array) -> Array:
        """Return (origins, 3, steps): the centre, and the reach below and above it, in units."""
        h, steps = self.shortcut.shape[1], options.shape[2]
        gates = self.heads.shape[1] - h
        heads, out = np.empty((len(x), gates + steps), x.dtype), np.empty((len(x), 3, steps), x.dtype)
        matmul(top, self.heads[:, : gates + steps], heads, False)
        matmul(x, self.shortcut[:, :steps], heads[:, gates:], True)
        mixing.mix(heads, options, self.constants, basis(h, x.dtype), out)
        return out

    def backward(self, top: Array, x: Array, options: Array, out: Array, slopes: Array, gradient: Self) -> Array:
        """Write to `gradient`, which starts at zero, and return the derivative with respect to `top`."""
        h = self.shortcut.shape[1]
        d_heads, d_top = np.empty((len(x), self.heads.shape[1]), x.dtype), np.empty_like(top)
        mixing.unmix(out, slopes, options, basis(h, x.dtype), d_heads, gradient.constants)
        matmul(top.T, d_heads, gradient.heads, False)
        matmul(x.T, d_heads[:, -h:], gradient.shortcut, False)
        matmul(d_heads, self.heads.T.copy(), d_top, False)
        return d_top


def score(out: Array, targets: Array, weights: Array, loss: ForecastLoss) -> tuple[float, Array]:
    """Return the weighted sum of the losses of `Readout.forward`'s result, and its derivative."""
    slopes = np.empty_like(out)
    return mixing.score(out, targets, weights, _KNEES[loss], slopes), slopes


@cache
def basis(h: int, dtype: np.dtype) -> Array:
    """Return (knots, h): the share of each knot in each step's gate. Knots crowd towards the first steps."""
    position = np.sqrt(np.linspace(0, 1, h)) * (KNOTS - 1)
    return (0.5 * np.maximum(1 - np.abs(position - np.arange(KNOTS)[:, None]), 0)).astype(dtype)
