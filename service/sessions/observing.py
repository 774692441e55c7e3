"""Observing and forecasting, as both HTTP and the WebSocket ask for them.

Each function queues its tasks at once, so that calls are served in the order made, and returns the reply to await.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import lru_cache
from typing import Any

from service.errors import InvalidData
from service.models.bands import Bands
from service.sessions import replies
from service.sessions.committer import Committer
from service.sessions.schemas import BulkQuery, Row, is_session_id
from service.sessions.tasks import Reading, Task, Terms, Wanted
from service.web.problems import problem

Reply = dict[str, Any]


def terms(bands: Bands, on_conflict: str = "error", *, forecast: bool = True, per_row: bool = False) -> Terms:
    wanted = _wanted(tuple(bands.level), tuple(bands.quantiles), bands.h) if forecast else None
    return Terms(wanted, on_conflict == "replace", per_row)


def bulk_terms(query: BulkQuery) -> Terms:
    forecast = bool(query.level or query.quantiles or query.h) if query.forecast is None else query.forecast
    return terms(query, query.on_conflict, forecast=forecast, per_row=True)


@lru_cache(maxsize=256)
def _wanted(level: tuple[float, ...], quantiles: tuple[float, ...], h: int | None) -> Wanted:
    return Wanted(Bands(level=list(level), quantiles=list(quantiles), h=h))


def observe(committer: Committer, session: str, rows: Sequence[Row], terms: Terms) -> Awaitable[Reply]:
    """Take all of the rows or none."""
    task = Task(session, terms, [Reading(row) for row in rows])
    return _observed(task, committer.submit([task], len(rows) or 1))


async def _observed(task: Task, done: "asyncio.Future[None]") -> Reply:
    await done
    if task.error:
        raise task.error
    return replies.observed(task)


def read(committer: Committer, task: Task) -> Awaitable[Reply]:
    return _read(task, committer.submit([task]))


async def _read(task: Task, done: "asyncio.Future[None]") -> Reply:
    await done
    if task.error:
        raise task.error
    return task.reply


def observe_many(committer: Committer, rows: Sequence[Row], terms: Terms) -> Awaitable[Reply]:
    """Take rows that each name their session. A bad row fails alone."""
    tasks: dict[str, Task] = {}
    sent = []
    for row in rows:
        session, reading = row.pop("session", None), Reading(row)
        if is_session_id(session):
            (tasks.get(session) or tasks.setdefault(session, Task(session, terms))).readings.append(reading)
        else:
            session, reading.error = None, InvalidData("Each row needs `session`, the id of its session, as a string.")
        sent.append((session, reading))
    return _observed_many(tasks, sent, committer.submit(list(tasks.values()), len(rows) or 1))


async def _observed_many(
    tasks: dict[str, Task], sent: list[tuple[str | None, Reading]], done: "asyncio.Future[None]"
) -> Reply:
    await done
    for task in tasks.values():
        if task.error:
            for reading in task.readings:
                reading.error = task.error
    results = [
        replies.result(session, reading)
        if reading.error is None
        else {"session": session, "status": "error", "error": problem(reading.error)}
        for session, reading in sent
    ]
    counts = replies.tally([reading for _, reading in sent])
    errors = len(sent) - counts["accepted"] - counts["duplicates"]
    forecasts = [task.reply for task in tasks.values() if task.reply and not task.error]
    return counts | {"errors": errors, "results": results, "forecasts": forecasts}
