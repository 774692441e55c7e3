"""A session's history: its opening rows, overlaid by its log."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Floats, Integers
from service.datasets import store
from service.sessions import log
from service.sessions.entries import STEP, Entry, of_matrix
from service.sessions.live import Live
from service.sessions.log import Span

EARLIEST, LATEST = -(2**62), 2**62


class Histories:
    """Parts of many sessions' histories, fetched in a few queries. Ask for steps within the spans given."""

    def __init__(self, db: sa.Connection, spans: Sequence[Span]) -> None:
        self.log = log.Excerpt(db, spans)
        self._opening: dict[int, tuple[int, Floats]] = {}
        wanted: dict[int, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
        for live, first, last in spans:
            if live.revision_id is not None and live.opening_step is not None and first <= live.opening_step:
                wanted[live.revision_id][live.unique_id].append((live, first, min(last, live.opening_step)))
        for revision_id, by_series in wanted.items():
            _, firsts, lasts = zip(*chain.from_iterable(by_series.values()), strict=True)
            steps = min(firsts), max(lasts) + 1
            for series in store.read_series(db, store.revision(db, revision_id), list(by_series), steps):
                for live, first, last in by_series[series.unique_id]:
                    self._opening[live.id] = _cut(series.first_step, series.values, first, last)

    def numbers(self, live: Live, first: int, last: int) -> tuple[Integers, Floats]:
        """Steps and their raw values. Where a step is repeated, its last row holds."""
        start, opening = _cut(*self._opening_rows(live), first, last)
        steps, logged = self.log.numbers(live, first, last)
        return np.concatenate([np.arange(start, start + len(opening)), steps]), np.concatenate([opening, logged])

    def entries(self, live: Live, steps: Integers) -> dict[int, Entry]:
        """The entry that holds for each of some steps, which rise."""
        if not len(steps):
            return {}
        start, opening = self._opening_rows(live)
        within = steps[(steps >= start) & (steps < start + len(opening))]
        opened = of_matrix(live.layout, within.tolist(), opening[within - start])
        return {entry[STEP]: entry for entry in opened + self.log.entries(live, steps)}

    def _opening_rows(self, live: Live) -> tuple[int, Floats]:
        return self._opening.get(live.id) or (0, np.empty((0, len(live.layout.names))))


def _cut(start: int, values: Floats, first: int, last: int) -> tuple[int, Floats]:
    low = min(max(0, first - start), len(values))
    part = values[low : max(low, last - start + 1)]
    # A copy lets go of the rest of a long series.
    return start + low, part if len(part) == len(values) else part.copy()
