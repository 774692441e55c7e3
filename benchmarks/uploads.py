"""Uploads beside `pandas.read_csv`, with the service's memory and a live session's waits meanwhile."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.measure import MB, api_process, megabytes, seconds, serve, size, table, watching
from tests.support.calls import meters, train, upload
from tests.support.processes import Server
from tests.support.streaming import observe, open_session

SMALL, LARGE = size(1_000_000, 20_000), size(10_000_000, 40_000)
FILES = [
    ("2,000 meters", "meters", SMALL),
    ("2,000 meters", "meters", LARGE),
    ("The same, shuffled", "shuffled", LARGE),
    ("One series, ISO times", "iso", LARGE),
    ("One series, epoch seconds", "epochs", LARGE),
    ("One series, `31.01.2024 13:00;4,2`", "german", LARGE),
]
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


def send(server: Server, path: Path) -> tuple[int, dict[str, Any], float, float]:
    """Upload a file with curl. Return the status, the reply, the seconds and the rise in the service's megabytes."""
    curl = ["curl", "-sS", "--noproxy", "*", "-X", "POST", "-T", path, "-w", "\n%{http_code} %{time_total}"]
    with watching(partial(megabytes, api_process(server))) as held:
        printed = subprocess.check_output([*curl, f"{server.url}/v1/datasets?name=large"], text=True)
    reply, status, took = printed.rsplit(maxsplit=2)
    return int(status), json.loads(reply), float(took), max(held) - held[0]


def rows(path: Path) -> Iterator[list[str]]:
    for name, shape, count in FILES:
        write(path, shape, count)
        # A server for each file, since one that has read a file may reuse that memory.
        with serve() as server:
            api = server.api
            session = open_session(api, train(api, upload(api, meters(1)), h=24, max_steps=5)["model"], unique_id="m0")
            wait = partial(seconds, observe, api, session, [{"y": 10.0}])
            wait()
            peer = float(subprocess.check_output([sys.executable, "-c", PANDAS, path, shape]))
            with watching(wait) as waits:
                _, reply, ours, rise = send(server, path)
            assert reply.get("rows") == count, reply
        file_mb = path.stat().st_size / MB
        figures = [f"{file_mb:.0f}", f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}", f"{rise / file_mb:.1f}"]
        yield [name, f"{count:,}", *figures, f"{1000 * statistics.median(waits):.0f}, {1000 * max(waits):.0f}"]


def main() -> None:
    header = [
        "File",
        "Rows",
        "MB",
        "Ours, s",
        "pandas, s",
        "Ours / pandas",
        "Memory / file",
        "Session: median, worst ms",
    ]
    with tempfile.TemporaryDirectory() as folder:
        table(header, rows(Path(folder, "table.csv")))


if __name__ == "__main__":
    main()
