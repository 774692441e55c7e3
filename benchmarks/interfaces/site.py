"""One running service, the ways to call it, and what the features need in it, each made on first use."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
from websockets.sync.client import ClientConnection, connect

import elman_engine as ee
from benchmarks.interfaces import meters
from benchmarks.measure import serve
from elman_client import Client
from tests.support.calls import unique
from tests.support.databases import empty_database
from tests.support.processes import ELMAN, Server

UPDATES = 29


@dataclass
class Site:
    server: Server
    client: Client
    socket: ClientConnection
    new_database: Callable[[], str]
    folder: Path
    scale: int
    n_meters: int
    steps: int = 1409
    h: int = 43

    def fetch(self, method: str, path: str, body: Any = None, **query: Any) -> bytes:
        content = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        headers = {} if body is None else {"Content-Type": "application/json"}
        reply = self.server.api.request(method, f"/v1/{path}", content=content, params=query, headers=headers)
        assert reply.is_success, reply.text[:1000]
        return reply.content

    def rest(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        return orjson.loads(self.fetch(method, path, body, **query) or b"null")

    def send(self, path: str, file: Path, **query: Any) -> Any:
        reply = self.server.api.post(f"/v1/{path}", content=file.read_bytes(), params=query)
        assert reply.is_success, reply.text[:1000]
        return reply.json()

    def ask(self, message: bytes) -> Any:
        self.socket.send(message, text=True)
        reply = orjson.loads(self.socket.recv())
        assert "error" not in reply, reply
        return reply

    def run(self, *args: object, **variables: str) -> bytes:
        done = subprocess.run([ELMAN, *map(str, args)], env=self.environment | variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def command(self, *args: object) -> Any:
        return orjson.loads(self.run(*args, "--json"))

    def file(self, content: bytes | None = None) -> Path:
        """A new path, which exists if it is given content."""
        path = self.folder / unique("file")
        if content is not None:
            path.write_bytes(content)
        return path

    def upload(self, file: Path) -> str:
        return self.send("datasets", file, name=unique("data"), timezone=meters.ZONE)["name"]

    def train(self, **request: Any) -> dict[str, Any]:
        job = self.rest("POST", "jobs", request)["id"]
        self.fetch("GET", f"jobs/{job}/events")
        return self.rest("GET", f"jobs/{job}")

    @property
    def environment(self) -> dict[str, str]:
        return self.server.env | {"ELMAN_URL": self.server.url}

    @property
    def fleet_size(self) -> str:
        return f"{self.n_meters:,} meters"

    @property
    def forecasting(self) -> dict[str, Any]:
        return {"h": self.h, "futr_exog_list": ["temperature"], "max_steps": UPDATES}

    @cached_property
    def table(self) -> pd.DataFrame:
        return meters.history(self.n_meters, self.steps, self.h)

    @cached_property
    def export(self) -> pd.DataFrame:
        """The table as a user has it: a gap has no rows."""
        return self.table.dropna(subset="temperature")

    @cached_property
    def csv(self) -> Path:
        return self.file(meters.as_csv(self.export))

    @cached_property
    def panel(self) -> ee.Panel:
        return meters.panel(self.table.groupby("unique_id").head(self.steps))

    @cached_property
    def dataset(self) -> str:
        return self.upload(self.csv)

    @cached_property
    def growing(self) -> tuple[str, Iterator[int]]:
        """A dataset to append to, and the first step of each further day."""
        return self.upload(self.csv), count(self.steps + self.h, meters.DAY)

    @cached_property
    def model(self) -> str:
        return self.train(dataset=self.dataset, model="load", **self.forecasting)["model"]

    @cached_property
    def weights(self) -> bytes:
        return self.fetch("GET", f"models/{self.model}/versions/1/export")

    @cached_property
    def forecaster(self) -> ee.Forecaster:
        return ee.load(self.weights)

    @cached_property
    def next_steps(self) -> np.ndarray:
        """Where each meter's session, which has the meter's name, stands. The costly first tick is behind it."""
        self.client.sessions.open_many(self.model, dataset=self.dataset)
        self.client.models.store_future(self.model, self.weather(1201, self.steps))
        self.client.sessions.observe_many(meters.readings(np.arange(self.n_meters), self.steps, 1))
        return np.full(self.n_meters, self.steps + 1)

    @property
    def live_size(self) -> str:
        return f"{len(self.next_steps):,} sessions"

    @cached_property
    def streamed(self) -> str:
        """A dataset of the sessions, with rows that the model has not seen."""
        self.client.sessions.observe_many(self.next_readings(self.h + 7))
        return self.client.datasets.from_sessions(unique("data"), model=self.model).name

    @cached_property
    def states(self) -> ee.States:
        return self.absorbed()

    def absorbed(self) -> ee.States:
        states = self.forecaster.start(self.n_meters)
        skip = np.full(self.n_meters, max(0, self.steps - self.forecaster.warmup_steps))
        self.forecaster.absorb(states, np.arange(self.n_meters), self.panel, skip)
        return states

    def ahead(self, n_meters: int) -> tuple[np.ndarray, np.ndarray, list[float]]:
        """What the engine needs for a forecast: the clock, the temperatures and the quantiles."""
        panel = meters.panel(meters.readings(np.arange(n_meters), self.steps, self.h))
        future = panel.values[:, 1].reshape(n_meters, self.h, 1).copy()
        return panel.clock.reshape(n_meters, self.h), future, [0.1, 0.5, 0.9]

    def sequence_model(self, units: int) -> tuple[str, ee.SequenceModel]:
        name = f"units-{units}"
        if name not in [model.name for model in self.client.models.list()]:
            dataset = self.upload(self.file(meters.as_csv(meters.readings(np.arange(1), 0, 499))))
            columns = {"input_cols": ["temperature"], "output_cols": ["y"]}
            self.train(dataset=dataset, model=name, task="sequence", hidden_sizes=[units], max_steps=1, **columns)
        return name, ee.load(self.fetch("GET", f"models/{name}/versions/1/export"))

    def weather(self, steps: int, first: int = 0) -> pd.DataFrame:
        return meters.readings(np.arange(1), first, steps)[["ds", "temperature"]]

    def next_readings(self, steps: int, n_meters: int | None = None) -> pd.DataFrame:
        """The readings that the first sessions, or all, expect next. Each is handed out once."""
        firsts = self.next_steps[:n_meters]
        table = meters.readings(np.arange(len(firsts)), firsts, steps)
        firsts += steps
        return table


@contextmanager
def running(database: str, scale: int, **shape: int) -> Iterator[Site]:
    """`shape` overrides the number of meters, their steps or the horizon."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def new_database() -> str:
            return stack.enter_context(empty_database(database, folder))

        server = stack.enter_context(serve(database))
        client = stack.enter_context(Client(server.url, ""))
        address = f"ws://127.0.0.1:{server.port}/v1/stream"
        socket = stack.enter_context(connect(address, max_size=None, compression=None, proxy=None, ping_interval=None))
        site = Site(server, client, socket, new_database, folder, scale, **{"n_meters": 71 * scale} | shape)
        # The first upload and the first job also load libraries, so they stay off the clock.
        assert site.forecaster.h == site.h
        yield site
