"""Apply judged entries to their sessions: log them, and bring each state to its session's latest step."""

import time
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from service.models.store import LoadedVersion
from service.sessions import log, rebuilding, scores, snapshots
from service.sessions.entries import ANSWER, ASSUMED, CELLS, STEP, Entry
from service.sessions.future import Futures, known_ahead
from service.sessions.history import EARLIEST
from service.sessions.intake import Changes, starts_afresh
from service.sessions.live import Live
from service.sessions.streams import Streams, Stretches

# A session's slot in the streams, the session, and its new entries in order of step.
_Move = tuple[int, Live, list[Entry]]


def apply(db: sa.Connection, version: LoadedVersion, lives: Sequence[Live], changes: Sequence[Changes]) -> Streams:
    """Return the sessions' states, in order. Each new entry gets the model's answer to it."""
    now = time.time()
    moves = [
        (slot, live, [entries[step] for step in sorted(entries)])
        for slot, (live, entries) in enumerate(zip(lives, changes, strict=True))
        if entries
    ]
    written = [live for _, live, _ in moves]
    for live in written:
        live.active_at = now
    _assume_known_values(db, known_ahead(version), moves)
    moves = _log_late(db, version, moves)
    afresh = {slot for slot, live, entries in moves if starts_afresh(live, entries[0][STEP])}
    for slot in afresh:
        lives[slot].state = lives[slot].state_entries = None
    statistics = rebuilding.restore(db, version, [live for slot, live in enumerate(lives) if slot not in afresh])
    if written:
        snapshots.save(db, version, statistics)
    streams = Streams(version, lives[0].layout, [live.state for live in lives])
    if moves:
        _answer(streams, moves, now)
        _log_new(db, streams, moves)
    snapshots.save_due(db, version, written)
    return streams


def _assume_known_values(db: sa.Connection, names: Sequence[str], moves: Sequence[_Move]) -> None:
    """Where a reading leaves out a known-future column, it takes the value that was stored ahead."""
    if not (names and moves):
        return
    positions = {name: moves[0][1].layout.positions[name] for name in names}
    lacking = [
        ((live, entries[0][STEP], entries[-1][STEP]), entries)
        for _, live, entries in moves
        if any(entry[CELLS + i] is None for entry in entries for i in positions.values())
    ]
    if not lacking:
        return
    futures = Futures(db, [span for span, _ in lacking])
    for name, i in positions.items():
        for span, entries in lacking:
            known = futures.column(span, name)
            for entry in entries:
                if entry[CELLS + i] is None and (cell := known.get(entry[STEP])) is not None:
                    entry[CELLS + i], entry[ASSUMED] = cell, [*(entry[ASSUMED] or ()), i]


def _log_late(db: sa.Connection, version: LoadedVersion, moves: Sequence[_Move]) -> list[_Move]:
    """Log late entries, and rewind their sessions to before the earliest that shows. Return the moves that are left."""
    sealed, rewound = [], []
    for _, live, entries in moves:
        if live.last_step is not None and entries[0][STEP] <= live.last_step:
            late = [entry for entry in entries if entry[STEP] <= live.last_step]
            del entries[: len(late)]
            sealed += log.append(live, late)
            oldest = rebuilding.oldest_step(live.last_step, version.model)
            if late[-1][STEP] >= oldest:
                rewound.append((live, next(entry[STEP] for entry in late if entry[STEP] >= oldest)))
    log.store(db, sealed)
    snapshots.discard(db, rewound)
    return [move for move in moves if move[2]]


def _answer(streams: Streams, moves: Sequence[_Move], now: float) -> None:
    """Step through the entries, and score each against the forecast before it."""
    places = [
        (slot, live.phase, live.state.step + 1 if live.state else entries[0][STEP], entries[-1][STEP], len(entries))
        for slot, live, entries in moves
    ]
    slots, phases, first_steps, last_steps, counts = np.array(places).T.copy()
    flat = [entry for _, _, entries in moves for entry in entries]
    steps, raw = np.array([entry[STEP] for entry in flat]), streams.layout.matrix([entry[CELLS:] for entry in flat])
    owners = np.arange(len(moves)).repeat(counts)
    results = iter(streams.advance(Stretches(slots, phases, first_steps, last_steps, owners, steps, raw)))
    model = streams.version.model
    threshold = model.anomaly_threshold if model.kind == "forecast" else None
    for _, live, entries in moves:
        for entry in entries:
            result = next(results)
            entry[ANSWER] = result[1:] if threshold is None else scores.score(live, result, threshold, now)


def _log_new(db: sa.Connection, streams: Streams, moves: Sequence[_Move]) -> None:
    sealed = []
    for slot, live, entries in moves:
        # A state that starts after a long silence is saved at once, as no rebuild would take the same path.
        base_step = live.state.base_step if live.state else entries[0][STEP] - 1 if live.last_step is None else EARLIEST
        sealed += log.append(live, entries)
        live.state = streams.state(slot, entries[-1][STEP], base_step)
    log.store(db, sealed)
