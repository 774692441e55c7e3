"""Decide what each reading is to its session: new, late, a retry or a conflict."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Model
from service.errors import Conflict, InvalidData, Overloaded, ServiceError
from service.sessions import log, placing
from service.sessions.entries import ANSWER, ASSUMED, CELLS, STEP, Entry
from service.sessions.history import Histories
from service.sessions.live import Live
from service.sessions.rebuilding import oldest_step
from service.sessions.tasks import MAX_SKIPPED_PER_REQUEST, MAX_SKIPPED_PER_SESSION, Reading, Task, Turn

Changes = dict[int, Entry]  # by step


def take_in(db: sa.Connection, model: Model, turns: Sequence[Turn]) -> list[Changes]:
    """Give every reading its outcome. Return, for each turn, the entries that its session is to log."""
    phases = [None if task.error else placing.place(live, task) for task, live in turns]
    held = _held_entries(db, turns)
    changes: list[Changes] = []
    for (task, live), phase in zip(turns, phases, strict=True):
        entries = {} if phase is None else _judge(model, live, task, phase, held.get(live.id, {}))
        if not task.terms.per_row and (error := _first_error(task.readings)):
            task.error, entries = error, {}
        if entries and phase is not None:
            live.phase = phase
        changes.append(entries)
    return changes


def _first_error(readings: Sequence[Reading]) -> ServiceError | None:
    for i, reading in enumerate(readings):
        if error := reading.error:
            return type(error)(f"observations[{i}]: {error.detail}", code=error.code)
    return None


def _held_entries(db: sa.Connection, turns: Sequence[Turn]) -> dict[int, Changes]:
    """What each session holds for the steps that its task sends again. Most retries are found in the tail."""
    held, wanted = {}, []
    for task, live in turns:
        if task.error is None and (steps := _earlier_steps(live, task)):
            held[live.id] = recent = {entry[STEP]: entry for entry in log.tail(live)}
            if older := [step for step in steps if step not in recent]:
                wanted.append((live, np.array(sorted(set(older)))))
    if wanted:
        histories = Histories(db, [(live, int(sought[0]), int(sought[-1])) for live, sought in wanted])
        for live, sought in wanted:
            held[live.id] |= histories.entries(live, sought)
    return held


def _earlier_steps(live: Live, task: Task) -> list[int]:
    latest = live.last_step
    if latest is None:
        return []
    steps = []
    for reading in task.readings:
        if reading.step <= latest and reading.error is None:
            steps.append(reading.step)
            if reading.later_step is not None and reading.later_step <= latest:
                steps.append(reading.later_step)
    return steps


def _judge(model: Model, live: Live, task: Task, phase: int, held: Changes) -> Changes:
    changes: Changes = {}
    if len(task.readings) > 1:
        placing.pair_repeated_times(live, task.readings)
    latest, replace = live.last_step, task.terms.replace
    for reading in task.readings:
        if reading.error is not None:
            continue
        try:
            if reading.later_step is not None:
                reading.step = placing.choose_step(live, reading, reading.later_step, latest, held, replace)
            step, reading.ds = reading.step, reading.ds or live.layout.label(phase, reading.step)
            reading.status = "accepted" if live.last_step is None or step > live.last_step else "late"
            stored = held.get(step)
            entry = [step, None, None, *reading.cells] if stored is None else _merge(live, reading, stored, replace)
        except ServiceError as error:
            reading.error = error
            continue
        if entry is not None:
            held[step] = changes[step] = entry
            if latest is None or step > latest:
                latest = step
            elif live.last_step is not None and step < oldest_step(live.last_step, model):
                reading.status = "too_old"
    if latest is not None and (live.last_step is None or latest > live.last_step + 1):
        _count_gaps(live, task, changes)
    return changes


def _merge(live: Live, reading: Reading, stored: Entry, replace: bool) -> Entry | None:
    """Return the step's new entry, or None for a retry. An empty cell says nothing unless it is to replace."""
    merged, assumed = stored[CELLS:], stored[ASSUMED] or ()
    reading.answer = stored[ANSWER]
    if merged != reading.cells:
        for i, (name, old, new) in enumerate(zip(live.layout.names, stored[CELLS:], reading.cells, strict=True)):
            if old == new or (new is None and not (replace and name in reading.row)):
                continue
            if old is not None and i not in assumed:
                if not replace:
                    raise Conflict(
                        f"{reading.ds} already has {name!r} = {old!r}, not {new!r}. "
                        "Set on_conflict=replace to correct it.",
                        code="changed_value",
                    )
                reading.status = "replaced"
            merged[i] = new
    if merged == stored[CELLS:]:
        reading.status = "duplicate"
        return None
    return [reading.step, stored[ANSWER], [i for i in assumed if reading.cells[i] is None] or None, *merged]


def starts_afresh(live: Live, step: int) -> bool:
    """After so long a silence nothing earlier shows in a forecast, so the gap is not stepped through."""
    return live.last_step is not None and step - live.last_step - 1 > MAX_SKIPPED_PER_SESSION


def _count_gaps(live: Live, task: Task, changes: Changes) -> None:
    """Note the steps that each new reading skips, and take back the readings that skip too many."""
    previous, total = live.last_step, 0
    for reading in sorted(task.readings, key=lambda reading: reading.step):
        if reading.error or (previous is not None and reading.step <= previous):
            continue
        skipped = 0 if previous is None else reading.step - previous - 1
        if previous == live.last_step and starts_afresh(live, reading.step):
            reading.skipped, previous = skipped, reading.step
            continue
        if total + skipped > MAX_SKIPPED_PER_SESSION:
            reading.error = InvalidData(
                f"{reading.ds} is too far from the other readings: the gaps between those of one request "
                f"may add up to {MAX_SKIPPED_PER_SESSION:,} steps. Check the time, or send it alone.",
                code="gap_too_long",
            )
        elif skipped > task.terms.skips_left:
            reading.error = Overloaded(f"One request may skip {MAX_SKIPPED_PER_REQUEST:,} steps. Send this row again.")
        else:
            task.terms.skips_left -= skipped
            reading.skipped, previous, total = skipped, reading.step, total + skipped
            continue
        changes.pop(reading.step, None)
