"""The matrix product in which a row's result never depends on the other rows."""

from elman_engine.kernels import backward, matrices  # noqa: F401  (`link` needs every routine defined)
from elman_engine.kernels.compiling import link
from elman_engine.network import Array


def matmul(a: Array, b: Array, out: Array, add: bool) -> None:
    """out = a @ b, or with `add` out += a @ b. `a` may have any strides, so a.T costs nothing."""
    if a.shape != (len(out), len(b)) or b.shape[1:] != out.shape[1:] or not a.dtype == b.dtype == out.dtype:
        raise ValueError(f"Cannot multiply {a.shape} {a.dtype} by {b.shape} {b.dtype} into {out.shape} {out.dtype}.")
    if out.size and b.shape[1] > 1 and (out.strides[1] != out.itemsize or (b.size and b.strides[1] != b.itemsize)):
        raise ValueError("The rows of b and out must be contiguous.")
    link(out.dtype)
    matrices.product(a, b, out, add)
