from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from service.db import Database
from service.db.tables.models import versions
from service.db.tables.sessions import rule_sets, snapshots
from service.models.store import find_model
from service.sessions.live import find
from tests.support.calls import meters, ok, train, unique, upload
from tests.support.processes import Server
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


@pytest.fixture
def model(api, fleet):
    """Version 2 has another network on the same statistics as version 1. Version 3 keeps other statistics."""
    name = unique("model")
    for settings in ({}, {"hidden_sizes": [24], "seed": 1}, {"season_lengths": [12]}):
        train(api, fleet.dataset, model=name, **QUICK, **settings)
    return name


def promote(api, model, version):
    return api.put(f"/v1/models/{model}/aliases/champion", json={"version": version})


def test_a_session_follows_its_alias_on_every_replica_and_across_a_crash(server, api, fleet, model):
    following, pinned = (open_session(api, name, unique_id="m1") for name in (model, f"{model}:1"))
    sent = 0
    with Server(server.database_url, workers=0) as replica, ThreadPoolExecutor(1) as pool:
        for version, count in [(2, 10), (1, 900), (2, 10), (3, 300), (1, 10)]:
            for start in range(sent, sent + count, 100):
                observe(api, following, fleet.later[start : min(start + 100, sent + count)])
            sent += count + 1
            forecast(replica.api, following)
            ok(promote(api, model, version))
            if version == 3:
                switching = pool.submit(send, replica.api, following, fleet.later[sent - 1 : sent])
                replica.kill()
                with suppress(httpx.TransportError):
                    switching.result()
                replica.start()
            reply = observe(api, following, fleet.later[sent - 1 : sent])
            afresh = forecast(api, open_session(api, f"{model}:{version}", history=fleet.past + fleet.later[:sent]))
            assert (reply["version"], forecast(api, pinned)["version"]) == (version, 1)
            assert_same_forecast(reply, afresh)
            assert_same_forecast(forecast(replica.api, following), afresh)


def test_a_version_that_does_not_fit_the_sessions_is_not_promoted(api, fleet):
    model = train(api, fleet.dataset, **QUICK)["model"]
    session = open_session(api, model, unique_id="m1")
    train(api, upload(api, meters(freq="D", start="2020-01-01")), model=model, **QUICK)
    assert_refused(promote(api, model, 2), 409, "steps")
    assert forecast(api, session)["version"] == 1


def test_erasing_a_series_leaves_nothing_of_it(api):
    gone = unique("customer")
    dataset = upload(api, meters().replace({"unique_id": {"m1": gone}}))
    model = train(api, dataset, **QUICK)["model"]
    session, other = (open_session(api, model, unique_id=name) for name in (gone, "m0"))
    before = forecast(api, other)
    erased = ok(api.delete(f"/v1/series/{gone}"))
    assert (erased["datasets"], erased["versions"]) == ([dataset], [{"model": model, "version": 1}])
    assert api.get(session).status_code == 404
    for path in (f"datasets/{dataset}/rows", f"datasets/{dataset}", f"models/{model}/versions/1/series"):
        assert gone not in str(ok(api.get(f"/v1/{path}")))
    assert forecast(api, other) == before
    assert api.delete(f"/v1/series/{gone}").status_code == 404


def test_damaged_weights_fail_only_their_own_sessions(server, api, fleet, session):
    model = train(api, fleet.dataset, **QUICK)["model"]
    damaged = open_session(api, model, unique_id="m1")
    with closing(Database(server.database_url)) as database, database.write() as db:
        db.execute(versions.update().where(versions.c.model_id == find_model(db, model)).values(weights=b"x"))
    rows = [fleet.later[0] | {"session": path.rpartition("/")[2]} for path in (session, damaged)]
    with Server(server.database_url, workers=0) as replica:
        results = ok(replica.api.post("/v1/observations", json={"observations": rows}))["results"]
    assert [result.get("error", result)["status"] for result in results] == ["accepted", 503]
    assert [ok(api.get(path))["logged"] for path in (session, damaged)] == [1, 0]


def test_erasing_a_series_takes_its_labels_out_of_the_other_sessions_rules(server, api):
    gone, name = unique("customer"), unique("name")
    table = meters().replace({"unique_id": {"m1": gone}})
    table["owner"] = table["unique_id"].map({gone: name}).fillna("the town")
    model = train(api, upload(api, table, id_col="unique_id"), **QUICK)["model"]
    session = open_session(api, model, unique_id="m0")
    ok(api.delete(f"/v1/series/{gone}"))
    with closing(Database(server.database_url)) as database, database.read() as db:
        assert name not in str(db.execute(rule_sets.select()).all())
    assert observe(api, session, [{"y": 10, "owner": "the town"}])["accepted"] == 1


def test_a_long_history_gives_the_same_forecast_from_its_saved_statistics(server, api):
    table = meters(1, 4000, start="2025-01-01")
    model, rows = unique("model"), rows_of(table)
    dataset = upload(api, table[:3900])
    for seed in (0, 1):
        train(api, dataset, model=model, seed=seed, **QUICK)
    session = open_session(api, model, unique_id="m0")
    live = observe(api, session, rows[3902:3904])
    with closing(Database(server.database_url)) as database, database.read() as db:
        saved = snapshots.select().where(snapshots.c.session_id == find(db, session.rpartition("/")[2]).id)
        assert db.execute(saved.order_by("step")).first().version_id is None
    with Server(server.database_url, workers=0) as replica:
        assert forecast(replica.api, session)["forecast"] == live["forecast"]
    for version, late in [(1, rows[3900:3902]), (2, [])]:
        ok(promote(api, model, version))
        afresh = forecast(api, open_session(api, f"{model}:{version}", history=rows[:3904]))
        assert_same_forecast(observe(api, session, late), afresh)
