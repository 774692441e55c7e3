"""Turn the readings of cumulative counters into increments, looking only backwards."""

import numpy as np

from elman_engine.kernels.compiling import kernel
from elman_engine.streaming import Floats, Integers

# Three numbers are carried per counter: its last reading, the level that it last fell from, and these flags.
SEEN, SILENT, FELL, STUCK, RESTARTS = 1, 2, 4, 8, 16


@kernel
def increments(values: Floats, column: int, bounds: Integers, carry: Floats, at: int) -> None:
    """Replace one column by its increments, and update `carry[:, at : at + 3]`.

    An increment is known only between two readings in a row. A fall is a dip or a restart, which only later readings
    tell apart: the fall is missing either way, and so is the jump back up that ends a dip. While the counter rests at
    the level that it fell to, it counts as dipping, unless it has been seen to restart before.
    """
    for series in range(len(bounds) - 1):
        last, peak, flags = carry[series, at], carry[series, at + 1], int(carry[series, at + 2])
        for row in range(bounds[series], bounds[series + 1]):
            reading = values[row, column]
            if np.isnan(reading):
                flags |= SILENT
                continue
            rise, known = reading - last, flags & (SEEN | SILENT) == SEEN
            if flags & SEEN and rise < 0:
                peak = peak if flags & STUCK else last
                flags, known = flags | FELL | STUCK, False
            elif flags & FELL and reading >= peak:
                # A counter that restarts each day passes its old level too, but by an ordinary step.
                known = known and not flags & STUCK and rise < peak / 2
                flags &= ~(FELL | STUCK)
            elif flags & STUCK and rise > 0:
                flags = flags & ~STUCK | RESTARTS
            elif flags & STUCK:
                known = known and flags & RESTARTS != 0
            values[row, column] = rise if known else np.nan
            last, flags = reading, flags & ~SILENT | SEEN
        carry[series, at], carry[series, at + 1], carry[series, at + 2] = last, peak, flags
