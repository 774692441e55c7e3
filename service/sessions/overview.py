"""The live forecasts of a model's sessions, as one table."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from service.db import Database
from service.errors import Gone, NotFound
from service.models.bands import refuse_too_many
from service.sessions import fleet, observing
from service.sessions.committer import Committer
from service.sessions.schemas import FleetForecastQuery
from service.sessions.tasks import Task

# Live readings take their turn between the parts.
_SESSIONS_PER_PART = 1024


async def forecasts(database: Database, committer: Committer, model: str, query: FleetForecastQuery) -> dict[str, Any]:
    names, terms = await asyncio.to_thread(fleet.names, database, model, query.prefix), observing.terms(query)
    replies: list[dict[str, Any]] = []
    for first in range(0, len(names), _SESSIONS_PER_PART):
        tasks = [Task(name, terms) for name in names[first : first + _SESSIONS_PER_PART]]
        await committer.submit(tasks, len(tasks))
        for task in tasks:
            if task.error is None:
                replies.append(task.reply)
            # One that has just been closed is left out.
            elif not isinstance(task.error, NotFound | Gone):
                raise task.error
        refuse_too_many(len(names), max((len(_times(reply)) for reply in replies), default=0), query)
    return await asyncio.to_thread(_table, model, replies, list(query.columns))


def _times(reply: dict[str, Any]) -> Sequence[str | int]:
    return reply["forecast"]["ds"] if reply["forecast"] else ()


def _table(model: str, replies: Sequence[dict[str, Any]], bands: Sequence[str]) -> dict[str, Any]:
    started = [reply["forecast"] for reply in replies if reply["forecast"]]
    table = {
        "session": [reply["session"] for reply in replies for _ in _times(reply)],
        "ds": [ds for forecast in started for ds in forecast["ds"]],
        **{name: np.concatenate([[], *(forecast[name] for forecast in started)]) for name in bands},
    }
    zones = {reply["timezone"] for reply in replies}
    timezone = zones.pop() if len(zones) == 1 else None
    return {"model": model, "timezone": timezone, "forecast": table, "warnings": _warnings(replies)}


def _warnings(replies: Sequence[dict[str, Any]]) -> list[str]:
    counts: Counter[str] = Counter()
    cutoffs = Counter(reply["cutoff"] for reply in replies if reply["forecast"])
    usual = max(cutoffs, key=cutoffs.__getitem__, default=None)
    for reply in replies:
        if reply["forecast"] is None:
            counts["have no reading yet, and so no forecast"] += 1
            continue
        counts[f"have another cutoff than {usual}, so their forecasts are for other times"] += reply["cutoff"] != usual
        counts["have a short history, so their forecasts are rough"] += reply["warming_up"]
        for name in reply.get("missing_future", ()):
            counts[f'lack future values of "{name}", and are forecast without them'] += 1
    return [f"{count:,} of {len(replies):,} sessions {what}." for what, count in counts.items() if count]
