from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import elman_engine as ee
from service.db import Database
from service.models.operations import erase_series
from tests.support.calls import meters, ok, train, unique, upload

QUICK = {"h": 6, "max_steps": 20, "hidden_sizes": [8]}


def model_with(api, versions, table=None):
    """A model whose later versions are copies of the first. Returns its path and its dataset."""
    dataset = upload(api, meters() if table is None else table)
    path = f"/v1/models/{train(api, dataset, **QUICK)['model']}"
    for _ in range(versions - 1):
        ok(api.post(f"{path}/versions", content=api.get(f"{path}/versions/1/export").content))
    return path, dataset


def name_of(path):
    return path.rsplit("/", 1)[1]


def test_promotion_and_rollback_are_recorded_and_walk_back(api):
    path, dataset = model_with(api, 3)
    assert ok(api.get(path))["champion"] == 1

    for number in (2, 3, 3):
        ok(api.put(f"{path}/aliases/champion", json={"version": number, "reason": f"try {number}"}))
    ok(api.put(f"{path}/aliases/canary", json={"version": 2}))
    served = [ok(api.post(f"{path}{tail}/forecast", json={"dataset": dataset})) for tail in ("", "@canary", ":1")]
    rollbacks = [api.post(f"{path}/aliases/champion/rollback") for _ in range(3)]

    assert [reply["version"] for reply in served] == [3, 2, 1]
    assert [reply.json().get("version") or reply.status_code for reply in rollbacks] == [2, 1, 409]
    moves = [move for move in ok(api.get(f"{path}/promotions"))["items"] if move["alias"] == "champion"]
    assert [(m["from_version"], m["to_version"]) for m in moves] == [(2, 1), (3, 2), (2, 3), (1, 2), (None, 1)]
    assert (moves[2]["reason"], moves[0]["rollback"], moves[-1]["by"][:4]) == ("try 3", True, "job ")
    assert ok(api.get(path))["aliases"] == {"canary": 2, "champion": 1}
    assert api.put(f"{path}/aliases/champion", json={"version": 4}).status_code == 404


def test_what_a_session_needs_cannot_be_deleted_and_numbers_are_not_reused(api):
    path, dataset = model_with(api, 3)
    ok(api.put(f"{path}/aliases/canary", json={"version": 2}))
    sessions = [f"/v1/sessions/{unique('s')}" for _ in range(2)]
    for session, tail in zip(sessions, ("@canary", ":3"), strict=True):
        ok(api.put(session, json={"model": name_of(path) + tail}))
    needed = [f"{path}/aliases/canary", f"{path}/versions/2", f"{path}/versions/3"]

    assert [api.delete(target).status_code for target in (*needed, path)] == [409] * 4
    for target in (*sessions, *needed):
        ok(api.delete(target))
    assert train(api, dataset, model=name_of(path), **QUICK)["version"] == 4
    assert [version["version"] for version in ok(api.get(f"{path}/versions"))["items"]] == [4, 1]
    ok(api.delete(path))
    assert api.get(path).status_code == 404


def test_a_version_that_does_not_fit_the_sessions_is_not_promoted(api):
    path, _ = model_with(api, 1)
    session = f"/v1/sessions/{unique('s')}"
    ok(api.put(session, json={"model": name_of(path), "unique_id": "m0"}))
    wider = upload(api, meters().assign(temp=np.arange(1200) % 7))
    misfits = {
        "steps of D": (upload(api, meters(freq="D")), QUICK),
        '"temp"': (wider, QUICK | {"hist_exog_list": ["temp"]}),
        "sequence": (wider, {"task": "sequence", "input_cols": ["y"], "output_cols": ["temp"], "max_steps": 2}),
    }
    for cause, (dataset, settings) in misfits.items():
        job = train(api, dataset, model=name_of(path), promote=True, **settings)
        refusal = api.put(f"{path}/aliases/champion", json={"version": job["version"]})

        assert (job["champion"], refusal.status_code) == (False, 409)
        assert cause in job["promotion"]["reason"] == refusal.json()["detail"]
    ok(api.delete(session))
    assert train(api, wider, model=name_of(path), promote=True, **misfits['"temp"'][1])["champion"]


