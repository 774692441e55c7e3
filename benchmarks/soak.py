"""Stream, upload and train without a break, and watch memory, connections and the write-ahead log.

python -m benchmarks.soak [--minutes 20] [--database sqlite|postgresql]
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
import sqlalchemy as sa
from websockets.sync.client import connect

from tests.operations.support import query
from tests.support.calls import meters, ok, train, upload
from tests.support.databases import KINDS, empty_database
from tests.support.processes import Server

SESSIONS, HISTORY = 200, 400
MB = 2**20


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


def measure(server: Server) -> dict[str, float]:
    api = psutil.Process(server.process.pid)
    [worker] = (child for child in api.children() if "worker" in child.cmdline())
    sample = {}
    for name, process in (("API", api), ("worker", worker)):
        sample |= {f"{name} memory, MB": process.memory_info().rss / MB, f"{name} files and sockets": process.num_fds()}
    if server.database_url.startswith("sqlite"):
        return sample | {"WAL, MB": Path(f"{sa.make_url(server.database_url).database}-wal").stat().st_size / MB}
    others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
    return sample | {"database connections": query(server.database_url, others)[0][0]}


def soak(server: Server, minutes: float) -> None:
    dataset = upload(server.api, meters(SESSIONS, HISTORY).drop(columns="ds"))
    ok(server.api.post("/v1/sessions", json={"model": train(server.api, dataset, h=24, max_steps=40)["model"]}))
    samples, end = [], time.monotonic() + 60 * minutes
    for tick in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        stream(server, tick)
        if tick % 40 == 0:
            churn(server, tick)
        if tick % 10 == 0:
            samples.append(measure(server))
        time.sleep(0.5)
    print(f"{(tick + 1) * SESSIONS:,} readings; {tick // 40 + 1} uploads and jobs. Median (maximum) by quarter:")
    quarters = [samples[len(samples) * n // 4 : len(samples) * (n + 1) // 4] for n in range(4)]
    for name in samples[0]:
        values = [[sample[name] for sample in quarter] for quarter in quarters]
        print(f"| {name} | " + " | ".join(f"{median(v):.1f} ({max(v):.1f})" for v in values) + " |")
    print(
        "Warnings and errors in the log:", sum('"level": "info"' not in line for line in server.output().splitlines())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--database", choices=KINDS, default="sqlite")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        empty_database(options.database, Path(folder)) as url,
        Server(url, worker_threads=1) as server,
    ):
        soak(server, options.minutes)


if __name__ == "__main__":
    main()
