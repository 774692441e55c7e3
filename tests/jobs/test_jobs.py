from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from elman_engine.weights import pack
from service.db import Database
from service.db.tables.jobs import jobs
from service.jobs import checkpoints
from tests.support.calls import finished, meters, ok, train, unique, upload
from tests.support.processes import wait_for
from tests.support.streaming import events

QUICK = {"h": 6, "max_steps": 30, "hidden_sizes": [8]}
ENDLESS = QUICK | {"max_steps": 50_000_000, "early_stopping": False}


def submit(api, dataset, **settings):
    return ok(api.post("/v1/jobs", json={"dataset": dataset, "model": unique("model")} | settings))


def test_three_fields_train_a_champion_that_beats_seasonal_naive(api):
    job = train(api, upload(api, meters().assign(spare=1.5)), h=24)

    assert (job["version"], job["champion"], job["unused_columns"]) == (1, True, ["spare"])
    assert job["metrics"]["mase"] < job["metrics"]["seasonal_naive"]["mase"]
    assert job["settings"]["target_col"] == "y"
    assert job["settings"]["season_lengths"][0] == 24
    assert job["created_at"] < job["finished_at"]
    steps = ok(api.get(f"/v1/jobs/{job['id']}/metrics"))["items"]
    assert [point["step"] for point in steps[:100]] == list(range(1, 101))
    assert any(point["validation_loss"] for point in steps)
    assert ok(api.get("/v1/jobs", params={"model": job["model"]})) == {"items": [job], "total": 1}


def test_the_settings_of_a_finished_job_repeat_it(sqlite_api):
    dataset = upload(sqlite_api, meters())
    first = train(sqlite_api, dataset, **QUICK, seed=5)
    again, other = (train(sqlite_api, dataset, **first["settings"] | {"seed": seed}) for seed in (5, 6))

    assert again["metrics"] == first["metrics"] != other["metrics"]


def test_a_bad_request_is_refused_by_name_and_leaves_no_job(sqlite_api):
    dataset = upload(sqlite_api, meters().rename(columns={"y": "kwh"}).assign(temp=2.5, kind="shop"))
    good = {"dataset": dataset, "model": unique("model"), "h": 6, "target_col": "kwh"}
    faults = [
        ({"dataset": "nowhere"}, 404, "nowhere"),
        ({"init_from": "nobody:1"}, 404, "nobody"),
        ({"h": None}, 422, "body.h"),
        ({"h": 0}, 422, "body.h"),
        ({"learning_rate": -1}, 422, "learning_rate"),
        ({"hidden_sizes": [10**6]}, 422, "hidden_sizes"),
        ({"epochs": 3}, 422, "epochs"),
        ({"task": "cluster"}, 422, "task"),
        ({"model": "a:b"}, 422, "model"),
        ({"target_col": None}, 422, 'target_col: name the column to forecast. Dataset "'),
        ({"target_col": "kind"}, 422, "holds labels"),
        ({"futr_exog_list": ["tmp"]}, 422, 'no column "tmp"'),
        ({"futr_exog_list": ["temp"], "hist_exog_list": ["temp"]}, 422, "twice"),
        ({"search": {"space": {"h": [1, 2]}}}, 422, "search.space.h"),
        ({"search": {"space": {"batch_size": [8, 0]}}}, 422, "search.space.batch_size"),
        ({"search": {"space": {"depth": [1]}}}, 422, "search.space.depth"),
    ]
    for fault, status, named in faults:
        reply = sqlite_api.post("/v1/jobs", json=good | fault)
        assert (reply.status_code, named in reply.json()["detail"]) == (status, True), reply.text
    assert ok(sqlite_api.get("/v1/jobs", params={"dataset": dataset}))["total"] == 0


@pytest.mark.parametrize("job_id", ["nope", "0", "9" * 30, "-1"])
def test_an_unknown_job_is_404(api, job_id):
    for path in ("", "/metrics", "/events", "/trials"):
        assert api.get(f"/v1/jobs/{job_id}{path}").status_code == 404
    assert api.post(f"/v1/jobs/{job_id}/cancel").status_code == 404


