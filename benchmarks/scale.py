"""Very many sessions, a very old one, and a promotion under load.

python -m benchmarks.scale {many,old,promotion} [--database postgresql]
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import sqlalchemy as sa

from benchmarks.fleet import fleet, time_of, value
from service.db import Database
from service.db.tables.sessions import segments, sessions, snapshots
from tests.support.calls import ok, train
from tests.support.streaming import forecast, observe, open_session


def timed(call, *args, **options):
    started = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - started


def many(kind):
    with fleet(kind, 100_000, steps=50) as meters:
        process, peak = psutil.Process(meters.server.process.pid), 0
        for tick in range(3):
            seconds = 0
            for body in meters.bodies(1):
                seconds += timed(meters.post, body)
                peak = max(peak, process.memory_info().rss)
            print(f"Tick {tick + 1} of 100,000 sessions: {seconds:.1f} s; API process at most {peak / 2**20:.0f} MB")


def old(kind):
    age = 1_000_000
    with fleet(kind, 20) as meters:
        api = meters.server.api

        def rows(start, stop):
            values = value(1, np.arange(start, stop)).tolist()
            return [{"ds": time_of(step), "y": y} for step, y in enumerate(values, start)]

        aged = open_session(api, "load")
        for start in range(-age, 0, 10_000):
            observe(api, aged, rows(start, start + 10_000))
        print(f"Stored for each reading: {stored_bytes(meters.server.database_url) / age:.1f} bytes")
        fresh = open_session(api, "load", history=rows(-2000, 0))
        steps = {session: [timed(observe, api, session, [row]) for row in rows(0, 500)] for session in (aged, fresh)}
        reloads = {aged: [], fresh: []}
        for i in range(4):
            meters.server.kill()
            meters.server.start()
            for name in ("m0", "m1"):
                forecast(api, f"/v1/sessions/{name}")
            observe(api, "/v1/sessions/m0", [{"y": 1}] * 300)
            for session in (aged, fresh)[:: (-1) ** i]:
                reloads[session].append(timed(forecast, api, session))
        for name, session in (("A million readings old", aged), ("2,000 readings old", fresh)):
            step, reload = (1000 * statistics.median(times[session]) for times in (steps, reloads))
            error = ok(api.get(session))["scores"]["mae"]
            print(f"{name}: step {step:.2f} ms, reload {reload:.1f} ms, live MAE {error:.4f}")


def stored_bytes(url):
    """The log, the tails and the snapshots, before the database's own overhead."""
    columns = [segments.c.data, sessions.c.tail, snapshots.c.statistics, snapshots.c.hidden]
    with Database(url).read() as db:
        return sum(db.scalar(sa.select(sa.func.sum(sa.func.length(column)))) or 0 for column in columns)


def promotion(kind):
    with fleet(kind, 2000, steps=2000) as meters, ThreadPoolExecutor(1) as pool:
        api = meters.server.api
        for seed in (1, 2):
            train(api, "load", model="load", h=24, max_steps=100, seed=seed)
        ticks = 0
        for version, more in ((2, 1), (3, 800)):
            for _ in range(0, more, 50):
                rows = []
                for _ in range(min(more, 50)):
                    rows += meters.tick()
                    meters.next_step, ticks = meters.next_step + 1, ticks + 1
                assert ok(api.post("/v1/observations", json={"observations": rows}))["errors"] == 0
            load = pool.submit(list, (timed(meters.post, body, forecast=True) for body in meters.bodies(10)))
            time.sleep(0.2)
            ok(api.put("/v1/models/load/aliases/champion", json={"version": version}))
            slowest, ticks = max(load.result()), ticks + 10
            listed = ok(api.get("/v1/sessions", params={"limit": 2000}))["items"]
            assert {(item["version"], item["logged"]) for item in listed} == {(version, ticks)}
            assert {reply["version"] for reply in meters.post(*meters.bodies(1), h=1).json()["forecasts"]} == {version}
            print(f"Promotion after {ticks - 10} streamed readings a session: slowest tick {slowest:.1f} s")
            ticks += 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["many", "old", "promotion"])
    parser.add_argument("--database", default="sqlite")
    args = parser.parse_args()
    {"many": many, "old": old, "promotion": promotion}[args.case](args.database)
