from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.calls import meters, ok, train, upload
from tests.support.streaming import assert_refused, assert_same_forecast, forecast, observe, open_session, rows_of, send


@cache
def heated_on(server):
    """A meter that follows the temperature. Its file ends with three rows of tomorrow's weather."""
    table = meters(1, 560)
    table["temperature"] = np.random.default_rng(1).normal(10, 4, len(table)).round(1)
    table["y"] = (table["y"] + 20 - table["temperature"]).round(3)
    table["tariff"] = np.where(table["ds"].dt.hour < 7, "night", "day")
    known = table[:503].copy()
    known.loc[500:, "y"] = None
    dataset, rows = upload(server.api, known), rows_of(table)
    model = train(server.api, dataset, h=3, max_steps=150, futr_exog_list=["temperature"])["model"]
    weather = [{"ds": row["ds"], "temperature": row["temperature"]} for row in rows[500:]]
    return SimpleNamespace(model=model, dataset=dataset, past=rows[:500], later=rows[500:], weather=weather)


@pytest.fixture
def heated(server):
    return heated_on(server)


@pytest.fixture
def session(api, heated):
    return open_session(api, heated.model, unique_id="m0")


def test_the_files_last_rows_are_the_sessions_future(api, heated, session):
    reply = forecast(api, session)
    assert (reply["cutoff"], reply.get("missing_future")) == (heated.past[-1]["ds"], None)
    body = {"history": heated.past, "future": heated.weather[:3]}
    assert_same_forecast(reply, ok(api.post(f"/v1/models/{heated.model}/forecast", json=body)))
    assert_same_forecast(
        reply, forecast(api, open_session(api, heated.model, history=heated.past + heated.weather[:3]))
    )


def test_a_missing_future_value_is_named_and_costs_no_reading(api, heated, session):
    reply = observe(api, session, heated.later[:1])
    assert (reply["accepted"], reply["missing_future"]) == (1, {"temperature": [heated.later[3]["ds"]]})
    ok(api.post(f"{session}/future", json={"future": heated.weather[3:4]}))
    assert "missing_future" not in forecast(api, session)


def test_a_what_if_changes_the_answer_and_nothing_else(api, heated, session):
    before = forecast(api, session)
    colder = [row | {"temperature": row["temperature"] - 8} for row in heated.weather[:3]]
    supposed = ok(api.post(f"{session}/forecast", json={"future": colder}))
    assert (np.subtract(supposed["forecast"]["yhat"], before["forecast"]["yhat"]) > 1).all()
    assert forecast(api, session) == before
    unused = [{"ds": colder[0]["ds"], "tariff": "day"}]
    assert_refused(api.post(f"{session}/forecast", json={"future": unused}), 422, "tariff")


def test_a_models_values_serve_every_session_and_fill_in_readings(api, heated, session):
    ok(api.post(f"/v1/models/{heated.model}/future", json={"future": heated.weather[10:30]}))
    twin = open_session(api, heated.model, unique_id="m0")
    bare = [{"ds": row["ds"], "y": row["y"]} for row in heated.later[10:20]]
    filled, full = observe(api, session, heated.later[:10] + bare), observe(api, twin, heated.later[:20])
    assert "missing_future" not in filled
    assert filled["forecast"] == full["forecast"]

    own = heated.weather[20] | {"temperature": -5}
    ok(api.post(f"{session}/future", json={"future": [own]}))
    assert forecast(api, session)["forecast"]["yhat"][0] > full["forecast"]["yhat"][0] + 1
    assert forecast(api, twin)["forecast"] == full["forecast"]
    ok(api.post(f"{session}/future", json={"future": [own | {"temperature": None}]}))
    assert forecast(api, session)["forecast"] == full["forecast"]


def test_a_measured_value_replaces_an_assumed_one_without_a_conflict(api, heated, session):
    rows, twin = heated.later[:50], open_session(api, heated.model, unique_id="m0")
    ok(api.post(f"{session}/future", json={"future": [row | {"temperature": 30} for row in heated.weather[:50]]}))
    observe(api, session, [{"ds": row["ds"], "y": row["y"]} for row in rows])
    assert ok(api.get(f"{session}/history", params={"last": 50}))["history"]["temperature"] == [30] * 50
    measured = observe(api, session, rows)
    assert (measured["late"], measured["replaced"]) == (50, 0)
    assert_same_forecast(measured, observe(api, twin, rows))
    assert_refused(send(api, session, [rows[0] | {"temperature": 30}]), 409, "temperature")


def test_revised_weather_comes_before_the_last_rows_of_the_data(api, heated):
    model = train(api, heated.dataset, h=3, max_steps=40, futr_exog_list=["temperature"])["model"]
    session = open_session(api, model, unique_id="m0")
    colder = {"future": [row | {"temperature": row["temperature"] - 8} for row in heated.weather[:3]]}
    before, supposed = forecast(api, session), ok(api.post(f"{session}/forecast", json=colder))
    assert ok(api.post(f"/v1/models/{model}/future", json=colder))["stored"] == 3
    assert forecast(api, session)["forecast"] == supposed["forecast"] != before["forecast"]


def test_unused_columns_and_new_labels_reach_a_dataset_made_from_the_stream(api, heated):
    name = open_session(api, heated.model, history=heated.past).rpartition("/")[2]
    rows = [*heated.later[:4], heated.later[5] | {"tariff": "peak"}]
    observe(api, f"/v1/sessions/{name}", rows)
    made = ok(api.post(f"/v1/models/{heated.model}/datasets", json={"name": name, "prefix": name}))
    table = ok(api.get(f"/v1/datasets/{made['name']}/rows"))
    expected = [*heated.past, *rows[:4], dict.fromkeys(rows[0]) | {"ds": heated.later[4]["ds"]}, rows[4]]
    assert [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)] == [
        row | {"unique_id": name} for row in expected
    ]