def test_a_cancelled_job_publishes_nothing_and_frees_its_worker_and_data(api):
    dataset = upload(api, meters())
    running, waiting = submit(api, dataset, **ENDLESS), submit(api, dataset, **ENDLESS)
    try:
        wait_for(lambda: ok(api.get(f"/v1/jobs/{running['id']}"))["progress"]["step"])
        refusals = [api.delete(f"/v1/jobs/{running['id']}"), api.delete(f"/v1/datasets/{dataset}")]
    finally:
        cancelled = [ok(api.post(f"/v1/jobs/{job['id']}/cancel")) for job in (waiting, running, running)]

    assert [reply.status_code for reply in refusals] == [409, 409]
    assert {job["status"] for job in cancelled} == {"cancelled"}
    later = train(api, dataset, **QUICK)
    assert api.post(f"/v1/jobs/{later['id']}/cancel").status_code == 409
    assert api.get(f"/v1/models/{running['model']}").status_code == 404
    for path in (f"/v1/jobs/{running['id']}", f"/v1/jobs/{later['id']}", f"/v1/datasets/{dataset}"):
        assert api.delete(path).status_code == 204
        assert api.get(path).status_code == 404
    assert ok(api.get(f"/v1/models/{later['model']}"))["champion"] == 1


def followed(api, job, **headers):
    with api.stream("GET", f"/v1/jobs/{job['id']}/events", headers=headers) as reply:
        return [(name, data) for _, name, data in events(reply)]


def test_events_carry_every_step_once_and_end_with_the_finished_job(api):
    job = submit(api, upload(api, meters()), **QUICK | {"max_steps": 300, "early_stopping": False})

    seen = followed(api, job)
    resumed = followed(api, job, **{"Last-Event-ID": "290"})

    stored = ok(api.get(f"/v1/jobs/{job['id']}/metrics"))["items"]
    assert [point for kind, data in seen if kind == "metrics" for point in data] == stored
    assert seen[-1] == ("job", finished(api, job))
    assert resumed == [("metrics", stored[290:]), seen[-1]]


def test_a_long_job_thins_its_metrics(sqlite_api):
    dataset = upload(sqlite_api, pd.DataFrame({"x": np.arange(20.0) % 3, "y": np.arange(20.0) % 2}))
    columns = {"task": "sequence", "input_cols": ["x"], "output_cols": ["y"]}
    job = train(sqlite_api, dataset, **columns, preset="textbook", hidden_sizes=[2], max_steps=4096)

    steps = [point["step"] for point in ok(sqlite_api.get(f"/v1/jobs/{job['id']}/metrics"))["items"]]
    assert steps == [*range(1, 1024), *range(1024, 2048, 2), *range(2048, 4097, 4)]


def test_a_diverged_job_says_why(sqlite_api):
    settings = QUICK | {"learning_rate": 1e12, "optimizer": "sgd", "clip_norm": None, "loss": "mse"}
    job = finished(sqlite_api, submit(sqlite_api, upload(sqlite_api, meters()), **settings))

    assert job["status"] == "failed"
    assert "learning_rate" in job["error"]
    assert sqlite_api.get(f"/v1/models/{job['model']}").status_code == 404


def test_a_time_limit_ends_a_job_with_a_version(sqlite_api):
    job = train(sqlite_api, upload(sqlite_api, meters()), **ENDLESS, time_limit=0.3)

    assert job["version"] == 1
    assert 0 < job["progress"]["step"] < ENDLESS["max_steps"]


