"""Decide what each observation means: its step, and whether it is new, late, a retry or a conflict."""

import time
from collections import defaultdict
from collections.abc import Sequence

from service.datasets.rules import SINGLE_ID
from service.errors import Conflict, InvalidData, Overloaded, ServiceError
from service.sessions.layout import Cells
from service.sessions.live import Live
from service.sessions.log import Entry
from service.sessions.tasks import MAX_SKIPPED_PER_REQUEST, MAX_SKIPPED_PER_SESSION, Reading, Task

# A device with a wrong clock must not drag its session into the future, where every true reading is late.
MAX_AHEAD_DAYS = 31
MIN_AHEAD_STEPS = 12
MAX_AHEAD_WITHOUT_TIMES = 10_000


def place(live: Live, task: Task) -> int | None:
    """Read each row's values and time. Return the session's phase, which its first reading settles."""
    layout, latest = live.layout, live.last_step
    phase = None if latest is None else live.phase
    series = live.unique_id if live.revision_id and live.unique_id != SINGLE_ID else None
    for reading in task.readings:
        try:
            if (named := reading.row.get("unique_id")) is not None and str(named) != (series := series or str(named)):
                raise InvalidData(f"This row is of another series than {series!r}. Send each to its own session.")
            reading.cells = layout.cells(reading.row)
            if (ds := reading.row.get("ds")) is None:
                phase, reading.step = _next_step(live, phase, latest)
            else:
                steps, found_phase = layout.place(ds, phase)
                if latest is None or steps[0] > latest + MIN_AHEAD_STEPS:
                    _refuse_far_future(live, ds, steps[0], found_phase, latest)
                phase, reading.step = found_phase, steps[0]
                if len(steps) > 1:
                    reading.later_step = steps[1]
            if latest is None or reading.step > latest:
                latest = reading.step
        except ServiceError as error:
            reading.status, reading.error = "error", error
    return phase


def _next_step(live: Live, phase: int | None, latest: int | None) -> tuple[int, int]:
    if phase is not None and latest is not None:
        return phase, latest + 1
    if live.layout.rules.grid.has_times:
        raise InvalidData("The first reading of a session needs a `ds`.", code="missing_ds")
    return 0, 0


def _refuse_far_future(live: Live, ds: object, step: int, phase: int, latest: int | None) -> None:
    grid = live.layout.rules.grid
    if not grid.has_times:
        if latest is not None and step > latest + MAX_AHEAD_WITHOUT_TIMES:
            raise InvalidData(
                f"{ds} is past the limit of {MAX_AHEAD_WITHOUT_TIMES:,} steps after the latest, {latest}. Check `ds`.",
                code="too_far_ahead",
            )
        return
    now = time.time()
    today = grid.step_at(now, phase)
    ahead = max(MIN_AHEAD_STEPS, grid.step_at(now + MAX_AHEAD_DAYS * 86_400, phase) - today)
    if step > max(today, today if latest is None else latest) + ahead:
        raise InvalidData(
            f"{ds} is past the limit of {MAX_AHEAD_DAYS} days (or {MIN_AHEAD_STEPS} steps) after both today and "
            "the session's latest reading. Check the device's clock.",
            code="too_far_ahead",
        )


def earlier_steps(live: Live, task: Task) -> list[int]:
    """The steps, up to the session's latest, whose stored values `judge` needs."""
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


def judge(live: Live, task: Task, phase: int, held: dict[int, Entry], oldest_step: int | None) -> dict[int, Entry]:
    """Give each reading its status, and return the entries to log, by step.

    `held` has the stored entries for `earlier_steps`. No reading before `oldest_step` shows in a forecast.
    """
    changes: dict[int, Entry] = {}
    if len(task.readings) > 1:
        _pair_repeated_times(live, task.readings)
    latest = live.last_step
    for reading in task.readings:
        if reading.error is not None:
            continue
        try:
            if reading.later_step is not None:
                reading.step = _choose_step(live, reading, reading.later_step, latest, held, task.terms.replace)
            entry = _merge(live, reading, phase, held.get(reading.step), task.terms.replace)
        except ServiceError as error:
            reading.status, reading.error = "error", error
            continue
        if entry is not None:
            held[reading.step] = changes[reading.step] = entry
            if oldest_step is not None and reading.step < oldest_step:
                reading.status = "too_old"
            if latest is None or reading.step > latest:
                latest = reading.step
    if latest is not None and (live.last_step is None or latest > live.last_step + 1):
        _count_gaps(live, task, changes)
    return changes