def test_fine_tuning_inherits_settings_series_and_trained_through(server):
    api, gone = server.api, unique("customer")
    table = meters().replace({"m2": gone})
    path, _ = model_with(api, 1, table)
    older = upload(api, table[(table.unique_id != gone) & (table.ds < "2026-01-10")])

    job = train(api, older, model=name_of(path), init_from=name_of(path), max_steps=5, seed=3)

    version = ok(api.get(f"{path}/versions/2"))
    assert (version["h"], version["settings"]["hidden_sizes"]) == (6, [8])
    assert pd.Timestamp(version["trained_through"]) == table.ds.max()
    expected = {"dataset": older, "revision": 1, "job": job["id"], "parent": f"{name_of(path)}:1", "seed": 3}
    assert version["lineage"].items() >= expected.items()
    assert version["lineage"]["libraries"]["numpy"] == np.__version__
    worst = ok(api.get(f"{path}/versions/2/series", params={"sort": "mae", "descending": True}))["items"]
    assert [row["unique_id"] for row in worst] == ["m1", "m0", gone]

    with closing(Database(server.database_url)) as database, database.write() as db:
        assert erase_series(db, gone) == [{"model": name_of(path), "version": number} for number in (1, 2)]
    for tail in ("versions", "versions/1/series", "versions/2/series", "versions/1/export"):
        assert gone.encode() not in api.get(f"{path}/{tail}").content


def changing(steps, change_at):
    """From `change_at` on, each series repeats every 11 steps, which is no part of a day or a week."""
    table = meters(steps=steps)
    step, noise = table.groupby("unique_id").cumcount(), np.random.default_rng(1).normal(0, 0.3, len(table))
    return table.assign(y=table.y.where(step < change_at, 20 + 8 * np.sin(step * 2 * np.pi / 11) + noise))


def test_if_better_promotes_only_on_rows_that_neither_version_has_seen(api):
    table = changing(1000, change_at=400)
    early = upload(api, table[table.groupby("unique_id").cumcount() < 400])
    whole = upload(api, table)
    model = train(api, early, h=6, max_steps=100)["model"]
    challenge = {"model": model, "promote": "if_better"}

    no_new_rows = train(api, early, **challenge, h=6, max_steps=100)
    better = train(api, whole, **challenge, init_from=model, max_steps=200)
    worse = train(api, whole, **challenge, h=3, max_steps=1, learning_rate=1e-9, season_lengths=[5])

    verdicts = [job["promotion"] for job in (no_new_rows, better, worse)]
    assert [verdict["promoted"] for verdict in verdicts] == [False, True, False], [v["reason"] for v in verdicts]
    assert "too few rows after 2026-01-17T15:00:00" in no_new_rows["promotion"]["reason"]
    assert better["promotion"]["challenger_score"] < better["promotion"]["champion_score"] / 2
    assert worse["promotion"]["challenger_score"] > worse["promotion"]["champion_score"]
    champion = ok(api.get(f"/v1/models/{model}/versions/3"))
    assert champion["aliases"] == ["champion"]
    assert pd.Timestamp(champion["trained_through"]) == table.ds.iloc[799]
    assert ok(api.get(f"/v1/models/{model}/promotions"))["items"][0]["reason"] == better["promotion"]["reason"]


def test_an_exported_version_forecasts_alike_after_import_and_in_the_engine_alone(api):
    table = meters(n_series=1)
    path, dataset = model_with(api, 1, table)
    data, copy = api.get(f"{path}/versions/1/export").content, f"/v1/models/{unique('copy')}"

    version = ok(api.post(f"{copy}/versions", content=data))

    original, imported = (ok(api.post(f"{p}/forecast", json={"dataset": dataset}))["forecast"] for p in (path, copy))
    assert imported == original
    assert (version["aliases"], version["lineage"]["imported_from"]) == (["champion"], f"{name_of(path)}:1")
    model, clock = ee.load(data), table.ds.to_numpy().astype("M8[h]").astype(np.int64)
    states, slots = model.start(1), np.arange(1)
    model.absorb(states, slots, ee.Panel.of([table.y.to_numpy()], [clock]))
    alone = model.forecast(states, slots, clock[None, -6:] + 6, None, [0.5])
    assert alone.ravel() == pytest.approx(original["yhat"], abs=1e-3)


def test_a_damaged_or_foreign_file_is_refused_and_adds_nothing(sqlite_api):
    path, _ = model_with(sqlite_api, 1)
    data = sqlite_api.get(f"{path}/versions/1/export").content
    model, extra = ee.load(data), ee.read_extra(data)
    files = [
        b"",
        b"unique_id,ds,y\n",
        data[:-9],
        data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        safetensors.numpy.save({"weight": np.ones(3)}),
        ee.save(ee.init(n_inputs=1, hidden_sizes=[2], n_outputs=1), extra),
        ee.save(model),
        ee.save(model, extra | {"provenance": {"lineage": {}}}),
        ee.save(model, extra | {"rules": extra["rules"] | {"columns": []}}),
        ee.save(model, extra | {"rules": extra["rules"] | {"grid": {"freq": "h", "timezone": "Nowhere/Land"}}}),
    ]

    assert [sqlite_api.post(f"{path}/versions", content=file).status_code for file in files] == [422] * len(files)
    assert ok(sqlite_api.get(path))["n_versions"] == 1