def test_a_search_publishes_its_best_trial_and_survives_failing_ones(api):
    dataset = upload(api, meters())
    plain = train(api, dataset, **QUICK)
    space = {"learning_rate": {"low": 1e-3, "high": 3e-2, "log": True}, "batch_size": {"low": 4, "high": 32}}
    job = train(api, dataset, **QUICK, search={"trials": 8, "space": space | {"hidden_sizes": [[4], [8, 4]]}})

    trials = ok(api.get(f"/v1/jobs/{job['id']}/trials"))["items"]
    scores = [trial["score"] for trial in trials]
    assert sorted(trial["number"] for trial in trials) == list(range(1, 9))
    assert scores == sorted(set(scores))
    assert job["metrics"]["mase"] == scores[0] <= plain["metrics"]["mase"]
    assert job["settings"].items() >= trials[0]["settings"].items()
    assert job["progress"]["step"] == 8
    assert ok(api.get(f"/v1/models/{job['model']}"))["n_versions"] == 1
    assert ok(api.get(f"/v1/models/{job['model']}/versions/1/series"))["total"] == 3
    assert ok(api.get("/v1/jobs", params={"model": job["model"]}))["total"] == 1

    wild = QUICK | {"optimizer": "sgd", "clip_norm": None, "loss": "mse"}
    job = train(api, dataset, **wild, search={"trials": 2, "space": {"learning_rate": [1e12]}})
    assert [trial["status"] for trial in ok(api.get(f"/v1/jobs/{job['id']}/trials"))["items"]] == [
        "succeeded",
        "failed",
    ]
    job = finished(api, submit(api, dataset, **wild, learning_rate=1e12, search={"trials": 2}))
    assert (job["status"], "diverged" in job["error"]) == ("failed", True)


def test_a_search_tries_each_setting_of_a_small_space_once(sqlite_api):
    search = {"trials": 20, "space": {"batch_size": {"low": 4, "high": 5}, "hidden_sizes": [[2], [3]]}}
    job = train(sqlite_api, upload(sqlite_api, meters()), h=6, max_steps=4, search=search)

    trials = ok(sqlite_api.get(f"/v1/jobs/{job['id']}/trials"))["items"]
    tried = sorted((t["settings"]["batch_size"], *t["settings"]["hidden_sizes"]) for t in trials if t["number"] > 1)
    assert tried == [(4, 2), (4, 3), (5, 2), (5, 3)]


def test_last_steps_trains_as_if_the_earlier_rows_were_not_there(sqlite_api):
    table = meters()
    cut = train(sqlite_api, upload(sqlite_api, table), **QUICK, last_steps=150)
    short = train(sqlite_api, upload(sqlite_api, table.groupby("unique_id").tail(150)), **QUICK)

    assert (cut["metrics"], cut["settings"]["last_steps"]) == (short["metrics"], 150)


def test_a_half_written_checkpoint_is_ignored_and_a_refused_one_restarts_the_job(server, monkeypatch):
    api, foreign = server.api, pack({"0.params": np.ones(99)}, {"settings": {"h": 7}})
    dataset = upload(api, meters())
    blocker, job = submit(api, dataset, **ENDLESS), submit(api, dataset, **QUICK)
    monkeypatch.setattr(checkpoints, "PART_BYTES", 100)
    parts = [part for step in (5, 10, 15) for part in checkpoints.split(job["id"], step, foreign)]
    try:
        with closing(Database(server.database_url)) as database, database.write() as db:
            db.execute(jobs.update().where(jobs.c.id == job["id"]).values(attempt=1))
            for part in parts[:-1]:
                checkpoints.save(part, db)
            assert checkpoints.load(job["id"], db) == (10, foreign)
    finally:
        ok(api.post(f"/v1/jobs/{blocker['id']}/cancel"))

    assert finished(api, job)["metrics"] == train(api, dataset, **QUICK)["metrics"]


def test_a_search_keeps_its_time_limit(sqlite_api):
    job = train(sqlite_api, upload(sqlite_api, meters()), **ENDLESS, time_limit=0.9, search={"trials": 500})

    assert 1 <= ok(sqlite_api.get(f"/v1/jobs/{job['id']}/trials"))["total"] <= 4
    assert job["settings"]["time_limit"] == 0.9


def test_cancelling_a_search_cancels_its_trials(api):
    job = submit(api, upload(api, meters()), **ENDLESS, search={"trials": 3})
    try:
        wait_for(lambda: ok(api.get(f"/v1/jobs/{job['id']}/trials"))["items"])
    finally:
        ok(api.post(f"/v1/jobs/{job['id']}/cancel"))

    (trial,) = ok(api.get(f"/v1/jobs/{job['id']}/trials"))["items"]
    assert trial["status"] == "cancelled"
    ok(api.delete(f"/v1/jobs/{job['id']}"))
    assert api.get(f"/v1/jobs/{trial['id']}").status_code == 404
