"""The matrix product, and copies.

Every element of a product is one chain of fused multiply-adds in the order of the inner index,
whichever tile it falls in. That is why a stream's result does not depend on its batch mates.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from elman_engine.kernels.compiling import entry, routine
from elman_engine.kernels.memory import Matrix, at, lanes, load_within, store_within, whole, zeros
from elman_engine.kernels.simd import I64, VECTOR_BYTES, Code, instruction

# The most vectors across a tile of 1, 2, ... rows for which the sums and the operands all stay in registers.
TILE_VECTORS = (8, 4, 4, 4, 4, 4) if VECTOR_BYTES == 64 else (8, 4, 3, 3, 2, 2)
TILE_ROWS = len(TILE_VECTORS)


def _emit_tile(
    code: Code, out: Any, start: Any, a: Any, b: Any, depth: Any, rows: int, vectors: int, count: Any
) -> None:
    build, columns = code.ir, [I64(v * code.lanes) for v in range(vectors)]
    sums = {
        (i, v): cgutils.alloca_once_value(build, code.load(code.address(start, I64(i), j), count))
        for i in range(rows)
        for v, j in enumerate(columns)
    }
    with cgutils.for_range(build, depth) as loop:
        right = [code.load(code.address(b, loop.index, j), count) for j in columns]
        left = None
        for (i, v), held in sums.items():
            left = left if v else code.spread(build.load(code.address(a, I64(i), loop.index)))
            build.store(code.lanewise("fmuladd", left, right[v], build.load(held)), held)
    for (i, v), held in sums.items():
        code.store(code.address(out, I64(i), columns[v]), build.load(held), count)


@instruction(types.none)
def _tile(code: Code, out: Any, start: Any, a: Any, b: Any, rows: int, depth: int, vectors: int, rest: int) -> None:
    """One tile of the product, held in registers. With no whole vectors, it is `rest` columns wide."""
    build = code.ir
    done = build.append_basic_block()
    switch = build.switch(build.add(build.mul(vectors, I64(TILE_ROWS)), rows), done)
    for height, widest in enumerate(TILE_VECTORS, 1):
        for width in range(widest + 1):
            block = build.append_basic_block()
            switch.add_case(I64(width * TILE_ROWS + height), block)
            build.position_at_end(block)
            _emit_tile(code, out, start, a, b, depth, height, width or 1, None if width else rest)
            build.branch(done)
    build.position_at_end(done)


@routine
def _strip(out: Matrix, start: Matrix, a: Matrix, b: Matrix, rows: int, depth: int, vectors: int, rest: int) -> None:
    _tile(out, start, a, b, rows, depth, vectors, rest)


@routine
def multiply(out: Matrix, start: Matrix, a: Matrix, b: Matrix, rows: int, depth: int, columns: int) -> None:
    """out = start + a @ b, where a is rows by depth. `start` may be `out`."""
    i = 0
    while i < rows:
        height = min(rows - i, TILE_ROWS if rows - i >= 2 * TILE_ROWS - 2 else (rows - i + 1) >> 1)
        height = rows - i if rows - i <= TILE_ROWS else height  # the last two tiles share what is left
        widest, j = TILE_VECTORS[height - 1], 0
        while j < columns:
            left = (columns - j) // lanes(out)
            vectors = left if left <= widest else min(widest, (left + 1) >> 1)
            _strip(at(out, i, j), at(start, i, j), at(a, i, 0), at(b, 0, j), height, depth, vectors, columns - j)
            j += max(vectors, 1) * lanes(out)
        i += height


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
