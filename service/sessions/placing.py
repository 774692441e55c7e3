"""Find the step of each reading, also where its local time happens twice."""

import time
from collections import defaultdict
from collections.abc import Sequence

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
                is_placed = task.phase is not None and phase in (None, task.phase)
                steps, found_phase = ((reading.step,), task.phase or 0) if is_placed else layout.place(ds, phase)
                if latest is None or steps[0] > latest + MIN_AHEAD_STEPS:
                    _refuse_far_future(live, ds, steps[0], found_phase, latest)
                phase, reading.step = found_phase, steps[0]
                if len(steps) > 1:
                    reading.later_step = steps[1]
            if latest is None or reading.step > latest:
                latest = reading.step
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
    now = time.time()
    today = grid.step_at(now, phase)
    ahead = max(MIN_AHEAD_STEPS, grid.step_at(now + MAX_AHEAD_DAYS * 86_400, phase) - today)
    if step > max(today, today if latest is None else latest) + ahead:
        raise InvalidData(
            f"{ds} is past the limit of {MAX_AHEAD_DAYS} days (or {MIN_AHEAD_STEPS} steps) after both today and "
            "the session's latest reading. Check the device's clock.",
            code="too_far_ahead",
        )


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
