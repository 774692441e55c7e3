"""Live sessions."""

import subprocess
from contextlib import closing
from dataclasses import replace

import numpy as np
import orjson
import pandas as pd

from benchmarks.interfaces import meters
from benchmarks.interfaces.features import Call, Calls, feature
from benchmarks.interfaces.site import Site
from tests.support.calls import unique
from tests.support.processes import ELMAN

FIRST = meters.name(0)


def _copy(site: Site) -> str:
    """A model of its own, so that its sessions stay out of the fleet's lists and scores."""
    return site.client.models.import_version(unique("model"), site.weights).model


def _opened(site: Site) -> tuple[str, str]:
    model, prefix = _copy(site), unique("fleet")
    site.client.sessions.open_many(model, dataset=site.dataset, prefix=prefix)
    return model, prefix


@feature("Open a session for each meter", needs=10, runs=1)
def open_all(site: Site) -> Calls:
    model, options = _copy(site), {"dataset": site.dataset, "prefix": unique("fleet")}
    flags = [f"--{name}={value}" for name, value in options.items()]
    return Calls(
        site.fleet_size,
        site.n_meters,
        rest=lambda: site.rest("POST", "sessions", {"model": model} | options)["opened"],
        client=lambda: site.client.sessions.open_many(model, **options).opened,
        command=lambda: site.command("sessions", "open-many", model, *flags)["opened"],
    )


@feature("The first tick after opening", needs=10, runs=1)
def first_tick(site: Site) -> Calls:
    _, prefix = _opened(site)
    table = meters.readings(np.arange(site.n_meters), site.steps, 1)
    calls = _bulk(site, table.assign(unique_id=prefix + table.unique_id))
    return replace(calls, command=None, engine=lambda: len(site.absorbed().hidden))


@feature("Open one session", needs=1, runs=5)
def open_one(site: Site) -> Calls:
    name, body = unique("one"), {"model": _copy(site), "dataset": site.dataset, "unique_id": FIRST}
    flags = body["model"], "--dataset", site.dataset, "--unique-id", FIRST
    return Calls(
        site.fleet_size,
        FIRST,
        rest=lambda: site.rest("PUT", f"sessions/{name}", body)["unique_id"],
        client=lambda: site.client.sessions.open(name, **body).unique_id,
        command=lambda: site.command("sessions", "open", name, *flags)["unique_id"],
    )


def _advance(site: Site, table: pd.DataFrame, *, forecast: bool) -> Call:
    """The engine's share of observing: score the readings, take them in and, if asked, forecast."""
    model, states, panel = site.forecaster, site.states, meters.panel(table)
    slots, ahead = np.arange(len(panel)), site.ahead(len(panel))

    def advance() -> int:
        scored = model.advance(states, slots, panel)
        return len(model.forecast(states, slots, *ahead) if forecast else scored)

    return advance


@feature("One reading, with its forecast", needs=1, runs=15)
def one_reading(site: Site) -> Calls:
    table = site.next_readings(1, n_meters=1)
    [row] = meters.as_rows(table.drop(columns="unique_id"))
    values = row["ds"], f"y={row['y']}", f"temperature={row['temperature']}"
    return Calls(
        site.fleet_size,
        1,
        rest=lambda: site.rest("POST", f"sessions/{FIRST}/observations", {"observations": [row]})["accepted"],
        socket=lambda: site.ask(orjson.dumps({"session": FIRST, "observations": [row]}))["accepted"],
        client=lambda: site.client.sessions.observe(FIRST, row).accepted,
        command=lambda: site.command("sessions", "observe", FIRST, *values)["accepted"],
        engine=_advance(site, table, forecast=True),
    )


