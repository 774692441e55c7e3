"""Shape what a task is answered with."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from service.sessions import log
from service.sessions.entries import ANSWER, CELLS, STEP, Entry
from service.sessions.forecasting import add_forecasts
from service.sessions.layout import Label
from service.sessions.live import Live
from service.sessions.streams import Streams
from service.sessions.tasks import Reading, Task, Turn

if TYPE_CHECKING:
    from elman_engine.sequence.model import SequenceModel

ENTRIES_PER_EVENT = 10_000


def answer(db: sa.Connection, streams: Streams, turns: Sequence[Turn]) -> None:
    """Set the reply of each task that wants one. Turn i has slot i of `streams`."""
    version, model = streams.version, streams.version.model
    by_wanted = defaultdict(list)
    for slot, (task, live) in enumerate(turns):
        if task.error or not task.terms.wanted:
            continue
        cutoff = None if live.last_step is None else live.layout.label(live.phase, live.last_step)
        task.reply = {"session": live.name, "model": version.name, "version": version.number, "cutoff": cutoff}
        task.reply["timezone"] = live.layout.rules.grid.timezone
        entries: list[Entry] = []
        if task.after is not None:
            # A position past the end is from before readings were deleted.
            entries, task.reached = log.after(db, live, min(task.after, live.entries), ENTRIES_PER_EVENT)
            task.reply["observations"] = table(live, entries)
        if model.kind == "forecast":
            by_wanted[task.terms.wanted].append(slot)
        else:
            logged = [(live.layout.label(live.phase, entry[STEP]), entry[ANSWER]) for entry in entries]
            task.reply |= _outputs(model, logged or [(reading.ds, reading.answer) for reading in task.readings])
    for wanted, slots in by_wanted.items():
        assert model.kind == "forecast"
        add_forecasts(db, model, streams, turns, slots, wanted)


def _outputs(model: "SequenceModel", answers: Sequence[tuple[Label | None, list[Any] | None]]) -> dict[str, Any]:
    """A retry gets the outputs that were first given. A late reading has none."""
    width = len(model.answer_names)
    answered = [(ds, answer) for ds, answer in answers if answer and len(answer) == width]
    outputs = model.describe(np.array([answer for _, answer in answered], np.float64).reshape(-1, width))
    return {**outputs, "ds": [ds for ds, _ in answered]}


def table(live: Live, entries: Sequence[Entry]) -> dict[str, Any]:
    """Log entries as an object of columns."""
    steps = np.array([entry[STEP] for entry in entries], dtype=np.int64)
    columns = {name: [entry[i] for entry in entries] for i, name in enumerate(live.layout.names, CELLS)}
    flags = [_anomaly(entry[ANSWER]) for entry in entries]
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
        if reading.error is not None:
            continue
        if reading.status == "duplicate":
            counts["duplicates"] += 1
        else:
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
