"""The guide's whole job, checked against the generated truth."""

import pandas as pd
import pytest

from tests.docs.pages import run
from tests.support.calls import ok
from tests.support.processes import Server

FORECASTS = "/v1/models/meters/forecasts"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guide")


@pytest.fixture(scope="module")
def server(folder):
    with Server(f"sqlite:///{folder}/elman.db") as server:
        run("docs/guide.md", server, folder)
        yield server


def exported(folder, *names):
    files = [folder / "fleet" / name for name in names]
    return pd.concat(pd.read_csv(file, sep=";", decimal=",", skiprows=2, dtype={"Meter": str}) for file in files)


def test_the_next_day_is_forecast_close_to_the_noise(server, folder):
    actual = exported(folder, "actual.csv").drop_duplicates()
    actual["ds"] = pd.to_datetime(actual.Date + actual.Time + "+01:00", format="%d.%m.%Y%H:%M%z", utc=True)
    forecast = pd.read_csv(folder / "forecast.csv", dtype={"session": str})
    forecast["ds"] = pd.to_datetime(forecast.ds, utc=True)
    both = forecast.merge(actual, left_on=["session", "ds"], right_on=["Meter", "ds"])

    assert len(forecast) == 10 * 96
    assert len(both) > 9 * 96
    assert (both.kWh - both.yhat).abs().sum() / both.kWh.sum() < 0.12  # The noise alone gives 0.08.
    assert 0.7 < both.kWh.between(both["lo-80"], both["hi-80"]).mean() < 0.95


def test_the_retraining_data_holds_each_reading_once(server, folder):
    sent = pd.concat(exported(folder, name).iloc[:-4] for name in ("export.csv", "new.csv", "late.csv"))
    rows = pd.DataFrame(ok(server.api.get("/v1/datasets/meters-november/rows"))).dropna(subset="kWh")

    assert len(rows) == len(sent) + 1
    assert rows.kWh.sum() == pytest.approx(sent.kWh.sum() + 0.41)


def test_the_restored_database_forecasts_the_same(server, folder):
    with Server(f"sqlite:///{folder}/restored.db", workers=0) as restored:
        assert ok(restored.api.get(FORECASTS)) == ok(server.api.get(FORECASTS))
