"""A running service with a model of many hourly meters, for the session benchmarks."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from tests.support.calls import ok, train, upload
from tests.support.databases import empty_database
from tests.support.processes import Server

START = pd.Timestamp("2000-01-01")


def value(meter, step):
    """Works on arrays too."""
    noise = (meter * 7919 + step * step * 104729) % 1000 / 1000
    return np.round((1 + meter % 50) * (10 + 3 * np.sin(step * np.pi / 12 + meter) + noise), 3)


def time_of(step):
    return (START + pd.Timedelta(hours=step)).isoformat()


@dataclass
class Fleet:
    server: Server
    meters: int
    next_step: int

    def tick(self, first=0, stop=None):
        """The rows of the next step, for a range of sessions."""
        meters, ds = np.arange(first, stop or self.meters), time_of(self.next_step)
        values = value(meters, self.next_step).tolist()
        return [{"session": f"m{meter}", "ds": ds, "y": y} for meter, y in zip(meters.tolist(), values, strict=True)]

    def bodies(self, ticks, rows_per_request=10_000):
        """Bulk requests for some ticks of every session."""
        made = []
        for _ in range(ticks):
            for first in range(0, self.meters, rows_per_request):
                made.append(
                    orjson.dumps({"observations": self.tick(first, min(self.meters, first + rows_per_request))})
                )
            self.next_step += 1
        return made

    def post(self, body, **params):
        reply = self.server.api.post("/v1/observations", content=body, params=params)
        assert b'"errors":0,' in reply.content[:200], reply.text[:500]
        return reply


@contextmanager
def fleet(kind, meters, steps=400):
    """A default server, with a default 24-step model called `load` and a session for each meter."""
    meter, step = np.divmod(np.arange(meters * steps), steps)
    ids = pd.Categorical.from_codes(meter, [f"m{i}" for i in range(meters)])
    table = pd.DataFrame({"unique_id": ids, "ds": START + pd.to_timedelta(step, "h"), "y": value(meter, step)})
    with (
        tempfile.TemporaryDirectory() as folder,
        empty_database(kind, Path(folder)) as url,
        Server(url, warm_up=1) as server,
    ):
        train(server.api, upload(server.api, table, name="load"), model="load", h=24, max_steps=100)
        assert ok(server.api.post("/v1/sessions", json={"model": "load"}))["opened"] == meters
        yield Fleet(server, meters, steps)
