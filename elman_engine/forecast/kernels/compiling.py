"""How the forecaster's kernels are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elman_engine.kernels.compiling import kernel

_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()


def lean(function: Callable[..., Any]) -> Any:
    """Compile a kernel that allocates nothing, and so can pass arrays around without counting references."""
    compiled = kernel(function)
    compiled.targetoptions["_nrt"] = False
    if index := getattr(compiled._cache, "_cache_file", None):
        index._source_stamp = (index._source_stamp, _SOURCES)
    return compiled


def summing(function: Callable[..., Any]) -> Any:
    """Compile as `lean`, with leave to reorder sums. For gradients only: serving must repeat to the last bit."""
    compiled = lean(function)
    compiled.targetoptions["fastmath"] = {"reassoc", "contract", "nsz"}
    return compiled
