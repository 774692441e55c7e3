"""Rebuild a session's state from a snapshot and the log.

A state that is rebuilt after a restart equals, to the last bit, the one that was lost. Either it
descends from a snapshot or from the opening rows, and the rebuild takes the same path, or it is saved
with the session's next reading.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import TypeVar

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Floats, Integers, Model
from service.datasets.parallel import in_parallel
from service.db.rows import ManyRows
from service.db.tables.sessions import snapshots
from service.models.store import LoadedVersion
from service.sessions import log
from service.sessions.entries import STEP
from service.sessions.history import EARLIEST, Histories
from service.sessions.live import Live, State
from service.sessions.snapshots import KEPT_STEPS, SNAPSHOT_STEPS, is_due
from service.sessions.streams import Streams, Stretches

_MIN_REPLAY_STEPS = 10_000
_LONG_REPLAY_STEPS = 2000
# A fetch is sized by the steps that it may hold, and a replay by those that it turns out to.
_CELLS_PER_FETCH = 4_000_000
_ROWS_PER_REPLAY = 200_000

ItemT = TypeVar("ItemT")

_key = [snapshots.c.session_id, snapshots.c.step]
_LIST = ManyRows(
    [snapshots.c.session_id],
    lambda given: sa.select(*_key, snapshots.c.version_id, snapshots.c.statistics_key).join(
        given, given.c.session_id == snapshots.c.session_id
    ),
)
_FETCH = ManyRows(
    _key,
    lambda given: sa.select(*_key, snapshots.c.carry, snapshots.c.statistics, snapshots.c.hidden).join(
        given, (given.c.session_id == snapshots.c.session_id) & (given.c.step == snapshots.c.step)
    ),
)


def oldest_step(last_step: int, model: Model) -> int:
    """The first step that a rebuild without a snapshot reads. Nothing older shows in a forecast."""
    return last_step - max(model.history_steps, _MIN_REPLAY_STEPS)


@dataclass(slots=True)
class _Plan:
    live: Live
    last_step: int
    first_step: int  # the first to replay
    network_step: int  # the first for which the hidden state is kept up too
    base_step: int = EARLIEST  # of the result; by default, it is saved at the first chance
    start: State | None = None
    from_snapshot: bool = False

    @property
    def length(self) -> int:
        return self.last_step - self.first_step + 1


_Read = tuple[_Plan, Integers, Floats]  # with the steps that have a row, and those rows


def restore(db: sa.Connection, version: LoadedVersion, lives: Sequence[Live]) -> list[tuple[int, State]]:
    """Bring each session that has readings to its current state under `version`.

    Return, by session id, the statistics from near the end of long replays. Saved, they make the next one short.
    """
    behind = [live for live in lives if live.state is None or live.state_entries is not None]
    if not behind:
        return []
    most_steps = _CELLS_PER_FETCH // max(2, len(behind[0].layout.names))
    fetched = (
        (plans, Histories(db, [(p.live, p.first_step, p.last_step) for p in plans if p.first_step <= p.last_step]))
        for plans in _groups(_plans(db, version, behind), attrgetter("length"), most_steps)
    )
    return list(chain.from_iterable(in_parallel(lambda group: _replay(version, *group), fetched)))


def _plans(db: sa.Connection, version: LoadedVersion, lives: Sequence[Live]) -> list[_Plan]:
    saved = defaultdict(list)
    for key, step, version_id, statistics_key in _LIST.run(db, [(live.id,) for live in lives]):
        if statistics_key == version.model.statistics_key:
            saved[key].append((step, version_id))
    plans = {
        live.id: _plan(version, live, live.last_step, saved[live.id]) for live in lives if live.last_step is not None
    }
    if wanted := [(key, plan.first_step - 1) for key, plan in plans.items() if plan.from_snapshot]:
        for key, step, carry, statistics, hidden in _FETCH.run(db, wanted):
            usable_hidden = hidden if plans[key].network_step == EARLIEST else b""
            plans[key].start = State(step, carry, statistics, usable_hidden, step)
    return list(plans.values())


def _plan(version: LoadedVersion, live: Live, last_step: int, saved: Sequence[tuple[int, int | None]]) -> _Plan:
    """Start from the cached state, this version's snapshot, any version's statistics, or nothing, in that order."""
    model = version.model
    own = max((step for step, version_id in saved if version_id == version.id), default=EARLIEST)
    if (cached := _still_valid(live)) and cached.base_step >= own:
        return _Plan(live, last_step, cached.step + 1, EARLIEST, cached.base_step, cached)
    oldest, warm = oldest_step(last_step, model), last_step - model.warmup_steps
    if own >= oldest:
        return _Plan(live, last_step, own + 1, EARLIEST, own, from_snapshot=True)
    if (opened := live.opening_step) is None:
        # One that is too young to have been saved is replayed whole.
        plan = _Plan(live, last_step, oldest, warm - SNAPSHOT_STEPS)
    elif is_due(live.id, last_step, opened):
        plan = _Plan(live, last_step, oldest, warm)
    else:
        plan = _Plan(live, last_step, oldest_step(opened, model), opened - model.warmup_steps, opened)
    if old_enough := [step for step, _ in saved if oldest <= step < plan.network_step]:
        return replace(plan, first_step=max(old_enough) + 1, from_snapshot=True)
    return plan


def _still_valid(live: Live) -> State | None:
    """The cached state, if all that another process has logged since lies after it."""
    state, seen, live.state_entries = live.state, live.state_entries, None
    if state is None or seen is None or not 0 < live.entries - seen <= len(tail := log.tail(live)):
        return None
    return state if all(entry[STEP] > state.step for entry in tail[seen - live.entries :]) else None


def _groups(items: Iterable[ItemT], size: Callable[[ItemT], int], most: int) -> Iterator[list[ItemT]]:
    group: list[ItemT] = []
    total = 0
    for item in items:
        group.append(item)
        if (total := total + size(item)) > most:
            yield group
            group, total = [], 0
    if group:
        yield group


def _replay(version: LoadedVersion, plans: Sequence[_Plan], histories: Histories) -> list[tuple[int, State]]:
    groups = _groups((_read(plan, histories) for plan in plans), lambda read: read[0].length, _ROWS_PER_REPLAY)
    return [saved for group in groups for saved in _replay_together(version, group)]


def _read(plan: _Plan, histories: Histories) -> _Read:
    steps, raw = histories.numbers(plan.live, plan.first_step, plan.last_step)
    # A state that has seen nothing starts at the first reading.
    return plan if plan.start else replace(plan, first_step=int(steps.min(initial=plan.last_step))), steps, raw


def _replay_together(version: LoadedVersion, group: Sequence[_Read]) -> list[tuple[int, State]]:
    plans, own_steps, own_rows = zip(*group, strict=True)
    slots = np.arange(len(plans))
    phases, first_steps, last_steps, network_steps = np.array(
        [(plan.live.phase, plan.first_step, plan.last_step, plan.network_step) for plan in plans]
    ).T
    owners = slots.repeat([len(steps) for steps in own_steps])
    steps, raw = np.concatenate(own_steps), np.concatenate(own_rows)
    streams = Streams(version, plans[0].live.layout, [plan.start for plan in plans])
    stretches = Stretches(slots, phases, first_steps, last_steps, owners, steps, raw)
    pauses = np.minimum(last_steps - KEPT_STEPS, network_steps - 1)
    statistics = []
    if (long := pauses - first_steps > _LONG_REPLAY_STEPS).any():
        pauses = np.where(long, pauses, first_steps - 1)
        streams.absorb(stretches.between(first_steps, pauses), network_steps)
        for slot in long.nonzero()[0].tolist():
            statistics.append((plans[slot].live.id, replace(streams.state(slot, int(pauses[slot]), 0), hidden=b"")))
        stretches = stretches.between(pauses + 1, last_steps)
    streams.absorb(stretches, network_steps)
    for slot, plan in enumerate(plans):
        plan.live.state = streams.state(slot, plan.last_step, plan.base_step)
    return statistics
