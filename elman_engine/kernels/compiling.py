"""How every kernel of the engine is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import from_dtype, njit, types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from elman_engine.kernels.simd import Code, MatrixType, instruction

_FILES = sorted(Path(__file__).parents[1].glob("**/kernels/*.py"))
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).digest()
_OPTIONS = {"error_model": "numpy", "_nrt": False}  # nothing allocates, so nothing counts references
_ROUTINES: dict[Callable[..., Any], Any] = {}


def _cached(compiled: Any) -> Any:
    with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
        compiled.enable_caching()
        # Numba watches the function's own file alone, and would keep the code of a callee that has changed.
        index = compiled._cache._cache_file
        index._source_stamp = (index._source_stamp, _SOURCES)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL while running, and keep the machine code for later processes."""
    return _cached(njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function))


def entry(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing. Call `link` before one that uses a routine."""
    return _cached(njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def summing(function: Callable[..., Any]) -> Any:
    """An `entry` with leave to reorder sums. For training only: serving must not depend on how rows are batched."""
    return _cached(
        njit(nogil=True, no_cfunc_wrapper=True, fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS)(function)
    )


def helper(function: Callable[..., Any]) -> Any:
    """A function that becomes part of the kernels that call it."""
    return njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Any:
    """A function of matrices and integers that is compiled once per precision, and called through a symbol.

    Numba would otherwise optimise it again inside each caller, and a cold start would take several times as long.
    """
    returns_float = function.__annotations__["return"] is float

    @instruction(types.float64 if returns_float else types.none)
    def call(code: Code, *arguments: Any) -> Any:
        returns = ir.DoubleType() if returns_float else ir.IntType(8).as_pointer()
        return code.call(f"elman_{function.__name__}_{code.bits}", returns, *arguments)

    _ROUTINES[function] = types.float64 if returns_float else types.none
    return call


@cache
def link(dtype: np.dtype[Any]) -> list[Any]:
    """Compile or load the routines for one precision. The cache keeps their machine code alive."""
    linked = []
    with global_compiler_lock:
        for function, returns in _ROUTINES.items():  # in order of definition, so callees come first
            kinds = [kind for name, kind in function.__annotations__.items() if name != "return"]
            arguments = tuple(types.int64 if kind is int else MatrixType(from_dtype(dtype)) for kind in kinds)
            compiled = _cached(CFunc(function, (arguments, returns), {}, dict(_OPTIONS)))
            compiled.compile()
            binding.add_symbol(f"elman_{function.__name__}_{8 * dtype.itemsize}", compiled.address)
            linked.append(compiled)
    return linked