def _merge(live: Live, reading: Reading, phase: int, stored: Entry | None, replace: bool) -> Entry | None:
    """Return the step's new entry, or None for a retry. An empty cell says nothing unless it is to replace."""
    cells, step = reading.cells or [], reading.step
    behind = live.last_step is not None and step <= live.last_step
    reading.status = "late" if behind else "accepted"
    if stored is None:
        return [step, None, *cells]
    merged = stored[2:]
    for i, (old, new) in enumerate(zip(stored[2:], cells, strict=True)):
        name = live.layout.names[i]
        if old == new or (new is None and not (replace and name in reading.row)):
            continue
        if old is not None:
            if not replace:
                raise Conflict(
                    f"{live.layout.label(phase, step)} already has {name!r} = {old!r}, not {new!r}. "
                    "Send on_conflict=replace to correct it.",
                    code="changed_value",
                )
            reading.status = "replaced"
        merged[i] = new
    reading.answer = stored[1]
    if merged == stored[2:]:
        reading.status = "duplicate"
        return None
    return [step, stored[1], *merged]


def _pair_repeated_times(live: Live, readings: Sequence[Reading]) -> None:
    """A local time that one request holds twice is both of its steps, in the order that the request runs in."""
    repeats = defaultdict(list)
    for reading in readings:
        if reading.later_step is not None:
            repeats[reading.step, reading.later_step].append(reading)
    if not repeats:
        return
    plain = [reading.step for reading in readings if reading.later_step is None and reading.error is None]
    # Each repeated time counts once, where it first shows.
    orders = [plain, [step for step, _ in repeats]]
    forwards = all(steps == sorted(steps) for steps in orders)
    backwards = all(steps == sorted(steps, reverse=True) for steps in orders)
    for (_, later_step), pair in repeats.items():
        if len(pair) != 2:
            continue
        if forwards or backwards:
            pair[forwards].step = later_step
            pair[0].later_step = pair[1].later_step = None
        else:
            for reading in pair:
                reading.status, reading.error = "error", _ambiguous(live, reading)


def _choose_step(
    live: Live, reading: Reading, later: int, latest: int | None, held: dict[int, Entry], replace: bool
) -> int:
    """Place a repeated local time by what the session has seen. A second reading never passes for a retry."""
    earlier = reading.step
    if latest is None or latest < earlier:
        return earlier
    same_earlier, same_later = (_matches(reading.cells or [], held.get(step)) for step in (earlier, later))
    if same_later:
        return later
    if same_earlier is None:
        if same_later is not None:
            return earlier
        if latest == later - 1:
            return later
    elif same_earlier and same_later is not None:
        return earlier
    elif not same_earlier and same_later is None and not replace:
        return later
    raise _ambiguous(live, reading)


def _ambiguous(live: Live, reading: Reading) -> InvalidData:
    return InvalidData(
        f"{reading.row['ds']} happens twice in {live.layout.rules.grid.timezone}, and the session's readings do not "
        "show which is meant. Send it with its UTC offset.",
        code="ambiguous_time",
    )


def _matches(cells: Cells, stored: Entry | None) -> bool | None:
    if stored is None or all(old is None for old in stored[2:]):
        return None
    return all(new is None or new == old for old, new in zip(stored[2:], cells, strict=True))


def starts_afresh(live: Live, step: int) -> bool:
    """After so long a silence nothing earlier shows in a forecast, so the gap is not stepped through."""
    return live.last_step is not None and step - live.last_step - 1 > MAX_SKIPPED_PER_SESSION


def _count_gaps(live: Live, task: Task, changes: dict[int, Entry]) -> None:
    """Note the steps that each new reading skips, and take back the readings that skip too many."""
    previous, total = live.last_step, 0
    fresh = [reading for reading in task.readings if reading.status in ("accepted", "replaced", "duplicate")]
    for reading in sorted(fresh, key=lambda reading: reading.step):
        if previous is not None and reading.step <= previous:
            continue
        skipped = 0 if previous is None else reading.step - previous - 1
        if previous == live.last_step and starts_afresh(live, reading.step):
            reading.skipped, previous = skipped, reading.step
            continue
        if total + skipped > MAX_SKIPPED_PER_SESSION:
            reading.error = InvalidData(
                f"{reading.row.get('ds')} is too far from the other readings: the gaps between those of one request "
                f"may add up to {MAX_SKIPPED_PER_SESSION:,} steps. Check the time, or send it alone.",
                code="gap_too_long",
            )
        elif skipped > task.terms.skips_left:
            reading.error = Overloaded(f"One request may skip {MAX_SKIPPED_PER_REQUEST:,} steps. Send this row again.")
        else:
            task.terms.skips_left -= skipped
            reading.skipped, previous, total = skipped, reading.step, total + skipped
            continue
        reading.status = "error"
        changes.pop(reading.step, None)
