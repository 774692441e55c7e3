"""Matrix products in which a row's result never depends on the other rows."""

from elman_engine.kernels.compiling import kernel


@kernel
def matmul(a, b, out, add):  # type: ignore[no-untyped-def]
    """out (+)= a @ b."""
    for i in range(a.shape[0]):
        row = out[i]
        if not add:
            row[:] = 0
        for k in range(a.shape[1]):
            factor, other = a[i, k], b[k]
            for j in range(b.shape[1]):
                row[j] += factor * other[j]


@kernel
def matmul_t(a, b, out, add):  # type: ignore[no-untyped-def]
    """out (+)= a @ b.T."""
    matmul(a, b.T.copy(), out, add)
