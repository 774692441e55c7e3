"""How every kernel of the engine is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL while running, and keep the machine code for later processes."""
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
        compiled.enable_caching()
        # Numba watches the function's own file alone, and would keep the code of a callee that has changed.
        index = compiled._cache._cache_file
        index._source_stamp = (index._source_stamp, _SOURCES)
    return compiled