def _bulk(site: Site, table: pd.DataFrame, count: str = "accepted", *, forecast: bool = False) -> Calls:
    rows = meters.as_rows(table.rename(columns={"unique_id": "session"}))
    body, message = orjson.dumps({"observations": rows}), orjson.dumps({"observations": rows, "forecast": forecast})
    file = site.file(meters.as_csv(table))
    return Calls(
        f"{len(table):,} readings",
        len(table),
        rest=lambda: site.rest("POST", "observations", body, forecast=forecast)[count],
        socket=lambda: site.ask(message)[count],
        client=lambda: getattr(site.client.sessions.observe_many(table, forecast=forecast), count),
        command=None if forecast else lambda: site.command("sessions", "observe-file", site.model, file)[count],
        engine=_advance(site, table, forecast=forecast) if count == "accepted" else None,
    )


@feature("A tick: one reading of each meter", needs=10, runs=5)
def tick(site: Site) -> Calls:
    return _bulk(site, site.next_readings(1))


@feature("A tick, with every forecast", needs=10, runs=5)
def tick_forecast(site: Site) -> Calls:
    return _bulk(site, site.next_readings(1), forecast=True)


@feature("A backlog: 47 readings of each", needs=10, runs=1)
def backlog(site: Site) -> Calls:
    return _bulk(site, site.next_readings(47))


@feature("A late backfill: 47 readings of each", needs=10, runs=1)
def backfill(site: Site) -> Calls:
    late = site.next_readings(47)
    site.client.sessions.observe_many(site.next_readings(3))
    return _bulk(site, late, "late")


@feature("A backlog as a file", needs=10, runs=1)
def backlog_file(site: Site) -> Calls:
    model, table = site.model, site.next_readings(47)
    file = site.file(meters.as_csv(table))
    return Calls(
        f"{len(table):,} readings",
        len(table),
        rest=lambda: site.send(f"models/{model}/observations", file)["accepted"],
        client=lambda: site.client.sessions.observe_file(model, file).accepted,
    )


@feature("Store a weather forecast for all", needs=1, runs=5)
def store_future(site: Site) -> Calls:
    model, table = site.model, site.weather(193, site.next_steps[0])
    file = site.file(meters.as_csv(table))
    return Calls(
        site.live_size,
        len(table),
        rest=lambda: site.send(f"models/{model}/future", file)["stored"],
        client=lambda: site.client.models.store_future(model, table),
        command=lambda: site.command("models", "store-future", model, file)["stored"],
    )


@feature("Read a forecast", needs=1, runs=15)
def read_forecast(site: Site) -> Calls:
    states, ahead = site.states, site.ahead(1)
    return Calls(
        site.live_size,
        site.h,
        rest=lambda: len(site.rest("GET", f"sessions/{FIRST}/forecast")["forecast"]["yhat"]),
        socket=lambda: len(site.ask(orjson.dumps({"session": FIRST}))["forecast"]["yhat"]),
        client=lambda: len(site.client.sessions.forecast(FIRST).forecast),
        command=lambda: len(site.command("sessions", "forecast", FIRST)["forecast"]["yhat"]),
        engine=lambda: site.forecaster.forecast(states, np.arange(1), *ahead).shape[1],
    )


@feature("Read every forecast", needs=10)
def read_forecasts(site: Site) -> Calls:
    model, states, ahead = site.model, site.states, site.ahead(site.n_meters)
    return Calls(
        site.live_size,
        site.n_meters * site.h,
        rest=lambda: len(site.rest("GET", f"models/{model}/forecasts")["forecast"]["yhat"]),
        client=lambda: len(site.client.sessions.forecast_many(model)),
        command=lambda: site.run("sessions", "forecast-many", model).count(b"\n") - 1,
        engine=lambda: site.forecaster.forecast(states, np.arange(site.n_meters), *ahead)[..., 1].size,
    )


@feature("A what-if forecast", needs=1, runs=7)
def what_if(site: Site) -> Calls:
    table = site.weather(site.h, site.next_steps[0]).assign(temperature=-9.5)
    body = orjson.dumps({"future": meters.as_rows(table)})
    return Calls(
        site.fleet_size,
        site.h,
        rest=lambda: len(site.rest("POST", f"sessions/{FIRST}/forecast", body)["forecast"]["yhat"]),
        client=lambda: len(site.client.sessions.forecast(FIRST, future=table).forecast),
    )


