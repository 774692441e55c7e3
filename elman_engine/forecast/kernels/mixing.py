"""The readout's arithmetic, its loss, and their derivatives.

For one origin, with candidates k[c, j], head outputs g[c, i] and d[j], and step j:

    weight[c, j] = constant[c, j] + sum over knots i of g[c, i] * basis[i, j]
    centre[j]    = d[j] + bias[j] + sum over c of weight[c, j] * k[c, j]
    reach[s, j]  = width[j] * p(weight[C + s, j])**2        s = 0 below, 1 above;  p(u) = (u + sqrt(u**2 + 4)) / 2
"""

import math

import numpy as np

from elman_engine.forecast.kernels.places import KNOTS
from elman_engine.forecast.kernels.rows import FLOOR, PEAK, SCALE, SEASONAL, UNIT
from elman_engine.kernels.compiling import entry, summing
from elman_engine.network import Array
from elman_engine.streaming import Floats

TAIL = 0.1  # the reaches are trained towards this quantile and its mirror
BAND_WEIGHT = 0.5
MAX_SCORE = 1e3


@entry
def mix(heads: Array, options: Array, constants: Array, basis: Array, out: Array) -> None:
    """Write the centre, and the reach below and above it, to `out` (origins, 3, steps)."""
    real, count, h = out.dtype.type, options.shape[1] - 1, out.shape[2]
    b0, b1, b2, b3 = basis[0], basis[1], basis[2], basis[3]
    for n in range(len(out)):
        centre, direct, bias = out[n, 0], heads[n, KNOTS * (count + 2) :], constants[count + 2]
        for j in range(h):
            centre[j] = direct[j] + bias[j]
        for c in range(count + 2):
            g, constant, option = heads[n, KNOTS * c :], constants[c], options[n, min(c, count)]
            g0, g1, g2, g3 = g[0], g[1], g[2], g[3]
            if c < count:
                for j in range(h):
                    centre[j] += option[j] * (constant[j] + g0 * b0[j] + g1 * b1[j] + g2 * b2[j] + g3 * b3[j])
            else:
                reach = out[n, 1 + c - count]
                for j in range(h):
                    u = max(constant[j] + g0 * b0[j] + g1 * b1[j] + g2 * b2[j] + g3 * b3[j], real(-30))
                    p = real(0.5) * (u + np.sqrt(u * u + real(4)))
                    reach[j] = option[j] * p * p


@summing
def score(out: Array, targets: Array, weights: Array, knee: float, slopes: Array) -> float:
    """Return the summed loss, and write its derivative with respect to `out` to `slopes`.

    The centre pays Huber's loss, divided by `knee` where that is under 1: near 0 it is the absolute error,
    and a huge one makes it squared. The edges of the band pay the pinball loss.
    """
    real, total = out.dtype.type, 0.0
    zero, tail, band, edge, gain = real(0), real(TAIL), real(BAND_WEIGHT), real(knee), real(1 / min(knee, 1.0))
    for n in range(len(out)):
        loss, weight = zero, weights[n]
        for j in range(out.shape[2]):
            known = targets[n, j] == targets[n, j]
            w, error = weight if known else zero, out[n, 0, j] - targets[n, j] if known else zero
            bent = min(max(error, -edge), edge)
            low, high = error - out[n, 1, j], error + out[n, 2, j]
            d_low = band * (real(1) - tail if low > zero else -tail)
            d_high = band * (tail if high > zero else tail - real(1))
            loss += w * (real(0.5) * gain * bent * (error - real(0.5) * bent) + d_low * low + d_high * high)
            slopes[n, 0, j] = w * (real(0.5) * gain * bent + d_low + d_high)
            slopes[n, 1, j], slopes[n, 2, j] = -w * d_low, w * d_high
        total += loss
    return total


@summing
def unmix(out: Array, slopes: Array, options: Array, basis: Array, d_heads: Array, d_constants: Array) -> None:
    """Carry `slopes` back through `mix`: write `d_heads`, and add to `d_constants`. Spoils `slopes`."""
    real, count, h = out.dtype.type, options.shape[1] - 1, out.shape[2]
    b0, b1, b2, b3 = basis[0], basis[1], basis[2], basis[3]
    for n in range(len(out)):
        direct, bias, width = d_heads[n, KNOTS * (count + 2) :], d_constants[count + 2], options[n, count]
        for j in range(h):
            direct[j] = slopes[n, 0, j]
            bias[j] += slopes[n, 0, j]
        for side in range(1, 3):
            for j in range(h):
                square = out[n, side, j] / width[j]  # p**2, whose derivative is 2 * p**3 / (p**2 + 1)
                slopes[n, side, j] *= real(2) * square * np.sqrt(square) / (square + real(1))
        for c in range(count + 2):
            slope, option, constant = slopes[n, max(c - count + 1, 0)], options[n, min(c, count)], d_constants[c]
            g0 = g1 = g2 = g3 = real(0)
            for j in range(h):
                d = slope[j] * option[j]
                constant[j] += d
                g0, g1, g2, g3 = g0 + d * b0[j], g1 + d * b1[j], g2 + d * b2[j], g3 + d * b3[j]
            g = d_heads[n, KNOTS * c :]
            g[0], g[1], g[2], g[3] = g0, g1, g2, g3


@entry
def spread(out: Array, base: Floats, facts: Floats, multiples: Floats, floored: bool, result: Floats) -> None:
    """Write quantiles in the series' units. `multiples` (steps, quantiles) counts reaches from the centre."""
    for n in range(len(result)):
        unit, floor = facts[n, UNIT], facts[n, FLOOR] if floored else -math.inf
        for j in range(result.shape[1]):
            for q in range(result.shape[2]):
                reach = out[n, 1 if multiples[j, q] < 0 else 2, j]
                value = base[n, j] + unit * (out[n, 0, j] + multiples[j, q] * reach)
                result[n, j, q] = floor if value < floor else value


@entry
def answer(
    out: Array, bands: Floats, facts: Floats, values: Floats, reaches: float, peaks: float, result: Floats
) -> None:
    """Write each row's answers, given its one-step `bands` (rows, 1, 3).

    The anomaly score is the error in standard deviations. One of those is `reaches` of the band's reach or `peaks`
    of the stream's peak error, whichever is more, so that a stream's usual heavy tail raises no alarms.
    """
    for n in range(len(result)):
        centre = bands[n, 0, 1]
        error = values[n, 0] - centre
        from_band = facts[n, UNIT] * reaches * out[n, 1 if error < 0 else 2, 0]
        from_peak = facts[n, PEAK] * peaks
        surprise = abs(error) / ((from_band if from_band > from_peak else from_peak) + 1e-9 * abs(centre) + 1e-300)
        result[n, 0], result[n, 1], result[n, 2] = centre, bands[n, 0, 0], bands[n, 0, 2]
        result[n, 3], result[n, 4] = facts[n, SEASONAL], facts[n, SCALE]
        result[n, 5] = MAX_SCORE if surprise > MAX_SCORE else surprise
