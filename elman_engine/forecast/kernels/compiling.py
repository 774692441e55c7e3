"""How the forecaster's kernels are compiled. None allocates, so none has to count references."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elman_engine.kernels import compiling
from elman_engine.kernels.compiling import helper

__all__ = ["entry", "helper", "summing"]
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()


def entry(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls. Its cached code is dropped when any file of this package changes."""
    compiled = compiling.entry(function)
    if index := getattr(compiled._cache, "_cache_file", None):
        index._source_stamp = (index._source_stamp, _SOURCES)
    return compiled


def summing(function: Callable[..., Any]) -> Any:
    """An `entry` with leave to reorder sums. For training only: serving must not depend on how rows are batched."""
    compiled = entry(function)
    compiled.targetoptions["fastmath"] = {"reassoc", "contract", "nsz"}
    return compiled
