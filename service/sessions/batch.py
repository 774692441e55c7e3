"""Serve many tasks inside one transaction, stepping their sessions through the network together."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from service.errors import InvalidData, ServiceError
from service.models.store import LoadedVersion, VersionCache
from service.sessions import intake, replies, stepping
from service.sessions.entries import ANSWER
from service.sessions.live import Cache, Live, absences, save
from service.sessions.tasks import Task, Turn

# Few enough that their states stay in the processor's cache between gathering and stepping.
_SESSIONS_AT_ONCE = 256
# Rebuilds can take long, and other readings and writers wait for the transaction.
_SECONDS_PER_COMMIT = 0.25


def serve(
    db: sa.Connection, tasks: Sequence[Task], cache: Cache, versions: VersionCache, writes: bool
) -> tuple[list[Live], list[Task]]:
    """Carry out tasks in order. Return their sessions, to cache after the commit, and the tasks left for the next."""
    lives = cache.take(db, names := {task.session for task in tasks}, lock=writes)
    if len(lives) < len(names):
        errors = absences(db, names - lives.keys())
        for task in tasks:
            task.error = errors.get(task.session)
    lengths = [live.entries for live in lives.values()]
    waves, deadline = _waves(tasks, lives), time.monotonic() + _SECONDS_PER_COMMIT
    for turns in waves:
        _serve_wave(db, versions.get(db, turns[0][1].version_id), turns)
        if time.monotonic() > deadline:
            break
    save(db, [live for live, length in zip(lives.values(), lengths, strict=True) if live.entries != length])
    return list(lives.values()), [task for turns in waves for task, _ in turns]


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
    changes = intake.take_in(db, version.model, turns)
    streams = stepping.apply(db, version, [live for _, live in turns], changes)
    for (task, _), entries in zip(turns, changes, strict=True):
        for reading in task.readings:
            if reading.error is None and (entry := entries.get(reading.step)):
                reading.answer = entry[ANSWER]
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
