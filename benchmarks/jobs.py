"""Measure jobs and models through the API, on real processes. Run it from the root of the checkout.

python -m benchmarks.jobs overhead       submit to finished, for a job of one step
python -m benchmarks.jobs forecast       the forecast table of 2,000 and of 100,000 series
python -m benchmarks.jobs memory         temporal XOR, and recall from 10 steps back by depth of BPTT
"""

import argparse
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from service.datasets import store
from service.db import Database
from service.db.tables.jobs import workers
from tests.models.test_sequences import SEQUENCE, recall_stream, xor_stream
from tests.support.calls import meters, ok, train, upload
from tests.support.databases import KINDS, empty_database
from tests.support.processes import Server, wait_for


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def wait_for_workers(url, count):
    with closing(Database(url)) as database, database.engine.connect() as db:
        wait_for(lambda: db.scalar(sa.select(sa.func.count()).select_from(workers)) == count)
    time.sleep(2)  # DBOS starts after the first heartbeat


def overhead(url):
    with Server(url, warm_up=1) as server:
        request = {"dataset": upload(server.api, meters()), "model": "load", "h": 6, "max_steps": 1}

        def one_job():
            job = ok(server.api.post("/v1/jobs", json=request))
            while job["status"] in ("queued", "running"):
                time.sleep(0.01)
                job = ok(server.api.get(f"/v1/jobs/{job['id']}"))
            assert job["status"] == "succeeded", job["error"]

        wait_for_workers(url, 1)
        first, *later = (timed(one_job) for _ in range(21))
    print(f"first job {first:.3f} s, then median {statistics.median(later):.3f} s, worst {max(later):.3f} s")


def forecast(url):
    with Server(url, warm_up=1) as server, closing(Database(url)) as database:
        api, rng = server.api, np.random.default_rng(0)
        job = train(api, upload(api, meters()), h=24, max_steps=50)
        path = f"/v1/models/{job['model']}/forecast"
        with database.read() as db:
            rules = store.latest(db, job["dataset"]).rules
        for n_series, steps in ((2000, 100), (2000, 2000), (100_000, 100)):
            name, wave = f"{n_series}-{steps}", meters(1, steps)[["y"]].to_numpy()
            values = (wave + rng.normal(size=wave.shape).round(2) for _ in range(n_series))
            store.create(database, name, rules, (store.Series(f"m{i}", 0, 490_000, y) for i, y in enumerate(values)))
            for form in ("json", "csv"):
                request = api.build_request("POST", path, params={"format": form}, json={"dataset": name})
                best = min(timed(lambda request=request: api.send(request).raise_for_status()) for _ in range(2))
                print(f"{n_series:,} series of {steps:,} rows, h=24, {form}: {best:.2f} s")


def memory(url):
    with Server(url) as server:

        def predicted(dataset, fresh, **settings):
            job = train(server.api, dataset, **SEQUENCE, **settings)
            reply = server.api.post(f"/v1/models/{job['model']}/predict", json={"rows": {"x": fresh.x.tolist()}})
            return np.array(ok(reply)["outputs"]["y"])

        dataset, fresh = upload(server.api, xor_stream(2000, 0)), xor_stream(2000, 1)
        for seed in range(3):
            right = ((predicted(dataset, fresh, seed=seed) > 0.5) == fresh.y).to_numpy()
            third = np.arange(len(fresh)) % 3 == 1
            print(f"XOR, seed {seed}: {right[third].mean():.2%} on XOR bits, {right[~third].mean():.2%} on the others")
        dataset, fresh = upload(server.api, recall_stream(6000, 0)), recall_stream(3000, 1)
        for k in (0, 3, None):
            errors = [((predicted(dataset, fresh, bptt_steps=k, seed=s) - fresh.y) ** 2).mean() for s in range(3)]
            print(f"recall, bptt_steps={k}: mean squared error by seed {np.round(errors, 4)}")


def main():
    measures = {measure.__name__: measure for measure in (overhead, forecast, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--database", choices=KINDS, default="sqlite")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, empty_database(args.database, Path(folder)) as url:
        measures[args.measure](url)


if __name__ == "__main__":
    main()
