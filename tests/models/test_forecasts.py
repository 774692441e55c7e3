import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elman_engine.forecast.settings import Roles
from elman_engine.streaming import Panel
from service.models.panels import history_lengths
from tests.support.calls import meters, ok, train, unique, upload


def records(table):
    return table.assign(ds=table.ds.map(pd.Timestamp.isoformat)).replace({np.nan: None}).to_dict("records")


def forecast(api, job, params=None, **body):
    return pd.DataFrame(ok(api.post(f"/v1/models/{job['model']}/forecast", json=body, params=params))["forecast"])


@pytest.fixture(scope="module")
def job(servers):
    api = servers("sqlite").api
    return train(api, upload(api, meters()), h=6, max_steps=100)


def test_dataset_history_csv_and_session_give_one_forecast(sqlite_api, job):
    table = forecast(sqlite_api, job, dataset=job["dataset"])

    assert list(table) == ["unique_id", "ds", "yhat", "lo-80", "hi-80"]
    assert list(pd.to_datetime(table.ds)) == list(pd.date_range("2026-01-17 16:00", periods=6, freq="h")) * 3
    truth = meters(steps=406).groupby("unique_id").tail(6).y.to_numpy()
    assert table.yhat.to_numpy() == pytest.approx(truth, rel=0.2)
    assert forecast(sqlite_api, job, history=records(meters().sample(frac=1, random_state=0))).equals(table)
    csv = sqlite_api.post(f"/v1/models/{job['model']}/forecast?format=csv", json={"dataset": job["dataset"]})
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(csv.content)), table)
    session = f"/v1/sessions/{unique('s')}"
    ok(sqlite_api.put(session, json={"model": job["model"], "unique_id": "m1"}))
    live = ok(sqlite_api.get(f"{session}/forecast"))["forecast"]
    assert live["yhat"] == pytest.approx(list(table.yhat[6:12]), abs=1e-3)


def test_bands_horizon_and_series_are_chosen_by_the_request(sqlite_api, job):
    params = {"level": [50, 99.5], "quantiles": 0.25, "h": 2}
    table = forecast(sqlite_api, job, params, dataset=job["dataset"], unique_ids=["m2"])

    assert list(table.unique_id) == ["m2", "m2"]
    assert (np.diff(table[["lo-99.5", "lo-50", "yhat", "hi-50", "hi-99.5"]]) > 0).all()
    assert table["q-0.25"].equals(table["lo-50"])


def test_each_of_many_series_is_forecast_from_its_own_end(sqlite_api, job):
    ends = pd.Timestamp("2026-05-01") + pd.to_timedelta(np.arange(1500) % 50 * 75, "min")
    history = pd.DataFrame({"unique_id": [f"{i:04}" for i in range(1500)], "ds": ends, "y": np.arange(1500.0) + 1})

    table = forecast(sqlite_api, job, {"h": 1}, history=records(history))

    assert list(pd.to_datetime(table.ds)) == list(ends + pd.Timedelta("1h"))
    assert table.yhat.to_numpy() == pytest.approx(history.y.to_numpy(), rel=0.2)


def test_warnings_name_the_series_that_are_short_or_have_stopped(sqlite_api, job):
    table = meters(5)
    table = table[((table.unique_id != "m1") | (table.index < 300)) & ((table.unique_id != "m3") | (table.index > 395))]

    short, stopped = ok(sqlite_api.post(f"/v1/models/{job['model']}/forecast", json={"history": records(table)}))[
        "warnings"
    ]

    assert short == '1 of 5 series have a short history, so their forecasts are rough ("m3").'
    assert stopped.startswith("1 of 5 series end") and stopped.endswith('("m1").')


def test_a_bad_forecast_request_names_its_fault(sqlite_api, job):
    own, row = {"dataset": job["dataset"]}, {"ds": "2026-01-01T00:00:00", "y": 1}
    faults = [
        ("/forecast", {}, 422, "either history or dataset"),
        ("/forecast", {"history": []}, 422, "no rows"),
        ("/forecast", {"history": [row | {"load": 1}]}, 422, "load"),
        ("/forecast", own | {"future": [row]}, 422, "futr_exog_list"),
        ("/forecast", own | {"unique_ids": ["m0", "m9"]}, 404, '"m9"'),
        ("/forecast", {"dataset": upload(sqlite_api, meters(freq="D"))}, 422, "steps of D"),
        ("/forecast?h=7", own, 422, "forecasts 6 steps"),
        ("/forecast?level=100", own, 422, "level"),
        (":2/forecast", own, 404, "no version 2"),
        ("@next/forecast", own, 404, 'no alias "next"'),
        ("/predict", {"rows": [row]}, 422, "Use forecast"),
    ]
    for tail, body, status, named in faults:
        reply = sqlite_api.post(f"/v1/models/{job['model']}{tail}", json=body)
        assert (reply.status_code, named in reply.json()["detail"]) == (status, True), reply.text


