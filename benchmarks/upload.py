"""Time uploads beside `pandas.read_csv`, and watch the service's memory and a live session meanwhile.

python -m benchmarks.upload [--rows 1000000 10000000] [--shapes meters shuffled one_series german epochs] [--folder DIR]
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tests.support.calls import meters, ok, train, unique, upload
from tests.support.databases import empty_database
from tests.support.processes import Server

SHAPES = ("meters", "shuffled", "one_series", "german", "epochs")
PANDAS = """
import sys, time, pandas
options = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"} if sys.argv[2] == "german" else {}
started = time.perf_counter()
table = pandas.read_csv(sys.argv[1], parse_dates=sys.argv[2] != "epochs" and ["ds"], **options)
if sys.argv[2] == "epochs":
    table["ds"] = pandas.to_datetime(table["ds"], unit="s")
print(time.perf_counter() - started)
assert table["ds"].dtype.kind == "M" and table["y"].dtype.kind == "f"
"""


def write(path: Path, shape: str, rows: int) -> None:
    """2,000 hourly meters, in order or shuffled; or one series by the minute, in ISO, German or epoch spelling."""
    rng = np.random.default_rng(0)
    many = shape in ("meters", "shuffled")
    order = rng.permutation(rows) if shape == "shuffled" else np.arange(rows)
    series, step = np.divmod(order, rows // 2000 if many else rows)
    ds = pa.array(np.datetime64("2005-01-01T00:00:00") + step * (3600 if many else 60))
    y = pa.array((50 + 30 * np.sin(step / 4) + rng.normal(0, 5, rows)).round(2)).cast(pa.string())
    table = {"unique_id": pa.array([f"m{i:04}" for i in range(2000)]).take(series)} if many else {}
    if shape == "german":
        ds, y = pc.strftime(ds, "%d.%m.%Y %H:%M"), pc.replace_substring(y, ".", ",")
    if shape == "epochs":
        ds = ds.cast(pa.int64())
    options = pyarrow.csv.WriteOptions(delimiter=";" if shape == "german" else ",", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(table | {"ds": ds, "y": y}), path, options)


@contextmanager
def watching(probe: Callable[[], float]) -> Iterator[list[float]]:
    """Collect what `probe` returns, twenty times a second."""
    seen, done = [probe()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            seen.append(probe())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def memory(server: Server) -> float:
    """The API's resident memory. Files of these sizes are read in that process."""
    return psutil.Process(server.process.pid).memory_info().rss


def live_session(server: Server) -> Callable[[], float]:
    """Open a session, and return a function that sends it a reading and times the answer."""
    model = train(server.api, upload(server.api, meters(1)), h=24, max_steps=5)["model"]
    ok(server.api.put("/v1/sessions/live", json={"model": model, "unique_id": "m0"}))
    client = httpx.Client(base_url=server.url, trust_env=False, timeout=60)

    def observe() -> float:
        started = time.perf_counter()
        ok(client.post("/v1/sessions/live/observations", json={"observations": [{"y": 10.0}]}))
        return time.perf_counter() - started

    observe()
    return observe


def measure(server: Server, observe: Callable[[], float], path: Path, shape: str, rows: int) -> dict[str, object]:
    peer = float(subprocess.run([sys.executable, "-c", PANDAS, path, shape], check=True, capture_output=True).stdout)
    with watching(lambda: memory(server)) as held, watching(observe) as waits, path.open("rb") as file:
        started = time.perf_counter()
        body = iter(lambda: file.read(2**20), b"")
        dataset = ok(server.api.post("/v1/datasets", params={"name": unique("large")}, content=body))
        seconds = time.perf_counter() - started
    assert dataset["rows"] == rows
    size, peak = path.stat().st_size, max(held) - held[0]
    return {
        "shape": shape,
        "rows": rows,
        "file MB": size / 1e6,
        "upload s": seconds,
        "pandas s": peer,
        "time ratio": seconds / peer,
        "memory MB": peak / 1e6,
        "memory ratio": peak / size,
        "session median ms": 1000 * np.median(waits),
        "session worst ms": 1000 * max(waits),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--folder", type=Path, help="keep the generated files here between runs")
    args = parser.parse_args()
    results = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        empty_database(args.database, Path(scratch)) as url,
        Server(url) as server,
    ):
        observe = live_session(server)
        for shape in args.shapes:
            for rows in args.rows:
                path = (args.folder or Path(scratch)) / f"{shape}-{rows}.csv"
                if not path.exists():
                    write(path, shape, rows)
                results.append(measure(server, observe, path, shape, rows))
    print(pd.DataFrame(results).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
