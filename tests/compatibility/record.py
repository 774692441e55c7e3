"""Record what this release stores: `python -m tests.compatibility.record`, once, just before it is published.

It writes a folder named for the version, with a database as kill -9 left it, exported weight files, and the replies
that the release gave from them. A published folder is never changed.
"""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from service.db import Database, keys
from tests.compatibility.weights import answers_of
from tests.support.calls import ok, train, upload
from tests.support.processes import Server, wait_for
from tests.support.streaming import observe, rows_of

TRAINED, STREAMED, STEPS = 400, 1700, 1720
ROLES = {"hist_exog_list": ["voltage"], "futr_exog_list": ["temperature", "tariff"], "stat_exog_list": ["kind"]}
FORECASTER = {"model": "load", "h": 6, "target_col": "kwh", "hidden_sizes": [8], "max_steps": 200}
SEQUENCE = {"task": "sequence", "input_cols": ["flow"], "output_cols": ["side"], "hidden_sizes": [4], "max_steps": 100}


def meters():
    """Two counters with every kind of covariate, in a zone whose clocks change while they stream."""
    rng = np.random.default_rng(0)
    ds = pd.date_range("2025-09-01", periods=STEPS, freq="h", tz="Europe/Berlin")
    temperature = rng.normal(10, 4, STEPS).round(1)
    shared = {"ds": ds, "temperature": temperature, "tariff": np.where(ds.hour < 7, "night", "day")}
    tables = []
    for size, (unique_id, kind) in enumerate([("007", "house"), ("Süd/2", "shop")], 1):
        use = size * (9 + 2 * np.sin(ds.hour * np.pi / 12) - temperature / 5 + rng.normal(0, 0.2, STEPS))
        own = {"kwh": np.cumsum(use).round(2), "voltage": rng.normal(230, 2, STEPS).round(), "kind": kind}
        tables.append(pd.DataFrame({"unique_id": unique_id} | shared | own))
    return tables


def fill(api):
    """Store something of every kind. Return the calls that read it, and those that carry on from it."""
    tables = meters()
    options = {"name": "load", "timezone": "Europe/Berlin", "cumulative": "kwh", "id_col": "unique_id"}
    upload(api, pd.concat(table[: TRAINED - 50] for table in tables), **options)
    appended = pd.concat(table[TRAINED - 50 : TRAINED] for table in tables)
    ok(api.post("/v1/datasets/load/rows", content=appended.to_csv(index=False)))
    train(api, "load", **FORECASTER, **ROLES)
    train(api, "load", **FORECASTER, seed=1)
    ok(api.put("/v1/models/load/aliases/plain", json={"version": 2}))
    flow = np.random.default_rng(1).normal(size=300).round(2)
    upload(api, pd.DataFrame({"flow": flow, "side": np.where(flow > 0, "in", "out")}), name="rig")
    train(api, "rig", model="valve", **SEQUENCE)

    house, shop = map(rows_of, tables)
    weather = [{name: row[name] for name in ("ds", *ROLES["futr_exog_list"])} for row in house]
    ok(api.post("/v1/sessions", json={"model": "load"}))
    ok(api.put("/v1/sessions/pinned", json={"model": "load:2", "history": house[:100]}))
    ok(api.put("/v1/sessions/valve", json={"model": "valve"}))
    ok(api.post("/v1/models/load/future", json={"future": weather[STREAMED - 5 :]}))
    ok(api.post("/v1/sessions/Süd/2/future", json={"future": [weather[STREAMED + 2] | {"temperature": -5}]}))
    for start in range(TRAINED, STREAMED - 20, 20):
        for name, rows in [("007", house), ("Süd/2", shop)]:
            observe(api, f"/v1/sessions/{name}", rows[start + 1 : start + 20])
    observe(
        api,
        "/v1/sessions/007",
        [house[STREAMED - 40], house[1000], house[1001] | {"tariff": "peak"}],
        on_conflict="replace",
    )
    for name, rows in [("007", house), ("Süd/2", shop)]:
        observe(
            api, f"/v1/sessions/{name}", [{"ds": row["ds"], "kwh": row["kwh"]} for row in rows[STREAMED - 5 : STREAMED]]
        )
    observe(api, "/v1/sessions/valve", [{"ds": i, "flow": value} for i, value in enumerate(flow[:80].tolist())])

    reads = ["datasets/load/rows", "datasets/rig/rows", "models/load/versions/1", "models/load/versions/1/series"]
    reads += ["models/load/aliases", "models/load/promotions", "models/load/scores", "jobs/1", "sessions"]
    reads += ["sessions/007/history?raw=true", "sessions/pinned/history", "sessions/valve/history"]
    reads += [f"sessions/{name}/forecast?level=50&level=95" for name in ("007", "Süd/2", "pinned")]
    writes = {
        "models/load/forecast": {"dataset": "load"},
        "models/load@plain/forecast": {"history": house[:200]},
        "sessions/007/observations": {"observations": house[STREAMED - 6 : STREAMED + 8]},
        "sessions/Süd/2/observations": {"observations": [shop[TRAINED], shop[STREAMED]]},
        "sessions/valve/observations": {"observations": [{"ds": 79, "flow": flow[79]}, {"ds": 80, "flow": -1}]},
    }
    return [("GET", path, None) for path in reads] + [("POST", path, body) for path, body in writes.items()]


def interrupt_a_job(server, path):
    settings = {"dataset": "load", "max_steps": 1600, "early_stopping": False, "model": "interrupted"}
    job = ok(server.api.post("/v1/jobs", json=FORECASTER | settings))
    with closing(sqlite3.connect(path)) as db:
        step = "SELECT max(step) FROM checkpoints WHERE remaining = 0 AND step > 1000"
        wait_for(lambda: db.execute(step).fetchone()[0])
        server.kill()
        return {"id": job["id"], "checkpoint_step": db.execute(step).fetchone()[0]}


def record(folder, scratch):
    path = scratch / "elman.db"
    with Server(f"sqlite:///{path}", checkpoint_seconds=0.05) as server:
        calls, weights = fill(server.api), {}
        for name in ("load", "valve"):
            data = server.api.get(f"/v1/models/{name}/versions/1/export").content
            (folder / f"{name}.safetensors").write_bytes(data)
            weights[name] = answers_of(data)
        with closing(Database(server.database_url)) as database:
            key = keys.create(database, "gateway", "ingest")
        job = interrupt_a_job(server, path)
    with closing(sqlite3.connect(path)) as db:
        db.execute("VACUUM INTO ?", [str(scratch / "copy.db")])
    (folder / "elman.db.xz").write_bytes(lzma.compress((scratch / "copy.db").read_bytes()))
    with Server(f"sqlite:///{path}", workers=0) as server:
        replies = [(*call, ok(server.api.request(call[0], f"/v1/{call[1]}", json=call[2]))) for call in calls]
    recorded = json.dumps({"calls": replies, "weights": weights, "job": job, "key": key})
    (folder / "recorded.json.xz").write_bytes(lzma.compress(recorded.encode()))


if __name__ == "__main__":
    folder = Path(__file__).with_name(version("elman-service"))
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        record(folder, Path(scratch))