def test_trailing_rows_and_the_request_give_the_same_future_values(api):
    table = meters(n_series=2, steps=604)
    offer = np.tile(np.random.default_rng(1).integers(0, 2, 604), 2)
    table = table.assign(y=table.y + 15 * offer, offer=offer)
    ahead = table.groupby("unique_id").cumcount() >= 600
    job = train(api, upload(api, table.assign(y=table.y.mask(ahead))), h=4, futr_exog_list=["offer"], max_steps=300)
    history, future = records(table[~ahead]), table[ahead].drop(columns="y")

    stored = forecast(api, job, dataset=job["dataset"])

    assert list(pd.to_datetime(stored.ds)) == list(future.ds)
    assert stored.yhat.to_numpy() == pytest.approx(table.y[ahead].to_numpy(), abs=4)
    assert pd.Timestamp(ok(api.get(f"/v1/models/{job['model']}/versions/1"))["trained_through"]) == table.ds.iloc[599]
    assert forecast(api, job, history=history, future=records(future)).equals(stored)
    assert forecast(api, job, history=history, future=records(future[["ds", "offer"]][:4])).equals(stored)
    what_if = forecast(api, job, dataset=job["dataset"], future=records(future[:4].assign(offer=1 - future.offer[:4])))
    assert list((what_if.yhat - stored.yhat).abs() > 5) == [True] * 4 + [False] * 4
    unknown = ok(api.post(f"/v1/models/{job['model']}/forecast", json={"history": history}))
    assert '2 of 2 series lack future values of "offer"' in unknown["warnings"][0]


@given(st.lists(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=6), min_size=1, max_size=4))
def test_the_future_begins_at_the_first_known_ahead_value_after_the_last_target(series):
    def by_hand(rows):
        future = (i for i, (_, ahead) in enumerate(rows) if ahead and not any(target for target, _ in rows[i:]))
        return next(future, len(rows))

    panel = Panel.of([np.where(rows, 1.0, np.nan) for rows in series])

    assert list(history_lengths(panel, Roles("y", futr_exog_list=("x",)))) == [by_hand(rows) for rows in series]


def test_a_later_backtest_scores_unseen_rows_as_forecasts_would_and_owns_up_to_seen_ones(sqlite_api, job):
    path, longer = f"/v1/models/{job['model']}/backtest", meters(steps=440)
    dataset = upload(sqlite_api, longer)

    seen = ok(sqlite_api.post(path, json={"dataset": upload(sqlite_api, meters())}))
    fresh = ok(sqlite_api.post(path, json={"dataset": dataset, "unique_id": "m1", "n_windows": 3, "level": 90}))

    assert (seen["metrics"]["seen_in_training"], fresh["metrics"]["seen_in_training"]) == (True, False)
    assert [row["unique_id"] for row in seen["series"]] == ["m0", "m1", "m2"]
    assert len(fresh["windows"]) == 3
    own, errors = longer[longer.unique_id == "m1"], []
    for window in fresh["windows"]:
        assert window["cutoff"] >= "2026-01-17T15:00:00"
        served = forecast(sqlite_api, job, {"level": 90}, history=records(own[own.ds <= window["cutoff"]]))
        assert window["ds"] == list(served.ds)
        assert window["hi-90"] == pytest.approx(list(served["hi-90"]), abs=1e-3)
        errors.append(own.y[own.ds > window["cutoff"]].to_numpy()[:6] - served.yhat)
    assert fresh["metrics"]["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"last_steps": 300, "search": 2, "futr_exog_list": ["x"]}])
def test_a_backtest_of_the_training_data_repeats_the_held_out_one_of_the_job(api, options):
    table = meters().assign(x=np.arange(1200) % 5)
    table["y"] = table.y.mask((table.unique_id == "m2") & (table.index > 380))
    job = train(api, upload(api, table), h=6, max_steps=40, **options)
    path = f"/v1/models/{job['model']}"
    stored = ok(api.get(f"{path}/versions/1/series"))["items"]

    whole = ok(api.post(f"{path}/backtest", json={}))
    one = ok(api.post(f"{path}/backtest", json={"dataset": job["dataset"], "unique_id": "m1", "n_windows": 100}))

    assert whole["metrics"].items() <= job["metrics"].items()
    assert whole["series"] == stored
    assert (one["before_refit"], one["metrics"]["seen_in_training"]) == (True, False)
    errors = [np.subtract(window["y"], window["yhat"]) for window in one["windows"]]
    assert np.abs(errors).mean() == pytest.approx(stored[1]["mae"], rel=1e-4)


def test_a_backtest_of_more_series_than_are_read_at_once_scores_them_all(sqlite_api, job):
    ds = pd.date_range("2027-01-01", periods=30, freq="h")
    values = np.random.default_rng(0).normal(10, 1, (1100, 30)).round(2) * np.arange(1, 1101)[:, None]
    table = pd.DataFrame(
        {"unique_id": np.repeat(np.arange(1000, 2100), 30), "ds": np.tile(ds, 1100), "y": values.ravel()}
    )

    reply = ok(sqlite_api.post(f"/v1/models/{job['model']}/backtest", json={"dataset": upload(sqlite_api, table)}))

    assert len({row["unique_id"] for row in reply["series"]}) == reply["metrics"]["series_scored"] == 1100
    assert reply["metrics"]["naive"]["mae"] == pytest.approx(np.abs(values[:, 24:] - values[:, 23:24]).mean())


def test_a_forecaster_shows_its_trace_and_memory(sqlite_api, job):
    path = f"/v1/models/{job['model']}/versions/1"

    profile = ok(sqlite_api.post(f"{path}/memory-profile", json={"max_lag": 12}))["profile"]
    graph = sqlite_api.post(f"{path}/trace?format=dot", json={"unique_id": "m1", "bptt_steps": 2})

    assert len(profile) == 13
    assert profile[0] > profile[-1] >= 0
    assert graph.text.startswith("digraph")
    assert "W_rec" in graph.text
    assert sqlite_api.get(f"{path}/export?format=onnx").status_code == 422
