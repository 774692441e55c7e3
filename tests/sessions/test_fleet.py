"""The calls that take all of a model's sessions at once."""

import io
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.support.calls import meters, ok, train, unique
from tests.support.streaming import assert_refused, assert_same_forecast, forecast, observe, rows_of

IDS = ["007", "7", "70"]


def export(table):
    """As a German utility saves it: local times, a title, semicolons and decimal commas."""
    local = table.assign(ds=table["ds"].dt.strftime("%d.%m.%Y %H:%M"))
    named = local.rename(columns={"unique_id": "Zähler", "ds": "Zeitpunkt"})
    return ("Lastgang\n" + named.to_csv(sep=";", decimal=",", index=False)).encode("cp1252")


@cache
def utility_on(server):
    """Three meters that follow the temperature. The clocks go back in the rows after the 500 that are trained on."""
    table = meters(3, 620, start=pd.Timestamp("2025-10-04", tz="Europe/Berlin"))
    table["unique_id"] = np.repeat(IDS, 620)
    table["temperature"] = np.tile(np.random.default_rng(1).normal(10, 4, 620).round(1), 3)
    table["y"] = (table["y"] + 20 - table["temperature"]).round(2)
    options = {"name": unique("data"), "timezone": "Europe/Berlin"}
    dataset = ok(server.api.post("/v1/datasets", params=options, content=export(table[table.index < 500])))["name"]
    settings = {"h": 4, "max_steps": 60, "futr_exog_list": ["temperature"]}
    return SimpleNamespace(model=train(server.api, dataset, **settings)["model"], table=table)


class Fleet:
    def __init__(self, api, utility):
        self.api, self.prefix, self.table = api, unique("fleet") + "/", utility.table
        self.path, self.sessions = f"/v1/models/{utility.model}", [f"/v1/sessions/{self.prefix}{name}" for name in IDS]
        ok(api.post("/v1/sessions", json={"model": utility.model, "prefix": self.prefix}))

    def rows(self, start, stop):
        return self.table[(self.table.index >= start) & (self.table.index < stop)]

    def post(self, route, table, **options):
        return self.api.post(f"{self.path}/{route}", params={"prefix": self.prefix} | options, content=export(table))

    def forecasts(self, **options):
        return self.api.get(f"{self.path}/forecasts", params={"prefix": self.prefix} | options)

    def stream(self, start, stop):
        for session, (_, rows) in zip(self.sessions, self.rows(start, stop).groupby("unique_id"), strict=True):
            observe(self.api, session, rows_of(rows))


@pytest.fixture
def new_fleet(server):
    return lambda: Fleet(server.api, utility_on(server))


def test_a_late_export_gives_what_streaming_it_in_order_would(api, new_fleet):
    backfilled, streamed = new_fleet(), new_fleet()
    backfilled.stream(580, 600)
    assert ok(backfilled.post("observations", backfilled.rows(500, 590), dry_run=True))["accepted"] == 0
    reply = ok(backfilled.post("observations", backfilled.rows(490, 590)))
    assert (reply["accepted"], reply["late"], reply["duplicates"], reply["errors"]) == (240, 240, 60, 0)
    streamed.stream(500, 600)
    for one, other in zip(backfilled.sessions, streamed.sessions, strict=True):
        assert_same_forecast(forecast(api, one), forecast(api, other))


def test_a_files_bad_rows_fail_alone_and_are_named(new_fleet):
    fleet = new_fleet()
    rows = fleet.rows(498, 505).replace({"unique_id": {"70": "71"}})
    rows.iloc[0, rows.columns.get_loc("y")] += 1
    reply = ok(fleet.post("observations", rows))
    assert (reply["accepted"], reply["duplicates"], reply["errors"]) == (10, 3, 8)
    failures = [(one["session"].removeprefix(fleet.prefix), one["error"]["code"]) for one in reply["failures"]]
    assert failures == [("007", "changed_value"), ("71", "session_not_found")]
    assert ok(fleet.post("observations", rows, on_conflict="replace"))["replaced"] == 1


