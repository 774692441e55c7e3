"""Shape what a task is answered with, forecast included."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Floats
from service.errors import InvalidData
from service.sessions import future, log
from service.sessions.layout import Cells, Label
from service.sessions.live import Live
from service.sessions.streams import Streams
from service.sessions.tasks import Reading, Task, Wanted

if TYPE_CHECKING:
    from elman_engine.forecast.model import Forecaster
    from elman_engine.sequence.model import SequenceModel

ENTRIES_PER_EVENT = 10_000

Turn = tuple[Task, Live]


def answer(db: sa.Connection, streams: Streams, turns: Sequence[Turn]) -> None:
    """Set the reply of each task that wants one. Turn i has slot i of `streams`."""
    version = streams.version
    by_wanted = defaultdict(list)
    for slot, (task, live) in enumerate(turns):
        if task.error is None and (wanted := task.terms.wanted):
            cutoff = None if live.last_step is None else live.layout.label(live.phase, live.last_step)
            task.reply = {"session": live.name, "model": version.name, "version": version.number, "cutoff": cutoff}
            task.reply["timezone"] = live.layout.rules.grid.timezone
            if task.after is not None:
                # A position past the end is from before the session was reset.
                entries, task.reached = log.after(db, live, min(task.after, live.entries), ENTRIES_PER_EVENT)
                task.reply["observations"] = table(live, entries)
            by_wanted[wanted].append(slot)
    for wanted, slots in by_wanted.items():
        if version.model.kind == "forecast":
            _add_forecasts(db, version.model, streams, turns, slots, wanted)
        else:
            for slot in slots:
                _add_outputs(version.model, turns[slot][0])


def _add_forecasts(
    db: sa.Connection, model: "Forecaster", streams: Streams, turns: Sequence[Turn], slots: list[int], wanted: Wanted
) -> None:
    h = wanted.bands.horizon(model.h)
    started: list[Turn] = []
    positions = []
    for slot in slots:
        task, live = turns[slot]
        if live.last_step is None:
            _reply(task).update(forecast=None, warming_up=True)
        else:
            started.append(turns[slot])
            positions.append((slot, live.phase, live.last_step + 1))
    if not started:
        return
    layout = streams.layout
    labels = [layout.labels(phase, first_step, h) for _, phase, first_step in positions]
    chosen, phases, first_steps = np.array(positions).T.copy()
    clock = layout.rules.grid.clock(first_steps[:, None] + np.arange(h), phases[:, None])
    known = _known_future(db, model, started, first_steps.tolist(), labels) if model.roles.futr_exog_list else None
    values = model.forecast(streams.states, chosen, clock, known, wanted.quantiles, h).transpose(0, 2, 1).copy()
    warming_up = model.warming_up(streams.states, chosen).tolist()
    for (task, _), ds, columns, warming in zip(started, labels, values, warming_up, strict=True):
        _reply(task).update(forecast=dict(zip(wanted.names, (ds, *columns), strict=True)), warming_up=warming)


def _known_future(
    db: sa.Connection, model: "Forecaster", turns: Sequence[Turn], first_steps: list[int], labels: list[Sequence[Label]]
) -> Floats:
    """Gather (sessions, h, known-future columns), and name in each reply the values that are missing."""
    spans = [
        (live, range(first, first + len(ds)), ds)
        for (_, live), first, ds in zip(turns, first_steps, labels, strict=True)
    ]
    futures = future.Futures(db, spans)
    columns = [column for name in model.roles.futr_exog_list for column in model.columns if column.name == name]
    made: dict[object, tuple[Floats, dict[str, list[Label]]]] = {}
    gathered = []
    for (task, _), (live, steps, times) in zip(turns, spans, strict=True):
        # Sessions with no values of their own have the same future at the same time.
        key = live.id if task.what_if or futures.has_own(live) else (live.phase, steps.start)
        if key not in made:
            rows = {step: futures.at(live, step, ds) for step, ds in zip(steps, times, strict=True)}
            _suppose(task, live, model, rows)
            cells: list[Cells] = [[row.get(name) for name in live.layout.names] for row in rows.values()]
            values = live.layout.rules.select(live.layout.matrix(cells), columns)
            gaps = {
                c.name: [times[i] for i in np.isnan(v).nonzero()[0]] for c, v in zip(columns, values.T, strict=True)
            }
            made[key] = values, {name: missing for name, missing in gaps.items() if missing}
        values, missing = made[key]
        gathered.append(values)
        if missing:
            _reply(task)["missing_future"] = missing
    return np.stack(gathered)


def _suppose(task: Task, live: Live, model: "Forecaster", rows: dict[int, future.Values]) -> None:
    """Lay a what-if's values over the stored ones."""
    try:
        for _, step, values in future.read_rows(live.layout, task.what_if or [], live.phase):
            if unused := [name for name in values if name not in model.roles.futr_exog_list]:
                raise InvalidData(f"{unused[0]!r} is not in the model's futr_exog_list, so it would change nothing.")
            if step in rows:
                rows[step] = rows[step] | values
    except InvalidData as error:
        task.error = error


