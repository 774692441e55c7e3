from urllib.parse import quote

import pytest

from tests.support.calls import meters, ok, train, unique, upload
from tests.support.streaming import QUICK, assert_refused, forecast, observe, open_session, rows_of


def test_opening_by_id_equals_opening_with_those_rows(api, fleet, session):
    from_rows = open_session(api, fleet.model, history=fleet.past)
    assert forecast(api, from_rows)["forecast"] == forecast(api, session)["forecast"]
    replies = [observe(api, path, fleet.later[:5]) for path in (session, from_rows)]
    assert replies[0]["forecast"] == replies[1]["forecast"]


def test_repeating_a_put_changes_nothing_and_another_body_conflicts(api, fleet, session):
    observe(api, session, fleet.later[:2])
    again = api.put(session, json={"model": f"{fleet.model}@champion", "unique_id": "m1"})
    assert (again.status_code, again.json()["cutoff"]) == (200, fleet.later[1]["ds"])
    assert_refused(api.put(session, json={"model": fleet.model, "unique_id": "m2"}), 409, "already open")


@pytest.mark.parametrize(
    ("body", "status", "word"),
    [
        ({"model": "nothing"}, 404, "nothing"),
        ({"unique_id": "m9"}, 404, "m9"),
        ({"history": [{"ds": "2026-01-01T00:00:00", "y": "abc"}]}, 422, "abc"),
        ({"histroy": []}, 422, "histroy"),
    ],
)
def test_a_refused_opening_leaves_no_session(api, fleet, body, status, word):
    path = f"/v1/sessions/{unique('refused')}"
    assert_refused(api.put(path, json={"model": fleet.model} | body), status, word)
    assert api.get(path).status_code == 404


def test_a_new_device_works_at_once_on_its_own_scale(api, fleet):
    session = open_session(api, fleet.model)
    assert forecast(api, session)["forecast"] is None
    huge = [row | {"y": row["y"] * 300} for row in fleet.later]
    first = observe(api, session, huge[:1])
    assert first["warming_up"]
    assert first["forecast"]["yhat"][0] == pytest.approx(huge[0]["y"], rel=0.3)
    warm = observe(api, session, huge[1:700])
    assert not warm["warming_up"]
    assert warm["forecast"]["yhat"] == pytest.approx([row["y"] for row in huge[700:706]], rel=0.2)


def test_one_call_opens_every_series_and_answers_for_each(api, fleet):
    prefix = unique("site") + "/"
    ok(api.put(f"/v1/sessions/{prefix}m0", json={"model": fleet.model, "unique_id": "m0"}))
    ok(api.put(f"/v1/sessions/{prefix}m2", json={"model": fleet.model}))
    reply = ok(api.post("/v1/sessions", json={"model": fleet.model, "prefix": prefix}))
    assert [result["status"] for result in reply["results"]] == ["existing", "opened", "error"]
    assert (reply["opened"], reply["existing"], reply["errors"]) == (1, 1, 1)
    unknown = ok(api.post("/v1/sessions", json={"model": fleet.model, "prefix": prefix, "unique_ids": ["m9"]}))
    assert unknown["results"][0]["error"]["code"] == "series_not_found"
    listed = ok(api.get("/v1/sessions", params={"search": prefix, "limit": 2}))
    assert (listed["total"], [item["session"] for item in listed["items"]]) == (3, [f"{prefix}m0", f"{prefix}m1"])


def test_any_printable_id_stays_text(api, fleet):
    name = unique("=1+1 <b>x</b>?#%_'\"计/")
    path = f"/v1/sessions/{quote(name, safe='')}"
    ok(api.put(path, json={"model": fleet.model}))
    assert observe(api, path, fleet.later[:1])["session"] == name
    assert_refused(api.put("/v1/sessions/a%09b", json={"model": fleet.model}), 422, "printable")


@pytest.mark.parametrize("opening", ["unique_id", "history"])
def test_reset_goes_back_to_the_opening_rows(api, fleet, opening):
    session = open_session(api, fleet.model, **{opening: {"unique_id": "m1", "history": fleet.past}[opening]})
    before = forecast(api, session)
    observe(api, session, fleet.later[:300])
    assert ok(api.post(f"{session}/reset"))["cutoff"] == before["cutoff"]
    assert forecast(api, session) == before


def test_a_reused_id_remembers_nothing(api, fleet, session):
    observe(api, session, fleet.later[:3])
    ok(api.delete(session))
    assert_refused(api.get(f"{session}/forecast"), 404, "no session")
    ok(api.put(session, json={"model": fleet.model, "unique_id": "m0"}))
    observe(api, session, fleet.later[:3])
    twin = open_session(api, fleet.model, unique_id="m0")
    assert observe(api, twin, fleet.later[:3])["forecast"] == forecast(api, session)["forecast"]


def test_a_session_holds_its_model_and_its_revision(api):
    table = meters(1, 310)
    dataset = upload(api, table[:300])
    model = train(api, dataset, **QUICK)["model"]
    session = open_session(api, model, unique_id="m0")
    ok(api.post(f"/v1/datasets/{dataset}/rows", content=table[300:].to_csv(index=False)))
    assert forecast(api, session)["cutoff"] == rows_of(table)[299]["ds"]
    latest = open_session(api, model, unique_id="m0", dataset=dataset)
    assert forecast(api, latest)["cutoff"] == rows_of(table)[-1]["ds"]
    needed = [f"/v1/datasets/{dataset}", f"/v1/models/{model}"]
    assert [api.delete(path).status_code for path in needed] == [409, 409]
    assert all(api.delete(path).is_success for path in [session, latest, *needed])