def test_a_file_without_ids_needs_its_session_named(api, new_fleet):
    fleet = new_fleet()
    rows, name = fleet.rows(500, 510).query("unique_id == '7'"), fleet.prefix + "7"
    assert fleet.post("observations", rows.drop(columns="unique_id")).status_code == 422
    assert ok(fleet.post("observations", rows.drop(columns="unique_id"), session=name))["accepted"] == 10
    assert ok(fleet.post("observations", rows, session=name))["duplicates"] == 10
    assert ok(fleet.post("observations", rows, session=fleet.prefix + "70"))["errors"] == 10


def test_future_values_come_as_a_file_or_as_its_last_rows(api, new_fleet):
    by_last_rows, by_id, for_all = new_fleet(), new_fleet(), new_fleet()
    rows = by_id.rows(500, 514).assign(y=lambda table: table["y"].where(table.index < 510))
    reply = ok(by_last_rows.post("observations", rows))
    assert (reply["accepted"], reply["future"]) == (30, 12)
    weather = by_id.rows(510, 514).drop(columns="y")
    assert ok(by_id.post("future", weather))["stored"] == 12
    assert ok(for_all.post("future", weather[:4].drop(columns="unique_id")))["stored"] == 4
    assert_refused(by_id.post("future", by_id.rows(510, 514)), 422, "target")
    expected = ok(by_last_rows.forecasts())
    for fleet in (by_id, for_all):
        fleet.stream(500, 510)
        reply = ok(fleet.forecasts())
        assert reply["warnings"] == expected["warnings"] == []
        assert reply["forecast"]["yhat"] == pytest.approx(expected["forecast"]["yhat"])


def test_measured_weather_without_ids_replaces_the_forecast_weather_in_every_session(api, new_fleet):
    corrected, streamed = new_fleet(), new_fleet()
    measured = corrected.rows(500, 520)[:20][["ds", "temperature"]]
    ok(corrected.post("future", measured[:10].assign(temperature=30)))
    ok(corrected.post("observations", corrected.rows(500, 510).drop(columns="temperature")))
    reply = ok(corrected.post("observations", measured))
    assert (reply["accepted"], reply["errors"], reply["future"]) == (30, 0, 0)
    streamed.stream(500, 510)
    for one, other in zip(corrected.sessions, streamed.sessions, strict=True):
        assert_same_forecast(forecast(api, one), forecast(api, other))


def test_all_live_forecasts_are_one_table_that_warns_of_stragglers(api, new_fleet):
    fleet = new_fleet()
    ok(fleet.post("observations", fleet.rows(500, 510).query("unique_id != '70'")))
    reply = ok(fleet.forecasts(level=95, h=2))
    table = pd.DataFrame(reply["forecast"])
    for session, (_, rows) in zip(fleet.sessions, table.groupby("session"), strict=True):
        assert rows.drop(columns="session").to_dict("list") == forecast(api, session, level=95, h=2)["forecast"]
    assert any(warning.startswith("1 of 3 sessions have another cutoff") for warning in reply["warnings"])
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(fleet.forecasts(level=95, h=2, format="csv").text)), table)
    assert_refused(fleet.forecasts(h=5), 422, "4 steps")


def test_one_call_closes_the_sessions_under_a_prefix(api, new_fleet):
    fleet = new_fleet()
    assert ok(api.delete(f"{fleet.path}/sessions", params={"prefix": fleet.prefix.upper()})) == {"closed": 0}
    assert ok(api.delete(f"{fleet.path}/sessions", params={"prefix": fleet.prefix + "7"})) == {"closed": 2}
    assert [api.get(session).status_code for session in fleet.sessions] == [200, 404, 404]


def test_a_dataset_can_be_made_of_the_last_steps_alone(api, new_fleet):
    fleet, name = new_fleet(), unique("data")
    fleet.stream(500, 560)
    ok(api.post(f"{fleet.path}/datasets", json={"name": name, "prefix": fleet.prefix, "last_steps": 100}))
    assert ok(api.get(f"/v1/datasets/{name}/rows"))["y"] == fleet.rows(460, 560)["y"].tolist()