def _add_outputs(model: "SequenceModel", task: Task) -> None:
    """A retry gets the outputs that were first given. A late reading has none."""
    width = len(model.answer_names)
    answered = [reading for reading in task.readings if reading.answer and len(reading.answer) == width]
    answers = np.array([reading.answer for reading in answered], dtype=np.float64).reshape(-1, width)
    _reply(task).update(model.describe(answers), ds=[reading.ds for reading in answered])


def _reply(task: Task) -> dict[str, Any]:
    assert task.reply is not None
    return task.reply


def table(live: Live, entries: Sequence[log.Entry]) -> dict[str, Any]:
    """Log entries as an object of columns."""
    steps = np.array([entry[0] for entry in entries], dtype=np.int64)
    columns = {name: [entry[i] for entry in entries] for i, name in enumerate(live.layout.names, 2)}
    flags = [_anomaly(entry[1]) for entry in entries]
    return {
        "ds": live.layout.rules.grid.labels(steps, live.phase),
        "anomaly_score": [score for score, _ in flags],
        "anomaly": [flag for _, flag in flags],
        **columns,
    }


def _anomaly(answer: list[Any] | None) -> Sequence[Any]:
    """The score and the flag of a forecaster's answer. A sequence model's answer holds numbers only."""
    return answer if answer and isinstance(answer[-1], bool) else (None, False)


def tally(readings: Sequence[Reading]) -> dict[str, Any]:
    """Count what became of readings. `accepted` is all that was logged."""
    counts = {"accepted": 0, "duplicates": 0, "late": 0, "replaced": 0, "too_old": 0, "skipped": 0}
    for reading in readings:
        if reading.status == "duplicate":
            counts["duplicates"] += 1
        elif reading.error is None:
            counts["accepted"] += 1
            counts["skipped"] += reading.skipped
            if reading.status != "accepted":
                counts[reading.status] += 1
    return counts


def observed(task: Task) -> dict[str, Any]:
    """The reply to observations for one session."""
    highest, anomalies = None, []
    for reading in task.readings:
        score, anomaly = _anomaly(reading.answer)
        if score is not None and (highest is None or score > highest):
            highest = score
        if anomaly:
            anomalies.append(reading.ds)
    scores = {"anomaly_score": highest, "anomaly": bool(anomalies), "anomalies": anomalies}
    return (task.reply or {"session": task.session}) | tally(task.readings) | scores


def result(session: object, reading: Reading) -> dict[str, Any]:
    """The result of one row of a bulk call."""
    score, anomaly = _anomaly(reading.answer)
    return {
        "session": session,
        "ds": reading.ds,
        "status": reading.status,
        "skipped": reading.skipped,
        "anomaly_score": score,
        "anomaly": anomaly,
    }
