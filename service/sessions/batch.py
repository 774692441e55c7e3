"""Serve many tasks inside one transaction, stepping their sessions through the network together."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
import sqlalchemy as sa

from service.errors import InvalidData, ServiceError
from service.models.store import LoadedVersion, VersionCache
from service.sessions import intake, log, replies, scores, snapshots
from service.sessions.future import Futures
from service.sessions.history import EARLIEST, Histories
from service.sessions.live import Cache, Live, absences, save
from service.sessions.replies import Turn
from service.sessions.streams import Streams, Stretches
from service.sessions.tasks import Task

# Few enough that their states stay in the processor's cache between gathering and stepping.
_SESSIONS_AT_ONCE = 256

Changes = dict[int, log.Entry]
_step_of = itemgetter(0)


def serve(db: sa.Connection, tasks: Sequence[Task], cache: Cache, versions: VersionCache, writes: bool) -> list[Live]:
    """Carry out the tasks in order. Return their sessions, which go back in the cache once the commit is made."""
    lives = cache.take(db, names := {task.session for task in tasks}, lock=writes)
    if len(lives) < len(names):
        errors = absences(db, names - lives.keys())
        for task in tasks:
            task.error = errors.get(task.session)
    lengths = [live.entries for live in lives.values()]
    for turns in _waves(tasks, lives):
        _serve_wave(db, versions.get(db, turns[0][1].version_id), turns)
    save(db, [live for live, length in zip(lives.values(), lengths, strict=True) if live.entries != length])
    return list(lives.values())


def _waves(tasks: Sequence[Task], lives: dict[str, Live]) -> Iterator[list[Turn]]:
    """Group tasks so that each group has one version, one layout and no session twice. A session's stay in order."""
    groups = defaultdict(list)
    turn: dict[str, int] = {}
    for task in tasks:
        if live := lives.get(task.session):
            turn[task.session] = number = turn.get(task.session, 0) + 1
            groups[number, live.version_id, live.rule_set_id].append((task, live))
    for key in sorted(groups):
        for start in range(0, len(groups[key]), _SESSIONS_AT_ONCE):
            yield groups[key][start : start + _SESSIONS_AT_ONCE]


def _serve_wave(db: sa.Connection, version: LoadedVersion, turns: Sequence[Turn]) -> None:
    _refuse_unfit_requests(version, turns)
    lives = [live for _, live in turns]
    now = time.time()
    changes = _take_in(db, version, turns)
    if version.model.kind == "forecast" and version.model.roles.futr_exog_list:
        _fill_known_values(db, version.model.roles.futr_exog_list, lives, changes)
    written = [live for live, entries in zip(lives, changes, strict=True) if entries]
    for live in written:
        live.active_at = now
    _log_late(db, version, lives, changes)
    snapshots.restore(db, version, lives)
    for live, entries in zip(lives, changes, strict=True):
        if entries and intake.starts_afresh(live, min(entries)):
            live.state = None
    streams = Streams(version, lives[0].layout, [live.state for live in lives])
    if any(changes):
        _advance(db, streams, turns, changes, now)
    snapshots.save_due(db, version, written)
    replies.answer(db, streams, turns)


def _refuse_unfit_requests(version: LoadedVersion, turns: Sequence[Turn]) -> None:
    """Before any reading is taken, since an error must mean that nothing changed."""
    model = version.model
    for task, _ in turns:
        wanted = task.terms.wanted
        try:
            if model.kind != "forecast":
                if not task.readings and task.after is None:
                    raise InvalidData(f"{version} maps inputs to outputs and has no forecast. Send it observations.")
            elif task.what_if and not model.roles.futr_exog_list:
                raise InvalidData(f"{version} has no futr_exog_list, so future values would change nothing.")
            elif wanted and wanted.bands.h:
                wanted.bands.horizon(model.h)
        except ServiceError as error:
            task.error = error


def _take_in(db: sa.Connection, version: LoadedVersion, turns: Sequence[Turn]) -> list[Changes]:
    """Judge every reading. Return, for each turn, the entries that its session is to log."""
    phases = [None if task.error else intake.place(live, task) for task, live in turns]
    held = _held_entries(db, turns)
    changes: list[Changes] = []
    for (task, live), phase in zip(turns, phases, strict=True):
        entries: Changes = {}
        if phase is not None and task.readings:
            stored = held.get(live.id)
            oldest = (
                None
                if stored is None or live.last_step is None
                else snapshots.oldest_step(live.last_step, version.model)
            )
            entries = intake.judge(live, task, phase, stored or {}, oldest)
        for i, reading in enumerate(task.readings):
            if reading.error is None:
                reading.ds = None if phase is None else live.layout.label(phase, reading.step)
            elif not task.terms.per_row:
                error = reading.error
                task.error, entries = type(error)(f"observations[{i}]: {error.detail}", code=error.code), {}
                break
        if entries and phase is not None:
            live.phase = phase
        changes.append(entries)
    return changes


