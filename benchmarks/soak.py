"""Stream, upload and train without a break on both databases at once, and watch for anything that grows."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa
from websockets.sync.client import connect

from benchmarks.measure import DATABASES, MB, api_process, serve, size, table, worker_process
from tests.operations.support import query
from tests.support.calls import meters, ok, train, upload
from tests.support.processes import Server

SESSIONS, HISTORY, MINUTES = 200, 400, size(20, 0.4)


def stream(server: Server, tick: int) -> None:
    """One reading for every session, and a few connections that come and go."""
    api = server.api
    rows = [{"session": f"m{i}", "ds": HISTORY + tick, "y": (i + 1) * (10 + tick % 24 / 8)} for i in range(SESSIONS)]
    assert ok(api.post("/v1/observations", json={"observations": rows[3:]}))["accepted"] == SESSIONS - 3
    for row in rows[:3]:
        ok(api.post(f"/v1/sessions/{row.pop('session')}/observations", json={"observations": [row]}))
    if tick % 4 == 0:
        with api.stream("GET", f"/v1/sessions/m{tick % SESSIONS}/events") as events:
            assert b"forecast" in next(events.iter_bytes())
        with connect(f"ws://127.0.0.1:{server.port}/v1/stream", proxy=None) as socket:
            socket.ping().wait()


def churn(server: Server, seed: int) -> None:
    """Upload, train, serve and delete."""
    api = server.api
    dataset = upload(api, meters(20, 1000, seed=seed))
    job = train(api, dataset, h=24, max_steps=40)
    ok(api.post(f"/v1/models/{job['model']}/forecast", json={"dataset": dataset}))
    for path in (f"jobs/{job['id']}", f"models/{job['model']}", f"datasets/{dataset}"):
        ok(api.delete(f"/v1/{path}"))


def sample(server: Server) -> dict[str, float]:
    taken = {}
    for name, process in {"API": api_process(server), "Worker": worker_process(server)}.items():
        taken |= {f"{name} memory, MB": process.memory_info().rss / MB, f"{name} files and sockets": process.num_fds()}
    if server.database_url.startswith("sqlite"):
        log = Path(f"{sa.make_url(server.database_url).database}-wal")
        return taken | {"Write-ahead log, MB": log.stat().st_size / MB}
    others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
    return taken | {"Database connections": query(server.database_url, others)[0][0]}


def soak(kind: str) -> dict[str, str]:
    with serve(kind, worker_threads=1) as server:
        dataset = upload(server.api, meters(SESSIONS, HISTORY).drop(columns="ds"))
        ok(server.api.post("/v1/sessions", json={"model": train(server.api, dataset, h=24, max_steps=40)["model"]}))
        samples, started = [], time.monotonic()
        for tick in itertools.count():
            quarter = int(4 * (time.monotonic() - started) / (60 * MINUTES))
            if quarter >= 4:
                break
            stream(server, tick)
            if tick % 40 == 0:
                churn(server, tick)
            samples.append(sample(server) | {"quarter": quarter})
            time.sleep(0.5)
        warnings = sum('"level": "info"' not in line for line in server.output().splitlines())
    peaks = pd.DataFrame(samples).groupby("quarter").max()
    return {
        "Readings; uploads and jobs": f"{tick * SESSIONS:,}; {np.ceil(tick / 40):.0f}",
        "Warnings and errors logged": str(warnings),
    } | {name: ", ".join(f"{peak:.0f}" for peak in peaks[name]) for name in peaks}


def main() -> None:
    with ThreadPoolExecutor() as pool:
        results = pd.concat(map(pd.Series, pool.map(soak, DATABASES)), axis=1).fillna("")
    table([f"{MINUTES} minutes; the maximum in each quarter", *DATABASES.values()], results.itertuples())


if __name__ == "__main__":
    main()
