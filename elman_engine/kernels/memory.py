"""Instructions that name a matrix in memory, and move vectors to and from it.

A vector is always read from consecutive addresses, starting at element (i, j). So a matrix is either
row-major (column_step 1) or in *panels*, each one vector wide and stored whole (row_step `lanes`).
"""

from typing import Any

from numba import types
from numba.core import cgutils

from elman_engine.kernels.simd import I32, I64, Code, MatrixType, VectorType, instruction

Matrix = Any
Vector = Any


@instruction(types.int64)
def lanes(code: Code, like: Matrix) -> Any:
    """The numbers in a vector of this precision."""
    return I64(code.lanes)


@instruction(MatrixType)
def matrix(code: Code, array: Any, offset: int, row_step: int, column_step: int) -> Matrix:
    """The matrix that starts `offset` elements into a contiguous array."""
    return code.matrix(code.ir.gep(array.data, [offset]), row_step, column_step)


@instruction(MatrixType)
def whole(code: Code, array: Any) -> Matrix:
    """The last two axes of an array, whatever their strides."""
    strides = cgutils.unpack_tuple(code.ir, array.strides)[-2:]
    return code.matrix(array.data, *(code.ir.sdiv(stride, I64(code.bits // 8)) for stride in strides))


@instruction(MatrixType)
def at(code: Code, m: Matrix, i: int, j: int) -> Matrix:
    """m[i:, j:]."""
    return code.matrix(code.address(m, i, j), *code.fields(m)[1:])


@instruction(MatrixType)
def every(code: Code, m: Matrix, n: int) -> Matrix:
    """m[::n]. With n = 0, the first row over and over."""
    data, row_step, column_step = code.fields(m)
    return code.matrix(data, code.ir.mul(row_step, n), column_step)


@instruction(MatrixType)
def transposed(code: Code, m: Matrix) -> Matrix:
    data, row_step, column_step = code.fields(m)
    return code.matrix(data, column_step, row_step)


def _filled(value: float) -> Any:
    @instruction(MatrixType)
    def filled(code: Code, like: Matrix) -> Matrix:
        constant = cgutils.global_constant(code.ir, "filled", code.constant(value))
        return code.matrix(code.ir.bitcast(constant, code.matrix_type.elements[0]), I64(0), I64(0))

    return filled


zeros, ones = _filled(0.0), _filled(1.0)


@instruction(VectorType)
def load(code: Code, m: Matrix, i: int, j: int) -> Vector:
    return code.load(code.address(m, i, j))


@instruction(types.none)
def store(code: Code, m: Matrix, i: int, j: int, vector: Vector) -> None:
    code.store(code.address(m, i, j), vector)


@instruction(VectorType)
def load_within(code: Code, m: Matrix, i: int, j: int, columns: int, fill: Vector) -> Vector:
    """As `load`, with `fill` in the lanes past the last of `columns`, whose memory is not touched."""
    address, count = code.address(m, i, j), code.ir.sub(columns, j)
    result = cgutils.alloca_once(code.ir, code.vector_type)
    with code.ir.if_else(code.ir.icmp_signed("<", count, I64(code.lanes))) as (part, full):
        with part:
            code.ir.store(code.load(address, count, fill), result)
        with full:
            code.ir.store(code.load(address), result)
    return code.ir.load(result)


@instruction(types.none)
def store_within(code: Code, m: Matrix, i: int, j: int, columns: int, vector: Vector) -> None:
    address, count = code.address(m, i, j), code.ir.sub(columns, j)
    with code.ir.if_else(code.ir.icmp_signed("<", count, I64(code.lanes))) as (part, full):
        with part:
            code.store(address, vector, count)
        with full:
            code.store(address, vector)


@instruction(VectorType)
def gather(code: Code, m: Matrix, i: int, j: int, columns: int) -> Vector:
    """m[i, j:j + lanes] for any column step. Lanes past the last of `columns` repeat it."""
    vector, last = code.constant(0), code.ir.sub(columns, I64(1))
    for lane in range(code.lanes):
        column = code.call("llvm.smin.i64", I64, code.ir.add(j, I64(lane)), last)
        vector = code.ir.insert_element(vector, code.ir.load(code.address(m, i, column)), I32(lane))
    return vector
