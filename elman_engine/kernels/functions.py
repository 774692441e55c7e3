"""Arithmetic on vectors, up to exp and log. Every lane gets the same operations, so the same result."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from elman_engine.kernels.memory import Vector
from elman_engine.kernels.simd import I32, Code, VectorType, instruction

_MANTISSA_BITS = {32: 23, 64: 52}
_EXPONENT_BIAS = {32: 127, 64: 1023}
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.121944400546905827679e-4  # the first has few bits, so n times it is exact
# tanh(x) / x as a ratio of polynomials in x², fitted for the least worst relative error on [0, 8].
_TANH_ABOVE = (1.0, 0.134467945, 0.00357431266, 2.19391131e-05, 1.52924446e-08)
_TANH_BELOW = (1.0, 0.467801243, 0.0261748005, 0.000341571751, 8.54768814e-07)


@instruction(VectorType)
def constant(code: Code, like: Any, single: Vector, double: Vector) -> Vector:
    """One value for float32 and another for float64."""
    return single if code.bits == 32 else double


@instruction(VectorType)
def fma(code: Code, a: Vector, b: Vector, c: Vector) -> Vector:
    """a * b + c."""
    return code.lanewise("fmuladd", a, b, c)


@instruction(VectorType)
def absolute(code: Code, a: Vector) -> Vector:
    return code.lanewise("fabs", a)


@instruction(VectorType)
def if_less(code: Code, a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    return code.ir.select(code.ir.fcmp_ordered("<", a, b), then, otherwise)


@instruction(VectorType)
def if_known(code: Code, a: Vector, then: Vector) -> Vector:
    """`then`, but 0 where a is NaN."""
    return code.ir.select(code.ir.fcmp_ordered("==", a, a), then, code.constant(0))


@instruction(VectorType)
def at_least(code: Code, a: Vector, low: Vector) -> Vector:
    """max(a, low). NaN stays NaN."""
    return if_less(code, a, low, low, a)


@instruction(VectorType)
def clip(code: Code, a: Vector, low: Vector, high: Vector) -> Vector:
    a = at_least(code, a, low)
    return if_less(code, high, a, high, a)


def _across(code: Code, a: Vector, combine: Any) -> Vector:
    for shift in range(code.lanes.bit_length() - 1):
        a = combine(a, code.shuffle(a, [lane ^ (1 << shift) for lane in range(code.lanes)]))
    return a


@instruction(VectorType)
def sum_across(code: Code, a: Vector) -> Vector:
    """The sum of the lanes, in every lane."""
    return _across(code, a, code.ir.fadd)


@instruction(VectorType)
def max_across(code: Code, a: Vector) -> Vector:
    return _across(code, a, lambda left, right: at_least(code, left, right))


@instruction(types.float64)
def total(code: Code, a: Vector) -> Any:
    """The sum of the lanes, in float64."""
    wide = a if code.bits == 64 else code.ir.fpext(a, ir.VectorType(ir.DoubleType(), code.lanes))
    return code.ir.extract_element(sum_across(code, wide), I32(0))


def _polynomial(code: Code, x: Vector, coefficients: Any) -> Vector:
    """Lowest power first. Estrin's scheme, whose chain of dependent operations is short."""
    terms = [code.constant(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [fma(code, high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], code.ir.fmul(x, x)
    return terms[0]


def _power_of_two(code: Code, n: Vector) -> Vector:
    # Added to 2 ** mantissa_bits, a small whole number lands in the lowest bits.
    word, shift = ir.IntType(code.bits), _MANTISSA_BITS[code.bits]
    biased = code.ir.fadd(n, code.constant(2.0**shift + _EXPONENT_BIAS[code.bits]))
    bits = code.ir.shl(code.ir.bitcast(biased, ir.VectorType(word, code.lanes)), code.constant(shift, word))
    return code.ir.bitcast(bits, code.vector_type)


def _exp_parts(code: Code, x: Vector) -> tuple[Vector, Vector]:
    """(2ⁿ, eʳ - 1), where x = n ln 2 + r. x is clipped to where products of the result stay normal numbers."""
    limit = 60.0 if code.bits == 32 else 600.0
    x = clip(code, x, code.constant(-limit), code.constant(limit))
    n = code.lanewise("rint", code.ir.fmul(x, code.constant(1 / math.log(2))))
    r = fma(code, n, code.constant(-_LN2_LOW), fma(code, n, code.constant(-_LN2_HIGH), x))
    series = _polynomial(code, r, [1 / math.factorial(k) for k in range(2, 8 if code.bits == 32 else 14)])
    return _power_of_two(code, n), fma(code, code.ir.fmul(r, r), series, r)


@instruction(VectorType)
def exp(code: Code, x: Vector) -> Vector:
    scale, rest = _exp_parts(code, x)
    return fma(code, scale, rest, scale)


@instruction(VectorType)
def tanh(code: Code, x: Vector) -> Vector:
    """In float32 a ratio of polynomials, which is quicker. In float64 m / (m + 2), where m = exp(2x) - 1."""
    if code.bits == 32:
        x = clip(code, x, code.constant(-9), code.constant(9))
        above, below = (_polynomial(code, code.ir.fmul(x, x), terms) for terms in (_TANH_ABOVE, _TANH_BELOW))
        return clip(code, code.ir.fdiv(code.ir.fmul(x, above), below), code.constant(-1), code.constant(1))
    scale, rest = _exp_parts(code, code.ir.fadd(x, x))
    m = fma(code, scale, rest, code.ir.fsub(scale, code.constant(1)))
    return code.ir.fdiv(m, code.ir.fadd(m, code.constant(2)))


@instruction(VectorType)
def log(code: Code, x: Vector) -> Vector:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = m 2ⁿ is positive and m is within √2 of 1."""
    build, word, one = code.ir, ir.IntType(code.bits), code.constant(1)
    bits = build.bitcast(build.fmul(x, code.constant(math.sqrt(2))), ir.VectorType(word, code.lanes))
    biased = build.sitofp(build.lshr(bits, code.constant(_MANTISSA_BITS[code.bits], word)), code.vector_type)
    minus_n = build.fsub(code.constant(_EXPONENT_BIAS[code.bits]), biased)
    m = build.fmul(x, _power_of_two(code, minus_n))
    s = build.fdiv(build.fsub(m, one), build.fadd(m, one))
    series = _polynomial(code, build.fmul(s, s), [2 / k for k in range(1, 10 if code.bits == 32 else 22, 2)])
    return fma(code, minus_n, code.constant(-math.log(2)), build.fmul(s, series))