def _held_entries(db: sa.Connection, turns: Sequence[Turn]) -> dict[int, Changes]:
    """What each session holds for the steps that its task sends again. Most retries are found in the tail."""
    held, spans = {}, []
    for task, live in turns:
        if task.error is None and (steps := intake.earlier_steps(live, task)):
            held[live.id] = recent = {entry[0]: entry for entry in log.tail(live)}
            if older := [step for step in steps if step not in recent]:
                spans.append((live, min(older), max(older)))
    if spans:
        histories = Histories(db, spans)
        for live, first, last in spans:
            held[live.id] |= histories.entries(live, first, last)
    return held


def _fill_known_values(db: sa.Connection, names: Sequence[str], lives: Sequence[Live], changes: list[Changes]) -> None:
    """Where a reading leaves out a known-future column, it takes the value that was stored ahead."""
    positions = {name: lives[0].layout.positions[name] + 2 for name in names}
    wanted, lacking = [], []
    for live, entries in zip(lives, changes, strict=True):
        if steps := [step for step, entry in entries.items() if any(entry[i] is None for i in positions.values())]:
            wanted.append((live, steps, [live.layout.label(live.phase, step) for step in steps]))
            lacking.append(entries)
    if not wanted:
        return
    futures = Futures(db, wanted)
    for (live, steps, labels), entries in zip(wanted, lacking, strict=True):
        for step, ds in zip(steps, labels, strict=True):
            known, entry = futures.at(live, step, ds), entries[step]
            for name, i in positions.items():
                if entry[i] is None:
                    entry[i] = known.get(name)


def _log_late(db: sa.Connection, version: LoadedVersion, lives: Sequence[Live], changes: list[Changes]) -> None:
    """Move late entries from `changes` to the log, and rewind their sessions to before the earliest that shows."""
    sealed, rewound = [], []
    for live, entries in zip(lives, changes, strict=True):
        if entries and live.last_step is not None and min(entries) <= live.last_step:
            steps = sorted(step for step in entries if step <= live.last_step)
            sealed += log.append(live, [entries.pop(step) for step in steps])
            oldest = snapshots.oldest_step(live.last_step, version.model)
            if steps[-1] >= oldest:
                rewound.append((live, next(step for step in steps if step >= oldest)))
    log.store(db, sealed)
    snapshots.discard(db, rewound)


def _advance(db: sa.Connection, streams: Streams, turns: Sequence[Turn], changes: list[Changes], now: float) -> None:
    """Step through the new entries, and log each with the model's answer to it."""
    moving: list[tuple[int, Task, Live, list[log.Entry], int]] = []
    positions, owners, flat = [], [], []
    for slot, ((task, live), by_step) in enumerate(zip(turns, changes, strict=True)):
        if by_step:
            entries = sorted(by_step.values(), key=_step_of)
            first_step = entries[0][0] if live.state is None else live.state.step + 1
            owners += [len(moving)] * len(entries)
            flat += entries
            moving.append((slot, task, live, entries, first_step))
            positions.append((slot, live.phase, first_step, entries[-1][0]))
    slots, phases, first_steps, last_steps = np.array(positions).T.copy()
    steps, raw = np.array([entry[0] for entry in flat]), streams.layout.matrix([entry[2:] for entry in flat])
    results = iter(streams.advance(Stretches(slots, phases, first_steps, last_steps, np.array(owners), steps, raw)))

    model = streams.version.model
    threshold = model.anomaly_threshold if model.kind == "forecast" else None
    sealed = []
    for slot, task, live, entries, first_step in moving:
        for entry in entries:
            entry[1] = next(results)[1:] if threshold is None else scores.score(live, next(results), threshold, now)
        for reading in task.readings:
            if reading.error is None and (logged := changes[slot].get(reading.step)):
                reading.answer = logged[1]
        # A state that starts after a long silence is saved at once, as no rebuild would take the same path.
        base_step = live.state.base_step if live.state else first_step - 1 if live.last_step is None else EARLIEST
        sealed += log.append(live, entries)
        live.state = streams.state(slot, entries[-1][0], base_step)
    log.store(db, sealed)
