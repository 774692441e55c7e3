"""Find the step of each reading, also where its local time happens twice."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from service.datasets.grid import Grid
from service.datasets.rules import SINGLE_ID
from service.errors import InvalidData, ServiceError
from service.sessions.entries import CELLS, Entry
from service.sessions.layout import Cell
from service.sessions.live import Live
from service.sessions.tasks import Reading, Task

# A device with a wrong clock must not drag its session into the future, where every true reading is late.
MAX_AHEAD_DAYS = 31
MIN_AHEAD_STEPS = 12
MAX_AHEAD_WITHOUT_TIMES = 10_000
_MANY_READINGS = 8  # from which it pays to place their times together


def place(live: Live, task: Task) -> int | None:
    """Read each row's values and time. Return the session's phase, which its first reading settles."""
    layout, latest = live.layout, live.last_step
    phase = None if latest is None else live.phase
    series = live.unique_id if live.revision_id and live.unique_id != SINGLE_ID else None
    placed = None
    for reading in task.readings:
        if placed is None and phase is not None and len(task.readings) >= _MANY_READINGS:
            placed = layout.place_many((reading.row for reading in task.readings), phase)
        try:
            if (named := reading.row.get("unique_id")) is not None and str(named) != (series := series or str(named)):
                raise InvalidData(f"This row is of another series than {series!r}. Send each to its own session.")
            reading.cells, ds = layout.cells(reading.row), reading.row.get("ds")
            if ds is None:
                own_phase, reading.step = _next_step(live, phase, latest)
            elif placed and phase is not None and (found := placed.get(str(ds))):
                own_phase, (reading.step, reading.ds) = phase, found
            else:
                steps, own_phase = layout.place(ds, phase)
                reading.step, reading.later_step = steps[0], steps[1] if len(steps) > 1 else None
            if latest is None or reading.step > latest:
                if latest is None or reading.step > latest + MIN_AHEAD_STEPS:
                    _refuse_far_future(live, ds, reading.step, own_phase, latest)
                phase, latest = own_phase, reading.step
        except ServiceError as error:
            reading.error = error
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
    today, ahead = _today(grid, phase, int(time.time()))
    if step > max(today, today if latest is None else latest) + ahead:
        raise InvalidData(
            f"{ds} is past the limit of {MAX_AHEAD_DAYS} days (or {MIN_AHEAD_STEPS} steps) after both today and "
            "the session's latest reading. Check the device's clock.",
            code="too_far_ahead",
        )


@lru_cache(maxsize=256)
def _today(grid: Grid, phase: int, now: int) -> tuple[int, int]:
    """The present step, and how many more a reading may be ahead."""
    today = grid.step_at(now, phase)
    return today, max(MIN_AHEAD_STEPS, grid.step_at(now + MAX_AHEAD_DAYS * 86_400, phase) - today)


def pair_repeated_times(live: Live, readings: Sequence[Reading]) -> None:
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
                reading.error = _ambiguous(live, reading)


def choose_step(
    live: Live, reading: Reading, later: int, latest: int | None, held: dict[int, Entry], replace: bool
) -> int:
    """Place a repeated local time by what the session has seen. A second reading never passes for a retry."""
    earlier = reading.step
    if latest is None or latest < earlier:
        return earlier
    same_earlier, same_later = (_matches(reading.cells, held.get(step)) for step in (earlier, later))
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


def _matches(cells: Sequence[Cell], stored: Entry | None) -> bool | None:
    if stored is None or all(old is None for old in stored[CELLS:]):
        return None
    return all(new is None or new == old for old, new in zip(stored[CELLS:], cells, strict=True))
