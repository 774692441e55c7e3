"""Load the numerical libraries, and compile the kernels in one process at a time."""

import importlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from service.folders import opened, try_lock

_WAIT_SECONDS = 60

log = logging.getLogger(__name__)


def limit_library_threads() -> None:
    """Call before NumPy is imported. The engine splits its own work, and idle BLAS threads spin."""
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")


def warm_up() -> None:
    """The first process to get here compiles, and the others then load from Numba's cache."""
    started = time.monotonic()
    try:
        importlib.import_module("pandas")
        with _turn():
            importlib.import_module("elman_engine").warm_up()
    except Exception:
        log.exception("The kernels could not be compiled ahead of their first use.")
    else:
        log.info("The kernels are ready.", extra={"seconds": round(time.monotonic() - started, 2)})


@contextmanager
def _turn() -> Iterator[None]:
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parent)
    folder.mkdir(parents=True, exist_ok=True)
    with opened(folder) as descriptor:
        # The wait is bounded, since the holder may be frozen.
        deadline = time.monotonic() + _WAIT_SECONDS
        while not try_lock(descriptor) and time.monotonic() < deadline:
            time.sleep(0.05)
        yield