@feature("Follow a session's events, to the first", needs=1, runs=5)
def events(site: Site) -> Calls:
    def rest() -> str:
        with site.server.api.stream("GET", f"/v1/sessions/{FIRST}/events") as reply:
            return orjson.loads(next(line[5:] for line in reply.iter_lines() if line.startswith("data:")))["session"]

    def client() -> str:
        with closing(site.client.sessions.events(FIRST)) as followed:
            return next(followed).session

    def command() -> str:
        args = [ELMAN, "sessions", "events", FIRST, "--json"]
        with subprocess.Popen(args, env=site.environment, stdout=subprocess.PIPE) as watch:
            line = watch.stdout.readline()
            watch.terminate()
        return orjson.loads(line)["session"]

    return Calls(site.live_size, FIRST, rest=rest, client=client, command=command)


@feature("A session's last 997 steps", needs=1, runs=7)
def history(site: Site) -> Calls:
    return Calls(
        site.live_size,
        True,
        rest=lambda: len(site.rest("GET", f"sessions/{FIRST}/history", last=997)["history"]["y"]) > 900,
        client=lambda: len(site.client.sessions.history(FIRST, last=997)) > 900,
        command=lambda: len(site.command("sessions", "history", FIRST, "--last", 997)) > 900,
    )


@feature("List the 50 worst sessions", needs=1, runs=7)
def list_sessions(site: Site) -> Calls:
    query = {"model": site.model, "sort": "error", "limit": 50}
    return Calls(
        site.live_size,
        50,
        rest=lambda: len(site.rest("GET", "sessions", **query)["items"]),
        client=lambda: len(site.client.sessions.list(**query)),
        command=lambda: len(site.command("sessions", "list", *(f"--{name}={one}" for name, one in query.items()))),
    )


@feature("A model's live scores", needs=10, runs=3)
def scores(site: Site) -> Calls:
    site.client.sessions.observe_many(site.next_readings(1))
    return Calls(
        site.fleet_size,
        True,
        rest=lambda: site.rest("GET", f"models/{site.model}/scores")["mae"] > 0,
        client=lambda: site.client.models.scores(site.model).mae > 0,
        command=lambda: site.command("models", "scores", site.model)["mae"] > 0,
    )


def _new_version(site: Site) -> int:
    site.client.sessions.observe_many(site.next_readings(1))
    return site.client.models.import_version(site.model, site.weights).version


@feature("Promote a version", needs=1, runs=1)
def promote(site: Site) -> Calls:
    model, version = site.model, _new_version(site)
    return Calls(
        site.fleet_size,
        version,
        rest=lambda: site.rest("PUT", f"models/{model}/aliases/champion", {"version": version})["version"],
        client=lambda: site.client.models.promote(model, version).version,
        command=lambda: site.command("models", "promote", model, version)["version"],
    )


@feature("The first tick after a promotion", needs=10, runs=1)
def tick_promoted(site: Site) -> Calls:
    version = _new_version(site)
    calls = replace(_bulk(site, site.next_readings(1)), engine=None)
    site.client.models.promote(site.model, version)
    return calls


@feature("Reset a session", needs=10, runs=1)
def reset(site: Site) -> Calls:
    name, table = unique("one"), meters.readings(np.arange(1), site.steps, 1009 * site.scale)
    site.client.sessions.open(name, model=_copy(site), dataset=site.dataset, unique_id=FIRST)
    size = f"{site.client.sessions.observe(name, table).accepted:,} readings"
    return Calls(
        size,
        0,
        rest=lambda: site.rest("POST", f"sessions/{name}/reset")["logged"],
        client=lambda: site.client.sessions.reset(name).logged,
        command=lambda: site.command("sessions", "reset", name, "--yes")["logged"],
    )


@feature("Close every session", needs=10, runs=1)
def close_all(site: Site) -> Calls:
    model, _ = _opened(site)
    return Calls(
        site.fleet_size,
        site.n_meters,
        rest=lambda: site.rest("DELETE", f"models/{model}/sessions")["closed"],
        client=lambda: site.client.sessions.close_many(model),
        command=lambda: site.command("sessions", "close-many", model, "--yes")["closed"],
    )
