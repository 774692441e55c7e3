"""A session's history: its opening rows, overlaid by its log."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Floats, Integers
from service.datasets import store
from service.sessions import log
from service.sessions.live import Live

EARLIEST, LATEST = -(2**62), 2**62

Span = tuple[Live, int, int]  # a session, a first step and a last step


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
            for series in store.read_series(db, store.revision(db, revision_id), list(by_series)):
                for live, first, last in by_series[series.unique_id]:
                    self._opening[live.id] = _cut(series.first_step, series.values, first, last)

    def numbers(self, live: Live, first: int, last: int) -> tuple[Integers, Floats]:
        """Steps and their raw values. Where a step is repeated, its last row holds."""
        start, opening = self._opening_rows(live, first, last)
        entries = self.log.entries(live, first, last)
        logged_steps = np.array([entry[0] for entry in entries], dtype=np.int64)
        steps = np.concatenate([np.arange(start, start + len(opening)), logged_steps])
        return steps, np.concatenate([opening, live.layout.matrix([entry[2:] for entry in entries])])

    def entries(self, live: Live, first: int, last: int) -> dict[int, log.Entry]:
        """The entry that holds for each step."""
        start, opening = self._opening_rows(live, first, last)
        held = {step: [step, None, *cells] for step, cells in enumerate(live.layout.rows(opening), start)}
        return held | {entry[0]: entry for entry in self.log.entries(live, first, last)}

    def _opening_rows(self, live: Live, first: int, last: int) -> tuple[int, Floats]:
        start, values = self._opening.get(live.id, (0, np.empty((0, len(live.layout.names)))))
        return _cut(start, values, first, last)


def _cut(start: int, values: Floats, first: int, last: int) -> tuple[int, Floats]:
    low = min(max(0, first - start), len(values))
    part = values[low : max(low, last - start + 1)]
    # A copy lets go of the rest of a long series.
    return start + low, part if len(part) == len(values) else part.copy()
