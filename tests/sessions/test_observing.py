import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from tests.support.calls import meters, ok, train, upload
from tests.support.streaming import (
    QUICK,
    assert_refused,
    assert_same_forecast,
    forecast,
    observe,
    open_session,
    rows_of,
    send,
)


def test_one_reading_at_a_time_matches_one_pass_over_the_history(api, fleet, session):
    for row in fleet.later[:40]:
        reply = observe(api, session, [row])
    whole = ok(api.post(f"/v1/models/{fleet.model}/forecast", json={"history": fleet.past + fleet.later[:40]}))
    assert_same_forecast(reply, whole)
    assert reply["forecast"]["ds"] == [row["ds"] for row in fleet.later[40:46]]


def test_reading_changes_nothing_and_picks_its_columns(api, fleet, session):
    observed = observe(api, session, fleet.later[:1])
    chosen = forecast(api, session, level=[50, 95], quantiles=0.3, h=2)["forecast"]
    assert list(pd.DataFrame(chosen)) == ["ds", "yhat", "lo-50", "hi-50", "lo-95", "hi-95", "q-0.3"]
    assert chosen["yhat"] == observed["forecast"]["yhat"][:2]
    assert forecast(api, session)["forecast"] == observed["forecast"]


@pytest.mark.parametrize("query", [{"h": 7}, {"level": 100}, {"levle": 80}])
def test_a_bad_query_costs_no_state(api, fleet, session, query):
    assert send(api, session, fleet.later[:1], **query).status_code == 422
    assert ok(api.get(session))["logged"] == 0


def test_a_retry_is_applied_once(api, fleet, session):
    first = observe(api, session, fleet.later[:200])
    again = observe(api, session, fleet.past[-3:] + fleet.later[:200])
    assert (first["accepted"], again["accepted"], again["duplicates"]) == (200, 0, 203)
    assert (again["forecast"], again["anomaly_score"]) == (first["forecast"], first["anomaly_score"])


def test_concurrent_copies_are_applied_once(api, fleet, session):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: observe(api, session, fleet.later[:3]), range(16)))
    assert sum(reply["accepted"] for reply in replies) == 3


@pytest.mark.parametrize("position", [-20, 5])
def test_a_changed_value_is_replaced_only_on_request(api, fleet, session, position):
    rows = fleet.past + fleet.later[:10]
    before = observe(api, session, fleet.later[:10])
    rows[len(fleet.past) + position] = changed = rows[len(fleet.past) + position] | {"y": 99.0}
    assert_refused(send(api, session, [fleet.later[10], changed]), 409, changed["ds"], "on_conflict=replace")
    assert forecast(api, session)["forecast"] == before["forecast"]
    corrected = observe(api, session, [changed], on_conflict="replace")
    assert corrected["replaced"] == 1
    assert corrected["forecast"] != before["forecast"]
    assert_same_forecast(corrected, forecast(api, open_session(api, fleet.model, history=rows)))


def test_a_gap_is_stepped_through_and_a_backlog_fills_it(api, fleet, new_session):
    session, in_order = new_session(), new_session()
    for start in range(0, 600, 100):
        observe(api, session, fleet.later[start : start + 100])
    assert observe(api, session, fleet.later[624:630])["skipped"] == 24
    scores = ok(api.get(session))["scores"]
    filled = observe(api, session, fleet.later[600:624])
    assert (filled["accepted"], filled["late"], filled["anomaly_score"]) == (24, 24, None)
    assert_same_forecast(filled, observe(api, in_order, fleet.later[:630]))
    assert ok(api.get(session))["scores"] == scores


def test_an_empty_value_is_a_step_that_can_be_filled_later(api, fleet, new_session):
    session, empty = new_session(), fleet.later[0] | {"y": None}
    assert observe(api, session, [empty])["cutoff"] == empty["ds"]
    assert_same_forecast(observe(api, session, fleet.later[:1]), observe(api, new_session(), fleet.later[:1]))
    assert observe(api, session, [empty])["duplicates"] == 1


def test_without_a_time_a_reading_is_the_next_step(api, fleet, session):
    assert observe(api, session, [{"y": 20}, {"y": 21}])["cutoff"] == fleet.later[1]["ds"]


def test_a_reading_too_old_to_matter_is_still_logged(api, session):
    before = forecast(api, session)
    reply = observe(api, session, [{"ds": "1970-01-01T00:00:00", "y": 1}])
    assert (reply["accepted"], reply["too_old"], reply["forecast"]) == (1, 1, before["forecast"])
    assert ok(api.get(f"{session}/history", params={"end": "1970-01-02"}))["history"]["y"] == [1]


@pytest.mark.parametrize(
    ("field", "word"),
    [
        ('"ds": "2099-01-01T00:00:00"', "limit"),
        ('"ds": "2026-01-20T10:17:00"', "grid"),
        ('"ds": "soon"', "soon"),
        ('"y": NaN', "y"),
        ('"y": Infinity', "y"),
        ('"y": 1e308', "y"),
        ('"y": "abc"', "abc"),
        ('"z": 1', "z"),
        ('"unique_id": "m2"', "another series"),
    ],
)
def test_a_bad_reading_is_named_and_changes_nothing(api, fleet, session, field, word):
    body = f'{{"observations": [{json.dumps(fleet.later[0])}, {{{field}}}]}}'
    assert_refused(api.post(f"{session}/observations", content=body), 422, "observations[1]", word)
    assert observe(api, session, fleet.later[:1])["accepted"] == 1


