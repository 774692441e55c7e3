"""A running service with a model of many hourly meters, and a session for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np
import orjson
import pandas as pd

from benchmarks.measure import serve
from tests.support.calls import ok, train
from tests.support.processes import Server

START = pd.Timestamp("2000-01-01")
ROWS_PER_REQUEST = 10_000


def value(meter: Any, step: Any) -> Any:
    """Works on arrays too."""
    noise = (meter * 7919 + step * step * 104729) % 1000 / 1000
    return np.round((1 + meter % 50) * (10 + 3 * np.sin(step * np.pi / 12 + meter) + noise), 3)


def readings(meter: int, start: int, stop: int) -> list[dict[str, Any]]:
    """One meter's observations for a range of steps."""
    steps = np.arange(start, stop)
    times = np.datetime_as_string(START.to_datetime64() + steps.astype("m8[h]"), "s")
    return [{"ds": ds, "y": y} for ds, y in zip(times.tolist(), value(meter, steps).tolist(), strict=True)]


@dataclass
class Fleet:
    server: Server
    meters: int
    next_step: int

    def tick(self) -> list[dict[str, Any]]:
        """The next reading of every session."""
        ds = (START + pd.Timedelta(hours=self.next_step)).isoformat()
        values = value(np.arange(self.meters), self.next_step).tolist()
        self.next_step += 1
        return [{"session": f"m{meter}", "ds": ds, "y": y} for meter, y in enumerate(values)]

    def bodies(self, ticks: int) -> list[bytes]:
        """Bulk requests for some ticks."""
        return [
            orjson.dumps({"observations": rows[first : first + ROWS_PER_REQUEST]})
            for rows in (self.tick() for _ in range(ticks))
            for first in range(0, self.meters, ROWS_PER_REQUEST)
        ]

    def post(self, *bodies: bytes, **params: Any) -> httpx.Response:
        """Send bulk requests, and return the last reply."""
        for body in bodies:
            reply = self.server.api.post("/v1/observations", content=body, params=params)
            assert b'"errors":0,' in reply.content[:200], reply.text[:500]
        return reply

    def sessions(self) -> list[dict[str, Any]]:
        return ok(self.server.api.get("/v1/sessions", params={"limit": self.meters}))["items"]


@contextmanager
def fleet(kind: str, meters: int, steps: int = 400, temperature: bool = False) -> Iterator[Fleet]:
    """A default server, with a 24-step model of the default size called `load`, and its sessions `m0`, `m1`..."""
    meter, step = np.divmod(np.arange(meters * steps), steps)
    ids = pd.Categorical.from_codes(meter, [f"m{i}" for i in range(meters)])
    table = pd.DataFrame({"unique_id": ids, "ds": START + pd.to_timedelta(step, "h"), "y": value(meter, step)})
    if temperature:
        table["temperature"] = value(0, step)
    with serve(kind) as server:
        ok(server.api.post("/v1/datasets", params={"name": "load"}, content=table.to_parquet()))
        train(server.api, "load", model="load", h=24, max_steps=100)
        assert ok(server.api.post("/v1/sessions", json={"model": "load"}))["opened"] == meters
        yield Fleet(server, meters, steps)
