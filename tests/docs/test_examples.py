"""Run the manual's examples against a real server, and check what they leave behind."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.docs.pages import blocks, run
from tests.support.calls import finished, meters, ok, train, upload
from tests.support.processes import Server


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """A server of its own, since the examples name jobs and versions by their numbers."""
    with Server(f"sqlite:///{tmp_path_factory.mktemp('manual')}/elman.db") as server:
        yield server


def test_the_walk_through_works_and_its_forecast_survives_a_crash(database_url, tmp_path):
    with Server(database_url) as server:
        reply = json.loads(run("README.md", server, tmp_path)[-1])
        assert reply["forecast"]["ds"][::23] == ["2013-08-01T01:00:00", "2013-08-02T00:00:00"]
        assert all(15 < degrees < 35 for degrees in reply["forecast"]["yhat"])
        server.kill()
        server.start()
        assert ok(server.api.get("/v1/sessions/laguardia/forecast")) == reply

        run("docs/sessions.md", server, tmp_path)
        assert json.loads(run("docs/production.md", server, tmp_path)[-1])["sessions"] == ["airport/newark"]


def test_the_reference_pages_run_in_order(manual, tmp_path):
    api = manual.api
    load = meters(2, 21 * 24, start="2026-02-15").replace({"m0": "meter-7"})
    february = load[load.ds < "2026-03-01"]
    february.to_csv(tmp_path / "export.csv", index=False)
    weather = pd.DataFrame({"time": february.ds.unique(), "temperature": 5.0})
    weather.to_csv(tmp_path / "weather.csv", index=False)
    flow, rpm = np.random.default_rng(0).uniform([1, 500], [5, 1500], (200, 2)).T
    upload(api, pd.DataFrame({"flow": flow, "rpm": rpm, "pressure": flow + rpm / 500}), name="rig")
    upload(api, february, name="load")
    upload(api, load, name="load-march")

    run("docs/datasets.md", manual, tmp_path)
    stored = ok(api.get("/v1/datasets/meters"))
    assert (stored["rows"], stored["columns"]) == (len(february), ["y", "temperature"])
    assert json.loads(run("docs/api.md", manual, tmp_path)[0])["total"] >= 3

    run("docs/training.md", manual, tmp_path)
    assert finished(api, {"id": 1})["metrics"]["beats_seasonal_naive"]
    for _, code in blocks("docs/training.md", "json"):
        request = {"max_steps": 50} | json.loads(code)
        if "search" in request:
            request["search"]["trials"] = 2
        train(api, **request)

    ok(api.put("/v1/models/load/aliases/champion", json={"version": 1}))
    imported = json.loads(run("docs/models.md", manual, tmp_path)[-1])
    first, second = (
        ok(api.post(f"/v1/models/load:{version}/forecast", json={"dataset": "load"}))["forecast"]
        for version in (2, imported["version"])
    )
    assert first == second


def test_the_forecaster_runs_from_python():
    names = {}
    for _, code in blocks("docs/forecaster.md", "python"):
        exec(code, names)
    truth = 10 + np.sin(np.arange(1000, 1024) * 2 * np.pi / 24)
    assert np.abs(names["bands"][0, :, 1] - truth).mean() < 0.1