def test_a_bad_row_in_bulk_fails_alone(api, fleet, new_session):
    a, b = (new_session().rpartition("/")[2] for _ in range(2))
    rows = [
        fleet.later[0] | {"session": a},
        fleet.later[0] | {"session": b, "y": "abc"},
        fleet.later[0] | {"session": "nobody"},
        fleet.later[0],
        fleet.later[1] | {"session": b},
        fleet.later[0] | {"session": a},
    ]
    reply = ok(api.post("/v1/observations", params={"level": 80}, json={"observations": rows}))
    outcomes = [result.get("error", result)["status"] for result in reply["results"]]
    assert outcomes == ["accepted", 422, 404, 422, "accepted", "duplicate"]
    assert (reply["accepted"], reply["duplicates"], reply["errors"], reply["skipped"]) == (2, 1, 3, 1)
    assert reply["forecasts"] == [forecast(api, f"/v1/sessions/{name}") for name in (a, b)]


def test_history_joins_the_opening_rows_and_the_log(api, fleet, session):
    observe(api, session, fleet.later[:150])
    rows = fleet.past + fleet.later[:150]

    def history(**params):
        table = pd.DataFrame(ok(api.get(f"{session}/history", params=params))["history"])
        return table[["ds", "y"]].to_dict("records")

    assert history() == rows
    assert history(last=3) == rows[-3:]
    assert history(start=rows[390]["ds"], end=rows[460]["ds"]) == rows[390:461]


def test_readings_are_scored_against_the_forecast_before_them(api, fleet, session):
    errors = []
    for row in fleet.later[:10]:
        errors.append(abs(forecast(api, session)["forecast"]["yhat"][0] - row["y"]))
        assert not observe(api, session, [row])["anomaly"]
    scores = ok(api.get(session))["scores"]
    assert (scores["scored"], scores["mae"]) == (10, pytest.approx(sum(errors) / 10))

    spike = observe(api, session, [fleet.later[10] | {"y": 5000}])
    assert (spike["anomaly"], spike["anomalies"]) == (True, [fleet.later[10]["ds"]])
    assert ok(api.get(f"{session}/history", params={"last": 2}))["history"]["anomaly"] == [False, True]
    latest = ok(api.get("/v1/sessions", params={"model": fleet.model, "sort": "anomaly"}))["items"][0]
    assert session.endswith(latest["session"])
    assert ok(api.get(f"/v1/models/{fleet.model}/scores"))["anomalies"] >= 1


def test_sessions_are_listed_by_error_and_by_silence(api, fleet):
    name = open_session(api, fleet.model)
    for suffix in ("silent", "good", "bad"):
        ok(api.put(f"{name}-{suffix}", json={"model": fleet.model, "unique_id": "m1"}))
    observe(api, f"{name}-good", fleet.later[:20])
    observe(api, f"{name}-bad", [row | {"y": row["y"] + 5 * (-1) ** i} for i, row in enumerate(fleet.later[:20])])

    def order(sort):
        page = ok(api.get("/v1/sessions", params={"search": f"{name.rpartition('/')[2]}-", "sort": sort}))
        return [item["session"].rpartition("-")[2] for item in page["items"]]

    assert order("silence") == ["silent", "good", "bad"]
    assert order("error")[-1] == "silent"
    scores = [ok(api.get(f"{name}-{suffix}"))["scores"]["relative_mae"] for suffix in order("error")[:2]]
    assert scores == sorted(scores, reverse=True)


def test_a_counters_history_shows_the_increments_that_are_forecast(api):
    table = meters(1, 210)
    counter = rows_of(table.assign(y=table["y"].cumsum()))
    dataset = upload(api, pd.DataFrame(counter[:200]), cumulative="y")
    session = open_session(api, train(api, dataset, **QUICK)["model"], unique_id="series")
    assert observe(api, session, counter[200:])["forecast"]["yhat"][0] < 20
    shown, raw = (ok(api.get(f"{session}/history", params={"last": 15, "raw": raw})) for raw in (False, True))
    assert shown["history"]["y"] == pytest.approx(table["y"][-15:].tolist())
    assert raw["history"]["y"] == [row["y"] for row in counter[-15:]]


@pytest.mark.parametrize("opened_by", ["unique_id", "history"])
def test_a_reading_from_a_clock_that_ran_ahead_can_be_taken_back(api, fleet, opened_by):
    opening = {"unique_id": "m1"} if opened_by == "unique_id" else {"history": fleet.past}
    session, clean = (open_session(api, fleet.model, **opening) for _ in range(2))
    observe(api, session, [*fleet.later[:300], fleet.later[1000]])
    assert observe(api, session, fleet.later[300:310])["late"] == 10
    rewound = ok(api.delete(f"{session}/observations", params={"start": fleet.later[1000]["ds"]}))
    assert (rewound["cutoff"], rewound["logged"]) == (fleet.later[309]["ds"], 310)
    assert_same_forecast(observe(api, session, fleet.later[310:312]), observe(api, clean, fleet.later[:312]))
    assert ok(api.post(f"{session}/reset"))["cutoff"] == fleet.past[-1]["ds"]
