"""The matrix product, and copies.

Every element of a product is one chain of fused multiply-adds in the order of the inner index,
whichever tile it falls in. That is why a stream's result does not depend on its batch mates.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from elman_engine.kernels.compiling import entry, helper, routine
from elman_engine.kernels.memory import Matrix, at, lanes, load_within, store_within, whole, zeros
from elman_engine.kernels.simd import I64, VECTOR_BYTES, Code, instruction

# The most vectors across a tile of 1, 2, ... rows for which the sums and the operands all stay in registers.
TILE_VECTORS = (8, 4, 4, 4, 4, 4) if VECTOR_BYTES == 64 else (8, 4, 3, 3, 2, 2)
TILE_ROWS = len(TILE_VECTORS)


def _opaque(code: Code, value: Any) -> Any:
    """The same value, from a source that LLVM cannot see into.

    Otherwise it works out the addresses of every shape of tile ahead of the loops, on each call, and runs
    out of registers inside them. That doubles the time of a small product.
    """
    if value.type == code.matrix_type:
        return code.matrix(*(_opaque(code, field) for field in code.fields(value)))
    return code.ir.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=True)


def _emit_tile(code: Code, matrices: Any, corner: Any, depth: Any, rows: int, vectors: int, count: Any) -> None:
    """One tile of the product, with its sums in registers. With a `count`, only that many columns exist."""
    (out, start, a, b), build, (i, j) = matrices, code.ir, corner
    columns = [I64(v * code.lanes) for v in range(vectors)]
    start = at(code, _opaque(code, start), i, j)
    sums = {
        (row, v): cgutils.alloca_once_value(build, code.load(code.address(start, I64(row), columns[v]), count))
        for row in range(rows)
        for v in range(vectors)
    }
    a, b = at(code, _opaque(code, a), i, I64(0)), at(code, _opaque(code, b), I64(0), j)
    (a_first, *a_steps), (b_first, *b_steps) = code.fields(a), code.fields(b)
    a_cursor, b_cursor, left = (cgutils.alloca_once_value(build, value) for value in (a_first, b_first, depth))
    step, done = build.append_basic_block(), build.append_basic_block()
    build.cbranch(build.icmp_signed(">", depth, I64(0)), step, done)
    build.position_at_end(step)
    a, b = code.matrix(build.load(a_cursor), *a_steps), code.matrix(build.load(b_cursor), *b_steps)
    right = [code.load(code.address(b, I64(0), column), count) for column in columns]
    for row in range(rows):
        factor = code.spread(build.load(code.address(a, I64(row), I64(0))))
        for v in range(vectors):
            build.store(code.lanewise("fmuladd", factor, right[v], build.load(sums[row, v])), sums[row, v])
    build.store(_opaque(code, code.address(a, I64(0), I64(1))), a_cursor)
    build.store(_opaque(code, code.address(b, I64(1), I64(0))), b_cursor)
    build.store(build.sub(_opaque(code, build.load(left)), I64(1)), left)
    build.cbranch(build.icmp_signed("!=", build.load(left), I64(0)), step, done)
    build.position_at_end(done)
    out = at(code, _opaque(code, out), i, j)
    for (row, v), held in sums.items():
        code.store(code.address(out, I64(row), columns[v]), build.load(held), count)


@instruction(types.none)
def _tiles(code: Code, *arguments: Any) -> None:
    """A grid of tiles of one shape, `down` by `across`. With no whole vectors, a tile is `rest` columns wide."""
    out, start, a, b, depth, rows, down, vectors, across, rest = arguments
    build = code.ir
    done = build.append_basic_block()
    switch = build.switch(build.add(build.mul(vectors, I64(TILE_ROWS)), rows), done)
    for height, widest in enumerate(TILE_VECTORS, 1):
        for width in range(widest + 1):
            block = build.append_basic_block()
            switch.add_case(I64(width * TILE_ROWS + height), block)
            build.position_at_end(block)
            with (
                cgutils.for_range(build, down if height == TILE_ROWS else I64(1)) as row,
                cgutils.for_range(build, across if width == widest else I64(1)) as column,
            ):
                i, j = build.mul(row.index, I64(height)), build.mul(column.index, I64(width * code.lanes))
                _emit_tile(code, (out, start, a, b), (i, j), depth, height, width or 1, None if width else rest)
            build.branch(done)
    build.position_at_end(done)


@helper
def _cut(length: int, most: int) -> tuple[int, int]:
    """The size of the next tiles along a length, and how many. The last two share what is left evenly."""
    if length <= most:
        return length, 1
    if length < 2 * most:
        return (length + 1) >> 1, 1
    return most, length // most - (length % most > 0)


@routine
def multiply(out: Matrix, start: Matrix, a: Matrix, b: Matrix, rows: int, depth: int, columns: int) -> None:
    """out = start + a @ b, where a is rows by depth. `start` may be `out`."""
    i = 0
    while i < rows:
        (height, down), j = _cut(rows - i, TILE_ROWS), 0
        while j < columns:
            vectors, across = _cut((columns - j) // lanes(out), TILE_VECTORS[height - 1])
            corner, first = at(out, i, j), at(start, i, j)
            _tiles(corner, first, at(a, i, 0), at(b, 0, j), depth, height, down, vectors, across, columns - j)
            j += max(vectors, 1) * across * lanes(out)
        i += height * down


@routine
def copy(out: Matrix, source: Matrix, rows: int, columns: int) -> None:
    for i in range(rows):
        for j in range(0, columns, lanes(out)):
            store_within(out, i, j, columns, load_within(source, i, j, columns, 0.0))


@entry
def product(a: Any, b: Any, out: Any, add: bool) -> None:
    """out (+)= a @ b for arrays, in slices of the inner index that fit the cache."""
    for k in range(0, max(len(b), 1), 256):
        start = whole(out) if add or k else zeros(out)
        multiply(whole(out), start, at(whole(a), 0, k), at(whole(b), k, 0), len(a), min(len(b) - k, 256), b.shape[1])
